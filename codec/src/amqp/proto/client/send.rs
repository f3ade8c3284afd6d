//! What a client sends.

use super::channels::ChannelState;
use super::fingerprint::Fingerprint;
use super::{ClientConnection, Token};
use crate::SendError;
use crate::amqp::codec::ack::Settlement;
use crate::amqp::proto::close::misplaced;
use crate::amqp::{
    Body, CloseReason, Frame, IntoProperties, Message, Method, Properties, Table, basic, channel,
    connection, exchange, queue,
};

impl ClientConnection {
    /// Opens a channel under a free number, and returns that and the token of `channel.open-ok`.
    /// The channel can be used at once.
    pub fn open_channel(&mut self) -> Result<(u16, Token), SendError> {
        self.life.check_open()?;
        let max = self.channel_max();
        let exhausted = SendError::Exhausted { what: "channels", count: max.into() };
        let number = self.channels.free_number(max).ok_or(exhausted)?;
        Ok((number, self.call(number, channel::Open::default())?))
    }

    /// Sends a request, and returns the token that its reply will have. It fails if `nowait` is set.
    ///
    /// The request is a method's struct or a [`Method`]. The protocol guarantees only one
    /// outstanding request per channel, but RabbitMQ accepts several and may answer them out of
    /// order. If the broker refuses a request, it closes the channel and does not carry out the
    /// later ones.
    pub fn call<'a>(
        &mut self,
        channel: u16,
        request: impl Into<Method<'a>>,
    ) -> Result<Token, SendError> {
        let request = request.into();
        let why = "gets no reply, by its kind or with nowait: use send";
        let token =
            if request.expects_reply() { self.send_method(channel, request)? } else { None };
        token.ok_or(SendError::Misuse { what: request.name(), why })
    }

    /// Sends any method that has no content. If it is a request, this returns the token that its
    /// reply will have. The `connection` class, such as `update-secret`, goes on channel 0.
    ///
    /// The connection tracks what is sent: `channel.open` claims the number, `confirm.select`
    /// starts numbering publishes, `basic.consume` and `basic.cancel` act as described for
    /// [`consume`](Self::consume), and the reason of a close is truncated to fit.
    #[inline(always)]
    pub fn send<'a>(
        &mut self,
        channel: u16,
        method: impl Into<Method<'a>>,
    ) -> Result<Option<Token>, SendError> {
        let method = method.into();
        if let Some(ack) = Settlement::of(&method)
            && ack.delivery_tag != 0
            && self.is_open()
            && let Ok(state) = self.channels.open(channel)
        {
            if ack.multiple {
                state.consumers.covered.extend_to(ack.delivery_tag);
            }
            ack.write(&mut self.life.out, channel);
            return Ok(None);
        }
        self.send_method(channel, method)
    }

    /// Sends a whole message, and returns the number that its confirm will have if the channel is in
    /// confirm mode.
    ///
    /// If the method or the properties are too long, or RabbitMQ [could not
    /// read](crate::amqp::Properties::check_for_broker) the properties, only this call fails.
    /// Nothing is sent and no number is used.
    #[inline(always)]
    pub fn publish<'a>(
        &mut self,
        channel: u16,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: impl Into<Body<'a>>,
    ) -> Result<Option<u64>, SendError> {
        self.life.check_open()?;
        let (state, body) = (self.channels.open(channel)?, body.into());
        if state.is_paused {
            return Err(SendError::ChannelPaused(channel));
        }
        let properties = properties.into_properties(&mut self.scratch.0)?;
        let (head, frame_max) = ((channel, method, properties), self.negotiated.frame_max);
        if !body.relay(head, &mut self.life.out, frame_max) {
            let bad_value = |source| SendError::BadValue { what: "basic.publish", source };
            properties.check_for_broker().map_err(bad_value)?;
            body.send(head, &mut self.life.out, frame_max, frame_max)?;
        }
        let Some(confirms) = &mut state.confirms else { return Ok(None) };
        let number = confirms.count_publish();
        if method.mandatory || method.immediate {
            // Passing copies lets the originals stay in registers.
            let properties = Properties::from_bytes(properties.as_bytes());
            let print =
                Fingerprint::new(method.exchange, method.routing_key, properties, body.for_call());
            confirms.returns.handle_publish(number, print);
        }
        Ok(Some(number))
    }

    /// Whether the broker has stopped publishing on the channel with `channel.flow`. RabbitMQ never
    /// does: it [blocks](Self::blocked) the whole connection instead.
    #[inline]
    pub fn is_paused(&self, channel: u16) -> bool {
        self.channels.get(channel).is_some_and(|channel| channel.is_paused)
    }

    /// Whether the message of a [`Returned`](super::ClientEvent::Returned) event will come again in
    /// the [`Confirm`](super::Confirm) of its publish. Call it before handling more input.
    pub fn awaits_confirm(&self, returned: &Message<'_, basic::Return<'static>>) -> bool {
        let basic::Return { exchange, routing_key, .. } = returned.method();
        let print =
            || Fingerprint::new(exchange, routing_key, returned.properties(), returned.into());
        let confirms = self.channels.get(returned.channel()).and_then(|c| c.confirms.as_ref());
        confirms.is_some_and(|confirms| confirms.returns.holds(print()))
    }

    /// Whether `confirm.select` has been sent on the channel, so that publishes get numbers.
    #[inline]
    pub fn is_confirming(&self, channel: u16) -> bool {
        self.channels.get(channel).is_some_and(|channel| channel.confirms.is_some())
    }

    /// Whether the connection is open, and one of its open channels has a publish without a confirm. A
    /// broker sends no confirms after it has received a close.
    pub fn has_unconfirmed(&self) -> bool {
        self.is_open() && self.channels.has_unconfirmed()
    }

    /// Renews the password or token that the connection was opened with, before it expires.
    pub fn update_secret(&mut self, secret: impl AsRef<[u8]>) -> Result<Token, SendError> {
        let (new_secret, reason) = (secret.as_ref().into(), "renewal".into());
        self.call(0, connection::UpdateSecret { new_secret, reason })
    }

    /// Closes a channel, which ends with [`ChannelClosed`](super::ClientEvent::ChannelClosed).
    /// The default reason is a normal close. It changes [`poll_timeout`](Self::poll_timeout).
    pub fn close_channel(
        &mut self,
        channel: u16,
        reason: &CloseReason,
    ) -> Result<Token, SendError> {
        self.life.check_open()?;
        self.channels.open(channel)?.state = ChannelState::Closing;
        reason.send(channel, &mut self.life.out);
        self.channels.start_close_timer(channel, &self.life.out);
        Ok(self.add_request(channel, &channel::Close::default().into()))
    }

    /// Closes the connection, which ends with [`Closed`](super::ClientEvent::Closed) if the broker
    /// agrees. Keep driving it until then, or what was published last may be lost.
    pub fn close(&mut self, reason: &CloseReason) -> Result<Token, SendError> {
        self.life.check_open()?;
        reason.send(0, &mut self.life.out);
        self.life.begin_close();
        self.channels.stop_close_timers();
        Ok(self.add_request(0, &connection::Close::default().into()))
    }

    #[inline(never)]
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
        let bad_value = |source| SendError::BadValue { what: method.name(), source };
        arguments(&method).check_for_broker().map_err(bad_value)?;
        match (method, CloseReason::of(&method)) {
            (_, Some(reason)) if number == 0 => return self.close(&reason).map(Some),
            (_, Some(reason)) => return self.close_channel(number, &reason).map(Some),
            // RabbitMQ bounds the count of channels and the protocol their numbers. This keeps both
            // (spec/amqp.md, "Framing").
            (Method::ChannelOpen(_), _) if number > self.channel_max() => {
                return misuse("is for a number above the agreed maximum");
            }
            (Method::ChannelOpen(_), _) if self.channels.get(number).is_some() => {
                return misuse("is for a number that is in use");
            }
            (Method::ChannelOpen(_), _) => {}
            (Method::BasicConsume(request), _) => return self.send_consume(number, request),
            (Method::BasicCancel(cancel), _) => {
                if let Some(id) = self.channels.open(number)?.consumers.newest(cancel.consumer_tag)
                {
                    return self.send_cancel(id, cancel.nowait);
                }
            }
            // The connection has answered the broker's `channel.flow` already.
            (Method::ChannelFlowOk(_), _) => return self.channels.open(number).map(|_| None),
            _ if number == 0 => {}
            _ => _ = self.channels.open(number)?,
        }

        let frame_max = self.negotiated.frame_max;
        Frame::method(number, method).encode_within(self.life.out.tail(), frame_max)?;
        match method {
            Method::ChannelOpen(_) => self.channels.claim(number),
            // The broker counts from this method on, and not from its reply
            // (spec/amqp.md, "Confirms").
            Method::ConfirmSelect(_) => {
                _ = self.channels.open(number)?.confirms.get_or_insert_default()
            }
            _ => self.note_settlement(number, &method),
        }
        Ok(method.expects_reply().then(|| self.add_request(number, &method)))
    }

    /// Records a request that has been written.
    fn add_request(&mut self, number: u16, request: &Method<'_>) -> Token {
        let token = self.channels.next_token();
        if let Some(channel) = self.channels.get_mut(number) {
            channel.requests.push(request, token);
        }
        token
    }

    fn channel_max(&self) -> u16 {
        match self.negotiated.channel_max {
            0 => u16::MAX,
            max => max,
        }
    }
}

/// The table in a method that a client sends after the login.
fn arguments<'a>(method: &Method<'a>) -> Table<'a> {
    match *method {
        Method::ExchangeDeclare(exchange::Declare { arguments, .. })
        | Method::ExchangeBind(exchange::Bind { arguments, .. })
        | Method::ExchangeUnbind(exchange::Unbind { arguments, .. })
        | Method::QueueDeclare(queue::Declare { arguments, .. })
        | Method::QueueBind(queue::Bind { arguments, .. })
        | Method::QueueUnbind(queue::Unbind { arguments, .. })
        | Method::BasicConsume(basic::Consume { arguments, .. }) => arguments,
        _ => Table::EMPTY,
    }
}
