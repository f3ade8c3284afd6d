//! Sending a message to its consumer, and tracking it until it is settled.

use harewire_codec::amqp::basic;

use crate::clients::{Deadline, Delivery};
use crate::clock::Millis;
use crate::ids::{ChannelId, ConsumerId, QueueId};
use crate::state::{State, Timer};
use crate::store::{Item, Message, QueueType};

impl State {
    /// Delivers the head of a classic or quorum queue if a consumer has room, and returns whether it
    /// did. `is_direct` means that the message has only just arrived in an empty queue.
    pub(crate) fn deliver_head(&mut self, id: QueueId, is_direct: bool) -> bool {
        if self.queues[&id].message_count() == 0 {
            return false;
        }
        let Some(consumer) = self.next_consumer(id) else { return false };
        let Some(item) = self.dequeue(id) else { return false };
        let queue = self.queue_mut(id);
        queue.last_served = Some(consumer);
        // A classic queue does not look at a dead letter's failures unless it has to store it.
        let is_new = is_direct && queue.quorum.is_none();
        if queue.consumers.len() > 1 {
            self.send_to_back(consumer);
        }
        let (message, redelivered) = item.delivered(self.options.version);
        self.send_delivery(consumer, &message, redelivered && !is_new, Some(item));
        true
    }

    pub(crate) fn send_delivery(
        &mut self,
        id: ConsumerId,
        message: &Message,
        redelivered: bool,
        item: Option<Item>,
    ) {
        let Some(consumer) = self.consumers.get_mut(&id) else { return };
        let (channel_id, queue) = (consumer.channel, consumer.queue);
        let Some(channel) = self.channels.get_mut(&channel_id) else { return };
        let Some(connection) = self.connections.get_mut(&channel_id.connection) else { return };
        channel.last_delivery += 1;
        let method = deliver(&consumer.tag, channel.last_delivery, redelivered, message);
        connection.send_message(channel_id.number, method, message);
        if !consumer.no_ack {
            consumer.in_flight += 1;
            if self.queues[&queue].arguments.kind == QueueType::Classic {
                channel.global_prefetch.take(queue);
            }
            let timeout = consumer.timeout;
            let delivery =
                Delivery { queue, holder: id, was_fetched: false, timed_out: false, item };
            self.track_unacked(channel_id, delivery, timeout);
        }
    }

    /// Records a channel's latest delivery as unacknowledged, and starts its timeout.
    pub(crate) fn track_unacked(
        &mut self,
        id: ChannelId,
        delivery: Delivery,
        timeout: Option<Millis>,
    ) {
        let now = self.now;
        let channel = self.channel(id);
        channel.unacked.insert(channel.last_delivery, delivery);
        if let Some(timeout) = timeout {
            let due = now.saturating_add(timeout);
            channel.deadlines.insert(Deadline { tag: channel.last_delivery, due, timeout });
            self.watch_deadline(id);
        }
    }

    /// Moves the channel's timer earlier if needed. It is never moved later, because most
    /// settlements would have to do so and an early timer is harmless.
    pub(crate) fn watch_deadline(&mut self, id: ChannelId) {
        let channel = &self.channels[&id];
        if let Some(Deadline { due, .. }) = channel.deadline(self.options.version)
            && channel.timer.is_none_or(|set| due < set)
        {
            self.set_timer(Timer::Channel(id), Some(due));
        }
    }
}

pub(crate) fn deliver<'a>(
    consumer_tag: &'a [u8],
    delivery_tag: u64,
    redelivered: bool,
    message: &'a Message,
) -> basic::Deliver<'a> {
    basic::Deliver {
        consumer_tag: consumer_tag.into(),
        delivery_tag,
        redelivered,
        exchange: message.exchange.as_ref(),
        routing_key: message.routing_key.as_ref(),
    }
}
