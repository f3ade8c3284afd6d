//! Consumer timeouts: what happens to a delivery that is not settled in time.

use std::collections::BTreeSet;

use crate::clients::Outcome;
use crate::error::Error;
use crate::ids::{ChannelId, ConsumerId};
use crate::state::State;
use crate::version::Version;

impl State {
    /// RabbitMQ 4.2 closes the channel. From 4.3 on the queue takes the message back and the
    /// consumer gets `basic.cancel`, and the channel closes only if nobody can be told that.
    pub(crate) fn enforce_deadlines(&mut self, id: ChannelId) {
        let version = self.options.version;
        let can_cancel = self.connection(id.connection).client_can("consumer_cancel_notify");
        let (mut consumers, mut fatal_timeout) = (BTreeSet::new(), None);
        while let Some(deadline) = self.channels[&id].deadline(version)
            && deadline.due <= self.now
        {
            if version < Version::V4_3 {
                fatal_timeout = Some(deadline.timeout);
                break;
            }
            match self.requeue_overdue(id, deadline.tag) {
                Some(holder) if can_cancel && self.consumers.contains_key(&holder) => {
                    consumers.insert(holder);
                }
                Some(_) => fatal_timeout = Some(deadline.timeout),
                None => {}
            }
        }
        for consumer in consumers {
            self.send_cancel(id, &self.consumers[&consumer].tag.clone());
        }
        let Some(timeout) = fatal_timeout else { return self.watch_deadline(id) };
        let text = format!(
            "delivery acknowledgement on channel {} timed out. Timeout value used: {timeout} ms",
            id.number
        );
        self.close_channel(id, &Error::precondition(text).reason());
    }

    /// Requeues a delivery's message, and returns who held it. The delivery tag stays valid, and
    /// the consumer gets nothing more until it has settled all such tags.
    fn requeue_overdue(&mut self, id: ChannelId, tag: u64) -> Option<ConsumerId> {
        let channel = self.channel(id);
        channel.deadlines.remove(tag);
        let delivery = channel.delivery_mut(tag)?;
        let (queue, holder, item) = (delivery.queue, delivery.holder, delivery.item.take()?);
        self.queues.get(&queue)?;
        self.channel(id).delivery_mut(tag)?.timed_out = true;
        if let Some(consumer) = self.consumers.get_mut(&holder) {
            consumer.timed_out += 1;
        }
        self.release_delivery(holder, queue);
        self.dirty.insert(queue);
        self.requeue(queue, item, Outcome::Requeue);
        Some(holder)
    }

    /// Counts the late settlement of a delivery that has timed out.
    pub(super) fn settle_late(&mut self, holder: ConsumerId) {
        if let Some(consumer) = self.consumers.get_mut(&holder) {
            consumer.timed_out -= 1;
            self.wake(holder);
        }
    }
}
