//! The handle of a connection.

use std::{fmt, sync::Arc};

use bytes::BytesMut;
use harewire_codec::stream::{
    CloseReason, Frame, Negotiated, OwnedFrame, PublishBuilder, Request, ResponseCode, command,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;

use super::session::{Caller, Session};
use super::{Events, Options, Received, Subscription};
use crate::deadline::Deadline;
use crate::error::{Code, Result, unsent};
use crate::protocol::Protocol;
use crate::shared::{Handle, Leave, would_wait};
use crate::state::State;
use crate::transport::Transport;
use crate::{Error, ErrorKind, connect, driver};

/// An open Stream connection.
///
/// Clones share it. Once every clone has been dropped, it sends what is waiting and closes in the
/// background.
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
pub struct Connection(Arc<Inner>);

struct Inner {
    handle: Handle<Session>,
    negotiated: Negotiated,
}

impl Connection {
    /// Connects, logs in and agrees on command versions, within
    /// [`Options::connect_timeout`](crate::Options::connect_timeout).
    ///
    /// Safe to cancel: the socket is closed.
    pub async fn connect(options: &Options) -> Result<(Self, Events)> {
        Self::open(None, options).await
    }

    /// Like [`connect`](Self::connect), over a transport of your own instead of TCP. TLS is added
    /// on top if the options ask for it.
    ///
    /// Safe to cancel: the transport is dropped.
    pub async fn connect_over(
        transport: impl AsyncRead + AsyncWrite + Send + 'static,
        options: &Options,
    ) -> Result<(Self, Events)> {
        Self::open(Some(Box::new(Box::pin(transport))), options).await
    }

    async fn open(transport: Option<Transport>, options: &Options) -> Result<(Self, Events)> {
        let opened = connect::open::<Session>(transport, options).await?;
        let negotiated = opened.protocol.connection.negotiated().clone();
        let (handle, events) = driver::spawn(opened, options);
        Ok((Self(Arc::new(Inner { handle, negotiated })), events))
    }

    /// The broker's properties, its advertised address, its commands and the agreed limits.
    pub fn negotiated(&self) -> &Negotiated {
        &self.0.negotiated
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
        let send = |session: &mut Session, caller| session.send(request, Some(caller));
        self.exchange(request, send).await.map(Received::new)
    }

    /// Subscribes under a free id, which replaces the request's, and gives the subscription's
    /// events a receiver of their own that also returns its credit.
    ///
    /// Ids of your own can be used beside it, if they are not those of a [`Subscription`].
    ///
    /// Safe to cancel: a subscription that was started meanwhile is ended again.
    pub async fn subscribe(&self, request: command::Subscribe<'_>) -> Result<Subscription> {
        let queue = self.handle().lock().inbox.add_queue();
        let (events, mut id) = (Events::new(self.handle().0.clone(), queue), 0);
        let send = |session: &mut Session, caller| {
            let correlation_id;
            (id, correlation_id) = session.subscribe(request, queue, caller)?;
            Ok(Some(correlation_id))
        };
        self.exchange(request.into(), send).await?;
        Ok(Subscription::new(self.clone(), id, events))
    }

    /// Sends any frame. A request gets a correlation id, which this gives, and its response becomes
    /// an event.
    ///
    /// It waits only for room in the write buffer. Credit, responses and a close never wait.
    ///
    /// Safe to cancel: if the future has not completed, nothing was sent.
    pub async fn send<'a>(&self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>> {
        let frame = frame.into();
        let send = |state: &mut State<Session>| attempt(state, &frame, |s| s.send(frame, None));
        self.handle().admit(&mut Deadline::new(frame.name()), Leave::Gathered, send).await
    }

    /// Like [`send`](Self::send), and fails with [`ErrorKind::Full`] where that would wait.
    pub fn try_send<'a>(&self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>> {
        let frame = frame.into();
        let send = |state: &mut State<Session>| attempt(state, &frame, |s| s.send(frame, None));
        self.handle().send_now(send)?.ok_or_else(|| would_wait(frame.name()))
    }

    /// Waits for room in the write buffer, then lets `fill` encode entries straight into it. They
    /// are split into frames by their encoded size.
    ///
    /// It gives what `fill` gave, so it is usually followed by `??`. An entry that can never fit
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
        let publish = |state: &mut State<Session>| {
            state.check_open()?;
            let Some(fill) = fill.take_if(|_| state.has_room()) else { return Ok(None) };
            state.protocol.connection.publish(publisher_id, fill).map(Some).map_err(unsent)
        };
        self.handle().admit(&mut Deadline::new("publish"), Leave::Gathered, publish).await
    }

    /// Renews the password or token that the connection was opened with, before it expires.
    /// It needs a broker from 3.13 on, which closes the connection if it refuses the secret.
    ///
    /// Safe to cancel: the renewal may still take effect.
    pub async fn update_secret(&self, secret: impl AsRef<[u8]>) -> Result<()> {
        let (secret, kind) = (secret.as_ref().to_vec(), command::SaslAuthenticate::default());
        let send = |session: &mut Session, caller| session.update_secret(&secret, caller).map(Some);
        if self.exchange(kind.into(), send).await?.view().response_code() != Some(ResponseCode::OK)
        {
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
        self.handle().flush().await
    }

    /// Sends what is waiting, closes the connection and waits for the broker to agree. If the
    /// connection ends in any other way, or already has, that cause is the error.
    ///
    /// Reading does not pause meanwhile, so events beyond the
    /// [budget](crate::Options::event_buffer) are dropped, and the last event says so.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) -> Result<()> {
        self.handle().close(Protocol::close).await
    }

    /// Like [`close`](Self::close), with a code and a reason, which is cut to 255 bytes.
    pub async fn close_with(&self, code: ResponseCode, reason: &str) -> Result<()> {
        let reason = CloseReason::new(code, reason);
        self.handle().close(|session| _ = session.connection.close(&reason)).await
    }

    /// Waits until the connection has ended, and says why.
    ///
    /// Safe to cancel.
    pub async fn closed(&self) -> Error {
        self.handle().closed().await
    }

    #[inline]
    pub(super) fn handle(&self) -> &Handle<Session> {
        &self.0.handle
    }

    /// Has `send` send a request of the kind of `request`, and waits for its response.
    pub(super) async fn exchange(
        &self,
        request: Frame<'_>,
        send: impl FnOnce(&mut Session, Caller) -> Result<Option<u32>>,
    ) -> Result<OwnedFrame> {
        let (caller, response) = oneshot::channel();
        let (mut deadline, mut unsent) = (Deadline::new(request.name()), Some((send, caller)));
        let send = |state: &mut State<Session>| {
            attempt(state, &request, |session| {
                unsent.take().map_or(Ok(None), |(send, caller)| send(session, caller))
            })
        };
        let id = self.handle().admit(&mut deadline, Leave::Now, send).await?;
        let mut waiting = Waiting { connection: self, id };
        let Ok(response) = self.handle().await_by_deadline(&mut deadline, None, response).await?
        else {
            return Err(self.closed().await);
        };
        waiting.id = None;
        match response.view().response_code() {
            None | Some(ResponseCode::OK | ResponseCode::SASL_CHALLENGE) => Ok(response),
            Some(code) => {
                let message = format!("the broker refused {} with {code}", request.name());
                Err(Error::new(ErrorKind::Refused, message).with_code(Code::Stream(code), None))
            }
        }
    }
}

/// Has `send` send `frame`, unless that has to wait.
fn attempt<T>(
    state: &mut State<Session>,
    frame: &Frame<'_>,
    send: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<Option<T>> {
    state.check_open()?;
    // The broker is waiting for these, so they must not queue behind publishes.
    let is_urgent = frame.is_response()
        || matches!(frame, Frame::Credit(_) | Frame::Close(_) | Frame::Heartbeat(_));
    (is_urgent || state.has_room()).then(|| send(&mut state.protocol)).transpose()
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ended = self.handle().lock().ended.clone();
        f.debug_struct("Connection").field("ended", &ended).finish_non_exhaustive()
    }
}

/// Forgets a request when its caller gives up, so that a silent broker cannot make them pile up.
struct Waiting<'c> {
    connection: &'c Connection,
    id: Option<u32>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.connection.handle().lock().protocol.forget(id);
        }
    }
}
