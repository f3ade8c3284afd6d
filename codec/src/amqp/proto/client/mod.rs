//! The client's side of a connection, with no I/O.

mod channels;
mod confirms;
mod consume;
mod consumers;
mod event;
mod fingerprint;
pub(in crate::amqp) mod handshake;
mod input;
mod requests;
mod requeue;
mod returns;
mod send;

use alloc::{boxed::Box, collections::VecDeque, string::String};
use core::time::Duration;

use self::channels::Channels;
pub use self::confirms::Confirm;
pub use self::consumers::ConsumerId;
pub use self::event::ClientEvent;
use self::handshake::Handshake;
pub use self::requests::Token;
use self::requeue::StreamNacks;
use crate::Limits;
use crate::amqp::proto::close::HEARTBEAT;
use crate::amqp::{ConnectionError, HandshakeError, HandshakeOptions, Negotiated, Reader};
use crate::driver::impl_connection;
use crate::lifecycle::{CLOSE_TIMEOUT, GREETING_FRAME_SIZE, Lifecycle, Phase};
use crate::wire::OpaqueBuf;

/// What a [`ClientConnection`] requests, and the limits that it enforces.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientOptions {
    /// The credentials, virtual host, properties and tuning.
    pub handshake: HandshakeOptions,
    /// Limits on what the broker may send.
    pub limits: Limits,
    /// The timeout for the login, and for the reply to a close. The second is counted from the last
    /// progress of the output. Default: 30 seconds. [`Duration::MAX`] means no limit.
    pub timeout: Duration,
    /// The timeout for the reply to a channel's close, counted from the last progress of the
    /// output. Default: 30 seconds. [`Duration::MAX`] means no limit.
    pub channel_close_timeout: Duration,
    /// Whether a `basic.consume` waits inside the connection if its tag belongs to a consumer whose
    /// cancel has not been answered. Later methods and publishes then overtake it, so set this only
    /// if the caller waits for each `consume-ok`. Default: false, which refuses the request.
    pub queue_reused_tags: bool,
}

impl Default for ClientOptions {
    fn default() -> Self {
        HandshakeOptions::default().into()
    }
}

impl From<HandshakeOptions> for ClientOptions {
    fn from(handshake: HandshakeOptions) -> Self {
        Self {
            handshake,
            limits: Limits::default(),
            timeout: CLOSE_TIMEOUT,
            channel_close_timeout: CLOSE_TIMEOUT,
            queue_reused_tags: false,
        }
    }
}

/// The client's side of an AMQP 0-9-1 connection, with no I/O.
///
/// It takes bytes and the current time, and produces events, bytes to write and the next deadline.
/// It enforces the protocol's rules, and never retries or waits. The [guide](crate::guide) shows
/// the calling order.
#[derive(Debug)]
pub struct ClientConnection {
    life: Lifecycle<ConnectionError>,
    reader: Reader,
    channels: Channels,
    /// Queued events, since one frame or the connection's end can cause several.
    pending: VecDeque<ClientEvent<'static>>,
    /// Present until the login is over.
    handshake: Option<Box<Handshake>>,
    limits: Limits,
    negotiated: Negotiated,
    stream_nacks: StreamNacks,
    queues_reused_tags: bool,
    /// The number in the last consumer tag that was generated here.
    last_tag: u64,
    blocked: Option<String>,
    /// Where properties that are passed as fields are encoded.
    scratch: OpaqueBuf,
}

impl_connection!(ClientConnection, ClientEvent, Self::input_wanted, own_deadline, expire_closes);

impl ClientConnection {
    /// Starts the login at `now`. Every time is a [`Duration`] since a fixed moment of the caller's
    /// choice.
    pub fn new(options: ClientOptions, now: Duration) -> Result<Self, HandshakeError> {
        let ClientOptions { handshake, limits, timeout, channel_close_timeout, queue_reused_tags } =
            options;
        let mut life = Lifecycle::new(HEARTBEAT, now.saturating_add(timeout), timeout);
        let handshake = Handshake::start(handshake, &limits, life.out.tail())?;
        let amqp_frame_size = limits.amqp_frame_size.min(GREETING_FRAME_SIZE);
        Ok(Self {
            life,
            reader: Reader::new(Limits { amqp_frame_size, ..limits }),
            channels: Channels::new(channel_close_timeout),
            pending: VecDeque::new(),
            handshake: Some(Box::new(handshake)),
            limits,
            negotiated: Negotiated::default(),
            stream_nacks: StreamNacks::Unknown,
            queues_reused_tags: queue_reused_tags,
            last_tag: 0,
            blocked: None,
            scratch: OpaqueBuf::default(),
        })
    }

    /// Returns the length that `rest`, the input left by `handle_input`, must reach before it can
    /// produce an event. This helps to size a read buffer. It comes from the broker, so cap any
    /// allocation that is based on it.
    pub fn input_wanted(&self, rest: &[u8]) -> usize {
        self.reader.wanted(rest)
    }

    /// Whether the login is done and no close has begun.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.life.phase() == Phase::Open
    }

    /// The broker's properties and the agreed limits, which are empty until the login is done.
    pub fn negotiated(&self) -> &Negotiated {
        &self.negotiated
    }

    /// Returns the broker's reason while it has blocked this connection.
    pub fn blocked(&self) -> Option<&str> {
        self.blocked.as_deref()
    }

    /// The deadline of a queued event or of a channel's close.
    fn own_deadline(&self) -> Option<Duration> {
        if self.pending.is_empty() { self.channels.poll_timeout() } else { Some(Duration::ZERO) }
    }
}
