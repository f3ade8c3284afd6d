//! What a server does with each frame from the client.

use alloc::{boxed::Box, format};
use core::time::Duration;

use super::Step;
use super::channels::Channel;
use super::channels::ChannelState::{CloseRequested, Closing, Open};
use super::checks::{check, out_of_place};
use super::{ServerConnection, ServerEvent};
use crate::amqp::codec::ack;
use crate::amqp::codec::error::unexpected;
use crate::amqp::codec::message::Storage;
use crate::amqp::proto::close::{blame, misplaced, unreadable};
use crate::amqp::{
    AnyMessage, CloseReason, ConnectionError, Frame, Item, Message, Method, Oversized, RawFrame,
    ReadError, ReplyCode, basic,
};
use crate::lifecycle::{Phase, out_of_line};

type Outcome<'a> = Result<Option<ServerEvent<'a>>, ConnectionError>;

impl ServerConnection {
    /// Takes the next event from the start of `input`, as
    /// [a client does](crate::amqp::ClientConnection::handle_input).
    ///
    /// While a [`Login`](ServerEvent::Login) or [`Open`](ServerEvent::Open) awaits its answer, this
    /// takes nothing. Do not read from the socket meanwhile.
    #[inline(always)]
    pub fn handle_input<'a>(
        &mut self,
        input: &mut &'a [u8],
        now: Duration,
    ) -> Result<Option<ServerEvent<'a>>, ConnectionError> {
        if let Some((frames, layout, rest)) = self.reader.whole::<basic::Publish<'_>>(input)
            && self.is_open()
            && let Some(channel) = self.channels.get_mut(layout.channel)
            && channel.state == Open
        {
            *input = rest;
            self.life.handle_frame();
            let message = Message::from_parts(Storage::Borrowed(frames), layout);
            let number = channel.count_publish();
            return Ok(Some(ServerEvent::Publish { message, number }));
        }
        if let Some((channel, method, frame, rest)) = ack::read(input)
            && self.is_open()
            && self.reader.is_idle()
            && self.channels.state(channel) == Some(Open)
        {
            *input = rest;
            self.life.handle_frame();
            return Ok(Some(ServerEvent::Request { channel, method, frame }));
        }
        out_of_line(self, input, now, Self::next_event)
    }

    #[inline(always)]
    fn next_event<'a>(&mut self, input: &mut &'a [u8], now: Duration) -> Outcome<'a> {
        while self.life.phase() != Phase::Ended {
            let (is_open, channels) = (self.is_open(), &self.channels);
            let takes_content = |number| is_open && channels.state(number) == Some(Open);
            let before = input.len();
            let item = match self.awaits_decision() {
                true => Ok(None),
                false => self.reader.next(input, takes_content),
            };
            // The frames of an interrupted message are taken without being an item.
            if input.len() < before {
                self.life.handle_frame();
            }
            let outcome = match item {
                Ok(Some(Item::Message(message))) => Ok(self.handle_message(message)),
                Ok(Some(Item::Oversized(message))) => Ok(self.handle_oversized(&message)),
                Ok(Some(Item::Frame(frame, raw))) => self.handle_frame(frame, raw),
                Ok(None) => {
                    if self.life.poll_eof(self.awaits_decision() && !input.is_empty()) {
                        self.life.end(Some(ConnectionError::Dropped));
                    }
                    self.life.handle_rest(input, now);
                    self.scratch.trim();
                    if self.life.phase() != Phase::Ended {
                        return Ok(None);
                    }
                    break;
                }
                Err(error) => self.handle_unreadable(error),
            };
            match outcome {
                Ok(None) => {}
                Ok(event) => return Ok(event),
                Err(error) => self.life.end(Some(error)),
            }
        }
        self.reader.clear();
        self.life.report_end(ServerEvent::Closed)
    }

    fn handle_unreadable(&mut self, error: ReadError) -> Outcome<'static> {
        let reason = unreadable(&error);
        match error {
            _ if self.step == Step::ProtocolHeader => Err(self.refuse_protocol()),
            // The start of the next frame is unknown, so no reply is awaited.
            ReadError::Decode(_) => {
                if self.is_open() {
                    reason.send(0, &mut self.life.out);
                }
                Err(ConnectionError::Violation(reason))
            }
            ReadError::Assembly(_) => Ok(self.reject(reason)),
        }
    }

    /// A client cannot learn the limit on a body, so exceeding it closes only the channel
    /// (spec/amqp.md, "Content").
    fn handle_oversized(&mut self, message: &Oversized) -> Option<ServerEvent<'static>> {
        let (channel, size, method) = (message.channel(), message.body_size(), message.method());
        if !matches!(method, Method::BasicPublish(_)) {
            return self.reject(out_of_place(&method));
        }
        let limit = self.options.limits.body_size.min(self.options.limits.assembly_size);
        let text =
            format!("the body of {size} bytes on channel {channel} is above the limit of {limit}");
        let reason = blame(ReplyCode::PRECONDITION_FAILED, text, &method);
        let closed = self.close_channel(channel, &reason);
        closed.ok().map(|()| ServerEvent::ChannelClosed { channel, reason })
    }

    /// Closes the connection over a violation.
    fn reject(&mut self, reason: CloseReason) -> Option<ServerEvent<'static>> {
        self.close(&reason).ok().map(|()| ServerEvent::Closing(reason))
    }

    fn handle_message<'a>(&mut self, message: AnyMessage<'a>) -> Option<ServerEvent<'a>> {
        match message.method() {
            Method::BasicPublish(_) => {
                let number =
                    self.channels.get_mut(message.channel()).and_then(Channel::count_publish);
                Some(ServerEvent::Publish { message: message.typed(), number })
            }
            method => self.reject(out_of_place(&method)),
        }
    }

    fn handle_frame<'a>(&mut self, frame: Frame<'a>, raw: RawFrame<'a>) -> Outcome<'a> {
        match (self.life.phase(), frame) {
            _ if self.step == Step::ProtocolHeader => self.log_in(frame),
            _ if self.client_close.is_some() => Ok(None),
            (_, Frame::Method { channel: 0, method: close @ Method::ConnectionClose(_) }) => {
                Ok(self.handle_close(CloseReason::of(&close).unwrap_or_default()))
            }
            (Phase::Opening, _) => self.log_in(frame),
            (Phase::Open, Frame::Method { method: Method::Unknown(unknown), .. }) => {
                // RabbitMQ hangs up on an unknown method, so no close is sent
                // (spec/amqp.md, "Framing").
                let text = format!("unknown method {}.{}", unknown.class_id, unknown.method_id);
                let reason = blame(ReplyCode::NOT_IMPLEMENTED, text, &unknown.into());
                Err(ConnectionError::Violation(reason))
            }
            (Phase::Open, _) => Ok(self.handle_open(frame, raw).unwrap_or_else(|r| self.reject(r))),
            (_, Frame::Method { channel: 0, method: Method::ConnectionCloseOk(_) }) => {
                self.life.end(None);
                Ok(None)
            }
            // Behind our close all else is discarded (spec/amqp.md, "A connection's life").
            _ => Ok(None),
        }
    }

    fn handle_close(&mut self, reason: CloseReason) -> Option<ServerEvent<'static>> {
        // A close that has crossed ours is answered at once, since the client may never answer ours
        // (spec/amqp.md, "A connection's life").
        let is_deferred = self.is_open() && self.options.defer_replies;
        self.client_close = Some(Box::new(reason.clone()));
        if is_deferred {
            self.reader.clear();
            return Some(ServerEvent::CloseRequested(reason));
        }
        self.answer_close();
        None
    }

    /// The violations are those of spec/amqp.md, "Framing".
    fn handle_open<'a>(
        &mut self,
        frame: Frame<'a>,
        raw: RawFrame<'a>,
    ) -> Result<Option<ServerEvent<'a>>, CloseReason> {
        let number = frame.channel();
        let state = self.channels.state(number);
        let is_closing = state.is_some_and(|state| state != Open);
        let method = match frame {
            Frame::Method { method, .. } => method,
            Frame::Heartbeat { channel: 0 } => return Ok(None),
            Frame::ProtocolHeader(_) => {
                return Err(CloseReason::new(ReplyCode::FRAME_ERROR, unexpected(&frame)));
            }
            // The client sent this before it heard of our close, so it is no fault
            // (spec/amqp.md, "A connection's life").
            Frame::Header { .. } | Frame::Body { .. } if is_closing => {
                return Ok(None);
            }
            _ => return Err(CloseReason::new(ReplyCode::UNEXPECTED_FRAME, unexpected(&frame))),
        };
        if let Some(reason) = misplaced(number, &method) {
            return Err(reason);
        }
        match (state, CloseReason::of(&method), method) {
            (None, _, Method::ChannelOpen(_)) => return self.open_channel(number, &method),
            (Some(Open | CloseRequested), _, Method::ChannelOpen(_)) => {
                return Err(blame(ReplyCode::CHANNEL_ERROR, "second 'channel.open' seen", &method));
            }
            (Some(Open), Some(reason), _) => {
                return Ok(Some(self.handle_channel_close(number, reason)));
            }
            (Some(Closing), Some(_), _) => self.answer_crossed_close(number),
            (Some(Closing), _, Method::ChannelCloseOk(_)) => _ = self.channels.remove(number),
            // A crossed close has freed the number, so the reply to ours finds no channel.
            (None, _, Method::ChannelCloseOk(_)) if self.crossed_closes > 0 => {
                self.crossed_closes -= 1
            }
            (Some(Closing | CloseRequested), ..) => {}
            (None, ..) if number != 0 => {
                let text = format!("expected 'channel.open' on channel {number}");
                return Err(blame(ReplyCode::CHANNEL_ERROR, text, &method));
            }
            _ => return self.handle_request(number, method, raw).map(Some),
        }
        Ok(None)
    }

    fn handle_channel_close(&mut self, channel: u16, reason: CloseReason) -> ServerEvent<'static> {
        self.channels.set_state(channel, CloseRequested);
        if self.options.defer_replies {
            return ServerEvent::ChannelCloseRequested { channel, reason };
        }
        self.accept_channel_close(channel).ok();
        ServerEvent::ChannelClosed { channel, reason }
    }

    fn handle_request<'a>(
        &mut self,
        number: u16,
        method: Method<'a>,
        frame: RawFrame<'a>,
    ) -> Result<ServerEvent<'a>, CloseReason> {
        if let Some(reason) = check(&method, &self.options.limits) {
            return Err(reason);
        }
        // The client counts from this method on, whenever the application answers it
        // (spec/amqp.md, "Confirms").
        if let Method::ConfirmSelect(_) = method
            && let Some(channel) = self.channels.get_mut(number)
        {
            channel.is_confirming = true;
        }
        Ok(ServerEvent::Request { channel: number, method, frame })
    }

    fn open_channel(
        &mut self,
        number: u16,
        open: &Method<'_>,
    ) -> Result<Option<ServerEvent<'static>>, CloseReason> {
        // RabbitMQ bounds the count of channels, and takes any number (spec/amqp.md, "Framing").
        let max = self.requested.channel_max;
        if max != 0 && self.channels.len() >= max.into() {
            let text = format!("the negotiated channel_max of {max} is reached");
            return Err(blame(ReplyCode::NOT_ALLOWED, text, open));
        }
        self.channels.insert(number, Channel::default());
        if self.options.defer_replies {
            return Ok(Some(ServerEvent::ChannelOpenRequested { channel: number }));
        }
        self.accept_channel_open(number).ok();
        Ok(Some(ServerEvent::ChannelOpened { channel: number }))
    }
}
