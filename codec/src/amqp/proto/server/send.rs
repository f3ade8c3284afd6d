//! What a server sends.

use super::ServerConnection;
use super::channels::Status;
use super::login::Step;
use crate::SendError;
use crate::amqp::proto::close::misplaced;
use crate::amqp::{Body, CloseReason, Content, ContentMethod, Frame, IntoProperties, Method};
use crate::lifecycle::Phase;

impl ServerConnection {
    /// Sends any method that has no content: a reply, a confirm, a cancel, or on channel 0 news of
    /// an alarm. A close has the effect of [`close_channel`](Self::close_channel) or
    /// [`close`](Self::close).
    pub fn send<'a>(
        &mut self,
        channel: u16,
        method: impl Into<Method<'a>>,
    ) -> Result<(), SendError> {
        let method = method.into();
        let misuse = |why| Err(SendError::Misuse { what: method.name(), why });
        match CloseReason::of(&method) {
            _ if method.has_content() => misuse("has content: use send_message"),
            _ if misplaced(channel, &method).is_some() => misuse("belongs on another channel"),
            Some(reason) if channel == 0 => self.close(&reason),
            Some(reason) => self.close_channel(channel, &reason),
            None => {
                if channel == 0 { self.life.check_open() } else { self.check_channel(channel) }?;
                let frame_max = self.requested.frame_max;
                Ok(Frame::method(channel, method).encode_within(self.life.out.tail(), frame_max)?)
            }
        }
    }

    /// Sends a whole message: a delivery, a return or the answer to `basic.get`.
    ///
    /// Like RabbitMQ, it sends properties that are above the client's frame maximum all the same,
    /// since their message would otherwise block its queue for good.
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
        let content = Content { channel, method, properties, body: body.as_bytes() };
        Ok(body.relay(content, out, frame_max)?)
    }

    /// Closes a channel, which is how a request or publish is refused. It has ended for the
    /// application at once: what the client sends on it until it has answered is discarded.
    pub fn close_channel(&mut self, channel: u16, reason: &CloseReason) -> Result<(), SendError> {
        self.check_channel(channel)?;
        reason.send(channel, &mut self.life.out);
        self.channels.set(channel, Status::Closing);
        self.reader.discard(channel);
        Ok(())
    }

    /// Closes the connection, which is also how a login (403) or a virtual host (530) is refused.
    /// Keep driving it until [`Closed`](super::ServerEvent::Closed) or an error, so that the client
    /// gets to read the reason.
    ///
    /// As with RabbitMQ, a refused login is explained only to a client that has the capability
    /// `authentication_failure_close`, and nothing is to one that has not tried to log in.
    pub fn close(&mut self, reason: &CloseReason) -> Result<(), SendError> {
        match self.step {
            _ if self.life.phase() >= Phase::Closing => return Err(SendError::Closed),
            Step::ProtocolHeader | Step::StartOk => self.life.end(None),
            Step::VerdictOnLogin if !self.client_can("authentication_failure_close") => {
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

    #[inline]
    fn check_channel(&self, channel: u16) -> Result<(), SendError> {
        self.life.check_open()?;
        match self.channels.status(channel) {
            Status::Open => Ok(()),
            _ => Err(SendError::ChannelNotOpen(channel)),
        }
    }
}
