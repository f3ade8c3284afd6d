//! Sending methods one request at a time, which a channel and the connection both do.

use harewire_codec::amqp::{Assembled, Method};
use tokio::sync::{Mutex, oneshot};

use super::inbound::hand_over;
use super::session::{Ending, Session, is_close};
use crate::error::Result;
use crate::link::closed_here;
use crate::shared::{Deadline, Shared, State};

/// Somewhere to send methods: a channel, or the connection's own channel 0.
#[derive(Clone, Copy)]
pub(super) struct Lane<'c> {
    pub(super) shared: &'c Shared<Session>,
    pub(super) id: u16,
    pub(super) ending: &'c Ending,
    /// Held by the request that is to be written next. The others queue for it.
    pub(super) turn: &'c Mutex<()>,
}

impl Lane<'_> {
    pub(super) async fn send(self, method: Method<'_>) -> Result<()> {
        self.write(&mut Deadline::new(method.name()), method, None).await
    }

    pub(super) async fn call(self, request: Method<'_>) -> Result<Assembled> {
        let (caller, reply) = oneshot::channel();
        let mut deadline = Deadline::new(request.name());
        self.write(&mut deadline, request, Some(caller)).await?;
        self.await_reply(&mut deadline, reply).await
    }

    async fn write(
        self,
        deadline: &mut Deadline,
        method: Method<'_>,
        mut caller: Option<oneshot::Sender<Assembled>>,
    ) -> Result<()> {
        let mut _turn = None;
        if method.expects_reply() && !is_close(&method) {
            _turn = Some(self.shared.within(deadline, self.turn.lock()).await?);
            let is_idle = |state: &mut State<Session>| {
                Ok(state.protocol.is_idle(self.id, self.ending).then_some(()))
            };
            self.shared.when(deadline, is_idle).await?;
        }
        let send = |State { link, protocol }: &mut State<Session>| {
            protocol.send(link, self.id, self.ending, method, &mut caller)
        };
        self.shared.admit(deadline, send).await
    }

    pub(super) async fn await_reply(
        self,
        deadline: &mut Deadline,
        reply: oneshot::Receiver<Assembled>,
    ) -> Result<Assembled> {
        let mut waiting = Waiting { shared: self.shared, reply };
        let reply = self.shared.reply(deadline, &mut waiting.reply).await?;
        reply.ok_or_else(|| self.ending.get().cloned().unwrap_or_else(|| closed_here("channel")))
    }
}

/// Catches a fetched message that arrived just as its caller gave up.
struct Waiting<'c> {
    shared: &'c Shared<Session>,
    reply: oneshot::Receiver<Assembled>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.reply.close();
        if let Ok(reply) = self.reply.try_recv() {
            hand_over(Some(reply), &mut self.shared.lock().link);
        }
    }
}
