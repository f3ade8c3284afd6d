//! The handle of a connection.

use std::{fmt, sync::Arc};

use bytes::BytesMut;
use harewire_codec::stream::{
    CloseReason, Frame, HandshakeOptions, Negotiated, PublishBuilder, Request, ResponseCode,
};
use tokio::io::{AsyncRead, AsyncWrite};

use super::event::{Event, Received};
use super::routes::Routes;
use crate::error::Result;
use crate::io::socket::BoxSocket;
use crate::io::tokio::custom;
use crate::protocol::Protocol;
use crate::shared::handle::Handle;
use crate::shared::task::connect;
use crate::{Error, ErrorKind, Events};

type Options = crate::Options<HandshakeOptions>;

/// An open Stream connection.
///
/// Clones share it. Once every clone, subscription and publisher has been dropped, it sends what
/// is waiting and closes in the background.
///
/// ```no_run
/// use harewire_client::codec::message::Data;
/// use harewire_client::codec::stream::command;
/// use harewire_client::stream::{Connection, Event};
///
/// # async fn run() -> Result<(), harewire_client::Error> {
/// let (connection, mut events) = Connection::connect(&"rabbitmq-stream://localhost".parse()?).await?;
/// let stream = "orders".into();
/// connection.call(command::DeclarePublisher { publisher_id: 0, stream, ..Default::default() }).await?;
/// connection.publish(0, |frames| frames.push(1, Data(b"hello"))).await??;
/// match events.next().await {
///     Some(Event::Confirm(_)) => println!("stored"),
///     other => eprintln!("not confirmed: {other:?}"),
/// }
/// connection.close().await
/// # }
/// ```
#[derive(Clone)]
pub struct Connection {
    pub(super) handle: Arc<Handle<Routes>>,
    negotiated: Arc<Negotiated>,
}

impl Connection {
    /// Connects, logs in and agrees on command versions, within
    /// [`Options::connect_timeout`](crate::Options::connect_timeout).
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
        let negotiated = Arc::new(handle.lock().connection.negotiated().clone());
        Ok((Self { handle: Arc::new(handle), negotiated }, Events(Box::new(receiver))))
    }

    /// The broker's properties, its advertised address, its commands and the agreed limits.
    pub fn negotiated(&self) -> &Negotiated {
        &self.negotiated
    }

    /// Sends a request under a correlation id of the connection's, and waits for its response.
    /// Any number of calls can be in flight.
    ///
    /// A response code other than success or a SASL challenge is an [`ErrorKind::Refused`] with
    /// that [`response_code`](Error::response_code). Two are routine: `NO_OFFSET` for `QueryOffset`
    /// and `STREAM_ALREADY_EXISTS` for `Create`. A command that the broker is too old for is an
    /// [`ErrorKind::Unsupported`] and is not sent, since it would cost the connection.
    ///
    /// The response overtakes events that are still unread. Where its place among them matters, as
    /// when reusing an id after `Unsubscribe`, [`send`](Self::send) the request instead.
    ///
    /// Safe to cancel: the request may still take effect, and its response goes to nobody.
    pub async fn call<'a, R: Request + Into<Frame<'a>>>(
        &self,
        request: R,
    ) -> Result<Received<R::Reply>> {
        let request = request.into();
        let call = self.handle.exchange(request.name(), |state| {
            Ok(state.send(request)?.expect("a request has a correlation id"))
        });
        match request.expects_reply() {
            true => call.await.map(Received::new),
            false => {
                Err(Error::new(ErrorKind::InvalidInput, "the frame gets no response: use send"))
            }
        }
    }

    /// Sends any frame. A request gets a correlation id, which this returns, and its response becomes
    /// an event.
    ///
    /// It waits only for room in the write buffer. Credit, responses and a close never wait.
    ///
    /// Safe to cancel: if the future has not completed, nothing was sent.
    pub async fn send<'a>(&self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>> {
        let frame = frame.into();
        self.handle.wait(Some(frame.name()), |state| state.send(frame)).paced().await
    }

    /// Like [`send`](Self::send), and fails with [`ErrorKind::Full`] where that would wait.
    pub fn try_send<'a>(&self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>> {
        let frame = frame.into();
        self.handle.try_now(frame.name(), |state| state.send(frame))
    }

    /// Waits for room in the write buffer, then lets `fill` encode entries straight into it. They
    /// are split into frames by their encoded size.
    ///
    /// It returns what `fill` returned, so it is usually followed by `??`. An entry that can never fit
    /// fails alone, inside `fill`, and whatever else was added is sent. The outer error means that
    /// nothing was sent: the connection has ended or stayed full, or there were filter values for a
    /// broker before 3.13.
    ///
    /// `fill` runs while the connection is locked. It must be quick, so compress batches beforehand,
    /// and it must not use or drop a handle of this connection, which would deadlock.
    ///
    /// Safe to cancel: if the future has not completed, `fill` has not run.
    #[inline]
    pub async fn publish<T>(
        &self,
        publisher_id: u8,
        fill: impl FnOnce(&mut PublishBuilder<'_, BytesMut>) -> T,
    ) -> Result<T> {
        let mut fill = Some(fill);
        self.handle
            .wait(Some("publish"), |state| state.publish(publisher_id, &mut fill))
            .paced()
            .await
    }

    /// Renews the password or token that the connection was opened with, before it expires.
    /// It needs a broker from 3.13 on, which closes the connection if it refuses the secret.
    ///
    /// Safe to cancel: the renewal may still take effect.
    pub async fn update_secret(&self, secret: impl AsRef<[u8]>) -> Result<()> {
        let secret = secret.as_ref().to_vec();
        let renewal = self.handle.exchange("sasl-authenticate", |state| {
            state.check_open()?;
            state.check_room()?;
            Ok(state.connection.update_secret(&secret)?)
        });
        if renewal.await?.view().response_code() != Some(ResponseCode::OK) {
            let message = "the broker sent a challenge that the credentials cannot answer";
            return Err(Error::new(ErrorKind::LoginRefused, message));
        }
        Ok(())
    }

    /// Waits until everything sent so far has been handed to the transport. Nothing needs this to
    /// be written, and it does not mean that the broker has it.
    ///
    /// Safe to cancel.
    pub async fn flush(&self) -> Result<()> {
        self.handle.flush().await
    }

    /// Sends what is waiting, closes the connection and waits for the broker to agree. If the
    /// connection ends in any other way, or already has, that cause is the error.
    ///
    /// It also fails if the broker has refused entries, or a request that was passed to
    /// [`send`](Self::send), and nobody has seen that.
    ///
    /// Reading does not pause meanwhile, so events beyond the
    /// [budget](crate::Options::event_buffer) are dropped, and the last event says so.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) -> Result<()> {
        self.handle.close(Protocol::begin_close).await
    }

    /// Like [`close`](Self::close), with a code and a reason, which is cut to 255 bytes.
    pub async fn close_with(&self, code: ResponseCode, reason: &str) -> Result<()> {
        let reason = CloseReason::new(code, reason);
        self.handle.close(|connection| _ = connection.close(&reason)).await
    }

    /// Waits until the connection has ended, and returns why.
    ///
    /// Safe to cancel.
    pub async fn closed(&self) -> Error {
        self.handle.closed().await
    }

    /// Returns why the connection has ended, if it has.
    pub fn ended(&self) -> Option<Error> {
        self.handle.lock().ended.clone()
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("ended", &self.ended()).finish_non_exhaustive()
    }
}
