//! Sending methods one request at a time, which a channel and the connection both do.

use std::sync::Arc;

use harewire_codec::amqp::Method;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::message::Reply;
use super::session::{ConsumerRoute, Session, Waiter};
use super::status::Status;
use crate::Error;
use crate::deadline::Deadline;
use crate::error::{Result, closed_here, unsent};
use crate::shared::{Handle, Leave, Shared, would_wait};
use crate::state::State;

/// Somewhere to send methods: a channel, or the connection's own channel 0.
pub(super) struct RawChannel {
    pub(super) connection: Arc<Handle<Session>>,
    pub(super) id: u16,
    pub(super) status: Arc<Status>,
}

impl RawChannel {
    #[inline]
    pub(super) async fn send(&self, method: Method<'_>) -> Result<()> {
        self.write(&mut Deadline::new(method.name()), method, Waiter::default()).await
    }

    pub(super) fn try_send(&self, method: Method<'_>) -> Result<()> {
        let mut waiter = Waiter::default();
        if takes_turns(&method) {
            waiter.permit = self.status.next_request.clone().try_acquire_owned().ok();
        }
        let sent = self.connection.send_now(|state| self.attempt(state, method, &mut waiter))?;
        sent.ok_or_else(|| would_wait(method.name()))
    }

    pub(super) async fn call(
        &self,
        request: Method<'_>,
        consumer: Option<ConsumerRoute>,
    ) -> Result<Reply> {
        let (caller, reply) = oneshot::channel();
        let mut deadline = Deadline::new(request.name());
        let waiter = Waiter { caller: Some(caller), consumer, permit: None };
        self.write(&mut deadline, request, waiter).await?;
        self.await_reply(&mut deadline, reply).await
    }

    pub(super) async fn await_reply(
        &self,
        deadline: &mut Deadline,
        reply: oneshot::Receiver<Reply>,
    ) -> Result<Reply> {
        let mut waiting = Waiting { shared: &self.connection, reply };
        self.connection
            .await_by_deadline(deadline, None, &mut waiting.reply)
            .await?
            .map_err(|_| self.cause())
    }

    /// Fails unless this channel's number is still its own and the connection is open.
    #[inline]
    pub(super) fn check_open(&self, state: &State<Session>) -> Result<()> {
        match self.status.ending() {
            Some(cause) => Err(cause.clone()),
            None => state.check_open(),
        }
    }

    #[inline]
    async fn write(
        &self,
        deadline: &mut Deadline,
        method: Method<'_>,
        mut waiter: Waiter,
    ) -> Result<()> {
        if takes_turns(&method) {
            waiter.permit = Some(self.take_turn(deadline).await?);
        }
        let leave = if waiter.caller.is_some() { Leave::Now } else { Leave::Gathered };
        self.connection
            .admit(deadline, leave, |state| self.attempt(state, method, &mut waiter))
            .await
    }

    async fn take_turn(&self, deadline: &mut Deadline) -> Result<OwnedSemaphorePermit> {
        let turns = &self.status.next_request;
        if let Ok(permit) = turns.clone().try_acquire_owned() {
            return Ok(permit);
        }
        let permit = self
            .connection
            .await_by_deadline(deadline, None, turns.clone().acquire_owned())
            .await?;
        permit.map_err(|_| self.cause())
    }

    /// Sends `method`, unless it has to wait. A request takes `waiter` along.
    fn attempt(
        &self,
        state: &mut State<Session>,
        method: Method<'_>,
        waiter: &mut Waiter,
    ) -> Result<Option<()>> {
        self.check_open(state)?;
        // These are what lets the broker free memory, so they must not queue behind publishes.
        let is_urgent = is_close(&method)
            || matches!(
                method,
                Method::BasicAck(_) | Method::BasicNack(_) | Method::BasicReject(_)
            );
        if !is_urgent && (!state.has_room() || takes_turns(&method) && waiter.permit.is_none()) {
            return Ok(None);
        }
        let session = &mut state.protocol;
        let token = match waiter.caller {
            Some(_) => session.connection.call(self.id, method).map(Some),
            None => session.connection.send(self.id, method),
        };
        match (token.map_err(unsent)?, method) {
            (Some(token), _) => drop(session.waiters.insert(token, std::mem::take(waiter))),
            // With `nowait` nothing will say when the broker has stopped.
            (None, Method::BasicCancel(cancel)) => {
                session.end_own_consumer(self.id, cancel.consumer_tag, &mut state.inbox);
            }
            _ => {}
        }
        tracing::trace!(channel = self.id, method = method.name(), "sent");
        Ok(Some(()))
    }

    /// Why the channel has ended, which is settled under the lock that took its waiters away.
    fn cause(&self) -> Error {
        let _settled = self.connection.lock();
        self.status.ending().cloned().unwrap_or_else(|| closed_here("channel"))
    }
}

/// A reply has no id, so the protocol allows a channel one request at a time
/// (spec/amqp.md, "Methods"). A close overtakes, since it ends whatever is pending.
#[inline]
fn takes_turns(method: &Method<'_>) -> bool {
    method.expects_reply() && !is_close(method)
}

fn is_close(method: &Method<'_>) -> bool {
    matches!(method, Method::ChannelClose(_) | Method::ConnectionClose(_))
}

/// Catches a fetched message that arrived just as its caller gave up.
struct Waiting<'c> {
    shared: &'c Shared<Session>,
    reply: oneshot::Receiver<Reply>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.reply.close();
        if let Ok(reply) = self.reply.try_recv() {
            let state = &mut *self.shared.lock();
            state.protocol.hand_over(Some(reply), &mut state.inbox);
        }
    }
}
