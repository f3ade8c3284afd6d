//! The handle of a connection.

use std::{fmt, sync::Arc, time::Duration};

use bytes::BytesMut;
use harewire_codec::stream::{
    Frame, Frames, Handshake, Negotiated, OwnedFrame, PublishBuilder, Request,
};
use harewire_codec::stream::{ResponseCode, Side, command};
use harewire_codec::{Credentials, Secret};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;

use super::session::{Caller, Session};
use super::{Events, Options, Received};
use crate::connect::{self, Opened};
use crate::error::{Code, Result};
use crate::shared::{Deadline, Handle, State, would_wait};
use crate::transport::Transport;
use crate::{Error, ErrorKind, driver};

/// The longest publisher or consumer name. Older brokers accept more, and fail later.
const REFERENCE_MAX: usize = 255;

/// An open Stream connection.
///
/// Clones share it. Once every clone has been dropped, it sends what is waiting and closes in the
/// background.
#[derive(Clone)]
pub struct Connection(Arc<Inner>);

struct Inner {
    handle: Handle<Session>,
    negotiated: Negotiated,
    credentials: Credentials,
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
        let Opened { transport, input, negotiated } =
            connect::open::<Handshake>(transport, options).await?;
        let session = Session::new(negotiated.frame_max, options.limits);
        let heartbeat = Duration::from_secs(negotiated.heartbeat.into());
        let (handle, events) = driver::spawn(transport, input, session, heartbeat, options);
        let credentials = options.handshake.credentials.clone();
        Ok((Self(Arc::new(Inner { handle, negotiated, credentials })), events))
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
        self.exchange(request.into()).await.map(Received::new)
    }

    /// Sends any frame. A request gets a correlation id, which this gives, and its response becomes
    /// an event.
    ///
    /// It waits only for room in the write buffer. Credit, responses and a close never wait.
    ///
    /// Safe to cancel: if the future has not completed, nothing was sent.
    pub async fn send<'a>(&self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>> {
        let frame = frame.into();
        self.write(&mut Deadline::new(frame.name()), frame, None).await
    }

    /// Like [`send`](Self::send), and fails with [`ErrorKind::Full`] where that would wait.
    pub fn try_send<'a>(&self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>> {
        let frame = frame.into();
        self.check(&frame)?;
        let State { link, protocol } = &mut *self.0.handle.lock();
        protocol.send(link, frame, &mut None)?.ok_or_else(|| would_wait(frame.name()))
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
        let (negotiated, mut fill) = (&self.0.negotiated, Some(fill));
        let publish = |State { link, .. }: &mut State<Session>| {
            link.check_open()?;
            let Some(fill) = fill.take_if(|_| link.has_room()) else { return Ok(None) };
            let out = link.out();
            let start = out.len();
            let filled = fill(&mut PublishBuilder::new(out, publisher_id, negotiated.frame_max));
            if Frames::new(&out[start..], Side::Client)
                .flatten()
                .any(|frame| !negotiated.supports(&frame))
            {
                out.truncate(start);
                return Err(unsupported("filter values"));
            }
            Ok(Some(filled))
        };
        self.0.handle.admit(&mut Deadline::new("publish"), publish).await
    }

    /// Renews the password or token that the connection was opened with, before it expires.
    /// It needs a broker from 3.13 on, which closes the connection if it refuses the secret.
    ///
    /// Safe to cancel: the renewal may still take effect.
    pub async fn update_secret(&self, secret: impl AsRef<[u8]>) -> Result<()> {
        let credentials = self.0.credentials.renewed(secret);
        let mut answer = credentials.response().expose().to_vec();
        loop {
            let (mechanism, data) = (credentials.mechanism().into(), Secret::new(&answer).into());
            let response =
                self.call(command::SaslAuthenticate { correlation_id: 0, mechanism, data }).await?;
            let Some(challenge) = response.view().challenge else { return Ok(()) };
            answer = credentials.respond(challenge.data).ok_or_else(|| {
                Error::new(
                    ErrorKind::LoginRefused,
                    "the broker sent a challenge that the credentials cannot answer",
                )
            })?;
        }
    }

    /// Waits until everything sent so far has been handed to the transport. Nothing needs this to
    /// be written, and it does not mean that the broker has it.
    ///
    /// Safe to cancel.
    pub async fn flush(&self) -> Result<()> {
        self.0.handle.flush().await
    }

    /// Sends what is waiting, closes the connection and waits for the broker to agree. If the
    /// connection ends in any other way, or already has, that cause is the error.
    ///
    /// Reading does not pause meanwhile, so events beyond the
    /// [budget](crate::Options::event_buffer) are dropped, and the last event says so.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) -> Result<()> {
        self.0.handle.close().await
    }

    /// Waits until the connection has ended, and says why.
    ///
    /// Safe to cancel.
    pub async fn closed(&self) -> Error {
        self.0.handle.closed().await
    }

    async fn exchange(&self, request: Frame<'_>) -> Result<OwnedFrame> {
        let (caller, mut response) = oneshot::channel();
        let mut deadline = Deadline::new(request.name());
        let id = self.write(&mut deadline, request, Some(caller)).await?;
        let _waiting = Waiting { connection: self, id };
        let Some(response) = self.0.handle.reply(&mut deadline, &mut response).await? else {
            return Err(self.closed().await);
        };
        match response.view().response_code() {
            None | Some(ResponseCode::OK | ResponseCode::SASL_CHALLENGE) => Ok(response),
            Some(code) => {
                let message = format!("the broker refused {} with {code}", request.name());
                Err(Error::from_broker(ErrorKind::Refused, message, Code::Stream(code), None))
            }
        }
    }

    async fn write(
        &self,
        deadline: &mut Deadline,
        frame: Frame<'_>,
        mut caller: Option<Caller>,
    ) -> Result<Option<u32>> {
        self.check(&frame)?;
        self.0
            .handle
            .admit(deadline, |State { link, protocol }| protocol.send(link, frame, &mut caller))
            .await
    }

    /// Refuses what a broker would answer by dropping the connection or by misbehaving.
    fn check(&self, frame: &Frame<'_>) -> Result<()> {
        let invalid =
            |why| Err(Error::new(ErrorKind::InvalidInput, format_args!("{} {why}", frame.name())));
        match *frame {
            Frame::Unknown(_) => Ok(()),
            _ if !self.0.negotiated.supports(frame) => Err(unsupported(frame.name())),
            Frame::Credit(credit) if credit.credit < 0 => invalid("must not be negative"),
            Frame::DeclarePublisher(command::DeclarePublisher { reference, .. })
            | Frame::QueryPublisherSequence(command::QueryPublisherSequence {
                reference, ..
            })
            | Frame::StoreOffset(command::StoreOffset { reference, .. })
            | Frame::QueryOffset(command::QueryOffset { reference, .. })
                if reference.len() > REFERENCE_MAX =>
            {
                invalid("has a reference of over 255 bytes")
            }
            _ => Ok(()),
        }
    }
}

fn unsupported(what: &str) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format_args!("this broker's version does not support {what}"),
    )
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ended = self.0.handle.lock().link.ended.clone();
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
            self.connection.0.handle.lock().protocol.forget(id);
        }
    }
}
