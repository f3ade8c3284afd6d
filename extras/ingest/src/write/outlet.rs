//! Packing rows into messages, and sending those under confirms or in a transaction.

use std::sync::Arc;

use harewire_client::amqp::{Channel, Connection, Event, Events};
use harewire_client::codec::amqp::{PropertyFields, basic, tx};
use harewire_queues::{Message, Publisher, Session, State};
use tokio::sync::watch;

use crate::error::Result;
use crate::topology::{Role, Topology};
use crate::{Error, ErrorKind, Format, Rows};

/// Rows are added to a message only up to this size, which is far below any broker's limit.
const MESSAGE_BYTES: usize = 256 * 1024;
/// A hash spreads few messages unevenly, so a small insert is cut into this many for each shard.
const MESSAGES_PER_SHARD: usize = 8;

/// After an error it must be dropped, which stops resending or rolls the transaction back.
pub(super) struct Outlet {
    topology: Arc<Topology>,
    route: Route,
    shards: usize,
    /// Random, so that ids are unique across connections, processes and hosts.
    prefix: String,
    /// It starts at random, or writers that live for one message would all choose the same shard.
    sequence: u64,
}

enum Route {
    Confirmed {
        session: Session,
        publisher: Publisher,
        /// Why the publisher is not sending, if it is not.
        trouble: watch::Receiver<Option<String>>,
        resent: u64,
    },
    Transaction(Connection, Channel, Events),
}

impl Outlet {
    /// Connects, and declares the table.
    pub(super) async fn open(topology: &Arc<Topology>) -> Result<Self> {
        let id = uuid::Uuid::new_v4();
        let (prefix, sequence) = (id.simple().to_string(), id.as_fields().0.into());
        let outlet =
            |route, shards| Self { topology: topology.clone(), route, shards, prefix, sequence };
        if topology.settings.transactional_channel {
            let (connection, events) = Connection::connect(&topology.options("writer")).await?;
            let shards = topology.declare(&connection, Role::Writer).await?;
            let channel = connection.open_channel().await?;
            channel.call(tx::Select::default()).await?;
            return Ok(outlet(Route::Transaction(connection, channel, events), shards));
        }
        let (session, connection) = topology.connect("writer", Role::Writer, |_| {}).await?;
        let shards = topology.declare(&connection, Role::Writer).await?;
        let (latest, trouble) = watch::channel(None);
        let publisher = topology.publisher(&session).on_state(move |state| {
            latest.send_replace(match state {
                State::Blocked { reason, .. } => Some(format!("it is blocked: {reason}")),
                State::Recovering { cause, .. } | State::Ended { cause, .. } => {
                    Some(cause.to_string())
                }
                _ => None,
            });
        });
        let publisher = publisher.open().await?;
        Ok(outlet(Route::Confirmed { session, publisher, trouble, resent: 0 }, shards))
    }

    /// A publisher reconnects by itself, and a transaction's channel does not.
    pub(super) fn is_usable(&self) -> bool {
        !matches!(&self.route, Route::Transaction(_, channel, _) if channel.ended().is_some())
    }

    pub(super) async fn publish(&mut self, rows: &Rows) -> Result<()> {
        let settings = &self.topology.settings;
        let is_uneven = self.shards > 1 && self.topology.is_hashed();
        let messages = self.shards * if is_uneven { MESSAGES_PER_SHARD } else { 1 };
        let (delimiter, share) = (settings.row_delimiter, rows.len().div_ceil(messages));
        let most = if delimiter.is_some() { share.min(settings.rows_per_message) } else { 1 };
        let (mut body, mut packed) = (Vec::new(), 0);
        for row in rows.iter() {
            if packed == most || packed > 0 && body.len() + row.len() >= MESSAGE_BYTES {
                self.send(&body).await?;
                body.clear();
                packed = 0;
            }
            body.extend_from_slice(row);
            body.extend(delimiter);
            packed += 1;
        }
        if packed > 0 { self.send(&body).await } else { Ok(()) }
    }

    async fn send(&mut self, body: &[u8]) -> Result<()> {
        self.sequence += 1;
        let (mut number, mut digits) = (itoa::Buffer::new(), itoa::Buffer::new());
        let id = [&self.prefix, "-", number.format(self.sequence)].concat();
        let content_type = match self.topology.settings.format {
            Format::JsonEachRow => "application/x-ndjson",
            Format::Csv => "text/csv",
            Format::Tsv => "text/tab-separated-values",
            Format::Raw => "application/octet-stream",
        };
        let properties = PropertyFields {
            content_type: Some(content_type.into()),
            delivery_mode: Some(2),
            message_id: Some(id.as_str().into()),
            ..Default::default()
        };
        let (exchange, shard) = (&*self.topology.sharder, self.sequence % self.shards as u64 + 1);
        // LavinMQ hashes the routing key whatever the exchange's arguments say.
        let key = if self.topology.is_hashed() { &id } else { digits.format(shard) };
        match &self.route {
            Route::Confirmed { publisher, .. } => {
                publisher.send(Message::new(exchange, key, body).properties(properties)).await?;
                let counters = publisher.counters();
                // A message has failed, so sending more is of no use.
                if counters.confirmed + counters.in_flight < counters.sent {
                    self.settle().await?;
                }
            }
            Route::Transaction(_, channel, _) => {
                let (exchange, routing_key) = (exchange.into(), key.into());
                let to =
                    basic::Publish { exchange, routing_key, mandatory: true, ..Default::default() };
                channel.publish(to, &properties, body).await.map_err(explain)?;
            }
        }
        Ok(())
    }

    /// Waits until the broker has confirmed everything that was sent, or commits it. Returns how
    /// many messages have been resent since the last call.
    pub(super) async fn settle(&mut self) -> Result<u64> {
        let (channel, events) = match &mut self.route {
            Route::Transaction(_, channel, events) => (channel, events),
            Route::Confirmed { publisher, trouble, resent, .. } => {
                let Err(error) = publisher.flush().await else {
                    let total = publisher.counters().resent;
                    return Ok(total - std::mem::replace(resent, total));
                };
                return Err(trouble.borrow().iter().fold(error.into(), Error::and));
            }
        };
        let is_return = |event| matches!(event, Event::Returned(_));
        let mut commit = std::pin::pin!(channel.call(tx::Commit::default()));
        // Returns come ahead of the answer, and can fill the event buffer.
        let is_returned = loop {
            tokio::select! {
                answer = &mut commit => {
                    answer.map_err(explain)?;
                    break std::iter::from_fn(|| events.try_next()).any(is_return);
                }
                Some(event) = events.next() => if is_return(event) { break true },
            }
        };
        if is_returned {
            Err(Error::new(ErrorKind::Unroutable, "a message reached no queue"))
        } else {
            Ok(0)
        }
    }

    /// Every insert has been settled, so a failure to close costs nothing.
    pub(super) async fn close(self) {
        match &self.route {
            Route::Confirmed { session, publisher, .. } => {
                _ = tokio::join!(publisher.close(), session.close())
            }
            Route::Transaction(connection, ..) => _ = connection.close().await,
        }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        if let Route::Confirmed { publisher, .. } = &self.route {
            publisher.abort();
        }
    }
}

fn explain(cause: harewire_client::Error) -> Error {
    if cause.kind() != harewire_client::ErrorKind::ChannelClosed {
        return cause.into();
    }
    let kind = ErrorKind::of_refusal(cause.reply_code());
    Error::caused(kind, "the broker refused the rows", cause.into())
}
