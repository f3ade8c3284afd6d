//! Declaring a table, and changing its routes while messages flow.
//!
//! A new route is always complete before an old one is removed. A message that takes both arrives
//! once, because both lead to the same queue. No queue is ever deleted: one that looks empty may
//! have messages that are unacknowledged or on their way.

use std::time::Duration;

use harewire_client::amqp::Connection;
use tokio::time::sleep;

use super::key_list::{digest, keyed};
use super::requests::{Broker, Kind};
use super::{DEAD, DIRECT, HASH, KEYS, LOCK, NEXT, REST, Role, Topology};
use crate::error::Result;
use crate::{Error, ErrorKind, ExchangeType, OnUnparsable};

/// The broker looks up each hop of a route separately. This pause lets a message that has read the
/// old bindings finish before the next hop changes.
const ROUTING_PAUSE: Duration = Duration::from_millis(250);

const CONSISTENT_HASH: &str = "x-consistent-hash";
const HASH_OF_ID: Kind<'_> = (CONSISTENT_HASH, Some(("hash-property", "message_id")));
const FANOUT: Kind<'_> = ("fanout", None);
const ALTERNATE: &str = "alternate-exchange";

impl Topology {
    /// Returns the number of shards to use. For a reader, that includes any that are left from an
    /// earlier run with more.
    pub(crate) async fn declare(&self, connection: &Connection, role: Role) -> Result<usize> {
        let broker = &Broker { connection, channel: connection.open_channel().await? };
        // First, so that a wrong exchange_type leaves nothing behind.
        self.declare_public_exchange(broker).await?;
        let wanted = self.settings.shards();
        if role == Role::Writer {
            let existing = broker.count_queues((1..=wanted).map(|n| self.name(n))).await?;
            if existing > 0 {
                self.declare_shards(broker, &self.sharder, existing).await?;
                return Ok(existing);
            }
        }
        let kind = self.settings.exchange_type;
        let known = if let Role::Recovery { shards } = role { shards } else { wanted };
        let all = known + broker.count_queues((known + 1..).map(|n| self.name(n))).await?;
        if matches!(kind, None | Some(ExchangeType::Fanout | ExchangeType::ConsistentHash)) {
            self.declare_shards(broker, &self.sharder, all).await?;
        }
        let is_recovery = matches!(role, Role::Recovery { .. });
        let (public, shards) = (&self.settings.exchange_name, &self.sharder);
        match kind {
            None => self.route_by_number(broker, all).await?,
            Some(ExchangeType::Fanout) => broker.bind(public, shards, &self.bindings).await?,
            // Binding anew would move keys between the tables, and a second weight is ignored.
            Some(ExchangeType::ConsistentHash) => {
                if !self.declare_keys(broker).await? && !is_recovery {
                    let keys = self.name(KEYS);
                    let why = format!(
                        "the table has another weight than routing_key_list; to change it, unbind \
                         {shards} from {public} and delete the exchange {keys}"
                    );
                    return Err(Error::new(ErrorKind::Conflict, why));
                }
                broker.bind(public, shards, &self.bindings).await?;
            }
            Some(_) => {
                broker.lock(&self.name(LOCK), self.settings.connection.timeout).await?;
                let routed = self.route_by_list(broker, is_recovery, all).await;
                routed.and(broker.unlock(&self.name(LOCK)).await)?;
            }
        }
        if self.settings.on_unparsable == OnUnparsable::DeadLetter {
            broker.declare_queue(&self.name(DEAD), self.settings.queue_type).await?;
        }
        Ok(if role == Role::Writer { wanted } else { all })
    }

    /// The exchange belongs to its publishers, so only its type has to match.
    async fn declare_public_exchange(&self, broker: &Broker<'_>) -> Result<()> {
        let kind = match self.settings.exchange_type {
            Some(ExchangeType::Direct) => "direct",
            Some(ExchangeType::Fanout) | None => "fanout",
            Some(ExchangeType::Topic) => "topic",
            Some(ExchangeType::Headers) => "headers",
            Some(ExchangeType::ConsistentHash) => CONSISTENT_HASH,
        };
        broker.declare_exchange(&self.settings.exchange_name, (kind, None)).await.or_else(|error| {
            // RabbitMQ compares the type first, and names the first difference. A refusal in any
            // other words may be about the type.
            let text = error.client_error().and_then(|it| it.broker_text()).unwrap_or_default();
            match text.strip_prefix("PRECONDITION_FAILED - inequivalent arg '") {
                Some(rest) if !rest.starts_with("type'") => Ok(()),
                _ => Err(error),
            }
        })
    }

    /// Declares the queues, and the exchange that spreads messages over them.
    async fn declare_shards(&self, broker: &Broker<'_>, exchange: &str, all: usize) -> Result<()> {
        let kind = if self.is_hashed() { HASH_OF_ID } else { ("direct", None) };
        broker.declare_exchange(exchange, kind).await?;
        // In rising order, so that the first missing queue marks the end.
        for number in 1..=all {
            broker.declare_queue(&self.name(number), self.settings.queue_type).await?;
        }
        self.bind_shards(broker, exchange, all).await
    }

    /// A hash spreads messages over the shards of the settings. Numbers stay bound for `all`, since
    /// publishers may still use them.
    async fn bind_shards(&self, broker: &Broker<'_>, to: &str, all: usize) -> Result<()> {
        for number in 1..=all {
            let is_bound = number <= self.settings.shards() || !self.is_hashed();
            broker.bind_queue(to, &self.name(number), &self.shard_key(number), is_bound).await?;
        }
        Ok(())
    }

    /// Sends a message to the shard that its key names, or else to the first.
    async fn route_by_number(&self, broker: &Broker<'_>, all: usize) -> Result<()> {
        let [direct, rest] = [DIRECT, REST].map(|last| self.name(last));
        broker.declare_exchange(&rest, FANOUT).await?;
        broker.bind_queue(&rest, &self.name(1), "", true).await?;
        broker.declare_exchange(&direct, ("direct", Some((ALTERNATE, &rest)))).await?;
        self.bind_shards(broker, &direct, all).await?;
        broker.bind(&self.settings.exchange_name, &direct, &self.bindings).await?;
        broker.unbind(&self.settings.exchange_name, &self.sharder, &self.bindings).await
    }

    /// Makes the key list the only way into the table.
    ///
    /// AMQP cannot list bindings, so old ones are removed by deleting the exchange that they lead
    /// to. `next` carries the new list meanwhile, and shows that a change is unfinished.
    async fn route_by_list(
        &self,
        broker: &Broker<'_>,
        is_recovery: bool,
        all: usize,
    ) -> Result<()> {
        let [keys, next, hash] = [KEYS, NEXT, HASH].map(|last| self.name(last));
        let (public, shards) = (&self.settings.exchange_name, &self.sharder);
        let has = async |name| broker.has_exchange(name).await;
        if !has(&keys).await? && !has(&next).await? && (has(shards).await? || has(&hash).await?) {
            // Version 0.1 bound its lists to the sharder, so `hash` stands in while that is replaced.
            self.declare_shards(broker, &hash, all).await?;
            self.divert(broker, shards, &hash, all).await?;
            broker.bind(public, &hash, &self.bindings).await?;
            sleep(ROUTING_PAUSE).await;
            broker.delete_exchange(shards).await?;
            self.declare_shards(broker, shards, all).await?;
            broker.declare_exchange(&next, FANOUT).await?;
        }
        let is_unfinished = has(&next).await?;
        let must_change = is_unfinished || !self.declare_keys(broker).await?;
        self.declare_shards(broker, shards, all).await?;
        if must_change && is_recovery && !is_unfinished {
            return Ok(());
        }
        if must_change {
            if has(&hash).await? {
                self.divert(broker, &hash, shards, all).await?;
            }
            broker.declare_exchange(&next, FANOUT).await?;
            broker.bind(&next, shards, &[keyed("")]).await?;
            broker.bind(public, &next, &self.bindings).await?;
            sleep(ROUTING_PAUSE).await;
            broker.delete_exchange(&hash).await?;
            broker.delete_exchange(&keys).await?;
            self.declare_keys(broker).await?;
        }
        broker.bind(&keys, shards, &[keyed("")]).await?;
        broker.bind(public, &keys, &self.bindings).await?;
        // A reader of version 0.1 may have bound it again.
        broker.unbind(public, shards, &self.bindings).await?;
        if must_change {
            sleep(ROUTING_PAUSE).await;
            broker.delete_exchange(&next).await?;
        }
        Ok(())
    }

    /// Makes the hash `from` pass every message on to the hash `to`. Two hashes with queues of their
    /// own could each pick a different one for a message that reaches both.
    async fn divert(&self, broker: &Broker<'_>, from: &str, to: &str, all: usize) -> Result<()> {
        broker.declare_exchange(from, HASH_OF_ID).await?;
        // The weight leaves next to nothing to a queue that gets into the hash again.
        broker.bind(from, to, &[keyed("10000")]).await?;
        // Every writer binds the queues when it starts. RabbitMQ drops a queue from the hash when
        // any of its bindings is removed, and ignores a request for a binding that still exists.
        let keeps_binding = broker.is_rabbitmq();
        for queue in (1..=all).map(|number| self.name(number)) {
            for (key, is_bound) in [("1", keeps_binding), ("2", true), ("2", false)] {
                broker.bind_queue(from, &queue, key, is_bound).await?;
            }
        }
        Ok(())
    }

    /// Declares `keys`, and returns `false` if it exists for another key list.
    ///
    /// The list's digest is stored as the name of an alternate exchange that is never used, because
    /// that is the one argument that RabbitMQ compares.
    async fn declare_keys(&self, broker: &Broker<'_>) -> Result<bool> {
        let digest = self.name(format_args!("{:016x}", digest(&self.bindings)));
        let kind = ("fanout", Some((ALTERNATE, &*digest)));
        match broker.declare_exchange(&self.name(KEYS), kind).await {
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(false),
            declared => declared.map(|()| true),
        }
    }
}
