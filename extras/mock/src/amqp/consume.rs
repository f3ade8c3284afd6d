//! Starting and ending consumers, and `basic.get`.

use harewire_codec::BString;
use harewire_codec::amqp::{OffsetSpec, ReplyCode, basic};

use super::declare::REPLY_TO;
use crate::clients::{Consumer, Delivery, Reader};
use crate::fault::Fault;
use crate::flow::content;
use crate::ids::{ChannelId, ConsumerId};
use crate::state::State;
use crate::store::Storage;

impl State {
    /// Starts a consumer and gives its tag.
    pub(super) fn consume(
        &mut self,
        id: ChannelId,
        consume: basic::Consume<'_>,
    ) -> Result<BString, Fault> {
        let tag = match consume.consumer_tag.is_empty() {
            true => self.generate_name("amq.ctag-"),
            false => consume.consumer_tag.into(),
        };
        let channel = &self.channels[&id];
        if channel.consumers.contains_key(&tag) || channel.replies.iter().any(|(t, _)| *t == tag) {
            let text = format!("attempt to reuse consumer tag '{tag}'");
            return Err(Fault::new(ReplyCode::NOT_ALLOWED, text));
        }
        if consume.queue == REPLY_TO {
            return self.consume_replies(id, &tag, consume.no_ack).map(|()| tag);
        }
        let found = self.find_queue(id, &self.queue_name(id, consume.queue)?)?;
        let (queue, arguments) = (&self.queues[&found], consume.arguments);
        if arguments.get("x-consumer-timeout")?.is_some() {
            return Err(Fault::unsupported("x-consumer-timeout"));
        }
        let priority = arguments.get("x-priority")?.map_or(Some(0), |value| value.as_i64());
        let priority = priority.ok_or_else(|| Fault::precondition("invalid arg 'x-priority'"))?;
        let reader = match &queue.storage {
            Storage::Stream(_) if channel.prefetch == 0 => {
                let queue = self.label("queue", &queue.name);
                let text = format!("consumer prefetch count is not set for stream {queue}");
                return Err(Fault::precondition(text));
            }
            Storage::Stream(_) if consume.no_ack => {
                let text = "automatic acknowledgement not supported by stream queues";
                return Err(Fault::not_implemented(text));
            }
            Storage::Stream(_) if channel.global_prefetch > 0 => {
                return Err(Fault::not_implemented("stream queues do not support global qos"));
            }
            Storage::Stream(_) if arguments.get("x-priority")?.is_some() => {
                return Err(Fault::precondition("invalid arg 'x-priority' for a stream"));
            }
            Storage::Stream(log) => Some(Reader::new(log, arguments, self.now)?),
            Storage::Classic(_) if arguments.get(OffsetSpec::KEY)?.is_some() => {
                return Err(Fault::precondition(
                    "invalid arg 'x-stream-offset' for a classic queue",
                ));
            }
            Storage::Classic(_) => None,
        };
        let exclusive = consume.exclusive && reader.is_none();
        if queue.consumers.front().is_some_and(|first| exclusive || self.consumers[first].exclusive)
            || exclusive && queue.arguments.single_active_consumer
        {
            let text = format!("{} in exclusive use", self.label("queue", &queue.name));
            return Err(Fault::new(ReplyCode::ACCESS_REFUSED, text));
        }
        let consumer = Consumer {
            queue: found,
            in_flight: 0,
            channel: id,
            tag: tag.clone(),
            no_ack: consume.no_ack,
            exclusive,
            prefetch: channel.prefetch,
            priority,
            reader,
        };
        let consumer_id = ConsumerId(self.next_id());
        self.consumers.insert(consumer_id, consumer);
        self.channel(id).consumers.insert(tag.clone(), consumer_id);
        self.queue_mut(found).consumers.push_back(consumer_id);
        self.dirty.insert(found);
        Ok(tag)
    }

    fn consume_replies(&mut self, id: ChannelId, tag: &BString, no_ack: bool) -> Result<(), Fault> {
        if !no_ack {
            return Err(Fault::precondition("reply consumer cannot acknowledge"));
        }
        if self.channel(id).replies.is_some() {
            return Err(Fault::precondition("reply consumer already set"));
        }
        let address = self.generate_name(&format!("{REPLY_TO}."));
        self.reply_addresses.insert(address.clone(), id);
        self.channel(id).replies = Some((tag.clone(), address));
        Ok(())
    }

    /// Ends a consumer at the client's wish. Its deliveries stay unacknowledged.
    pub(super) fn cancel(&mut self, id: ChannelId, tag: &[u8]) {
        let channel = self.channel(id);
        let consumer = channel.consumers.remove(tag);
        if let Some((_, address)) = channel.replies.take_if(|(own, _)| own == tag) {
            self.reply_addresses.remove(&address);
        }
        let Some((id, consumer)) = consumer.and_then(|id| self.consumers.remove_entry(&id)) else {
            return;
        };
        let now = self.now;
        let queue = self.queue_mut(consumer.queue);
        queue.consumers.retain(|&other| other != id);
        queue.last_used = now;
        if queue.auto_delete && queue.consumers.is_empty() {
            self.delete_queue(consumer.queue);
        }
        self.dirty.insert(consumer.queue);
    }

    pub(super) fn get(&mut self, id: ChannelId, get: basic::Get<'_>) -> Result<(), Fault> {
        let queue = self.find_queue(id, &self.queue_name(id, get.queue)?)?;
        if self.queues[&queue].arguments.is_stream {
            return Err(Fault::not_implemented("basic.get not supported by stream queues"));
        }
        self.queue_mut(queue).last_used = self.now;
        self.dirty.insert(queue);
        let Some(item) = self.dequeue(queue) else {
            self.send(id, basic::GetEmpty::default());
            return Ok(());
        };
        self.channel(id).last_delivery += 1;
        let delivery_tag = self.channel(id).last_delivery;
        let method = basic::GetOk {
            delivery_tag,
            redelivered: item.redelivered,
            exchange: item.message.exchange.as_ref(),
            routing_key: item.message.routing_key.as_ref(),
            message_count: self.queues[&queue].message_count(),
        };
        self.link(id.connection).send_content(content(id, method, &item.message));
        if !get.no_ack {
            let delivery = Delivery { queue, consumer: None, item: Some(item) };
            self.channel(id).unacked.insert(delivery_tag, delivery);
        }
        Ok(())
    }
}
