//! The handle of a channel.

use std::{fmt, sync::Arc};

use harewire_codec::amqp::{Content, Method, Properties, Request, basic};
use tokio::sync::{Mutex, oneshot};

use super::Received;
use super::lane::Lane;
use super::session::{Ending, Session};
use crate::error::Result;
use crate::shared::{Deadline, Handle, State, closed_well, would_wait};

/// An open channel, which keeps its connection open.
///
/// Clones share it. Once every clone has been dropped it closes in the background, which ends its
/// consumers and requeues what they have not acknowledged.
#[derive(Clone)]
pub struct Channel(Arc<Inner>);

struct Inner {
    connection: Arc<Handle<Session>>,
    id: u16,
    ending: Ending,
    turn: Mutex<()>,
}

impl Channel {
    pub(super) async fn open(connection: &Arc<Handle<Session>>) -> Result<Self> {
        let (caller, reply) = oneshot::channel();
        let (mut caller, mut deadline) = (Some(caller), Deadline::new("channel.open"));
        let open = |State { link, protocol }: &mut State<Session>| {
            protocol.open_channel(link, &mut caller)
        };
        let (id, ending) = connection.admit(&mut deadline, open).await?;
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
            shared: &self.0.connection,
            id: self.0.id,
            ending: &self.0.ending,
            turn: &self.0.turn,
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let State { link, protocol } = &mut *self.connection.lock();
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
