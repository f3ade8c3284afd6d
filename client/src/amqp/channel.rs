//! The handle of a channel.

use std::{fmt, sync::Arc};

use harewire_codec::amqp::{Assembled, Content, Method, Properties, Request, basic};
use tokio::sync::{Mutex, oneshot};

use super::session::{Ending, Session, hand_over, is_close};
use super::{Connection, Received};
use crate::error::Result;
use crate::link::closed_here;
use crate::shared::{Deadline, Shared, State, closed_well, would_wait};

/// An open channel, which keeps its connection open.
///
/// Clones share it. Once every clone has been dropped it closes in the background, which ends its
/// consumers and requeues what they have not acknowledged.
#[derive(Clone)]
pub struct Channel(Arc<Inner>);

struct Inner {
    connection: Connection,
    id: u16,
    ending: Ending,
    turn: Mutex<()>,
}

impl Channel {
    pub(super) async fn open(connection: &Connection) -> Result<Self> {
        let (caller, reply) = oneshot::channel();
        let (mut caller, mut deadline) = (Some(caller), Deadline::new("channel.open"));
        let open = |State { link, protocol }: &mut State<Session>| {
            protocol.open_channel(link, &mut caller)
        };
        let (id, ending) = connection.handle().admit(&mut deadline, open).await?;
        let channel = Self(Arc::new(Inner {
            connection: connection.clone(),
            id,
            ending,
            turn: Mutex::new(()),
        }));
        channel.lane().await_reply(&mut deadline, reply).await?;
        Ok(channel)
    }

    /// The id that this channel's events have.
    pub fn id(&self) -> u16 {
        self.0.id
    }

    /// Sends a request and waits for its reply. A channel has one request outstanding at a time,
    /// so further calls wait their turn. A request with `nowait` is refused: `send` it.
    ///
    /// The reply overtakes events that are still unread. Where its place among them matters,
    /// [`send`](Self::send) the request instead.
    ///
    /// A request that the broker refuses closes the channel, and the error has the broker's code
    /// and text. So does the failure of an earlier publish or acknowledgement.
    ///
    /// Safe to cancel: the request may still take effect, and its reply goes to nobody. A message
    /// that it fetched becomes an [`Event::Fetched`](super::Event::Fetched).
    pub async fn call<'a, R: Request + Into<Method<'a>>>(
        &self,
        request: R,
    ) -> Result<Received<R::Reply>> {
        self.lane().call(request.into()).await.map(Received::new)
    }

    /// Sends any method that has no content. If it is a request, its reply becomes an event.
    ///
    /// It waits only for room in the write buffer, and a request for its turn. `basic.ack`,
    /// `basic.nack`, `basic.reject` and `channel.close` never wait.
    ///
    /// Safe to cancel: if the future has not completed, nothing was sent.
    pub async fn send<'a>(&self, method: impl Into<Method<'a>>) -> Result<()> {
        self.lane().send(method.into()).await
    }

    /// Like [`send`](Self::send), and fails with [`ErrorKind::Full`](crate::ErrorKind::Full) where
    /// that would wait.
    pub fn try_send<'a>(&self, method: impl Into<Method<'a>>) -> Result<()> {
        let (method, lane) = (method.into(), self.lane());
        let State { link, protocol } = &mut *lane.shared.lock();
        protocol
            .send(link, lane.id, lane.ending, method, &mut None)?
            .ok_or_else(|| would_wait(method.name()))
    }

    /// Sends a whole message, and gives the number that its confirm will have if the channel is in
    /// confirm mode. It waits only for room in the write buffer.
    ///
    /// A message whose method or properties are too long fails alone, and takes no number.
    ///
    /// Safe to cancel: if the future has not completed, nothing was sent.
    #[inline]
    pub async fn publish<'a>(
        &self,
        method: basic::Publish<'a>,
        properties: impl Into<Properties<'a>>,
        body: &'a [u8],
    ) -> Result<Option<u64>> {
        let Lane { shared, id, ending, .. } = self.lane();
        let content = Content { channel: id, method, properties: properties.into(), body };
        let publish = |State { link, protocol }: &mut State<Session>| {
            protocol.publish(link, ending, &content)
        };
        shared.admit(&mut Deadline::new("basic.publish"), publish).await
    }

    /// Closes the channel and waits for the broker to agree. If the broker closes it first, or
    /// already has, its reason is the error.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) -> Result<()> {
        let Lane { shared, id, ending, .. } = self.lane();
        let close = |State { link, protocol }: &mut State<Session>| {
            protocol.close_channel(link, id, ending);
            Ok(ending.get().cloned())
        };
        closed_well(shared.when(&mut Deadline::new("channel.close"), close).await?)
    }

    #[inline]
    fn lane(&self) -> Lane<'_> {
        Lane {
            shared: self.0.connection.handle(),
            id: self.0.id,
            ending: &self.0.ending,
            turn: &self.0.turn,
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let State { link, protocol } = &mut *self.connection.handle().lock();
        protocol.close_channel(link, self.id, &self.ending);
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel")
            .field("id", &self.0.id)
            .field("ended", &self.0.ending.get())
            .finish()
    }
}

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

    async fn await_reply(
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
