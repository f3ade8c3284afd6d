//! Starting and stopping consumers, and returning their unread deliveries.

use alloc::{format, vec::Vec};

use bstr::BStr;

use super::channels::{Channel, ChannelState};
use super::consumers::ChannelWriter;
use super::requeue::{FENCE_TAG, StreamNacks};
use super::{ClientConnection, ClientEvent, ConsumerId, Token};
use crate::SendError;
use crate::amqp::{Delivery, Frame, Method, OffsetSpec, Properties, basic};

impl ClientConnection {
    /// Starts a consumer, and returns its id and the token of `basic.consume-ok`. Deliveries can
    /// arrive before that reply. For a request with `nowait`, use [`send`](Self::send).
    ///
    /// An empty tag is replaced with `harewire-` and a number, so that those early deliveries can be
    /// told apart. A tag stays in use until the broker has answered its consumer's cancel: see
    /// [`consumer_tag`](Self::consumer_tag) and
    /// [`queue_reused_tags`](super::ClientOptions::queue_reused_tags).
    ///
    /// A consumer ends with [`Cancelled`](ClientEvent::Cancelled),
    /// [`ConsumerEnded`](ClientEvent::ConsumerEnded), or the end of its channel. Deliveries that
    /// trail its end are [requeued](Self::requeue).
    ///
    /// ```
    /// use harewire_codec::amqp::{ClientConnection, ConsumerId, Delivery};
    ///
    /// /// Stops a consumer without losing what it has not processed.
    /// fn stop(connection: &mut ClientConnection, consumer: ConsumerId, unread: &[Delivery<'_>]) {
    ///     connection.abandon(consumer);
    ///     for delivery in unread {
    ///         connection.requeue(consumer, delivery);
    ///     }
    /// }
    /// ```
    pub fn consume(
        &mut self,
        channel: u16,
        request: basic::Consume<'_>,
    ) -> Result<(ConsumerId, Token), SendError> {
        let token = self.call(channel, request)?;
        Ok((ConsumerId::new(token, channel, &request), token))
    }

    /// Returns the consumer that a delivery is for. Call it before handling more input.
    ///
    /// It is `None` for a `no_ack` delivery that arrives after its consumer has ended or was
    /// abandoned, and for a tag that the connection does not know. The broker has forgotten a `no_ack`
    /// message, so it is lost unless the caller keeps it.
    #[inline]
    pub fn consumer_of(&self, delivery: &Delivery<'_>) -> Option<ConsumerId> {
        self.channels.get(delivery.channel())?.consumers.receiver(delivery.consumer_tag())
    }

    /// Returns a consumer's tag, until the broker has released it.
    pub fn consumer_tag(&self, consumer: ConsumerId) -> Option<&BStr> {
        self.channels.get(consumer.channel)?.consumers.tag(consumer)
    }

    /// Cancels a consumer. Its deliveries continue until
    /// [`ConsumerEnded`](ClientEvent::ConsumerEnded).
    ///
    /// It can be called at any time and repeatedly: one `basic.cancel` is sent, when the broker
    /// would answer it. Returns false if the consumer has ended or was abandoned, so that no event
    /// will follow.
    pub fn cancel(&mut self, consumer: ConsumerId) -> bool {
        if let Some(is_reported) = self.withdraw(consumer) {
            return is_reported;
        }
        let parts = self.channel_and_writer(consumer.channel);
        parts.is_some_and(|(channel, mut writer)| channel.consumers.cancel(consumer, &mut writer))
    }

    /// Cancels a consumer and stops its events. Deliveries that are on their way are requeued, except
    /// `no_ack` ones, which remain events. Pass those that the caller has not processed to
    /// [`requeue`](Self::requeue) afterwards.
    pub fn abandon(&mut self, consumer: ConsumerId) {
        if let Some(channel) = self.channels.get_mut(consumer.channel) {
            channel.consumers.mute(consumer);
        }
        self.cancel(consumer);
    }

    /// Ends a consumer whose request is still unsent, and returns whether an event reports that.
    fn withdraw(&mut self, consumer: ConsumerId) -> Option<bool> {
        let ConsumerId { channel, token, .. } = consumer;
        let (is_owed_reply, is_reported) =
            self.channels.get_mut(channel)?.consumers.withdraw(consumer)?;
        self.pending.extend(is_owed_reply.then_some(ClientEvent::Unanswered { channel, token }));
        self.pending.extend(is_reported.then_some(ClientEvent::ConsumerEnded { consumer }));
        Some(is_reported)
    }

    /// Returns an unsettled delivery of `consumer` to its queue with `basic.nack`. The consumer may
    /// have ended.
    ///
    /// Nothing is sent where that is needless or would fail: for a `no_ack` consumer, a channel that
    /// has closed, a stream queue before RabbitMQ 3.13, or a delivery that `basic.recover` or an ack or
    /// nack with `multiple` has covered. On a transactional channel the nack takes effect at the next
    /// commit, and is repeated after a rollback.
    ///
    /// No broker says where an ack or nack with the tag 0 ended. A delivery that it sends at that very
    /// moment counts as covered, and returns to its queue when the channel closes.
    ///
    /// A quorum queue discards or dead-letters a message after 20 counted requeues by default. From
    /// RabbitMQ 4.3 a nack does not count, while a `basic.reject` does. Older brokers count both, and
    /// before 4.0 there is no default limit.
    pub fn requeue(&mut self, consumer: ConsumerId, delivery: &Delivery<'_>) {
        let channel = self.channels.get(consumer.channel);
        if !consumer.no_ack && channel.is_some_and(|channel| channel.opened < consumer.token) {
            let (delivery_tag, properties) = (delivery.delivery_tag(), delivery.properties());
            self.nack_unread(consumer.channel, delivery_tag, properties, consumer.reads_stream);
        }
    }

    pub(super) fn nack_unread(
        &mut self,
        number: u16,
        delivery_tag: u64,
        properties: Properties<'_>,
        reads_stream: bool,
    ) {
        // A message that was copied from a stream to another queue still has an offset, so the
        // header alone decides only where a wrong nack is known to close the connection.
        let has_offset = || matches!(OffsetSpec::of_delivery(properties), Ok(Some(_)));
        let may_fail = match self.stream_nacks {
            StreamNacks::Accepted => false,
            StreamNacks::Refused => has_offset(),
            StreamNacks::Unknown => reads_stream && has_offset(),
        };
        let Some((channel, mut writer)) = self.channel_and_writer(number) else { return };
        if !may_fail && channel.consumers.covered.handle_requeue(delivery_tag) {
            writer.send(basic::Nack { delivery_tag, multiple: false, requeue: true });
        }
    }

    pub(super) fn send_consume(
        &mut self,
        number: u16,
        request: basic::Consume<'_>,
    ) -> Result<Option<Token>, SendError> {
        let (token, frame_max) = (self.channels.next_token(), self.negotiated.frame_max);
        let consumers = &self.channels.open(number)?.consumers;
        let own_tag;
        let request = if request.consumer_tag.is_empty() {
            // A replay of an earlier connection's consumers can have taken some of these names.
            own_tag = loop {
                self.last_tag += 1;
                let tag = format!("harewire-{}", self.last_tag);
                if consumers.newest(tag.as_str().into()).is_none() {
                    break tag;
                }
            };
            basic::Consume { consumer_tag: own_tag.as_str().into(), ..request }
        } else {
            request
        };
        // The broker would close the whole connection (spec/amqp.md, "Methods").
        if !consumers.is_available(request.consumer_tag) || request.consumer_tag == FENCE_TAG {
            let why = "has a consumer tag that is in use on its channel";
            return Err(SendError::Misuse { what: "basic.consume", why });
        }
        if !self.queues_reused_tags && consumers.newest(request.consumer_tag).is_some() {
            let why = "has the tag of a consumer whose cancel has not been answered yet";
            return Err(SendError::Misuse { what: "basic.consume", why });
        }
        let mut frame = Vec::new();
        Frame::method(number, request).encode_within(&mut frame, frame_max)?;
        if let Some((channel, mut writer)) = self.channel_and_writer(number) {
            let id = ConsumerId::new(token, number, &request);
            channel.consumers.add(id, &request, frame, &mut writer);
        }
        Ok((!request.nowait).then_some(token))
    }

    /// Handles the caller's own `basic.cancel` for a known consumer.
    pub(super) fn send_cancel(
        &mut self,
        id: ConsumerId,
        nowait: bool,
    ) -> Result<Option<Token>, SendError> {
        let token = self.channels.next_token();
        if self.withdraw(id).is_some() {
            let unanswered = ClientEvent::Unanswered { channel: id.channel, token };
            self.pending.extend((!nowait).then_some(unanswered));
            return Ok((!nowait).then_some(token));
        }
        let Some((channel, mut writer)) = self.channel_and_writer(id.channel) else {
            return Ok(None);
        };
        if nowait {
            // It goes out without `nowait`, since only the answer shows when the tag is free.
            let is_reported = channel.consumers.mute(id);
            channel.consumers.cancel(id, &mut writer);
            self.pending.extend(is_reported.then_some(ClientEvent::ConsumerEnded { consumer: id }));
            return Ok(None);
        }
        if !channel.consumers.await_cancel(id, token) {
            let why = "has been sent for this consumer, and awaits its reply";
            return Err(SendError::Misuse { what: "basic.cancel", why });
        }
        channel.consumers.cancel(id, &mut writer);
        Ok(Some(token))
    }

    /// Records which deliveries a method that has just been written settles.
    pub(super) fn note_settlement(&mut self, number: u16, method: &Method<'_>) {
        let Some((channel, mut writer)) = self.channel_and_writer(number) else { return };
        let consumers = &mut channel.consumers;
        let needs_fence = match *method {
            Method::BasicAck(basic::Ack { delivery_tag, multiple: true })
            | Method::BasicNack(basic::Nack { delivery_tag, multiple: true, .. }) => {
                if delivery_tag != 0 {
                    return consumers.covered.extend_to(delivery_tag);
                }
                true
            }
            Method::BasicRecoverAsync(_) => true,
            Method::BasicRecover(_) => false,
            Method::TxCommit(_) => return consumers.covered.handle_commit(),
            Method::TxSelect(_) => return consumers.covered.handle_select(),
            Method::TxRollback(_) => {
                let nack =
                    |delivery_tag| basic::Nack { delivery_tag, multiple: false, requeue: true };
                return consumers.covered.handle_rollback().for_each(|tag| writer.send(nack(tag)));
            }
            _ => return,
        };
        if needs_fence {
            if !consumers.history.has_acking {
                return;
            }
            // The broker answers a cancel for an unknown tag at once, and does nothing else.
            writer.send(basic::Cancel { consumer_tag: FENCE_TAG.into(), nowait: false });
        }
        consumers.covered.extend_to_fence();
        if let Method::BasicRecover(_) | Method::BasicRecoverAsync(_) = method {
            consumers.covered.handle_recover();
        }
        consumers.needs_filtering = true;
    }

    /// Returns a channel that has not ended, and its writer.
    pub(super) fn channel_and_writer(
        &mut self,
        number: u16,
    ) -> Option<(&mut Channel, ChannelWriter<'_>)> {
        let is_open = self.is_open();
        let channel = self.channels.live(number)?;
        let out = (is_open && channel.state == ChannelState::Open).then_some(&mut self.life.out);
        Some((channel, ChannelWriter { channel: number, out }))
    }
}
