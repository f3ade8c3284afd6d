//! The server's side of a connection, with no I/O.

mod event;
mod input;
mod login;
mod options;

use alloc::boxed::Box;
use core::time::Duration;

pub use self::event::ServerEvent;
use self::login::Step;
pub use self::options::ServerOptions;
use super::close::HEARTBEAT;
use super::{CloseReason, ConnectionError, Frame, HandshakeOptions, ResponseCode, command};
use crate::lifecycle::{Lifecycle, Phase};
use crate::{SendBuffer, SendError};

/// The server's side of a Stream connection, with no I/O.
///
/// It leads the login, exchanges command versions, keeps heartbeats, and answers a violation of the
/// protocol as RabbitMQ does. The application decides who may log in and enter a virtual host, and
/// answers requests. The [guide](crate::guide#a-server) shows the calling order.
///
/// ```
/// use harewire_codec::stream::{ClientConnection, ServerConnection, ServerEvent};
///
/// let now = Default::default();
/// let mut server = ServerConnection::new(Default::default(), now);
/// let mut client = ClientConnection::new(Default::default(), now)?;
/// while !client.is_open() {
///     let mut wire = Vec::new();
///     client.output().write_to(&mut wire)?;
///     let mut input = &wire[..];
///     while let Some(event) = server.handle_input(&mut input, now)? {
///         if let ServerEvent::Login(_) | ServerEvent::Open { .. } = event {
///             server.accept(now)?;
///         }
///     }
///     wire.clear();
///     server.output().write_to(&mut wire)?;
///     client.handle_input(&mut &wire[..], now)?;
/// }
/// assert!(client.negotiated().supports_filtering());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ServerConnection {
    life: Lifecycle<ConnectionError>,
    step: Step,
    options: Box<ServerOptions>,
    requested: Box<HandshakeOptions>,
    /// Whether the client has said that it reads version 2 of Deliver.
    reads_deliver_v2: bool,
    last_correlation_id: u32,
}

impl ServerConnection {
    /// Starts waiting for a client that connected at `now`. Times are the [`Duration`] since any
    /// fixed moment.
    pub fn new(options: ServerOptions, now: Duration) -> Self {
        let deadline = now.saturating_add(options.login_timeout);
        Self {
            life: Lifecycle::new(HEARTBEAT, deadline, options.close_timeout),
            step: Step::PeerProperties,
            options: Box::new(options),
            requested: Box::new(HandshakeOptions { exact: true, ..HandshakeOptions::default() }),
            reads_deliver_v2: false,
            last_correlation_id: 0,
        }
    }

    /// The bytes to write to the socket. Any call may add to them.
    #[inline]
    pub fn output(&mut self) -> &mut SendBuffer {
        &mut self.life.out
    }

    /// As [for a client](super::ClientConnection::poll_timeout).
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.life.poll_timeout()
    }

    /// As [for a client](super::ClientConnection::handle_timeout).
    pub fn handle_timeout(&mut self, now: Duration) {
        self.life.handle_timeout(now);
    }

    /// As [for a client](super::ClientConnection::handle_eof).
    pub fn handle_eof(&mut self) {
        self.life.end(Some(ConnectionError::Dropped));
    }

    /// As [for a client](super::ClientConnection::set_reading).
    pub fn set_reading(&mut self, is_reading: bool, now: Duration) {
        self.life.set_reading(is_reading, now);
    }

    /// Whether the login is done and no close has begun.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.life.phase() == Phase::Open
    }

    /// What the client has asked for: its credentials and properties from
    /// [`Login`](ServerEvent::Login) on, and the agreed tuning and its virtual host from
    /// [`Open`](ServerEvent::Open) on.
    ///
    /// They are [`exact`](HandshakeOptions::exact), so a proxy can log in upstream with a clone.
    pub fn requested(&self) -> &HandshakeOptions {
        &self.requested
    }

    /// Sends any frame. A request, such as ConsumerUpdate, gets a correlation id of the
    /// connection's, which this gives.
    ///
    /// As with RabbitMQ, the frame maximum does not bind the server. A version 2 Deliver goes out
    /// as version 1 unless the client has asked for them, and a Close has the effect of
    /// [`close`](Self::close).
    pub fn send<'a>(&mut self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>, SendError> {
        self.life.check_open()?;
        let frame = match frame.into() {
            Frame::Close(close) => return self.close(&CloseReason::of(&close)).map(|()| None),
            // A client that has not listed version 2 cannot read it
            // (spec/stream.md, "A connection's life").
            Frame::Deliver(deliver) if !self.reads_deliver_v2 => {
                command::Deliver::new(deliver.subscription_id(), deliver.chunk()).into()
            }
            frame => frame,
        };
        let id = frame.expects_reply().then(|| self.last_correlation_id.wrapping_add(1));
        id.map_or(frame, |id| frame.with_correlation_id(id)).encode(self.life.out.tail())?;
        self.last_correlation_id = id.unwrap_or(self.last_correlation_id);
        Ok(id)
    }

    /// Closes the connection. Keep driving it until [`Closed`](ServerEvent::Closed) or an error, so
    /// that the client gets to read the reason.
    ///
    /// This is also how a login (code 8) or a virtual host (code 12) is refused. As with RabbitMQ,
    /// the client then gets the code alone, in the response to its request. Code 15
    /// (`internal-error`) explains nothing alone, so in answer to
    /// [`Open`](ServerEvent::Open) a Close with the text goes ahead of that response.
    pub fn close(&mut self, reason: &CloseReason) -> Result<(), SendError> {
        if self.life.phase() >= Phase::Closing {
            return Err(SendError::Closed);
        }
        if self.is_open() && !self.awaits_verdict() {
            // RabbitMQ's own Close always has this id (spec/stream.md, "A connection's life").
            reason.send(1, &mut self.life.out);
            self.life.begin_close();
        } else {
            let is_at_open = matches!(self.step, Step::VerdictOnVirtualHost(_));
            if is_at_open && reason.code == ResponseCode::INTERNAL_ERROR {
                reason.send(1, &mut self.life.out);
            }
            self.refuse(reason.code);
            self.life.end(None);
        }
        Ok(())
    }
}
