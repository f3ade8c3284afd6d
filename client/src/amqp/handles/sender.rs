//! Sending on a channel, or on the connection's own channel 0.

use std::sync::Arc;

use harewire_codec::amqp::{Body, CloseReason, IntoProperties, Method, Token, basic};

use super::event::Event;
use super::message::Reply;
use super::routes::{Request, Routes, Topic};
use crate::error::Result;
use crate::shared::handle::{Handle, Shared};
use crate::shared::state::{Attempt, State};
use crate::{Error, ErrorKind};

/// The handles' hold on a channel. Dropping it locks the connection, and closes the channel.
pub(super) struct Sender {
    pub(super) connection: Arc<Handle<Routes>>,
    pub(super) id: u16,
    pub(super) serial: u64,
}

impl Sender {
    /// Adds a channel. `state` is that of `connection`.
    pub(super) fn new(
        connection: &Arc<Handle<Routes>>,
        state: &mut State<Routes>,
        id: u16,
    ) -> Self {
        Self {
            connection: connection.clone(),
            id,
            serial: state.router.add(id, state.ended.clone()),
        }
    }

    #[inline]
    pub(super) async fn send(&self, method: Method<'_>) -> Result<()> {
        if let Method::BasicAck(ack) = method {
            return self.ack(ack);
        }
        self.connection
            .wait(Some(method.name()), |state| self.attempt_send(state, method))
            .paced()
            .await
    }

    #[inline]
    pub(super) fn try_send(&self, method: Method<'_>) -> Result<()> {
        match method {
            Method::BasicAck(ack) => self.ack(ack),
            _ => self.connection.try_now(method.name(), |state| self.attempt_send(state, method)),
        }
    }

    pub(super) fn ack(&self, ack: basic::Ack) -> Result<()> {
        let state = &mut *self.connection.lock();
        state.router.open(self.serial)?;
        state.connection.send(self.id, ack)?;
        state.sent();
        Ok(())
    }

    pub(super) async fn call(&self, request: Method<'_>) -> Result<Reply> {
        Self::exchange(&self.connection, request.name(), |state| {
            self.check_may_send(state, &request)?;
            let token = state.connection.call(self.id, request)?;
            self.note_sent(state, &request);
            Ok((self.serial, token))
        })
        .await
    }

    /// Has `send` send a request and return its channel and token, and waits for the reply.
    pub(super) async fn exchange(
        connection: &Shared<Routes>,
        what: &'static str,
        mut send: impl FnMut(&mut State<Routes>) -> Attempt<(u64, Token), Routes>,
    ) -> Result<Reply> {
        let mut call = Call { connection, request: None };
        let exchange = connection.wait(Some(what), |state| {
            let Some((serial, token)) = call.request else {
                let (serial, token) = *call.request.insert(send(state)?);
                state.add_request(serial, token, Request::Awaited);
                return Err(Topic::Reply(token).on(serial));
            };
            if let Some(Request::Answered(_)) = state.router.requests.get(&token)
                && let Some(Request::Answered(reply)) = state.router.requests.remove(&token)
            {
                call.request = None;
                return Ok(reply?);
            }
            state.router.open(serial)?;
            Err(Topic::Reply(token).on(serial))
        });
        exchange.await
    }

    /// Returns the message's number in confirm mode. If it `is_awaited`, its outcome is kept.
    #[inline]
    pub(super) fn publish<'a>(
        &self,
        method: basic::Publish<'a>,
        properties: impl IntoProperties<'a>,
        body: Body<'a>,
        is_awaited: bool,
    ) -> impl Future<Output = Result<Option<u64>>> {
        let mut properties = Some(properties);
        let publish = self.connection.wait(Some("basic.publish"), move |state| {
            self.check_may_publish(state, is_awaited)?;
            state.check_room_to_publish()?;
            let properties = properties.take().expect("a completed future is not polled");
            let number = state.connection.publish(self.id, method, properties, body)?;
            if let Some(number) = number.filter(|_| is_awaited) {
                state.router.channel(self.serial).unconfirmed.handle_publish(number, true)?;
            }
            state.sent();
            Ok(number)
        });
        publish.paced()
    }

    #[inline]
    pub(super) fn check_may_publish(
        &self,
        state: &mut State<Routes>,
        is_awaited: bool,
    ) -> Attempt<(), Routes> {
        state.router.open(self.serial)?;
        // Outside confirm mode the broker confirms nothing, so the wait could only time out
        // (spec/amqp.md, "Confirms").
        if is_awaited && !state.connection.is_confirming(self.id) {
            let text = "a confirm can only be awaited after confirm.select";
            return Err(Error::new(ErrorKind::InvalidInput, text).into());
        }
        if state.connection.is_paused(self.id) { Err(Topic::Flow.on(self.serial)) } else { Ok(()) }
    }

    fn attempt_send(&self, state: &mut State<Routes>, method: Method<'_>) -> Attempt<(), Routes> {
        self.check_may_send(state, &method)?;
        if let Some(token) = state.connection.send(self.id, method)? {
            state.add_request(self.serial, token, Request::Event);
        }
        self.note_sent(state, &method);
        Ok(())
    }

    fn check_may_send(
        &self,
        state: &mut State<Routes>,
        method: &Method<'_>,
    ) -> Attempt<(), Routes> {
        state.router.open(self.serial)?;
        match method {
            // These let the broker free memory, so they must not queue behind publishes. A close also
            // overtakes the outstanding request, since it ends that.
            Method::BasicAck(_)
            | Method::BasicNack(_)
            | Method::BasicReject(_)
            | Method::ChannelClose(_)
            | Method::ConnectionClose(_) => Ok(()),
            _ if method.expects_reply() => state.check_turn(self.serial),
            _ => state.check_room(),
        }
    }

    fn note_sent(&self, state: &mut State<Routes>, method: &Method<'_>) {
        tracing::trace!(channel = self.id, method = method.name(), "sent");
        if let Method::ChannelClose(_) = method {
            state.start_close_timer(Some(self.serial), "channel.close");
        }
        state.sent();
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        let state = &mut *self.connection.lock();
        if self.id != 0 {
            state.close_channel(self.serial, &CloseReason::default());
        }
        state.router.channel(self.serial).has_handle = false;
        state.forget_if_unused(self.serial);
    }
}

impl State<Routes> {
    /// A reply has no id, so the protocol allows a channel one request at a time
    /// (spec/amqp.md, "Methods"). Callers take turns in order of arrival.
    pub(super) fn check_turn(&mut self, serial: u64) -> Attempt<(), Routes> {
        let is_taken = self.router.open(serial)?.request.is_some();
        self.check_open()?;
        if is_taken || self.waiters.is_behind(Topic::Turn.of(serial)) {
            return Err(Topic::Turn.on(serial));
        }
        self.check_room()
    }

    /// Sends `channel.close`, unless the channel is closing or has ended.
    pub(super) fn close_channel(&mut self, serial: u64, reason: &CloseReason) {
        let channel = self.router.channel(serial);
        if channel.ended.is_none() && self.connection.close_channel(channel.id, reason).is_ok() {
            self.start_close_timer(Some(serial), "channel.close");
            self.sent();
        }
    }

    fn add_request(&mut self, serial: u64, token: Token, request: Request) {
        self.router.channel(serial).request.get_or_insert(token);
        self.router.requests.insert(token, request);
        self.sent();
    }
}

/// Forgets a request when its caller gives up. A message that it has fetched becomes an event.
struct Call<'a> {
    connection: &'a Shared<Routes>,
    request: Option<(u64, Token)>,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let Some((_, token)) = self.request else { return };
        let state = &mut *self.connection.lock();
        let event = match state.router.requests.remove(&token) {
            Some(Request::Answered(Ok(reply))) => reply.into_message().map(Event::Fetched),
            Some(Request::Answered(Err(error))) => error.oversized().cloned().map(Event::Oversized),
            _ => None,
        };
        event.into_iter().for_each(|event| state.emit(event));
    }
}
