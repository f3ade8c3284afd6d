//! What a client does with each frame from the broker.

use alloc::{string::ToString, vec::Vec};
use core::time::Duration;

use super::channels::{Channel, ChannelState};
use super::confirms::BrokerAck;
use super::fingerprint::Fingerprint;
use super::requeue::{FENCE_TAG, StreamNacks};
use super::{ClientConnection, ClientEvent, Token};
use crate::amqp::codec::ack;
use crate::amqp::codec::error::unexpected;
use crate::amqp::codec::message::{Layout, Storage};
use crate::amqp::proto::close::{blame, misplaced, send_own, unreadable};
use crate::amqp::{
    AnyMessage, CloseReason, ConnectionError, Frame, Item, Message, Method, Oversized, Properties,
    RawFrame, ReplyCode, basic, channel, connection,
};
use crate::lifecycle::{Phase, out_of_line};

type Outcome<'a> = Result<Option<ClientEvent<'a>>, ConnectionError>;

impl ClientConnection {
    /// Returns the next event from the start of `input`, and advances `input` past the bytes used.
    ///
    /// Call it until it returns `None`. The rest of `input` is then the start of a frame or
    /// message: keep it, and pass it again with the next bytes appended. An error means that the
    /// connection has ended, and every later call returns the same error. In either case, write the
    /// [`output`](Self::output) afterwards.
    #[inline(always)]
    pub fn handle_input<'a>(
        &mut self,
        input: &mut &'a [u8],
        now: Duration,
    ) -> Result<Option<ClientEvent<'a>>, ConnectionError> {
        if self.is_open() && self.pending.is_empty() {
            if let Some((frames, layout, rest)) = self.reader.whole::<basic::Deliver<'_>>(input) {
                if let Some(channel) = self.channels.get_mut(layout.channel)
                    && channel.state == ChannelState::Open
                    && (!channel.consumers.needs_filtering || is_wanted(channel, frames, layout))
                {
                    *input = rest;
                    self.life.handle_frame();
                    let delivery = Message::from_parts(Storage::Borrowed(frames), layout);
                    return Ok(Some(ClientEvent::Delivery(delivery)));
                }
            } else if let Some((
                channel,
                Method::BasicAck(basic::Ack { delivery_tag: tag, multiple }),
                _,
                rest,
            )) = ack::read(input)
                && self.reader.is_idle()
                && let Some(Channel { confirms: Some(confirms), .. }) =
                    self.channels.get_mut(channel)
                && let Some(confirm) =
                    confirms.settle_fast(BrokerAck { channel, tag, multiple, ack: true })
            {
                *input = rest;
                self.life.handle_frame();
                return Ok(Some(ClientEvent::Confirm(confirm)));
            }
        }
        out_of_line(self, input, now, Self::next_event)
    }

    #[inline(always)]
    fn next_event<'a>(&mut self, input: &mut &'a [u8], now: Duration) -> Outcome<'a> {
        loop {
            if self.life.phase() == Phase::Ended {
                self.release_all();
            }
            if let Some(event) = self.pending.pop_front() {
                if let ClientEvent::ChannelClosed { channel, timed_out: false, .. } = event {
                    self.channels.release(channel);
                }
                if self.pending.is_empty() {
                    self.pending.shrink_to(8);
                }
                return Ok(Some(event));
            }
            if self.life.phase() == Phase::Ended {
                return self.life.report_end(ClientEvent::Closed);
            }

            let is_logged_in = self.handshake.is_none();
            let before = input.len();
            let item = self.reader.next(input, |channel| is_logged_in && channel != 0);
            // The frames of an interrupted message are taken without being an item.
            if input.len() < before {
                self.life.handle_frame();
            }
            let outcome = match item {
                Ok(Some(Item::Message(message))) => self.handle_message(message),
                Ok(Some(Item::Oversized(message))) => self.handle_oversized(message),
                Ok(Some(Item::Frame(frame, _))) if !is_logged_in => self.log_in(&frame, now),
                Ok(Some(Item::Frame(frame, raw))) => self.handle_frame(frame, raw),
                Ok(None) => {
                    if self.life.poll_eof(false) {
                        let in_login =
                            self.handshake.as_ref().map(|login| login.handle_eof().into());
                        self.life.end(Some(in_login.unwrap_or(ConnectionError::Dropped)));
                    }
                    self.life.handle_rest(input, now);
                    self.expire_closes(now);
                    self.scratch.trim();
                    if self.life.phase() != Phase::Ended && self.pending.is_empty() {
                        return Ok(None);
                    }
                    continue;
                }
                Err(error) => Err(ConnectionError::Violation(unreadable(&error))),
            };
            match outcome {
                Ok(None) => {}
                Ok(event) => return Ok(event),
                Err(error) => {
                    // What follows a violation cannot be trusted, so no answer is awaited.
                    if let ConnectionError::Violation(reason) = &error
                        && self.is_open()
                    {
                        reason.send(0, &mut self.life.out);
                    }
                    self.life.end(Some(error));
                }
            }
        }
    }

    /// Reports every request that is left as unanswered, and frees what the connection held.
    fn release_all(&mut self) {
        for (number, mut channel) in self.channels.drain() {
            self.pending.extend(unanswered(number, &mut channel));
        }
        self.reader.clear();
        self.blocked = None;
    }

    fn log_in(&mut self, frame: &Frame<'_>, now: Duration) -> Outcome<'static> {
        let Some(handshake) = &mut self.handshake else { return Ok(None) };
        let Some(negotiated) = handshake.handle_frame(frame, self.life.out.tail())? else {
            return Ok(None);
        };
        self.life.open(negotiated.heartbeat.into(), now);
        self.stream_nacks = StreamNacks::of(&negotiated);
        (self.handshake, self.negotiated, self.reader.limits) = (None, negotiated, self.limits);
        Ok(Some(ClientEvent::Opened))
    }

    fn handle_message<'a>(&mut self, message: AnyMessage<'a>) -> Outcome<'a> {
        let (number, properties) = (message.channel(), message.properties());
        Ok(match message.method() {
            Method::BasicDeliver(deliver) => {
                let is_event = self.filter_delivery(number, deliver, properties);
                is_event.then(|| ClientEvent::Delivery(message.typed()))
            }
            Method::BasicReturn(basic::Return { exchange, routing_key, .. }) => {
                let print =
                    || Fingerprint::new(exchange, routing_key, properties, (&message).into());
                self.match_return(&message, print).then(|| ClientEvent::Returned(message.typed()))
            }
            method => {
                let token = self.take_get(number, &method)?;
                token.map(|token| ClientEvent::Fetched { token, message: message.typed() })
            }
        })
    }

    fn handle_oversized(&mut self, mut message: Oversized) -> Outcome<'static> {
        let (number, properties) = (message.channel(), message.properties());
        let (mut consumer, mut token, mut no_ack) = (None, None, false);
        let is_event = match message.method() {
            Method::BasicDeliver(deliver) => {
                let channel = self.channels.get(number);
                consumer = channel.and_then(|c| c.consumers.receiver(deliver.consumer_tag));
                no_ack = channel.is_some_and(|c| c.consumers.may_be_no_ack(deliver.consumer_tag));
                self.filter_delivery(number, deliver, properties)
            }
            Method::BasicReturn(basic::Return { exchange, routing_key, .. }) => {
                let size = message.body_size();
                let print = || Fingerprint::without_body(exchange, routing_key, properties, size);
                self.match_return(&message.head, print)
            }
            method => {
                no_ack = self.channels.get(number).is_some_and(|c| c.requests.is_next_get_no_ack());
                token = self.take_get(number, &method)?;
                token.is_some()
            }
        };
        message.no_ack = no_ack;
        Ok(is_event.then_some(ClientEvent::Oversized { message, consumer, token }))
    }

    /// Returns whether a delivery becomes an event. If not, it goes back to its queue.
    fn filter_delivery(
        &mut self,
        number: u16,
        deliver: basic::Deliver<'_>,
        properties: Properties<'_>,
    ) -> bool {
        let is_open = self.is_open();
        let Some(channel) = self.channels.get_mut(number) else { return false };
        if !is_open || channel.state != ChannelState::Open {
            // Behind our close it could not be acknowledged, and the broker will requeue it
            // (spec/amqp.md, "A connection's life"). With `no_ack` it would be lost instead.
            return channel.consumers.may_be_no_ack(deliver.consumer_tag);
        }
        channel.consumers.covered.handle_delivery(deliver.delivery_tag);
        let is_unwanted = channel.consumers.is_unwanted(deliver.consumer_tag);
        if is_unwanted {
            let reads_stream = channel.consumers.may_read_stream(deliver.consumer_tag);
            self.nack_unread(number, deliver.delivery_tag, properties, reads_stream);
        }
        !is_unwanted
    }

    /// Holds a return for its confirm. Returns false if its channel has ended.
    fn match_return(
        &mut self,
        message: &AnyMessage<'_>,
        print: impl FnOnce() -> Fingerprint,
    ) -> bool {
        let Some(channel) = self.channels.live(message.channel()) else { return false };
        if let Some(confirms) = channel.confirms.as_mut().filter(|it| !it.returns.is_empty()) {
            confirms.returns.handle_return(print(), || message.detach().typed());
        }
        true
    }

    /// The only other content that a broker sends answers `basic.get` (spec/amqp.md, "Methods").
    /// Returns the token of that, or `None` if the channel has ended.
    fn take_get(
        &mut self,
        number: u16,
        method: &Method<'_>,
    ) -> Result<Option<Token>, ConnectionError> {
        let Some(channel) = self.channels.live(number) else { return Ok(None) };
        channel.requests.take(method).map(Some).ok_or_else(|| {
            let text = alloc::format!("unexpected {} on channel {number}", method.name());
            ConnectionError::Violation(blame(ReplyCode::UNEXPECTED_FRAME, text, method))
        })
    }

    fn handle_frame<'a>(&mut self, frame: Frame<'a>, raw: RawFrame<'a>) -> Outcome<'a> {
        let (number, method) = match frame {
            Frame::Heartbeat { channel: 0 } => return Ok(None),
            Frame::Method { channel, method } if !method.has_content() => (channel, method),
            _ => {
                // Heartbeats belong on channel 0, and content never does (spec/amqp.md, "Framing").
                let reason = CloseReason::new(ReplyCode::UNEXPECTED_FRAME, unexpected(&frame));
                return Err(ConnectionError::Violation(reason));
            }
        };
        if let Some(reason) = misplaced(number, &method) {
            return Err(ConnectionError::Violation(reason));
        }
        if let Some(reason) = CloseReason::of(&method) {
            return self.handle_close(number, reason);
        }
        if let Method::ChannelCloseOk(_) = method {
            if self.channels.take_late_close_ok(number) {
                return Ok(None);
            }
            if self.channels.live(number).is_none() {
                self.channels.release(number);
            }
        }
        Ok(self.handle_method(number, method, raw))
    }

    fn handle_method<'a>(
        &mut self,
        number: u16,
        method: Method<'a>,
        frame: RawFrame<'a>,
    ) -> Option<ClientEvent<'a>> {
        // Frames can trail a channel's end (spec/amqp.md, "A connection's life").
        let (channel, mut writer) = self.channel_and_writer(number)?;
        let reply = |token| ClientEvent::Reply { channel: number, token, reply: method, frame };
        match method {
            Method::BasicAck(basic::Ack { delivery_tag: tag, multiple })
            | Method::BasicNack(basic::Nack { delivery_tag: tag, multiple, .. })
                if channel.confirms.is_some() =>
            {
                let ack = matches!(method, Method::BasicAck(_));
                let confirms = self.channels.get_mut(number)?.confirms.as_mut()?;
                let mut first = None;
                confirms.settle(BrokerAck { channel: number, tag, multiple, ack }, |confirm| {
                    match first {
                        None => first = Some(confirm),
                        Some(_) => self.pending.push_back(ClientEvent::Confirm(confirm)),
                    }
                });
                return first.map(ClientEvent::Confirm);
            }
            Method::BasicConsumeOk(basic::ConsumeOk { consumer_tag }) => {
                if let Some(token) = channel.consumers.handle_consume_ok(consumer_tag, &mut writer)
                {
                    return Some(reply(token));
                }
            }
            Method::BasicCancelOk(basic::CancelOk { consumer_tag }) => {
                if consumer_tag == FENCE_TAG && channel.consumers.covered.handle_fence() {
                    return None;
                }
                if let Some(ended) = channel.consumers.handle_cancel_ok(consumer_tag, &mut writer) {
                    self.pending.extend(
                        ended.consumer.map(|consumer| ClientEvent::ConsumerEnded { consumer }),
                    );
                    return ended.cancel_token.map(reply);
                }
            }
            Method::BasicCancel(cancel @ basic::Cancel { consumer_tag, .. }) => {
                let consumer = match channel.consumers.handle_cancel(cancel, &mut writer) {
                    Some((_, false)) => return None,
                    known => known.map(|(consumer, _)| consumer),
                };
                return Some(ClientEvent::Cancelled { channel: number, consumer_tag, consumer });
            }
            Method::BasicRecoverOk(_) => _ = channel.consumers.covered.handle_fence(),
            Method::ChannelFlow(channel::Flow { active }) => {
                channel.is_paused = !active;
                writer.send(channel::FlowOk { active });
            }
            Method::ConnectionBlocked(connection::Blocked { reason }) => {
                self.blocked = Some(reason.to_string());
                return Some(ClientEvent::Blocked { reason });
            }
            Method::ConnectionUnblocked(_) => {
                self.blocked = None;
                return Some(ClientEvent::Unblocked);
            }
            _ => {}
        }
        let Some(token) = channel.requests.take(&method) else {
            return Some(ClientEvent::Method { channel: number, method, frame });
        };
        match method {
            Method::ChannelCloseOk(_) => self.end_channel(number, None, ChannelState::Ended),
            Method::ConnectionCloseOk(_) => self.life.end(None),
            _ => {}
        }
        Some(reply(token))
    }

    /// A close from the broker ends its scope at once, even if it has crossed ours: RabbitMQ may
    /// never answer that one (spec/amqp.md, "A connection's life").
    fn handle_close(&mut self, number: u16, reason: CloseReason) -> Outcome<'static> {
        if number == 0 {
            send_own(0, connection::CloseOk {}, &mut self.life.out);
            return Err(ConnectionError::Closed(reason));
        }
        let Some(state) = self.channels.get(number).map(|channel| channel.state) else {
            return Ok(None);
        };
        if state != ChannelState::Open {
            self.channels.handle_crossing(number);
        }
        // Behind our close of the connection the broker discards all but a close or its answer
        // (spec/amqp.md, "A connection's life").
        if self.is_open() {
            send_own(number, channel::CloseOk {}, &mut self.life.out);
        }
        match state {
            ChannelState::TimedOut => self.channels.release(number),
            _ => self.end_channel(number, Some(reason), ChannelState::Ended),
        }
        Ok(None)
    }

    /// Ends the channels whose close is overdue.
    pub(super) fn expire_closes(&mut self, now: Duration) {
        let overdue: Vec<_> = self.channels.handle_timeout(now, &self.life.out).collect();
        for number in overdue {
            let reason =
                CloseReason::new(ReplyCode::CHANNEL_ERROR, "the close was not answered in time");
            self.end_channel(number, Some(reason), ChannelState::TimedOut);
        }
    }

    fn end_channel(&mut self, number: u16, reason: Option<CloseReason>, state: ChannelState) {
        self.channels.stop_close_timer(number);
        if let Some(channel) = self.channels.live(number) {
            (channel.state, channel.confirms) = (state, None);
            self.pending.extend(unanswered(number, channel));
            let timed_out = state == ChannelState::TimedOut;
            self.pending.push_back(ClientEvent::ChannelClosed {
                channel: number,
                reason,
                timed_out,
            });
        }
    }
}

/// Whether a delivery on an open channel can become an event at once. It is out of line because only
/// channels on which a consumer has ended need it.
#[inline(never)]
fn is_wanted(channel: &mut Channel, frames: &[u8], layout: Layout) -> bool {
    let delivery = crate::amqp::Delivery::from_parts(Storage::Borrowed(frames), layout);
    channel.consumers.covered.handle_delivery(delivery.delivery_tag());
    !channel.consumers.is_unwanted(delivery.consumer_tag())
}

/// Takes the requests of a channel that has ended, which the broker will never answer
/// (spec/amqp.md, "A connection's life").
fn unanswered(
    number: u16,
    channel: &mut Channel,
) -> impl Iterator<Item = ClientEvent<'static>> + use<> {
    let mut tokens: Vec<_> = channel.requests.drain().chain(channel.consumers.drain()).collect();
    tokens.sort_unstable();
    tokens.into_iter().map(move |token| ClientEvent::Unanswered { channel: number, token })
}
