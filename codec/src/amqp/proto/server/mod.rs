//! The server's side of a connection, with no I/O.

mod channels;
mod checks;
mod event;
mod input;
mod login;
mod options;
mod send;

use alloc::boxed::Box;
use core::time::Duration;

use self::channels::Channels;
pub use self::event::ServerEvent;
pub use self::options::ServerOptions;
use crate::Limits;
use crate::amqp::codec::reader::Reader;
use crate::amqp::frame::ENVELOPE;
use crate::amqp::proto::close::HEARTBEAT;
use crate::amqp::{CloseReason, ConnectionError, HandshakeOptions, Value};
use crate::driver::impl_connection;
use crate::lifecycle::{Lifecycle, Phase};
use crate::wire::OpaqueBuf;

/// The server's side of an AMQP 0-9-1 connection, with no I/O.
///
/// It performs the login, opens and closes channels, joins the frames of publishes, handles
/// heartbeats, and answers protocol violations as RabbitMQ does. The application decides who may
/// log in and open a virtual host, and answers requests. The [guide](crate::guide#a-server) shows
/// the calling order.
///
/// ```
/// use harewire_codec::amqp::{ClientConnection, CloseReason, ReplyCode, ServerConnection, ServerEvent};
///
/// let now = Default::default();
/// let mut server = ServerConnection::new(Default::default(), now);
/// let mut client = ClientConnection::new(Default::default(), now)?;
/// while !client.is_open() {
///     let mut wire = Vec::new();
///     client.output().write_to(&mut wire)?;
///     let mut input = &wire[..];
///     while let Some(event) = server.handle_input(&mut input, now)? {
///         match event {
///             ServerEvent::Login(login) if login.user().is_some_and(|user| user == "guest") => server.accept(now)?,
///             ServerEvent::Login(_) => server.close(&CloseReason::new(ReplyCode::ACCESS_REFUSED, "who?"))?,
///             ServerEvent::Open { .. } => server.accept(now)?,
///             _ => {}
///         }
///     }
///     wire.clear();
///     server.output().write_to(&mut wire)?;
///     client.handle_input(&mut &wire[..], now)?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ServerConnection {
    life: Lifecycle<ConnectionError>,
    reader: Reader,
    channels: Channels,
    /// How many of our channel closes crossed the client's and are unanswered. Their channels are
    /// gone, and the replies may never come, so only a count is kept.
    crossed_closes: u32,
    step: Step,
    options: Box<ServerOptions>,
    requested: Box<HandshakeOptions>,
    /// Where properties that are passed as fields are encoded.
    scratch: OpaqueBuf,
    /// The reason in the client's close. If this is set while the phase is `Open`, the application
    /// has yet to answer it.
    client_close: Option<Box<CloseReason>>,
}

/// What the login is waiting for, from the client or from the application.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    ProtocolHeader,
    StartOk,
    LoginDecision,
    SecureOk,
    TuneOk,
    Open,
    OpenDecision,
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
            reader: Reader::new(with_frame_max(options.limits, options.login_frame_size)),
            channels: Channels::default(),
            crossed_closes: 0,
            step: Step::ProtocolHeader,
            scratch: OpaqueBuf::default(),
            client_close: None,
            options: Box::new(options),
            requested: Box::new(HandshakeOptions { exact: true, ..HandshakeOptions::default() }),
        }
    }

    /// Whether the login is done and no close has begun.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.life.phase() == Phase::Open && self.client_close.is_none()
    }

    /// Returns the client's reason, once it has sent `connection.close`.
    pub fn close_reason(&self) -> Option<&CloseReason> {
        self.client_close.as_deref()
    }

    /// Returns what the client has requested. The credentials and properties are set from
    /// [`Login`](ServerEvent::Login) on, and the agreed tuning and the virtual host from
    /// [`Open`](ServerEvent::Open) on.
    ///
    /// They are [`exact`](HandshakeOptions::exact), so a proxy can log in upstream with a clone.
    pub fn requested(&self) -> &HandshakeOptions {
        &self.requested
    }

    /// Whether the client has announced a capability. RabbitMQ sends `basic.cancel` only to clients
    /// with `consumer_cancel_notify`, and reports alarms only to those with `connection.blocked`.
    pub fn client_can(&self, capability: &str) -> bool {
        let capabilities = self.requested.client_properties.view().get("capabilities");
        let capabilities = capabilities.ok().flatten().and_then(|value| value.as_table());
        capabilities.unwrap_or_default().get(capability) == Ok(Some(Value::Bool(true)))
    }
}

/// RabbitMQ applies the frame maximum to the payload, so it accepts frames that are eight bytes too
/// long. Some clients rely on that (spec/amqp.md, "Framing").
fn with_frame_max(limits: Limits, frame_max: usize) -> Limits {
    let amqp_frame_size = limits.amqp_frame_size.min(frame_max.saturating_add(ENVELOPE));
    Limits { amqp_frame_size, ..limits }
}
