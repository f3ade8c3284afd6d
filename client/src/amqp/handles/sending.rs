//! Sending on a channel, or on the connection's own channel 0.

use harewire_codec::amqp::{ClientConnection, Method, Token, basic};

use super::message::Received;
use crate::error::{Error, ErrorKind, Result};
use crate::shared::routes::Key;
use crate::shared::state::{Request, State};
use crate::shared::wait::Shared;
use crate::shared::waiters::{Attempt, Topic};

impl Shared<ClientConnection> {
    pub(super) async fn call<R>(&self, key: Key, request: Method<'_>) -> Result<Received<R>> {
        let call = self.exchange(request.name(), |state| {
            let id = state.check_may_send(key, &request)?;
            let token = state.connection.call(id, request)?;
            state.note_sent(key, &request, Some(token));
            Ok((key, token))
        });
        call.await.map(Received::new)
    }

    #[inline]
    pub(super) async fn send(&self, key: Key, method: Method<'_>) -> Result<()> {
        match method {
            Method::BasicAck(ack) => self.ack(key, ack),
            _ => self.wait(Some(method.name()), |state| state.send(key, method)).paced().await,
        }
    }

    pub(super) fn ack(&self, key: Key, ack: basic::Ack) -> Result<()> {
        let state = &mut *self.lock();
        state.connection.send(state.routes.open(key)?.id, ack)?;
        state.sent();
        Ok(())
    }
}

impl State<ClientConnection> {
    pub(super) fn send(&mut self, key: Key, method: Method<'_>) -> Attempt<()> {
        let id = self.check_may_send(key, &method)?;
        let token = self.connection.send(id, method)?;
        self.requests.extend(token.map(|token| (token, Request::Event)));
        self.note_sent(key, &method, token);
        Ok(())
    }

    /// Returns the channel's id if a message can be published on it.
    #[inline]
    pub(super) fn check_may_publish(&mut self, key: Key, is_awaited: bool) -> Attempt<u16> {
        let id = self.routes.open(key)?.id;
        // Outside confirm mode the broker confirms nothing, so the wait could only time out
        // (spec/amqp.md, "Confirms").
        if is_awaited && !self.connection.is_confirming(id) {
            let text = "a confirm can only be awaited after confirm.select";
            return Err(Error::new(ErrorKind::InvalidInput, text).into());
        }
        if self.connection.is_paused(id) { Topic::Flow.wait(key) } else { Ok(id) }
    }

    /// Returns the channel's id if `method` can be sent on it.
    pub(super) fn check_may_send(&mut self, key: Key, method: &Method<'_>) -> Attempt<u16> {
        let route = self.routes.open(key)?;
        let (id, has_request) = (route.id, route.own.request.is_some());
        match method {
            // These let the broker free memory, so they must not queue behind publishes. A close also
            // overtakes the outstanding request, since it ends that.
            Method::BasicAck(_) | Method::BasicNack(_) | Method::BasicReject(_) => return Ok(id),
            Method::ChannelClose(_) | Method::ConnectionClose(_) => return Ok(id),
            // A reply has no id, so the protocol allows a channel one request at a time
            // (spec/amqp.md, "Methods"). Callers take turns in order of arrival.
            _ if method.expects_reply() => {
                self.check_open()?;
                if has_request || self.waiters.is_behind((key, Topic::Turn)) {
                    return Topic::Turn.wait(key);
                }
            }
            _ => {}
        }
        self.check_room().map(|()| id)
    }

    pub(super) fn note_sent(&mut self, key: Key, method: &Method<'_>, token: Option<Token>) {
        let route = self.routes.get(key);
        tracing::trace!(channel = route.id, method = method.name(), "sent");
        route.own.request = route.own.request.or(token);
        if let Method::ChannelClose(_) = method {
            self.start_close_timer(key, "channel.close");
        }
        self.sent();
    }
}
