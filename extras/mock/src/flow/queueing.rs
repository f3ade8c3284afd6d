//! How messages enter and leave a queue.

use std::sync::Arc;

use harewire_codec::BString;
use harewire_codec::amqp::Value;
use harewire_codec::stream::Entry;

use crate::clients::Outcome;
use crate::error::{Error, Result};
use crate::ids::{ChannelId, QueueId};
use crate::state::State;
use crate::store::{Backlog, Cause, Item, Message, Overflow, Storage, to_record};
use crate::version::Version;

/// The reference under which publishes over AMQP 0-9-1 are written to a stream.
const AMQP_WRITER: &str = "harewire-mock AMQP 0-9-1";

impl State {
    /// Whether a quorum queue lets a channel publish. It may be one message above its limit.
    pub(crate) fn admits(&mut self, id: QueueId, channel: ChannelId) -> bool {
        let Some(queue) = self.queues.get_mut(&id).filter(|queue| queue.has_gate()) else {
            return true;
        };
        let (Some(quorum), Some(channel)) = (&queue.quorum, self.channels.get_mut(&channel)) else {
            return true;
        };
        let first = *channel.first_overflows.entry(id).or_insert(quorum.gate.overflows);
        queue.review_gate();
        queue.quorum.as_ref().is_some_and(|quorum| quorum.gate.admits(first))
    }

    /// Offers a message to a queue, and returns whether the queue took it.
    pub(crate) fn enqueue(&mut self, id: QueueId, message: &Arc<Message>) -> Result<bool> {
        let now = self.now;
        let Some(queue) = self.queues.get_mut(&id) else { return Ok(false) };
        self.dirty.insert(id);
        let overflow = queue.arguments.overflow;
        let is_checked = overflow != Overflow::DropHead && queue.quorum.is_none();
        if is_checked && queue.overflows(1, message.body.len() as u64) {
            if overflow == Overflow::RejectAndDeadLetter {
                self.dead_letter(id, message, Cause::Overflow, 0);
            }
            return Ok(false);
        }
        match &mut queue.storage {
            Storage::Stream(log) if !log.available => return Ok(false),
            Storage::Stream(log) => {
                let filter = match message.header(b"x-stream-filter-value") {
                    Some(Value::String(value)) => &**value,
                    Some(_) => return Err(Error::internal("x-stream-filter-value is not text")),
                    None => &[],
                };
                // RabbitMQ tracks a sequence for these too, which shows in sizes and offsets.
                let writer = BString::from(AMQP_WRITER);
                let sequence = Some((&writer, 0));
                log.append(now, sequence, &[(Entry::Simple(&to_record(message)?), filter)])?;
            }
            Storage::Messages(backlog) => {
                let ttl = message.ttl.into_iter().chain(queue.arguments.message_ttl).min();
                backlog.push(message.clone(), ttl.map(|ttl| now + ttl));
                // A consumer that is waiting gets even a message with no time to live.
                if backlog.len() == 1 {
                    self.deliver_head(id, true);
                }
            }
        }
        Ok(true)
    }

    /// Takes the next message of a queue, and expires any that were hidden behind it.
    pub(crate) fn dequeue(&mut self, id: QueueId) -> Option<Item> {
        let item = self.backlog_mut(id)?.pop()?;
        self.expire(id);
        Some(item)
    }

    /// Takes back a message that a client has refused or lost.
    pub(crate) fn requeue(&mut self, id: QueueId, mut item: Item, outcome: Outcome) {
        let version = self.options.version;
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let Storage::Messages(backlog) = &mut queue.storage else { return };
        item.returns = item.returns.saturating_add(1);
        let is_old_quorum = queue.quorum.is_some() && version < Version::V4_3;
        match queue.arguments.delivery_limit {
            Some(limit) if item.exceeds(limit, version) => {
                self.dead_letter(id, &item.message, Cause::DeliveryLimit, item.failures);
            }
            // With no limit, a message that is refused for ever would block the queue.
            None if is_old_quorum && outcome != Outcome::Abandon => backlog.return_to_back(item),
            _ => backlog.return_to_front(item),
        }
    }

    /// Removes what must not be delivered. A classic queue that requeues have taken above its limit
    /// drops its head first, whereas a quorum queue serves its consumers first.
    pub(crate) fn prepare_head(&mut self, id: QueueId) {
        self.expire(id);
        if self.queues[&id].quorum.is_none() {
            self.drop_head(id);
        }
    }

    /// Brings a queue with `drop-head` down to its length limits.
    pub(crate) fn drop_head(&mut self, id: QueueId) {
        while self.queues[&id].arguments.overflow == Overflow::DropHead
            && self.queues[&id].overflows(0, 0)
            && let Some(item) = self.dequeue(id)
        {
            self.dead_letter(id, &item.message, Cause::Overflow, item.failures);
        }
    }

    fn expire(&mut self, id: QueueId) {
        while self.queues[&id].head_expiry().is_some_and(|expiry| expiry <= self.now)
            && let Some(item) = self.backlog_mut(id).and_then(Backlog::pop)
        {
            self.dead_letter(id, &item.message, Cause::Expired, item.failures);
        }
    }
}
