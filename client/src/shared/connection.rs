//! The handle of a connection, and the hold of other handles on a part of it.

use std::{fmt, sync::Arc};

use tokio::io::{AsyncRead, AsyncWrite};

use super::events::{Events, Receiver};
use super::routes::Key;
use super::state::{Router, State};
use super::wait::Shared;
use super::waiters::Topic;
use crate::error::{Error, Result};
use crate::io::{socket::BoxSocket, tokio::custom};
use crate::{Options, shared::task};

/// A connection that many tasks share. Use it as [`amqp::Connection`](crate::amqp::Connection) or
/// [`stream::Connection`](crate::stream::Connection).
///
/// - **No caller can starve it.** If its runtime is blocked or idle, one background thread of the
///   process runs its driver. After connecting, the handles work on any executor. The connection ends
///   when its runtime is dropped.
/// - **Writing is bounded** by [`Options::write_buffer`]: beyond it, callers wait. Acknowledgements,
///   credit and closes never wait.
/// - **Reading is bounded** by [`Options::event_buffer`]: beyond it, reading pauses until [`Events`]
///   is read or dropped.
/// - **Nothing waits for ever.** An operation fails after [`Options::timeout`] without progress, and
///   names the likely cause. When the connection ends, every waiter gets the reason.
/// - **Every future can be dropped.** What it was sending is on the wire whole or not at all.
/// - **Dropping its last clone,** and every channel, subscription and publisher on it, sends what is
///   waiting and closes it in the background.
///
/// It logs through `tracing`, at times while it is locked, so a subscriber must not send its output
/// through the same connection.
#[expect(private_bounds, reason = "only this crate names the protocols")]
pub struct Connection<P: Router>(Arc<Handle<P>>);

struct Handle<P: Router> {
    shared: Arc<Shared<P>>,
    negotiated: P::Negotiated,
}

#[expect(private_bounds, reason = "only this crate names the protocols")]
impl<P: Router> Connection<P> {
    /// Connects and logs in, within [`Options::connect_timeout`].
    pub async fn connect(options: &Options<P::Handshake>) -> Result<(Self, Events<P::OwnedEvent>)> {
        Self::open(None, options).await
    }

    /// Like [`connect`](Self::connect), over a transport of your own instead of TCP. TLS is added
    /// on top if the options ask for it.
    pub async fn connect_over(
        transport: impl AsyncRead + AsyncWrite + Send + 'static,
        options: &Options<P::Handshake>,
    ) -> Result<(Self, Events<P::OwnedEvent>)> {
        Self::open(Some(custom(transport)), options).await
    }

    async fn open(
        socket: Option<BoxSocket>,
        options: &Options<P::Handshake>,
    ) -> Result<(Self, Events<P::OwnedEvent>)> {
        let (shared, negotiated) = task::start(socket, options).await?;
        let events = Receiver::new(&shared, Key::MAIN).into_events();
        Ok((Self(Arc::new(Handle { shared, negotiated })), events))
    }

    /// The broker's properties and the agreed limits.
    pub fn negotiated(&self) -> &P::Negotiated {
        &self.0.negotiated
    }

    /// Waits until everything sent so far has been handed to the transport. Nothing needs this to
    /// be written, and it does not mean that the broker has it.
    pub async fn flush(&self) -> Result<()> {
        let target = self.shared().lock().output_position();
        let flush = self.shared().wait(Some("flush"), |state| {
            if state.progress.flushed < target { Topic::Flushed.wait(Key::MAIN) } else { Ok(()) }
        });
        flush.await
    }

    /// Sends what is waiting, closes the connection and waits for the broker to agree. If the
    /// connection ends in any other way, or already has, that cause is the error.
    ///
    /// It also fails if the broker has refused anything that nobody has seen: a channel that it
    /// closed, a returned message, a nack, Stream entries or a Stream request that was sent without
    /// waiting. The error has the kind of the first and quotes the others.
    ///
    /// Reading does not pause meanwhile, so events beyond the [budget](Options::event_buffer) are
    /// dropped, and the last event says so. If the future is dropped, the close goes on.
    pub async fn close(&self) -> Result<()> {
        self.shared().close(Key::MAIN, |state| state.begin_close(None)).await
    }

    /// Like [`close`](Self::close), with a code and a reason, which is cut to 255 bytes.
    pub async fn close_with(&self, code: P::Code, reason: &str) -> Result<()> {
        self.shared().close(Key::MAIN, |state| state.begin_close(Some((code, reason)))).await
    }

    /// Waits until the connection has ended, and returns why.
    pub async fn closed(&self) -> Error {
        self.shared().closed(Key::MAIN).await
    }

    /// Returns why the connection has ended, if it has.
    pub fn ended(&self) -> Option<Error> {
        self.shared().lock().ended.clone()
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Arc<Shared<P>> {
        &self.0.shared
    }

    /// Adds a route. `state` is that of this connection.
    pub(crate) fn add_member(&self, state: &mut State<P>, id: P::Id, own: P::Own) -> Member<P> {
        let key = Key::new();
        state.routes.add(key, id, own);
        Member { shared: self.shared().clone(), key, id, _connection: self.clone() }
    }
}

impl<P: Router> Clone for Connection<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Router> fmt::Debug for Connection<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("ended", &self.ended()).finish_non_exhaustive()
    }
}

impl<P: Router> Drop for Handle<P> {
    fn drop(&mut self) {
        self.shared.lock().begin_close(None);
    }
}

/// A hold on a channel, subscription or publisher, which keeps the connection open. Dropping it locks
/// the connection, and has the broker end the route.
pub(crate) struct Member<P: Router> {
    pub(crate) shared: Arc<Shared<P>>,
    pub(crate) key: Key,
    pub(crate) id: P::Id,
    _connection: Connection<P>,
}

impl<P: Router> Drop for Member<P> {
    fn drop(&mut self) {
        let state = &mut *self.shared.lock();
        P::release(state, self.key);
        state.routes.release_handle(self.key);
    }
}
