//! Declaring a table, and changing its routes while messages flow.
//!
//! A new route is always complete before an old one is removed. A message that takes both arrives
//! once, because both lead to the same queue. No queue is ever deleted: one that looks empty may
//! have messages that are unacknowledged or on their way.

use std::time::Duration;

use harewire_client::amqp::Connection;
use harewire_client::codec::amqp::{ReplyCode, queue};
use tokio::time::{Instant, sleep};

use super::key_list::Binding;
use super::requests::{Broker, CONSISTENT_HASH, Kind, table};
use super::{DEAD, DIRECT, HASH, KEYS, LOCK, NEXT, REST, SHARDS, Topology};
use crate::error::Result;
use crate::{Error, ErrorKind, ExchangeType, OnUnparsable};

/// The broker looks up each hop of a route separately. This pause lets a message that has read the
/// old bindings finish before the next hop changes.
const ROUTING_PAUSE: Duration = Duration::from_millis(250);
const LOCK_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Makes the table match the settings.
    Reader,
    /// Restores what is missing, and leaves in force a key list that another reader has set since.
    Recovery,
    /// Adds no shard or key to a table that exists, since its readers would not know of them.
    Writer,
}

impl Topology {
    /// Returns the number of shards to use. For a reader, that includes any that are left from an
    /// earlier run with more.
    pub(crate) async fn declare(&self, role: Role) -> Result<usize> {
        let (connection, _) = Connection::connect(&self.options("setup")).await?;
        let broker = Broker { channel: connection.open_channel().await?, connection };
        let shards = self.declare_on(&broker, role).await;
        // Every request has been answered, so the outcome of the close adds nothing.
        broker.connection.close().await.ok();
        shards
    }

    async fn declare_on(&self, broker: &Broker, role: Role) -> Result<usize> {
        // First, so that a wrong exchange_type leaves nothing behind.
        self.declare_public_exchange(broker).await?;
        let wanted = self.settings.num_consumers * self.settings.num_queues;
        if role == Role::Writer {
            let existing = broker.count_queues((1..=wanted).map(|n| self.name(n))).await?;
            if existing > 0 {
                return self.declare_shards(broker, existing, existing).await.map(|()| existing);
            }
        }
        let all = wanted + broker.count_queues((wanted + 1..).map(|n| self.name(n))).await?;
        self.declare_shards(broker, wanted, all).await?;
        let (public, shards) = (&self.settings.exchange_name, self.name(SHARDS));
        match self.settings.exchange_type {
            None => self.route_by_number(broker, all).await?,
            Some(ExchangeType::Fanout) => broker.bind(public, &shards, &self.bindings).await?,
            // Binding anew would move keys between the tables, and a second weight is ignored.
            Some(ExchangeType::ConsistentHash) => {
                if !self.declare_keys(broker).await? && role != Role::Recovery {
                    let keys = self.name(KEYS);
                    let why = format!(
                        "the table has another weight than routing_key_list; to change it, unbind \
                         {shards} from {public} and delete the exchange {keys}"
                    );
                    return Err(Error::new(ErrorKind::Conflict, why));
                }
                broker.bind(public, &shards, &self.bindings).await?;
            }
            Some(_) => self.route_by_list(broker, role, wanted, all).await?,
        }
        if self.settings.on_unparsable == OnUnparsable::DeadLetter {
            broker.declare_queue(&self.name(DEAD), self.settings.queue_type).await?;
        }
        Ok(if role == Role::Writer { wanted } else { all })
    }

    /// The exchange belongs to its publishers, so only its type has to match.
    async fn declare_public_exchange(&self, broker: &Broker) -> Result<()> {
        let kind = Kind::Plain(match self.settings.exchange_type {
            Some(ExchangeType::Direct) => "direct",
            Some(ExchangeType::Fanout) | None => "fanout",
            Some(ExchangeType::Topic) => "topic",
            Some(ExchangeType::Headers) => "headers",
            Some(ExchangeType::ConsistentHash) => CONSISTENT_HASH,
        });
        broker.declare_exchange(&self.settings.exchange_name, kind).await.or_else(|error| {
            // RabbitMQ compares the type first, and names the first difference. A refusal in any
            // other words may be about the type.
            let text = error.client_error().and_then(|it| it.broker_text()).unwrap_or_default();
            match text.strip_prefix("PRECONDITION_FAILED - inequivalent arg '") {
                Some(rest) if !rest.starts_with("type'") => Ok(()),
                _ => Err(error),
            }
        })
    }

    /// Declares `wanted` queues behind the exchange that inserts go to.
    async fn declare_shards(&self, broker: &Broker, wanted: usize, all: usize) -> Result<()> {
        let kind = if self.is_hashed() { Kind::HashOfId } else { Kind::Plain("direct") };
        broker.declare_exchange(&self.sharder, kind).await?;
        // In rising order, so that the first missing queue marks the end.
        for number in 1..=wanted {
            broker.declare_queue(&self.name(number), self.settings.queue_type).await?;
        }
        self.bind_shards(broker, &self.sharder, wanted, all).await
    }

    /// A hash spreads messages over the `wanted` shards. Numbers stay bound for `all`, since
    /// publishers may still use them.
    async fn bind_shards(
        &self,
        broker: &Broker,
        to: &str,
        wanted: usize,
        all: usize,
    ) -> Result<()> {
        for number in 1..=all {
            let (queue, key) = (self.name(number), self.shard_key(number));
            if number <= wanted || !self.is_hashed() {
                broker.bind_queue(to, &queue, &key).await?;
            } else {
                broker.unbind_queue(to, &queue, &key).await?;
            }
        }
        Ok(())
    }

    /// Sends a message to the shard that its key names, or else to the first.
    async fn route_by_number(&self, broker: &Broker, all: usize) -> Result<()> {
        let [direct, rest, shards] = [DIRECT, REST, SHARDS].map(|last| self.name(last));
        broker.declare_exchange(&rest, Kind::Plain("fanout")).await?;
        broker.bind_queue(&rest, &self.name(1), "").await?;
        broker.declare_exchange(&direct, Kind::WithAlternate("direct", &rest)).await?;
        self.bind_shards(broker, &direct, all, all).await?;
        broker.bind(&self.settings.exchange_name, &direct, &self.bindings).await?;
        broker.unbind(&self.settings.exchange_name, &shards, &self.bindings).await
    }

    /// Makes the key list the only way into the table.
    ///
    /// AMQP cannot list bindings, so old ones are removed by deleting the exchange that they lead
    /// to. `next` carries the new list meanwhile, and shows that a change is unfinished.
    async fn route_by_list(
        &self,
        broker: &Broker,
        role: Role,
        wanted: usize,
        all: usize,
    ) -> Result<()> {
        let [keys, next, hash, shards] = [KEYS, NEXT, HASH, SHARDS].map(|last| self.name(last));
        let (public, everything) = (&self.settings.exchange_name, [Binding::key("")]);
        self.lock(broker).await?;
        let is_unfinished = broker.has_exchange(&next).await?
            || !broker.has_exchange(&keys).await? && broker.has_exchange(&shards).await?;
        let must_change = is_unfinished || !self.declare_keys(broker).await?;
        if must_change && !is_unfinished && role == Role::Recovery {
            return Ok(());
        }
        if must_change {
            // Version 0.1 bound its lists to `shards`. Two hashes could pick different queues for
            // one message, so that exchange must first pass everything on to `hash`. The weight
            // leaves next to nothing to a queue that a writer of that version binds again.
            broker.declare_exchange(&shards, Kind::HashOfId).await?;
            broker.bind(&shards, &hash, &[Binding::key("10000")]).await?;
            self.bind_shards(broker, &shards, 0, all).await?;
            sleep(ROUTING_PAUSE).await;
            broker.declare_exchange(&next, Kind::Plain("fanout")).await?;
            broker.bind(&next, &hash, &everything).await?;
            broker.bind(public, &next, &self.bindings).await?;
            sleep(ROUTING_PAUSE).await;
            broker.delete_exchange(&keys).await?;
            broker.delete_exchange(&shards).await?;
        }
        // Writers of version 0.1 publish to it.
        broker.declare_exchange(&shards, Kind::HashOfId).await?;
        self.bind_shards(broker, &shards, wanted, all).await?;
        self.declare_keys(broker).await?;
        broker.bind(&keys, &hash, &everything).await?;
        broker.bind(public, &keys, &self.bindings).await?;
        broker.unbind(public, &shards, &self.bindings).await?;
        if must_change {
            sleep(ROUTING_PAUSE).await;
            broker.delete_exchange(&next).await?;
        }
        Ok(())
    }

    /// Declares `keys`, and returns `false` if it exists for another key list.
    ///
    /// The list's digest is stored as the name of an alternate exchange that is never used, because
    /// that is the one argument that RabbitMQ compares.
    async fn declare_keys(&self, broker: &Broker) -> Result<bool> {
        let digest = self.name(format_args!("{:016x}", super::key_list::digest(&self.bindings)));
        match broker
            .declare_exchange(&self.name(KEYS), Kind::WithAlternate("fanout", &digest))
            .await
        {
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(false),
            declared => declared.map(|()| true),
        }
    }

    /// Keeps other readers from changing the routes, by an exclusive queue that ends with the
    /// connection.
    async fn lock(&self, broker: &Broker) -> Result<()> {
        let (name, classic) = (self.name(LOCK), table([("x-queue-type", "classic")]));
        let (queue, arguments) = (name.as_str().into(), classic.view());
        let lock = queue::Declare { queue, exclusive: true, arguments, ..Default::default() };
        let began = Instant::now();
        loop {
            match broker.connection.open_channel().await?.call(lock).await {
                Err(error)
                    if error.reply_code() == Some(ReplyCode::RESOURCE_LOCKED)
                        && began.elapsed() < self.settings.connection.timeout =>
                {
                    sleep(LOCK_PAUSE).await;
                }
                answer => return Ok(answer.map(drop)?),
            }
        }
    }
}
