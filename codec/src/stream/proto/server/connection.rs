//! A server connection's state.

use alloc::boxed::Box;
use core::time::Duration;

use super::event::ServerEvent;
use super::options::ServerOptions;
use crate::driver::impl_connection;
use crate::lifecycle::{Lifecycle, Phase};
use crate::stream::frame::command;
use crate::stream::proto::close::{CloseReason, ConnectionError, HEARTBEAT};
use crate::stream::proto::negotiation::HandshakeOptions;

/// The server's side of a Stream connection, with no I/O.
///
/// It performs the login, exchanges command versions, handles heartbeats, and answers protocol
/// violations as RabbitMQ does. The application decides who may log in and open a virtual host, and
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
    pub(super) life: Lifecycle<ConnectionError>,
    pub(super) step: Step,
    pub(super) options: Box<ServerOptions>,
    pub(super) requested: Box<HandshakeOptions>,
    /// Whether the client has said that it reads version 2 of Deliver.
    pub(super) reads_deliver_v2: bool,
    /// Whether Credit is on offer, which is looked up once since it is as frequent as chunks.
    pub(super) takes_credit: bool,
    pub(super) last_correlation_id: u32,
    /// The response to the client's Close, and its reason. If this is set while the phase is
    /// `Open`, the application has yet to answer it.
    pub(super) client_close: Option<(command::CloseResponse, CloseReason)>,
}

/// The frame or the application's decision that the login is waiting for. A decision has its
/// request's correlation id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    PeerProperties,
    SaslHandshake,
    SaslAuthenticate,
    LoginDecision(u32),
    AnswerToChallenge,
    Tune,
    Open,
    OpenDecision(u32),
    Done,
}

impl_connection!(ServerConnection, ServerEvent, |_, _| 0);

impl ServerConnection {
    /// Starts waiting for a client that connected at `now`. Times are the [`Duration`] since any
    /// fixed moment.
    pub fn new(options: ServerOptions, now: Duration) -> Self {
        let deadline = now.saturating_add(options.login_timeout);
        Self {
            life: Lifecycle::new(HEARTBEAT, deadline, options.close_timeout),
            step: Step::PeerProperties,
            takes_credit: options.takes(&command::Credit::default().into()),
            options: Box::new(options),
            requested: Box::new(HandshakeOptions { exact: true, ..HandshakeOptions::default() }),
            reads_deliver_v2: false,
            last_correlation_id: 0,
            client_close: None,
        }
    }

    /// Whether the login is done and no close has begun.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.life.phase() == Phase::Open && self.client_close.is_none()
    }

    /// Returns the reason that the client gave, once it has sent a Close.
    pub fn close_reason(&self) -> Option<&CloseReason> {
        self.client_close.as_ref().map(|(_, reason)| reason)
    }

    /// Returns what the client has asked for: its credentials and properties from
    /// [`Login`](crate::stream::ServerEvent::Login) on, and the agreed tuning and its virtual host from
    /// [`Open`](crate::stream::ServerEvent::Open) on.
    ///
    /// They are [`exact`](HandshakeOptions::exact), so a proxy can log in upstream with a clone.
    pub fn requested(&self) -> &HandshakeOptions {
        &self.requested
    }
}
