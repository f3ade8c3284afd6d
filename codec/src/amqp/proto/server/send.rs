//! What a server sends.

use super::ServerConnection;
use super::Step;
use super::channels::ChannelState;
use crate::SendError;
use crate::amqp::codec::ack::Settlement;
use crate::amqp::proto::close::{misplaced, send_own};
use crate::amqp::{Body, CloseReason, ContentMethod, Frame, IntoProperties, Method};
use crate::amqp::{channel, connection};
use crate::lifecycle::Phase;

impl ServerConnection {
    /// Sends any method that has no content: a reply, a confirm, a cancel, or an alarm notice on
    /// channel 0. A close acts like [`close_channel`](Self::close_channel) or
    /// [`close`](Self::close), and an `open-ok` or `close-ok` like the matching `accept_` method.
    #[inline(always)]
    pub fn send<'a>(
        &mut self,
        channel: u16,
        method: impl Into<Method<'a>>,
    ) -> Result<(), SendError> {
        let method = method.into();
        if let Some(confirm) = Settlement::of(&method)
            && self.check_channel(channel).is_ok()
        {
            confirm.write(&mut self.life.out, channel);
            return Ok(());
        }
        self.send_method(channel, method)
    }

    #[inline(never)]
    fn send_method(&mut self, channel: u16, method: Method<'_>) -> Result<(), SendError> {
        let misuse = |why| Err(SendError::Misuse { what: method.name(), why });
        match (CloseReason::of(&method), method) {
            _ if method.has_content() => misuse("has content: use send_message"),
            _ if misplaced(channel, &method).is_some() => misuse("belongs on another channel"),
            (Some(reason), _) if channel == 0 => self.close(&reason),
            (Some(reason), _) => self.close_channel(channel, &reason),
            (_, Method::ChannelOpenOk(_)) => self.accept_channel_open(channel),
            (_, Method::ChannelCloseOk(_)) => self.accept_channel_close(channel),
            (_, Method::ConnectionCloseOk(_)) => self.accept_close(),
            _ => {
                if channel == 0 { self.life.check_open() } else { self.check_channel(channel) }?;
                let frame_max = self.requested.frame_max;
                Ok(Frame::method(channel, method).encode_within(self.life.out.tail(), frame_max)?)
            }
        }
    }

    /// Sends a whole message: a delivery, a return or the answer to `basic.get`.
    ///
    /// Like RabbitMQ, it also sends properties that exceed the client's frame maximum, because
    /// their message would otherwise block its queue permanently.
    #[inline]
    pub fn send_message<'a>(
        &mut self,
        channel: u16,
        method: impl ContentMethod + Into<Method<'a>>,
        properties: impl IntoProperties<'a>,
        body: impl Into<Body<'a>>,
    ) -> Result<(), SendError> {
        self.check_channel(channel)?;
        let (body, out, frame_max) = (body.into(), &mut self.life.out, self.requested.frame_max);
        let properties = properties.into_properties(&mut self.scratch.0)?;
        Ok(body.send((channel, method, properties), out, frame_max, 0)?)
    }

    /// Answers a [`ChannelOpenRequested`](super::ServerEvent::ChannelOpenRequested). Nothing else
    /// but a close can be sent on the channel before this.
    pub fn accept_channel_open(&mut self, channel: u16) -> Result<(), SendError> {
        self.channel_state(channel)?;
        let Some(entry) = self.channels.get_mut(channel).filter(|entry| !entry.is_accepted) else {
            return Err(unasked("channel.open-ok"));
        };
        entry.is_accepted = true;
        send_own(channel, channel::OpenOk::default(), &mut self.life.out);
        Ok(())
    }

    /// Answers a [`ChannelCloseRequested`](super::ServerEvent::ChannelCloseRequested), which ends
    /// the channel. If its open is still unanswered, that is accepted first.
    pub fn accept_channel_close(&mut self, channel: u16) -> Result<(), SendError> {
        if self.channel_state(channel)? != ChannelState::CloseRequested {
            return Err(unasked("channel.close-ok"));
        }
        self.accept_channel_open(channel).ok();
        send_own(channel, channel::CloseOk {}, &mut self.life.out);
        self.channels.remove(channel);
        Ok(())
    }

    /// Answers a [`CloseRequested`](super::ServerEvent::CloseRequested). The next event is
    /// [`Closed`](super::ServerEvent::Closed).
    pub fn accept_close(&mut self) -> Result<(), SendError> {
        self.life.check_open()?;
        if self.client_close.is_none() {
            return Err(unasked("connection.close-ok"));
        }
        self.answer_close();
        Ok(())
    }

    pub(super) fn answer_close(&mut self) {
        send_own(0, connection::CloseOk {}, &mut self.life.out);
        self.life.end(None);
    }

    /// Closes a channel. This is how a server refuses a request, a publish or the channel's open.
    /// For the application the channel ends at once, and anything that the client sends on it
    /// before its reply is discarded.
    ///
    /// If the client's own close awaits its answer, the client is told this reason first.
    pub fn close_channel(&mut self, channel: u16, reason: &CloseReason) -> Result<(), SendError> {
        let state = self.channel_state(channel)?;
        reason.send(channel, &mut self.life.out);
        if state == ChannelState::CloseRequested {
            self.answer_crossed_close(channel);
        } else {
            self.channels.set_state(channel, ChannelState::Closing);
        }
        self.reader.discard(channel);
        Ok(())
    }

    /// Answers the client's close of a channel that we have closed too, and frees the number.
    pub(super) fn answer_crossed_close(&mut self, channel: u16) {
        send_own(channel, channel::CloseOk {}, &mut self.life.out);
        self.channels.remove(channel);
        self.crossed_closes = self.crossed_closes.saturating_add(1);
    }

    /// Closes the connection, which is also how a login (403) or a virtual host (530) is refused.
    /// Keep driving it until [`Closed`](super::ServerEvent::Closed) or an error, so that the client
    /// gets to read the reason. If the client's own close awaits its answer, the client is told this
    /// reason first.
    ///
    /// As in RabbitMQ, a refused login is explained only to a client that has the capability
    /// `authentication_failure_close`. A client that has not tried to log in receives no reason.
    pub fn close(&mut self, reason: &CloseReason) -> Result<(), SendError> {
        match self.step {
            _ if self.life.phase() >= Phase::Closing => return Err(SendError::Closed),
            _ if self.client_close.is_some() => {
                reason.send(0, &mut self.life.out);
                self.answer_close();
            }
            Step::ProtocolHeader | Step::StartOk => self.life.end(None),
            Step::LoginDecision if !self.client_can("authentication_failure_close") => {
                self.life.end(None);
            }
            _ => {
                reason.send(0, &mut self.life.out);
                self.life.begin_close();
                self.reader.clear();
            }
        }
        Ok(())
    }

    /// Checks that methods and messages can be sent on the channel.
    #[inline]
    fn check_channel(&self, channel: u16) -> Result<(), SendError> {
        self.life.check_open()?;
        match self.channels.get(channel) {
            Some(entry) if entry.is_accepted && entry.state != ChannelState::Closing => Ok(()),
            _ => Err(SendError::ChannelNotOpen(channel)),
        }
    }

    /// Returns the state of a channel that has not ended for the application.
    fn channel_state(&self, channel: u16) -> Result<ChannelState, SendError> {
        self.life.check_open()?;
        let state = self.channels.state(channel).filter(|&state| state != ChannelState::Closing);
        state.ok_or(SendError::ChannelNotOpen(channel))
    }
}

fn unasked(what: &'static str) -> SendError {
    SendError::Misuse { what, why: "needs a request that awaits its answer" }
}
