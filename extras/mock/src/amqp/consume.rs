//! Consumers of classic queues and of streams, and `basic.get`.

use std::cmp::Reverse;
use std::collections::VecDeque;

use harewire_codec::BString;
use harewire_codec::amqp::{ReplyCode, StreamOffset, Table, Value, basic};
use harewire_codec::stream::{Compression, Entry, OffsetSpec, Scratch};

use super::publish::{REPLY_TO, content, deliver};
use super::settle::Delivery;
use super::{ChannelId, Fault};
use crate::clock::{Millis, millis};
use crate::state::State;
use crate::store::{Filter, Item, Log, Message, QueueId, Storage, from_record};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConsumerId(u64);

pub(crate) struct Consumer {
    pub(crate) queue: QueueId,
    pub(super) in_flight: usize,
    channel: ChannelId,
    tag: BString,
    no_ack: bool,
    exclusive: bool,
    prefetch: u16,
    priority: i64,
    reader: Option<Reader>,
}

/// A consumer's place in a stream.
struct Reader {
    start: u64,
    cursor: u64,
    filter: Filter,
    /// What is left of the last chunk: each record with its offset.
    records: VecDeque<(u64, Vec<u8>)>,
}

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
            Storage::Classic(_) if arguments.get(StreamOffset::KEY)?.is_some() => {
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

    /// Ends a consumer whose queue is gone.
    pub(crate) fn revoke_consumer(&mut self, id: ConsumerId) {
        let Some(Consumer { channel, tag, .. }) = self.consumers.remove(&id) else { return };
        self.channel(channel).consumers.remove(&tag);
        if self.link(channel.connection).cancel_notify {
            self.send(channel, basic::Cancel { consumer_tag: tag.as_ref(), nowait: true });
        }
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

    fn has_room(&self, id: ConsumerId) -> bool {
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

    fn send_delivery(&mut self, id: ConsumerId, message: &Message, item: Option<Item>) {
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

    pub(crate) fn serve_stream_consumers(&mut self, queue: QueueId) {
        for id in self.queues[&queue].consumers.clone() {
            while self.has_room(id)
                && let Some((offset, message)) = self.read_stream(id)
            {
                match message {
                    Ok(message) => self.send_delivery(id, &message, None),
                    Err(Fault { detail, .. }) => {
                        let text =
                            format!("cannot deliver the record at offset {offset}: {detail}");
                        let connection = self.consumers[&id].channel.connection;
                        self.close_connection(connection, &Fault::internal(text), (0, 0));
                    }
                }
            }
        }
    }

    fn read_stream(&mut self, id: ConsumerId) -> Option<(u64, Result<Message, Fault>)> {
        let consumer = self.consumers.get_mut(&id)?;
        let queue = &self.queues[&consumer.queue];
        let Storage::Stream(log) = &queue.storage else { return None };
        let (offset, record) = consumer.reader.as_mut()?.next(log)?;
        Some((offset, from_record(&queue.name, offset, &record)))
    }
}

impl Reader {
    fn new(log: &Log, arguments: Table<'_>, now: Millis) -> Result<Self, Fault> {
        let spec = match arguments.get(StreamOffset::KEY)?.map(stream_offset).transpose()? {
            Some(StreamOffset::First) => OffsetSpec::First,
            Some(StreamOffset::Last) => OffsetSpec::Last,
            Some(StreamOffset::Offset(offset)) => OffsetSpec::Offset(offset),
            Some(StreamOffset::Timestamp(seconds)) => {
                OffsetSpec::Timestamp(seconds.saturating_mul(1000).try_into().unwrap_or(i64::MAX))
            }
            Some(StreamOffset::Interval(span)) => OffsetSpec::Timestamp(now - millis(span)),
            _ => OffsetSpec::Next,
        };
        let values = match arguments.get("x-stream-filter")? {
            Some(Value::Array(values)) => values.iter().flatten().collect(),
            value => Vec::from_iter(value),
        };
        let filter = Filter {
            values: values.iter().filter_map(Value::as_bytes).map(Into::into).collect(),
            match_unfiltered: arguments.get("x-stream-match-unfiltered")? == Some(true.into()),
        };
        let cursor = log.resolve(spec);
        let start = if let OffsetSpec::Offset(offset) = spec { offset } else { cursor };
        Ok(Self { start, cursor, filter, records: VecDeque::new() })
    }

    fn next(&mut self, log: &Log) -> Option<(u64, Vec<u8>)> {
        while self.records.is_empty() {
            for (offset, entry) in log.read(&mut self.cursor, &self.filter)?.entries() {
                match entry {
                    Entry::Simple(record) => self.records.push_back((offset, record.into())),
                    // RabbitMQ passes over a compressed batch without a word.
                    Entry::Batch(batch) if batch.compression != Compression::NONE => {}
                    Entry::Batch(batch) => match batch.records(&mut Scratch::new()) {
                        Ok(records) => self.records.extend((offset..).zip(records.map(Vec::from))),
                        // An empty record is no message, so it ends the connection when reached.
                        Err(_) => self.records.push_back((offset, Vec::new())),
                    },
                }
            }
            self.records.retain(|&(offset, _)| offset >= self.start);
        }
        self.records.pop_front()
    }
}

/// RabbitMQ closes the channel for a bad interval, and the connection for anything else.
fn stream_offset(value: Value<'_>) -> Result<StreamOffset, Fault> {
    StreamOffset::from_value(value).map_err(|error| {
        let text = format!("invalid arg 'x-stream-offset': {error}");
        match value {
            Value::String(given) if given.first().is_some_and(u8::is_ascii_digit) => {
                Fault::precondition(text)
            }
            _ => Fault::internal(text),
        }
    })
}
