//! A queue of either type.

use std::collections::{BTreeSet, VecDeque};

use harewire_codec::BString;

use super::arguments::Arguments;
use super::backlog::Backlog;
use super::log::Log;
use crate::clock::Millis;
use crate::ids::{ConnectionId, ConsumerId, Endpoint};

pub(crate) struct Queue {
    pub(crate) name: BString,
    pub(crate) durable: bool,
    pub(crate) auto_delete: bool,
    /// The connection that it is exclusive to.
    pub(crate) owner: Option<ConnectionId>,
    pub(crate) arguments: Arguments,
    pub(crate) storage: Storage,
    /// Over AMQP 0-9-1. The one whose turn is next comes first.
    pub(crate) consumers: VecDeque<ConsumerId>,
    /// Over the Stream protocol.
    pub(crate) subscriptions: BTreeSet<Endpoint>,
    /// When it was last declared or read, from which `x-expires` counts.
    pub(crate) last_used: Millis,
    pub(crate) timer: Option<Millis>,
}

pub(crate) enum Storage {
    Classic(Backlog),
    Stream(Box<Log>),
}

impl Queue {
    /// A durable queue that belongs to nobody.
    pub(crate) fn new(name: BString, arguments: Arguments, now: Millis) -> Self {
        let storage = if arguments.is_stream {
            Storage::Stream(Box::new(Log::new(&arguments)))
        } else {
            Storage::Classic(Backlog::new(arguments.max_priority))
        };
        Self {
            name,
            durable: true,
            auto_delete: false,
            owner: None,
            arguments,
            storage,
            consumers: VecDeque::new(),
            subscriptions: BTreeSet::new(),
            last_used: now,
            timer: None,
        }
    }

    pub(crate) fn message_count(&self) -> u32 {
        let count = match &self.storage {
            Storage::Classic(backlog) => backlog.len(),
            Storage::Stream(log) => log.len(),
        };
        count.try_into().unwrap_or(u32::MAX)
    }

    /// Whether it would be above a length limit with this many more messages and bytes.
    pub(crate) fn overflows(&self, messages: u64, bytes: u64) -> bool {
        let Storage::Classic(backlog) = &self.storage else { return false };
        self.arguments.max_length.is_some_and(|max| backlog.len() + messages > max)
            || self.arguments.max_bytes.is_some_and(|max| backlog.bytes() + bytes > max)
    }

    /// When the queue is deleted unless it is used first.
    pub(crate) fn lease_end(&self) -> Option<Millis> {
        self.arguments.expires.filter(|_| self.consumers.is_empty()).map(|t| self.last_used + t)
    }

    /// When the next message expires. As in RabbitMQ, only the one at the head can.
    pub(crate) fn head_expiry(&self) -> Option<Millis> {
        let Storage::Classic(backlog) = &self.storage else { return None };
        backlog.iter().next()?.expires
    }
}

/// RabbitMQ drops line breaks from the names that it is given.
pub(crate) fn clean_name(name: &[u8]) -> BString {
    name.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect::<Vec<_>>().into()
}
