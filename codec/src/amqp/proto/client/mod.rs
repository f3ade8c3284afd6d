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
use crate::amqp::codec::body::Scratch;
use crate::amqp::proto::close::HEARTBEAT;
use crate::amqp::{ConnectionError, HandshakeError, HandshakeOptions, Negotiated, Reader};
use crate::lifecycle::{CLOSE_TIMEOUT, GREETING_FRAME_SIZE, Lifecycle, Phase};
use crate::{Limits, SendBuffer};

/// What a [`ClientConnection`] requests, and the limits that it enforces.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientOptions {
    /// The credentials, virtual host, properties and tuning.
    pub handshake: HandshakeOptions,
    /// Bounds on what the broker may send.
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
    /// Events that one frame or the end has caused beyond the first.
    pending: VecDeque<ClientEvent<'static>>,
    /// Present until the login is over.
    handshake: Option<Box<Handshake>>,
    limits: Limits,
    negotiated: Negotiated,
    stream_nacks: StreamNacks,
    queues_reused_tags: bool,
    /// The number in the last consumer tag that was made up here.
    last_tag: u64,
    blocked: Option<String>,
    scratch: Scratch,
}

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
            scratch: Scratch::default(),
        })
    }

    /// The bytes to write to the socket. Any call may add to them.
    #[inline]
    pub fn output(&mut self) -> &mut SendBuffer {
        &mut self.life.out
    }

    /// The time by which [`handle_input`](Self::handle_input) or
    /// [`handle_timeout`](Self::handle_timeout) must be called again. It can be in the past, and
    /// stays so while `handle_input` has an event or the connection's end to report.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let pending = (!self.pending.is_empty()).then_some(Duration::ZERO);
        [pending, self.channels.poll_timeout(), self.life.poll_timeout()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Sends a heartbeat if one is due, and ends the connection or a closing channel if the broker
    /// is overdue. The next [`handle_input`](Self::handle_input) reports that.
    ///
    /// `handle_input` does the same when it runs out of input, so call this only if you have not
    /// read. If the socket may have data, read it first.
    pub fn handle_timeout(&mut self, now: Duration) {
        self.life.handle_timeout(now);
        self.expire_closes(now);
    }

    /// Notes that the socket has ended or failed. [`handle_input`](Self::handle_input) reports the
    /// end once it has used up its input, so complete frames that arrived earlier still become
    /// events.
    pub fn handle_eof(&mut self) {
        self.life.handle_eof();
    }

    /// Sets whether the caller is reading the socket. While it is not, for example because of
    /// back-pressure, the broker's silence does not cause a heartbeat timeout.
    pub fn set_reading(&mut self, is_reading: bool, now: Duration) {
        self.life.set_reading(is_reading, now);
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
}
