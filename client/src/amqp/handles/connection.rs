//! The handle of a connection.

use std::{fmt, sync::Arc};

use harewire_codec::amqp::{
    CloseReason, HandshakeOptions, Method, Negotiated, ReplyCode, Request, connection,
};
use tokio::io::{AsyncRead, AsyncWrite};

use super::channel::Channel;
use super::event::Event;
use super::message::Received;
use super::routes::Routes;
use super::sender::Sender;
use crate::error::Result;
use crate::io::socket::BoxSocket;
use crate::io::tokio::custom;
use crate::protocol::Protocol;
use crate::shared::handle::Handle;
use crate::shared::task::connect;
use crate::{Error, Events};

type Options = crate::Options<HandshakeOptions>;

/// An open AMQP 0-9-1 connection.
///
/// Clones share it. Once every clone and every [`Channel`] has been dropped, it sends what is
/// waiting and closes in the background.
///
/// ```no_run
/// use harewire_client::amqp::{Connection, Event};
///
/// # async fn run() -> Result<(), harewire_client::Error> {
/// let (connection, mut events) = Connection::connect(&"amqp://localhost".parse()?).await?;
/// tokio::spawn(async move {
///     while let Some(event) = events.next().await {
///         if let Event::Blocked { reason, .. } = event {
///             eprintln!("the broker has stopped reading: {reason}");
///         }
///     }
/// });
/// let channel = connection.open_channel().await?;
/// connection.close().await
/// # }
/// ```
#[derive(Clone)]
pub struct Connection(Arc<Inner>);

struct Inner {
    sender: Sender,
    negotiated: Negotiated,
}

impl Connection {
    /// Connects and logs in, within [`Options::connect_timeout`](crate::Options::connect_timeout).
    ///
    /// Safe to cancel: the socket is closed.
    pub async fn connect(options: &Options) -> Result<(Self, Events<Event>)> {
        Self::open(None, options).await
    }

    /// Like [`connect`](Self::connect), over a transport of your own instead of TCP. TLS is added
    /// on top if the options ask for it.
    ///
    /// Safe to cancel: the transport is dropped.
    pub async fn connect_over(
        transport: impl AsyncRead + AsyncWrite + Send + 'static,
        options: &Options,
    ) -> Result<(Self, Events<Event>)> {
        Self::open(Some(custom(transport)), options).await
    }

    async fn open(socket: Option<BoxSocket>, options: &Options) -> Result<(Self, Events<Event>)> {
        let (handle, receiver) = connect::<Routes>(socket, options).await?;
        let handle = Arc::new(handle);
        let state = &mut *handle.lock();
        let sender = Sender::new(&handle, state, 0);
        let negotiated = state.connection.negotiated().clone();
        Ok((Self(Arc::new(Inner { sender, negotiated })), Events(Box::new(receiver))))
    }

    /// The broker's properties and the agreed limits.
    pub fn negotiated(&self) -> &Negotiated {
        &self.0.negotiated
    }

    /// Returns why the broker has stopped reading from this connection, while it has.
    pub fn blocked(&self) -> Option<String> {
        self.handle().lock().connection.blocked().map(Into::into)
    }

    /// Opens a channel.
    ///
    /// Safe to cancel: a channel that was opened meanwhile is closed again.
    pub async fn open_channel(&self) -> Result<Channel> {
        Channel::open(&self.0.sender.connection).await
    }

    /// Like [`Channel::call`], for the methods of the `connection` class.
    ///
    /// Safe to cancel, in the same way.
    pub async fn call<'a, R: Request + Into<Method<'a>>>(
        &self,
        request: R,
    ) -> Result<Received<R::Reply>> {
        self.0.sender.call(request.into()).await.map(Received::new)
    }

    /// Like [`Channel::send`], for the methods of the `connection` class.
    ///
    /// Safe to cancel, in the same way.
    pub async fn send<'a>(&self, method: impl Into<Method<'a>>) -> Result<()> {
        self.0.sender.send(method.into()).await
    }

    /// Renews the password or token that the connection was opened with, before it expires.
    ///
    /// Safe to cancel: the renewal may still take effect.
    pub async fn update_secret(&self, secret: impl AsRef<[u8]>) -> Result<()> {
        let request = connection::UpdateSecret {
            new_secret: secret.as_ref().into(),
            reason: "renewal".into(),
        };
        self.call(request).await.map(drop)
    }

    /// Waits until everything sent so far has been handed to the transport. Nothing needs this to
    /// be written, and it does not mean that the broker has it.
    ///
    /// Safe to cancel.
    pub async fn flush(&self) -> Result<()> {
        self.handle().flush().await
    }

    /// Sends what is waiting, closes the connection and waits for the broker to agree. If the
    /// connection ends in any other way, or already has, that cause is the error.
    ///
    /// It also fails if the broker has refused anything that nobody has seen: a channel that it
    /// closed, a returned message or a nack. The error has the kind of the first and quotes the others.
    ///
    /// Reading does not pause meanwhile, so events beyond the
    /// [budget](crate::Options::event_buffer) are dropped, and the last event says so.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) -> Result<()> {
        self.handle().close(Protocol::begin_close).await
    }

    /// Like [`close`](Self::close), with a code and a reason, which is cut to 255 bytes.
    pub async fn close_with(&self, code: ReplyCode, reason: &str) -> Result<()> {
        let reason = CloseReason::new(code, reason);
        self.handle().close(|connection| _ = connection.close(&reason)).await
    }

    /// Waits until the connection has ended, and returns why.
    ///
    /// Safe to cancel.
    pub async fn closed(&self) -> Error {
        self.handle().closed().await
    }

    /// Returns why the connection has ended, if it has.
    pub fn ended(&self) -> Option<Error> {
        self.handle().lock().ended.clone()
    }

    fn handle(&self) -> &Handle<Routes> {
        &self.0.sender.connection
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("ended", &self.ended()).finish_non_exhaustive()
    }
}
