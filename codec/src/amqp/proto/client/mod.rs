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
use crate::amqp::codec::body::Scratch;
use crate::amqp::proto::close::HEARTBEAT;
use crate::amqp::{ConnectionError, HandshakeError, HandshakeOptions, Negotiated, Reader};
use crate::lifecycle::{GREETING_FRAME_SIZE, Lifecycle, PATIENCE, Phase};
use crate::{Limits, SendBuffer};

/// What a [`ClientConnection`] asks for and puts up with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientOptions {
    /// The credentials, virtual host, properties and tuning.
    pub handshake: HandshakeOptions,
    /// Bounds on what the broker may send.
    pub limits: Limits,
    /// How long the login may take, and the answer to a close once the output has stopped
    /// draining. Default: 30 seconds. [`Duration::MAX`] means no limit.
    pub timeout: Duration,
    /// How long the answer to a channel's close may take once the output has stopped draining.
    /// Default: 30 seconds. [`Duration::MAX`] means no limit.
    pub channel_close_timeout: Duration,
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
            timeout: PATIENCE,
            channel_close_timeout: PATIENCE,
        }
    }
}

/// The client's side of an AMQP 0-9-1 connection, with no I/O.
///
/// Bytes and the time go in; events, bytes and the next deadline come out. It keeps the protocol's
/// rules and has no policy: it never retries or waits. The [guide](crate::guide) shows the calling
/// order.
///
/// ```no_run
/// use harewire_codec::amqp::{ClientConnection, ClientEvent, basic};
/// # fn read_more(_: &mut Vec<u8>, _: Option<std::time::Duration>) {}
///
/// let mut socket = std::net::TcpStream::connect("localhost:5672")?;
/// let (clock, mut buffer) = (std::time::Instant::now(), Vec::new());
/// let mut connection = ClientConnection::new(Default::default(), clock.elapsed())?;
/// loop {
///     connection.output().write_to(&mut socket)?;
///     read_more(&mut buffer, connection.poll_timeout());
///     let (mut input, now) = (&buffer[..], clock.elapsed());
///     while let Some(event) = connection.handle_input(&mut input, now)? {
///         match event {
///             ClientEvent::Opened => {
///                 let (channel, _) = connection.open_channel()?;
///                 connection.call(channel, basic::Consume { queue: "jobs".into(), ..Default::default() })?;
///             }
///             ClientEvent::Delivery(delivery) => {
///                 println!("{:?}", delivery.body());
///                 connection.send(delivery.channel(), delivery.ack())?;
///             }
///             _ => {}
///         }
///     }
///     buffer.drain(..buffer.len() - input.len());
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
    accepts_stream_nacks: bool,
    /// The number in the last consumer tag that was made up here.
    last_tag: u64,
    blocked: Option<String>,
    scratch: Scratch,
}

impl ClientConnection {
    /// Starts the login at `now`. Times are the [`Duration`] since any fixed moment.
    pub fn new(options: ClientOptions, now: Duration) -> Result<Self, HandshakeError> {
        let ClientOptions { handshake, limits, timeout, channel_close_timeout } = options;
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
            accepts_stream_nacks: false,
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
    /// `handle_input` does the same when it runs out of input, so this is for a caller who has not
    /// read. Read first if there may be something to read.
    pub fn handle_timeout(&mut self, now: Duration) {
        self.life.handle_timeout(now);
        self.expire_closes(now);
    }

    /// Notes that the socket has ended or failed. [`handle_input`](Self::handle_input) reports the
    /// end when its input runs dry, so the whole frames that came before it are still events.
    pub fn handle_eof(&mut self) {
        self.life.handle_eof();
    }

    /// Says whether the caller is reading the socket. While it is not, such as for back-pressure,
    /// silence is not held against the broker.
    pub fn set_reading(&mut self, is_reading: bool, now: Duration) {
        self.life.set_reading(is_reading, now);
    }

    /// The least length that `rest`, as `handle_input` left it, must reach to make an event. It
    /// helps to size a read buffer, and is the broker's claim: do not allocate much by it.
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

    /// Why the broker has stopped reading from this connection, while it has.
    pub fn blocked(&self) -> Option<&str> {
        self.blocked.as_deref()
    }
}
