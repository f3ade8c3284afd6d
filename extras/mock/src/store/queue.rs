//! Queues of both types: their lives, and how messages enter and leave.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use harewire_codec::BString;
use harewire_codec::amqp::Value;
use harewire_codec::stream::Entry;

use super::arguments::Overflow;
use super::backlog::Backlog;
use super::convert::to_record;
use super::{Arguments, Cause, Destination, Item, Log, Message};
use crate::ConnectionId;
use crate::amqp::{ConsumerId, Fault};
use crate::clock::Millis;
use crate::state::State;
use crate::stream::Endpoint;

/// The reference under which publishes over AMQP 0-9-1 are written to a stream.
const AMQP_WRITER: &str = "harewire-mock AMQP 0-9-1";

/// Tells a queue from an earlier one of the same name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueId(u64);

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
    fn overflows(&self, messages: u64, bytes: u64) -> bool {
        let Storage::Classic(backlog) = &self.storage else { return false };
        self.arguments.max_length.is_some_and(|max| backlog.len() + messages > max)
            || self.arguments.max_bytes.is_some_and(|max| backlog.bytes() + bytes > max)
    }

    /// When the queue is deleted unless it is used first.
    fn lease_end(&self) -> Option<Millis> {
        self.arguments.expires.filter(|_| self.consumers.is_empty()).map(|t| self.last_used + t)
    }

    /// When the next message expires. As in RabbitMQ, only the one at the head can.
    fn head_expiry(&self) -> Option<Millis> {
        let Storage::Classic(backlog) = &self.storage else { return None };
        backlog.iter().next()?.expires
    }
}

impl State {
    pub(crate) fn queue_mut(&mut self, id: QueueId) -> &mut Queue {
        self.queues.get_mut(&id).expect("the queue was looked up under the same lock")
    }

    pub(crate) fn backlog_mut(&mut self, id: QueueId) -> Option<&mut Backlog> {
        match &mut self.queues.get_mut(&id)?.storage {
            Storage::Classic(backlog) => Some(backlog),
            Storage::Stream(_) => None,
        }
    }

    pub(crate) fn log_mut(&mut self, id: QueueId) -> Option<&mut Log> {
        match &mut self.queues.get_mut(&id)?.storage {
            Storage::Stream(log) => Some(log),
            Storage::Classic(_) => None,
        }
    }

    pub(crate) fn add_queue(&mut self, queue: Queue) -> QueueId {
        let id = QueueId(self.next_id());
        self.queue_ids.insert(queue.name.clone(), id);
        self.queues.insert(id, queue);
        self.dirty.insert(id);
        id
    }

    pub(crate) fn delete_queue(&mut self, id: QueueId) {
        self.set_timer(id, None);
        self.detach_stream_clients(id);
        let Some(queue) = self.queues.remove(&id) else { return };
        self.queue_ids.remove(&queue.name);
        self.exchanges.unbind_all(Destination::Queue(id));
        for consumer in queue.consumers {
            self.revoke_consumer(consumer);
        }
    }

    /// The queues that a message reaches from the exchange that it names.
    pub(crate) fn route(&self, message: &Message) -> BTreeSet<QueueId> {
        self.exchanges.route(message, |name| self.queue_ids.get(name).copied())
    }

    /// Offers a message to a queue, and says whether the queue took it.
    pub(crate) fn enqueue(&mut self, id: QueueId, message: &Arc<Message>) -> Result<bool, Fault> {
        let now = self.now;
        let Some(queue) = self.queues.get_mut(&id) else { return Ok(false) };
        self.dirty.insert(id);
        let overflow = queue.arguments.overflow;
        if overflow != Overflow::DropHead && queue.overflows(1, message.body.len() as u64) {
            if overflow == Overflow::RejectAndDeadLetter {
                self.dead_letter(id, message, Cause::Overflow);
            }
            return Ok(false);
        }
        match &mut queue.storage {
            Storage::Stream(log) if !log.available => return Ok(false),
            Storage::Stream(log) => {
                let filter = match message.header(b"x-stream-filter-value") {
                    Some(Value::String(value)) => &**value,
                    _ => &[],
                };
                // RabbitMQ tracks a sequence for these too, which shows in sizes and offsets.
                let writer = BString::from(AMQP_WRITER);
                let sequence = Some((&writer, 0));
                log.append(now, sequence, &[(Entry::Simple(&to_record(message)?), filter)])?;
            }
            Storage::Classic(backlog) => {
                let ttl = message.ttl.into_iter().chain(queue.arguments.message_ttl).min();
                let item = backlog.admit(message.clone(), ttl.map(|ttl| now + ttl));
                // A consumer that is waiting gets even a message with no time to live.
                let is_next = backlog.len() == 0;
                if let Some(consumer) = is_next.then(|| self.next_consumer(id)).flatten() {
                    self.deliver(consumer, item);
                } else if let Some(backlog) = self.backlog_mut(id) {
                    backlog.push(item);
                }
            }
        }
        Ok(true)
    }

    /// Takes the next message of a classic queue, and expires any that were hidden behind it.
    pub(crate) fn dequeue(&mut self, id: QueueId) -> Option<Item> {
        let item = self.backlog_mut(id)?.pop()?;
        self.expire(id);
        Some(item)
    }

    pub(crate) fn dead_letter(&mut self, id: QueueId, message: &Message, cause: Cause) {
        let Some(Queue { name, arguments, .. }) = self.queues.get(&id) else { return };
        let Some(exchange) = &arguments.dead_letter_exchange else { return };
        if cause != Cause::Rejected && !message.count_death() {
            return;
        }
        let key = arguments.dead_letter_key.as_ref();
        let Ok(letter) = message.dead_letter(name, cause, self.now, exchange, key) else { return };
        let letter = Arc::new(letter);
        for target in self.route(&letter) {
            if !letter.would_circle(&self.queues[&target].name) {
                self.dead_letters.push_back((target, letter.clone()));
            }
        }
    }

    /// Does all that is due in a queue: expiry, delivery and trimming.
    pub(crate) fn serve(&mut self, id: QueueId) {
        let now = self.now;
        let Some(queue) = self.queues.get_mut(&id) else { return };
        if queue.lease_end().is_some_and(|end| end <= now) {
            return self.delete_queue(id);
        }
        if let Storage::Stream(log) = &mut queue.storage {
            if log.next_review().is_some_and(|due| due <= now) {
                log.retain(now);
            }
            let (due, available) = (log.next_review(), log.available);
            self.set_timer(id, due);
            if available {
                self.serve_stream_consumers(id);
                self.serve_subscriptions(id);
            }
            return;
        }
        self.expire(id);
        while self.queues[&id].message_count() > 0
            && let Some(consumer) = self.next_consumer(id)
            && let Some(item) = self.dequeue(id)
        {
            self.deliver(consumer, item);
        }
        while self.queues[&id].arguments.overflow == Overflow::DropHead
            && self.queues[&id].overflows(0, 0)
            && let Some(item) = self.dequeue(id)
        {
            self.dead_letter(id, &item.message, Cause::Overflow);
        }
        let queue = &self.queues[&id];
        self.set_timer(id, queue.head_expiry().into_iter().chain(queue.lease_end()).min());
    }

    fn expire(&mut self, id: QueueId) {
        while self.queues[&id].head_expiry().is_some_and(|expiry| expiry <= self.now)
            && let Some(item) = self.backlog_mut(id).and_then(Backlog::pop)
        {
            self.dead_letter(id, &item.message, Cause::Expired);
        }
    }
}
