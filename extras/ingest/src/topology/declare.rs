//! Declaring a table on the broker.
//!
//! Nothing is ever deleted. A queue that looks empty may have messages that are unacknowledged or on
//! their way, and quorum queues cannot be deleted on the condition that they are empty.

use harewire_client::amqp::{Channel, Connection, Events, Options};
use harewire_client::codec::amqp::{ReplyCode, Table, TableBuf, exchange, queue};

use super::Topology;
use crate::error::Result;
use crate::{Error, ErrorKind, ExchangeType, QueueType};

const CONSISTENT_HASH: &str = "x-consistent-hash";

impl Topology {
    /// Connects under a name that tells operators the table and the connection's `role`.
    pub(crate) async fn connect(&self, role: &str) -> Result<(Connection, Events)> {
        let mut options: Options = self.settings.connection.clone();
        options.handshake.connection_name.get_or_insert_with(|| format!("{}{role}", self.stem));
        Connection::connect(&options).await.map_err(Error::connection)
    }

    /// Declares everything, and gives the number of shards to read: those of the settings, and any
    /// that an earlier run with more has left.
    pub(crate) async fn declare_for_reading(&self, connection: &Connection) -> Result<usize> {
        let channel = self.declare_public_exchange(connection).await?;
        self.declare_shards(&channel, self.shards()).await?;
        self.subscribe(&channel).await?;
        let all = self.count_shards(connection, self.shards(), usize::MAX).await?;
        // A key that a publisher may still use stays bound, or its messages would be dropped.
        for number in (self.shards() + 1..=all).filter(|_| self.is_hashed()) {
            let (queue, key) = (self.shard(number), self.shard_key(number));
            let unbind = queue::Unbind {
                queue: queue.as_str().into(),
                exchange: self.sharder.as_str().into(),
                routing_key: key.as_str().into(),
                ..Default::default()
            };
            channel.call(unbind).await.map_err(Error::connection)?;
        }
        Ok(all)
    }

    /// Declares everything for a new table, and gives the number of shards to write to. A table
    /// that exists gains no shard, since a reader that is running would not know of it.
    pub(crate) async fn declare_for_writing(&self, connection: &Connection) -> Result<usize> {
        let existing = self.count_shards(connection, 0, self.shards()).await?;
        let shards = if existing == 0 { self.shards() } else { existing };
        let channel = self.declare_public_exchange(connection).await?;
        self.declare_shards(&channel, shards).await?;
        if existing == 0 {
            self.subscribe(&channel).await?;
        }
        Ok(shards)
    }

    pub(crate) async fn declare_queue(&self, channel: &Channel, name: &str) -> Result<()> {
        let arguments = match self.settings.queue_type {
            QueueType::Classic => TableBuf::new().with("x-queue-type", "classic"),
            // From 4.0 on, a quorum queue otherwise drops a message after 20 deliveries. Older
            // brokers do not know -1 for "no limit".
            QueueType::Quorum => TableBuf::new()
                .with("x-queue-type", "quorum")
                .and_then(|table| table.with("x-delivery-limit", i32::MAX)),
        };
        let arguments = arguments.expect("short names");
        let declare = queue::Declare {
            queue: name.into(),
            durable: true,
            arguments: arguments.view(),
            ..Default::default()
        };
        channel.call(declare).await.map(drop).map_err(|error| explain(error, "queue_type"))
    }

    /// Gives a channel to declare the rest on. This goes first, so that a wrong `exchange_type`
    /// leaves no sharder of the wrong type.
    async fn declare_public_exchange(&self, connection: &Connection) -> Result<Channel> {
        let kind = match self.settings.exchange_type {
            Some(ExchangeType::Direct) => "direct",
            Some(ExchangeType::Fanout) | None => "fanout",
            Some(ExchangeType::Topic) => "topic",
            Some(ExchangeType::Headers) => "headers",
            Some(ExchangeType::ConsistentHash) => CONSISTENT_HASH,
        };
        let channel = connection.open_channel().await.map_err(Error::connection)?;
        let Err(error) =
            declare_exchange(&channel, &self.settings.exchange_name, kind, Table::EMPTY).await
        else {
            return Ok(channel);
        };
        // The exchange is its publishers', and only its type matters to a table. A passive declare
        // would not check that. RabbitMQ compares the type first, and names the first difference.
        match error.client_error() {
            Some(cause) if error.kind() == ErrorKind::Conflict && !says(cause, "arg 'type'") => {
                connection.open_channel().await.map_err(Error::connection)
            }
            _ => Err(error),
        }
    }

    async fn declare_shards(&self, channel: &Channel, shards: usize) -> Result<()> {
        if self.is_hashed() {
            let by_id = TableBuf::new().with("hash-property", "message_id").expect("a short name");
            declare_exchange(channel, &self.sharder, CONSISTENT_HASH, by_id.view()).await?;
        } else {
            declare_exchange(channel, &self.sharder, "direct", Table::EMPTY).await?;
        }
        for number in 1..=shards {
            let queue = self.shard(number);
            self.declare_queue(channel, &queue).await?;
            let key = self.shard_key(number);
            let bind = queue::Bind {
                queue: queue.as_str().into(),
                exchange: self.sharder.as_str().into(),
                routing_key: key.as_str().into(),
                ..Default::default()
            };
            channel.call(bind).await.map_err(Error::connection)?;
        }
        Ok(())
    }

    /// Binds the sharder to the public exchange. Its shards must be bound already.
    async fn subscribe(&self, channel: &Channel) -> Result<()> {
        for key in &self.keys {
            let bind = exchange::Bind {
                destination: self.sharder.as_str().into(),
                source: self.settings.exchange_name.as_str().into(),
                routing_key: key.as_str().into(),
                arguments: self.headers.view(),
                ..Default::default()
            };
            channel.call(bind).await.map_err(Error::connection)?;
        }
        Ok(())
    }

    /// Counts the shards that exist, from `known` up to `most`. They are created in rising order,
    /// so the first that is missing is the end.
    async fn count_shards(
        &self,
        connection: &Connection,
        known: usize,
        most: usize,
    ) -> Result<usize> {
        let channel = connection.open_channel().await.map_err(Error::connection)?;
        for found in known..most {
            let queue = self.shard(found + 1);
            let probe = queue::Declare {
                queue: queue.as_str().into(),
                passive: true,
                ..Default::default()
            };
            match channel.call(probe).await {
                Ok(_) => {}
                Err(error) if is_missing(&error) => return Ok(found),
                Err(error) => return Err(Error::connection(error)),
            }
        }
        Ok(most)
    }
}

async fn declare_exchange(
    channel: &Channel,
    name: &str,
    kind: &str,
    arguments: Table<'_>,
) -> Result<()> {
    let declare = exchange::Declare {
        exchange: name.into(),
        kind: kind.into(),
        durable: true,
        arguments,
        ..Default::default()
    };
    channel.call(declare).await.map(drop).map_err(|error| explain(error, "exchange_type"))
}

/// Explains why a declaration that follows from `setting` failed.
fn explain(error: harewire_client::Error, setting: &str) -> Error {
    if says(&error, "unknown exchange type") || says(&error, "invalid exchange type") {
        let what = "the broker lacks the consistent-hash exchange; run `rabbitmq-plugins enable \
                    rabbitmq_consistent_hash_exchange` on every node, or leave exchange_type out";
        Error::caused(ErrorKind::MissingPlugin, what, error.into())
    } else if error.reply_code() == Some(ReplyCode::PRECONDITION_FAILED) {
        let what = format!("what exists on the broker does not fit {setting}");
        Error::caused(ErrorKind::Conflict, what, error.into())
    } else {
        Error::connection(error)
    }
}

/// Whether a queue does not exist. RabbitMQ gives the same code for one that is out of reach for
/// now, and taking that for the last would leave the shards after it unread.
fn is_missing(error: &harewire_client::Error) -> bool {
    error.reply_code() == Some(ReplyCode::NOT_FOUND) && !error.is_transient()
}

fn says(error: &harewire_client::Error, words: &str) -> bool {
    error.broker_text().is_some_and(|text| text.contains(words))
}
