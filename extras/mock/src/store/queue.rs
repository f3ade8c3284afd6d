//! A queue of any type.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use harewire_codec::BString;

use super::arguments::{Arguments, Overflow, QueueType};
use super::backlog::Backlog;
use super::log::Log;
use super::quorum::Quorum;
use crate::clock::Millis;
use crate::ids::{ConnectionId, ConsumerId, Endpoint};

pub(crate) struct Queue {
    pub(crate) name: BString,
    /// The name as the log of publishes keeps it, without a copy for each entry.
    pub(crate) log_name: Arc<str>,
    pub(crate) durable: bool,
    pub(crate) auto_delete: bool,
    /// The connection that it is exclusive to.
    pub(crate) owner: Option<ConnectionId>,
    pub(crate) arguments: Arguments,
    pub(crate) storage: Storage,
    /// `None` in a queue of another type.
    pub(crate) quorum: Option<Box<Quorum>>,
    /// Over AMQP 0-9-1, by priority and then by age.
    pub(crate) consumers: BTreeSet<Rank>,
    /// The consumers that may have room, in the order in which they are served.
    pub(crate) ready: BTreeSet<Rank>,
    pub(crate) last_served: Option<ConsumerId>,
    /// Over the Stream protocol.
    pub(crate) subscriptions: BTreeSet<Endpoint>,
    /// When it was last declared or read, from which `x-expires` counts.
    pub(crate) last_used: Millis,
    pub(crate) timer: Option<Millis>,
}

pub(crate) enum Storage {
    /// Of a classic or a quorum queue.
    Messages(Backlog),
    Stream(Box<Log>),
}

/// A consumer's place among those of its queue. The lowest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) priority: Reverse<i64>,
    /// It rises each time that the consumer is sent behind the others.
    pub(crate) position: u64,
    pub(crate) id: ConsumerId,
}

impl Rank {
    pub(crate) fn by_age(self) -> Self {
        Self { position: 0, ..self }
    }
}

impl Queue {
    /// A durable queue that is not exclusive.
    pub(crate) fn new(name: BString, arguments: Arguments, now: Millis) -> Self {
        let storage = if arguments.kind == QueueType::Stream {
            Storage::Stream(Box::new(Log::new(&arguments)))
        } else {
            Storage::Messages(Backlog::new(&arguments))
        };
        Self {
            log_name: name.to_string().into(),
            name,
            durable: true,
            auto_delete: false,
            owner: None,
            quorum: (arguments.kind == QueueType::Quorum).then(Box::default),
            arguments,
            storage,
            consumers: BTreeSet::new(),
            ready: BTreeSet::new(),
            last_served: None,
            subscriptions: BTreeSet::new(),
            last_used: now,
            timer: None,
        }
    }

    pub(crate) fn message_count(&self) -> u32 {
        let count = match &self.storage {
            Storage::Messages(backlog) => backlog.len(),
            Storage::Stream(log) => log.len(),
        };
        count.try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.arguments.kind == QueueType::Stream
    }

    /// The number of consumers that `queue.declare-ok` reports.
    pub(crate) fn consumer_count(&self) -> u32 {
        let count = match &self.quorum {
            Some(quorum) if self.arguments.single_active_consumer => {
                self.consumers.len().min(1) + quorum.holders.len()
            }
            Some(quorum) => self.consumers.len() + quorum.holders.len(),
            None if self.is_stream() => 0,
            None => self.consumers.len(),
        };
        count.try_into().unwrap_or(u32::MAX)
    }

    /// Whether it would be above a length limit with this many more messages and bytes.
    pub(crate) fn overflows(&self, messages: u64, bytes: u64) -> bool {
        self.exceeds(messages, bytes, |max| max)
    }

    fn exceeds(&self, messages: u64, bytes: u64, share: impl Fn(u64) -> u64) -> bool {
        let Storage::Messages(backlog) = &self.storage else { return false };
        let kept = self.quorum.as_ref().map_or((0, 0), |q| (q.outbox.len(), q.outbox.bytes));
        let Arguments { max_length, max_bytes, .. } = self.arguments;
        max_length.is_some_and(|max| backlog.len() + kept.0 + messages > share(max))
            || max_bytes.is_some_and(|max| backlog.bytes() + kept.1 + bytes > share(max))
    }

    /// Whether it is a quorum queue that refuses publishes when it is full.
    pub(crate) fn has_gate(&self) -> bool {
        self.quorum.is_some() && self.arguments.overflow == Overflow::Reject
    }

    pub(crate) fn review_gate(&mut self) {
        let is_full = self.overflows(0, 0);
        let has_drained = !self.exceeds(0, 0, |max| max - max.div_ceil(5));
        if let Some(quorum) = self.quorum.as_mut().filter(|_| is_full || has_drained) {
            quorum.gate.overflows += u64::from(is_full);
            quorum.gate.is_shut = is_full;
        }
    }

    /// When the queue is deleted unless it is used first.
    pub(crate) fn expiry(&self) -> Option<Millis> {
        self.arguments.expires.filter(|_| self.consumer_count() == 0).map(|t| self.last_used + t)
    }

    /// When the next message expires. As in RabbitMQ, only the one at the head can.
    pub(crate) fn head_expiry(&self) -> Option<Millis> {
        let Storage::Messages(backlog) = &self.storage else { return None };
        backlog.head()?.expires
    }
}

/// RabbitMQ drops line breaks from the names that clients send.
pub(crate) fn clean_name(name: &[u8]) -> BString {
    name.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect::<Vec<_>>().into()
}
