//! What a client does with each frame from the broker.

use alloc::string::ToString;
use core::time::Duration;

use super::channels::Status;
use super::{ClientConnection, ClientEvent, Confirm};
use crate::amqp::codec::message::Storage;
use crate::amqp::codec::reader::{Item, unexpected};
use crate::amqp::proto::close::{blame, misplaced, send_own, unreadable};
use crate::amqp::{
    CloseReason, ConnectionError, Frame, Message, Method, RawFrame, ReplyCode, basic, channel,
    connection,
};
use crate::lifecycle::Phase;

type Outcome<'a> = Result<Option<ClientEvent<'a>>, ConnectionError>;

impl ClientConnection {
    /// Takes the next event from the start of `input`, and moves `input` past what it used.
    ///
    /// Call it until it gives `None`. What is then left of `input` is the start of a frame or
    /// message: keep it, and give it again with more behind it. An error is why the connection has
    /// ended, and is given again from then on. Write the [`output`](Self::output) afterwards in
    /// either case.
    #[inline(always)]
    pub fn handle_input<'a>(
        &mut self,
        input: &mut &'a [u8],
        now: Duration,
    ) -> Result<Option<ClientEvent<'a>>, ConnectionError> {
        if let Some((frames, layout, rest)) = self.reader.whole::<basic::Deliver<'_>>(input)
            && self.channels.status(layout.channel) == Status::Open
            && self.is_open()
            && self.pending.is_empty()
        {
            *input = rest;
            self.life.handle_frame();
            let delivery = Message::from_parts(Storage::Borrowed(frames), layout);
            return Ok(Some(ClientEvent::Delivery(delivery)));
        }
        // The other path gets its own copy, so that the caller's can stay in registers.
        let mut rest = *input;
        let outcome = self.next_event(&mut rest, now);
        *input = rest;
        outcome
    }

    #[inline(never)]
    fn next_event<'a>(&mut self, input: &mut &'a [u8], now: Duration) -> Outcome<'a> {
        loop {
            if self.life.phase() == Phase::Ended {
                self.abandon();
            }
            if let Some(event) = self.pending.pop_front() {
                if let ClientEvent::ChannelClosed { channel, .. } = event
                    && self.life.phase() != Phase::Ended
                {
                    self.channels.release(channel);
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
                Ok(Some(Item::Frame(frame, _))) if !is_logged_in => self.log_in(&frame, now),
                Ok(Some(Item::Frame(frame, raw))) => self.handle_frame(frame, raw),
                Ok(None) => {
                    self.life.handle_rest(input, now);
                    if self.life.phase() != Phase::Ended {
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

    /// Gives every request that is left its outcome, and lets go of what the connection held.
    fn abandon(&mut self) {
        let requests = self.channels.abandon();
        self.pending
            .extend(requests.map(|(channel, token)| ClientEvent::Unanswered { channel, token }));
        self.reader.clear();
        self.blocked = None;
    }

    fn log_in(&mut self, frame: &Frame<'_>, now: Duration) -> Outcome<'static> {
        let Some(handshake) = &mut self.handshake else { return Ok(None) };
        let Some(negotiated) = handshake.handle_frame(frame, self.life.out.tail())? else {
            return Ok(None);
        };
        self.life.open(negotiated.heartbeat.into(), now);
        (self.handshake, self.negotiated, self.reader.limits) = (None, negotiated, self.limits);
        Ok(Some(ClientEvent::Opened))
    }

    fn handle_message<'a>(&mut self, message: Message<'a, ()>) -> Outcome<'a> {
        let (method, is_open) = (message.any_method(), self.is_open());
        let Some(channel) = self.channels.live(message.channel()) else { return Ok(None) };
        Ok(match method {
            Method::BasicDeliver(_) => {
                // Behind our close it could not be acknowledged, and the broker will requeue it
                // (spec/amqp.md, "A connection's life"). With `no_ack` it would be lost instead.
                let is_wanted = channel.has_no_ack || is_open && channel.status == Status::Open;
                is_wanted.then(|| ClientEvent::Delivery(message.typed()))
            }
            Method::BasicReturn(_) => Some(ClientEvent::Returned(message.typed())),
            // The only other content that a broker sends answers `basic.get`
            // (spec/amqp.md, "Methods").
            _ => match channel.take_request(&method) {
                Some(token) => Some(ClientEvent::Fetched { token, message: message.typed() }),
                None => {
                    let (name, number) = (method.name(), message.channel());
                    let text = alloc::format!("unexpected {name} on channel {number}");
                    let reason = blame(ReplyCode::UNEXPECTED_FRAME, text, &method);
                    return Err(ConnectionError::Violation(reason));
                }
            },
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
        if matches!(method, Method::ChannelCloseOk(_)) && self.channels.take_late_close_ok(number) {
            return Ok(None);
        }
        // Frames can trail a channel's end (spec/amqp.md, "A connection's life").
        let Some(channel) = self.channels.live(number) else { return Ok(None) };
        Ok(Some(match method {
            Method::BasicAck(ack) => ClientEvent::Confirm(Confirm::from_ack(number, ack)),
            Method::BasicNack(nack) => ClientEvent::Confirm(Confirm::from_nack(number, nack)),
            Method::BasicCancel(basic::Cancel { consumer_tag, nowait }) => {
                // RabbitMQ asks for no reply, but another server may (spec/amqp.md, "Methods").
                if !nowait && channel.status == Status::Open && self.is_open() {
                    send_own(number, basic::CancelOk { consumer_tag }, &mut self.life.out);
                }
                ClientEvent::Cancelled { channel: number, consumer_tag }
            }
            Method::ConnectionBlocked(connection::Blocked { reason }) => {
                self.blocked = Some(reason.to_string());
                ClientEvent::Blocked { reason }
            }
            Method::ConnectionUnblocked(_) => {
                self.blocked = None;
                ClientEvent::Unblocked
            }
            _ => match channel.take_request(&method) {
                Some(token) => {
                    match method {
                        Method::ChannelCloseOk(_) => self.end_channel(number, None),
                        Method::ConnectionCloseOk(_) => self.life.end(None),
                        _ => {}
                    }
                    ClientEvent::Reply { channel: number, token, reply: method, frame: raw }
                }
                None => ClientEvent::Method { channel: number, method, frame: raw },
            },
        }))
    }

    /// A close from the broker ends its scope at once, also if it has crossed ours: RabbitMQ may
    /// never answer that one (spec/amqp.md, "A connection's life").
    fn handle_close(&mut self, number: u16, reason: CloseReason) -> Outcome<'static> {
        if number == 0 {
            send_own(0, connection::CloseOk {}, &mut self.life.out);
            return Err(ConnectionError::Closed(reason));
        }
        if let Some(channel) = self.channels.live(number) {
            let has_crossed = channel.status == Status::Closing;
            channel.crossings = channel.crossings.saturating_add(has_crossed.into());
            // Behind our close of the connection the broker discards all but a close or its answer
            // (spec/amqp.md, "A connection's life").
            if self.is_open() {
                send_own(number, channel::CloseOk {}, &mut self.life.out);
            }
            self.end_channel(number, Some(reason));
        }
        Ok(None)
    }

    fn end_channel(&mut self, number: u16, reason: Option<CloseReason>) {
        if let Some(channel) = self.channels.live(number) {
            // A closed channel answers no pending request (spec/amqp.md, "A connection's life").
            channel.status = Status::Ended;
            let unanswered = |token| ClientEvent::Unanswered { channel: number, token };
            self.pending.extend(channel.abandon().map(unanswered));
            self.pending.push_back(ClientEvent::ChannelClosed { channel: number, reason });
        }
    }
}
