//! How messages enter and leave a queue.

use std::sync::Arc;

use harewire_codec::BString;
use harewire_codec::amqp::Value;
use harewire_codec::stream::Entry;

use crate::fault::Fault;
use crate::ids::QueueId;
use crate::state::State;
use crate::store::{Backlog, Cause, Item, Message, Overflow, Queue, Storage, to_record};

/// The reference under which publishes over AMQP 0-9-1 are written to a stream.
const AMQP_WRITER: &str = "harewire-mock AMQP 0-9-1";

impl State {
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

    pub(crate) fn expire(&mut self, id: QueueId) {
        while self.queues[&id].head_expiry().is_some_and(|expiry| expiry <= self.now)
            && let Some(item) = self.backlog_mut(id).and_then(Backlog::pop)
        {
            self.dead_letter(id, &item.message, Cause::Expired);
        }
    }
}
