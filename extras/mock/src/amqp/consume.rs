//! Starting and ending consumers, and `basic.get`.

use std::cmp::Reverse;

use harewire_codec::BString;
use harewire_codec::amqp::{OffsetSpec, ReplyCode, basic};

use super::declare::REPLY_TO;
use crate::clients::{Consumer, Delivery, Reader};
use crate::error::{Error, Result};
use crate::ids::{ChannelId, ConsumerId};
use crate::state::State;
use crate::store::{QueueType, Rank, Storage};

/// The prefetch that a quorum queue uses for a consumer that has set none.
const QUORUM_PREFETCH: u16 = 2000;

impl State {
    /// Starts a consumer and returns its tag.
    pub(super) fn consume(
        &mut self,
        id: ChannelId,
        consume: basic::Consume<'_>,
    ) -> Result<BString> {
        let tag = match consume.consumer_tag.is_empty() {
            true => self.generate_name("amq.ctag-"),
            false => consume.consumer_tag.into(),
        };
        let channel = &self.channels[&id];
        if channel.consumers.contains_key(&tag) || channel.replies.iter().any(|(t, _)| *t == tag) {
            let text = format!("attempt to reuse consumer tag '{tag}'");
            return Err(Error::new(ReplyCode::NOT_ALLOWED, text));
        }
        if consume.queue == REPLY_TO {
            return self.consume_replies(id, &tag, consume.no_ack).map(|()| tag);
        }
        let found = self.find_queue(id, &self.queue_name(id, consume.queue)?)?;
        let (queue, arguments) = (&self.queues[&found], consume.arguments);
        let (kind, version) = (queue.arguments.kind, self.options.version);
        let timeout = queue.arguments.timeout_of_consumer(arguments)?;
        let priority = arguments.get("x-priority")?.map_or(Some(0), |value| value.as_i64());
        let priority = priority.ok_or_else(|| Error::precondition("invalid arg 'x-priority'"))?;
        let reader = match &queue.storage {
            Storage::Stream(_) if channel.prefetch == 0 => {
                let queue = self.label("queue", &queue.name);
                let text = format!("consumer prefetch count is not set for stream {queue}");
                return Err(Error::precondition(text));
            }
            Storage::Stream(_) if consume.no_ack => {
                let text = "automatic acknowledgement not supported by stream queues";
                return Err(Error::not_implemented(text));
            }
            _ if kind != QueueType::Classic && channel.global_prefetch.is_on() => {
                let queue = self.label("queue", &queue.name);
                return Err(Error::not_implemented(format!("{queue} does not support global qos")));
            }
            Storage::Stream(_) if arguments.get("x-priority")?.is_some() => {
                return Err(Error::precondition("invalid arg 'x-priority' for a stream"));
            }
            Storage::Stream(log) => Some(Reader::new(log, arguments, self.now, version)?),
            Storage::Messages(_) if arguments.get(OffsetSpec::KEY)?.is_some() => {
                let text = format!("invalid arg 'x-stream-offset' for a {} queue", kind.name());
                return Err(Error::precondition(text));
            }
            Storage::Messages(_) => None,
        };
        let (is_classic, is_single) =
            (kind == QueueType::Classic, queue.arguments.single_active_consumer);
        let exclusive = consume.exclusive && is_classic;
        if queue
            .consumers
            .first()
            .is_some_and(|first| exclusive || self.consumers[&first.id].exclusive)
            || exclusive && is_single
        {
            let text = format!("{} in exclusive use", self.label("queue", &queue.name));
            return Err(Error::new(ReplyCode::ACCESS_REFUSED, text));
        }
        let prefetch = match (kind, channel.prefetch) {
            (QueueType::Quorum, 0) => QUORUM_PREFETCH,
            (_, prefetch) => prefetch,
        };
        // A classic queue's single active consumer is the oldest, whatever its priority.
        let priority = Reverse(if is_classic && is_single { 0 } else { priority });
        let position = self.next_id();
        let rank = Rank { priority, position, id: ConsumerId(position) };
        let consumer = Consumer {
            queue: found,
            in_flight: 0,
            timed_out: 0,
            timeout,
            channel: id,
            tag: tag.clone(),
            no_ack: consume.no_ack,
            exclusive,
            prefetch,
            rank,
            reader,
        };
        self.consumers.insert(rank.id, consumer);
        self.channel(id).consumers.insert(tag.clone(), rank.id);
        self.queue_mut(found).consumers.insert(rank.by_age());
        self.wake(rank.id);
        Ok(tag)
    }

    fn consume_replies(&mut self, id: ChannelId, tag: &BString, no_ack: bool) -> Result<()> {
        if !no_ack {
            return Err(Error::precondition("reply consumer cannot acknowledge"));
        }
        if self.channel(id).replies.is_some() {
            return Err(Error::precondition("reply consumer already set"));
        }
        let address = self.generate_name(&format!("{REPLY_TO}."));
        self.reply_addresses.insert(address.clone(), id);
        self.channel(id).replies = Some((tag.clone(), address));
        Ok(())
    }

    /// Handles `basic.cancel`. The consumer's deliveries stay unacknowledged.
    pub(super) fn cancel(&mut self, id: ChannelId, tag: &[u8]) {
        let channel = self.channel(id);
        let consumer = channel.consumers.get(tag).copied();
        if let Some((_, address)) = channel.replies.take_if(|(own, _)| own == tag) {
            self.reply_addresses.remove(&address);
        }
        let Some(consumer) = consumer.and_then(|id| self.remove_consumer(id)) else { return };
        let now = self.now;
        let queue = self.queue_mut(consumer.queue);
        queue.consumers.remove(&consumer.rank.by_age());
        queue.ready.remove(&consumer.rank);
        if let Some(quorum) = queue.quorum.as_mut().filter(|_| consumer.in_flight > 0) {
            quorum.holders.insert(consumer.rank.id, consumer.in_flight);
        }
        queue.last_used = now;
        if queue.auto_delete && queue.consumers.is_empty() {
            self.delete_queue(consumer.queue);
        }
        if consumer.reader.is_none() {
            self.dirty.insert(consumer.queue);
        }
    }

    pub(super) fn get(&mut self, id: ChannelId, get: basic::Get<'_>) -> Result<()> {
        let queue = self.find_queue(id, &self.queue_name(id, get.queue)?)?;
        let found = &self.queues[&queue];
        if found.is_stream() {
            return Err(Error::not_implemented("basic.get not supported by stream queues"));
        }
        if found.quorum.is_some() && found.arguments.single_active_consumer {
            let text = "basic.get not supported by quorum queues with single active consumer";
            return Err(Error::new(ReplyCode::RESOURCE_LOCKED, text));
        }
        self.queue_mut(queue).last_used = self.now;
        self.dirty.insert(queue);
        let Some(item) = self.dequeue(queue) else {
            self.send(id, basic::GetEmpty::default());
            return Ok(());
        };
        self.channel(id).last_delivery += 1;
        let delivery_tag = self.channel(id).last_delivery;
        let (message, redelivered) = item.delivered(self.options.version);
        let method = basic::GetOk {
            delivery_tag,
            redelivered,
            exchange: message.exchange.as_ref(),
            routing_key: message.routing_key.as_ref(),
            message_count: self.queues[&queue].message_count(),
        };
        self.connection(id.connection).send_message(id.number, method, &message);
        if !get.no_ack {
            let holder = ConsumerId(self.next_id());
            if let Some(quorum) = &mut self.queue_mut(queue).quorum {
                quorum.holders.insert(holder, 1);
            }
            let (item, timeout) = (Some(item), self.queues[&queue].arguments.consumer_timeout);
            let delivery = Delivery { queue, holder, was_fetched: true, timed_out: false, item };
            self.track_unacked(id, delivery, timeout);
        }
        Ok(())
    }
}
