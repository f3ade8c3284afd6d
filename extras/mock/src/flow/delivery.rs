//! Choosing a consumer for a message, and sending it there.

use std::cmp::Reverse;

use harewire_codec::amqp::{Content, basic};

use crate::clients::Delivery;
use crate::ids::{ChannelId, ConsumerId, QueueId};
use crate::state::State;
use crate::store::{Item, Message};

impl State {
    /// The consumer of a classic queue whose turn it is, among those that have room.
    pub(crate) fn next_consumer(&mut self, id: QueueId) -> Option<ConsumerId> {
        let queue = &self.queues[&id];
        if queue.arguments.single_active_consumer {
            return queue.consumers.front().copied().filter(|&first| self.has_room(first));
        }
        let ready = queue.consumers.iter().enumerate().filter(|&(_, &id)| self.has_room(id));
        let (turn, _) = ready.min_by_key(|(_, id)| Reverse(self.consumers[id].priority))?;
        let consumers = &mut self.queue_mut(id).consumers;
        let chosen = consumers.remove(turn)?;
        consumers.push_back(chosen);
        Some(chosen)
    }

    pub(crate) fn has_room(&self, id: ConsumerId) -> bool {
        let Some(consumer) = self.consumers.get(&id) else { return false };
        let channel = &self.channels[&consumer.channel];
        let below = |in_flight, limit| limit == 0 || in_flight < usize::from(limit);
        self.links[&consumer.channel.connection].takes_deliveries()
            && (consumer.no_ack
                || below(consumer.in_flight, consumer.prefetch)
                    && below(channel.in_flight, channel.global_prefetch))
    }

    pub(crate) fn deliver(&mut self, id: ConsumerId, item: Item) {
        self.send_delivery(id, &item.message.clone(), Some(item));
    }

    pub(crate) fn send_delivery(&mut self, id: ConsumerId, message: &Message, item: Option<Item>) {
        let Some(consumer) = self.consumers.get_mut(&id) else { return };
        let Some(channel) = self.channels.get_mut(&consumer.channel) else { return };
        let Some(link) = self.links.get_mut(&consumer.channel.connection) else { return };
        channel.last_delivery += 1;
        let redelivered = item.as_ref().is_some_and(|item| item.redelivered);
        let method = deliver(&consumer.tag, channel.last_delivery, redelivered, message);
        link.send_content(content(consumer.channel, method, message));
        if !consumer.no_ack {
            consumer.in_flight += 1;
            channel.in_flight += 1;
            let delivery = Delivery { queue: consumer.queue, consumer: Some(id), item };
            channel.unacked.insert(channel.last_delivery, delivery);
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

pub(crate) fn content<M>(id: ChannelId, method: M, message: &Message) -> Content<'_, M> {
    Content {
        channel: id.number,
        method,
        properties: message.properties.view(),
        body: &message.body,
    }
}
