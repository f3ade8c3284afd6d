//! What a client sends.

use super::channels::Status;
use super::{ClientConnection, Token};
use crate::SendError;
use crate::amqp::proto::close::misplaced;
use crate::amqp::{
    Body, CloseReason, Content, Frame, IntoProperties, Method, basic, channel, connection,
};

impl ClientConnection {
    /// Opens a channel under a free number, and gives that and the token of `channel.open-ok`.
    /// The channel can be used at once.
    pub fn open_channel(&mut self) -> Result<(u16, Token), SendError> {
        self.life.check_open()?;
        let max = self.channel_max();
        let exhausted = SendError::Exhausted { what: "channels", count: max.into() };
        let number = self.channels.free_number(max).ok_or(exhausted)?;
        Ok((number, self.call(number, channel::Open::default())?))
    }

    /// Sends a request, and gives the token that its reply will have. One with `nowait` is refused.
    ///
    /// It takes a method's struct or a [`Method`]. Several requests can be under way on a channel,
    /// but the protocol promises that only for one. RabbitMQ answers them, not always in order,
    /// except a `basic.consume` with its own cancel behind it, so that cancel is refused.
    /// A request that the broker refuses closes the channel, and leaves those behind it undone.
    pub fn call<'a>(
        &mut self,
        channel: u16,
        request: impl Into<Method<'a>>,
    ) -> Result<Token, SendError> {
        let request = request.into();
        let why = "gets no reply, by its kind or with nowait: use send";
        let misuse = SendError::Misuse { what: request.name(), why };
        if !request.expects_reply() {
            return Err(misuse);
        }
        self.send_method(channel, request)?.ok_or(misuse)
    }

    /// Sends any method that has no content. If it is a request, this gives the token that its
    /// reply will have. The `connection` class, such as `update-secret`, goes on channel 0.
    ///
    /// The connection follows what is sent: `channel.open` takes the number, `confirm.select`
    /// starts numbering publishes, and a close has its reason cut to fit.
    #[inline]
    pub fn send<'a>(
        &mut self,
        channel: u16,
        method: impl Into<Method<'a>>,
    ) -> Result<Option<Token>, SendError> {
        self.send_method(channel, method.into())
    }

    /// Sends a whole message, and gives the number that its confirm will have if the channel is in
    /// confirm mode. One whose method or properties are too long fails alone, and takes no number.
    #[inline]
    pub fn publish<'a>(
        &mut self,
        channel: u16,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: impl Into<Body<'a>>,
    ) -> Result<Option<u64>, SendError> {
        self.life.check_open()?;
        let (state, body) = (self.channels.open(channel)?, body.into());
        let properties = properties.into_properties(&mut self.scratch.0)?;
        let content = Content { channel, method, properties, body: body.as_bytes() };
        body.send(content, &mut self.life.out, self.negotiated.frame_max)?;
        // No frame carries the number: both sides count, so only a publish that was written may
        // take one (spec/amqp.md, "Confirms").
        state.published = state.published.map(|last| last + 1);
        Ok(state.published)
    }

    /// Whether `confirm.select` has been sent on the channel, so that publishes get numbers.
    #[inline]
    pub fn is_confirming(&self, channel: u16) -> bool {
        self.channels.is_confirming(channel)
    }

    /// Renews the password or token that the connection was opened with, before it expires.
    pub fn update_secret(&mut self, secret: impl AsRef<[u8]>) -> Result<Token, SendError> {
        let (new_secret, reason) = (secret.as_ref().into(), "renewal".into());
        self.call(0, connection::UpdateSecret { new_secret, reason })
    }

    /// Closes a channel, which ends with [`ChannelClosed`](super::ClientEvent::ChannelClosed).
    /// The default reason is a normal close.
    pub fn close_channel(
        &mut self,
        channel: u16,
        reason: &CloseReason,
    ) -> Result<Token, SendError> {
        self.life.check_open()?;
        self.channels.open(channel)?.status = Status::Closing;
        reason.send(channel, &mut self.life.out);
        Ok(self.channels.add_request(channel, &channel::Close::default().into()))
    }

    /// Closes the connection, which ends with [`Closed`](super::ClientEvent::Closed) if the broker
    /// agrees. Keep driving it until then, or what was published last may be lost.
    pub fn close(&mut self, reason: &CloseReason) -> Result<Token, SendError> {
        self.life.check_open()?;
        reason.send(0, &mut self.life.out);
        self.life.begin_close();
        Ok(self.channels.add_request(0, &connection::Close::default().into()))
    }

    fn send_method(&mut self, number: u16, method: Method<'_>) -> Result<Option<Token>, SendError> {
        let misuse = |why| Err(SendError::Misuse { what: method.name(), why });
        // The broker would close the whole connection, with every channel on it, for a publish with
        // no content, a method on the wrong channel, or a channel that is opened twice or used
        // while it is not open (spec/amqp.md, "Framing"). So each is refused before it is sent.
        if method.has_content() {
            return misuse("has content: use publish");
        }
        if misplaced(number, &method).is_some() {
            return misuse(match number {
                0 => "belongs on a channel",
                _ => "belongs on the connection",
            });
        }
        self.life.check_open()?;
        match (method, CloseReason::of(&method)) {
            (_, Some(reason)) if number == 0 => return self.close(&reason).map(Some),
            (_, Some(reason)) => return self.close_channel(number, &reason).map(Some),
            // RabbitMQ bounds the count of channels and the protocol their numbers. This keeps both
            // (spec/amqp.md, "Framing").
            (Method::ChannelOpen(_), _) if number > self.channel_max() => {
                return misuse("is for a number above the agreed maximum");
            }
            (Method::ChannelOpen(_), _) if self.channels.status(number) != Status::Free => {
                return misuse("is for a number that is in use");
            }
            (Method::ChannelOpen(_), _) => {}
            // RabbitMQ would never answer the consume (spec/amqp.md, "Methods").
            (Method::BasicCancel(cancel), _)
                if self.channels.open(number)?.is_starting(cancel.consumer_tag) =>
            {
                return misuse("must wait for its consumer's consume-ok");
            }
            _ if number == 0 => {}
            _ => _ = self.channels.open(number)?,
        }

        let frame_max = self.negotiated.frame_max;
        Frame::method(number, method).encode_within(self.life.out.tail(), frame_max)?;
        match method {
            Method::ChannelOpen(_) => self.channels.claim(number),
            // The broker counts from this method on, and not from its reply
            // (spec/amqp.md, "Confirms").
            Method::ConfirmSelect(_) => _ = self.channels.open(number)?.published.get_or_insert(0),
            Method::BasicConsume(consume) => {
                self.channels.open(number)?.has_no_ack |= consume.no_ack
            }
            _ => {}
        }
        Ok(method.expects_reply().then(|| self.channels.add_request(number, &method)))
    }

    fn channel_max(&self) -> u16 {
        match self.negotiated.channel_max {
            0 => u16::MAX,
            max => max,
        }
    }
}
