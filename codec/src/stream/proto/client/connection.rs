//! A client connection's options and state.

use alloc::{boxed::Box, collections::BTreeMap};
use core::time::Duration;

use super::event::ClientEvent;
use super::ids::Ids;
use super::subscription::Subscription;
use crate::Limits;
use crate::driver::impl_connection;
use crate::lifecycle::{CLOSE_TIMEOUT, GREETING_FRAME_SIZE, Lifecycle, Phase};
use crate::stream::frame::SIZE_FIELD;
use crate::stream::proto::close::{ConnectionError, HEARTBEAT};
use crate::stream::proto::negotiation::{HandshakeError, HandshakeOptions, Negotiated};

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
}

impl Default for ClientOptions {
    fn default() -> Self {
        HandshakeOptions::default().into()
    }
}

impl From<HandshakeOptions> for ClientOptions {
    fn from(handshake: HandshakeOptions) -> Self {
        Self { handshake, limits: Limits::default(), timeout: CLOSE_TIMEOUT }
    }
}

/// The client's side of a Stream connection, with no I/O.
///
/// It takes bytes and the current time, and produces events, bytes to write and the next deadline.
/// It enforces the protocol's rules, and never retries or waits. The [guide](crate::guide) shows
/// the calling order.
///
/// ```
/// use std::{error::Error, time::Duration};
/// use harewire_codec::ReceiveBuffer;
/// use harewire_codec::stream::{ClientConnection, ClientEvent, OffsetSpec, Scratch, command};
///
/// /// Prints a stream from offset 50,500. The driver calls this after each read or timeout.
/// fn handle(
///     connection: &mut ClientConnection,
///     buffer: &mut ReceiveBuffer,
///     scratch: &mut Scratch,
///     now: Duration,
/// ) -> Result<(), Box<dyn Error>> {
///     buffer.lend(|input| {
///         while let Some(event) = connection.handle_input(input, now)? {
///             match event {
///                 ClientEvent::Opened => {
///                     let id = connection.reserve_subscription_id()?;
///                     let start = OffsetSpec::Offset(50_500);
///                     connection.call(command::Subscribe::new(id, "orders", start, 10))?;
///                 }
///                 ClientEvent::Delivery { deliver, .. } => {
///                     // The first chunk may begin earlier, but the records start at 50,500.
///                     let mut records = deliver.chunk().records(scratch)?;
///                     while let Some(record) = records.next_record()? {
///                         println!("{}: {:?}", record.offset, record.data);
///                     }
///                     connection.finish_chunk(deliver.subscription_id());
///                 }
///                 _ => {}
///             }
///         }
///         Ok(())
///     })
/// }
/// ```
#[derive(Debug)]
pub struct ClientConnection {
    pub(super) life: Lifecycle<ConnectionError>,
    pub(super) step: Step,
    /// The credentials in it become those whose mechanism the broker offers.
    pub(super) options: Box<HandshakeOptions>,
    /// The size of the login's last request.
    pub(super) login_size: usize,
    pub(super) limits: Limits,
    pub(super) negotiated: Negotiated,
    /// The requests that have no response yet, by correlation id.
    pub(super) requests: BTreeMap<u32, OpenRequest>,
    pub(super) last_correlation_id: u32,
    pub(super) publishers: Ids<()>,
    pub(super) subscriptions: Ids<Subscription>,
}

/// The frame that the login is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Properties,
    Mechanisms,
    Login,
    Tune,
    Open,
    Versions,
    Done,
}

/// A request that awaits its response.
#[derive(Debug)]
pub(super) struct OpenRequest {
    pub(super) key: u16,
    /// The publisher or subscription id that it takes or frees.
    pub(super) id: Option<u8>,
    /// The subscription that a Subscribe creates if it succeeds.
    pub(super) subscription: Option<Subscription>,
    /// Whether it came from `update_secret`, whose challenges the connection answers.
    pub(super) is_renewal: bool,
    /// Whether its outcome should be reported as an event.
    pub(super) is_wanted: bool,
}

impl_connection!(ClientConnection, ClientEvent, Self::input_wanted);

impl ClientConnection {
    /// Starts the login at `now`. Every time is a [`Duration`] since a fixed moment of the caller's
    /// choice.
    pub fn new(options: ClientOptions, now: Duration) -> Result<Self, HandshakeError> {
        let ClientOptions { handshake, limits, timeout } = options;
        let mut connection = Self {
            life: Lifecycle::new(HEARTBEAT, now.saturating_add(timeout), timeout),
            step: Step::Properties,
            options: Box::new(handshake),
            login_size: 0,
            limits,
            negotiated: Negotiated::default(),
            requests: BTreeMap::new(),
            last_correlation_id: 0,
            publishers: Ids::new("publishers"),
            subscriptions: Ids::new("subscriptions"),
        };
        connection.start_login()?;
        Ok(connection)
    }

    /// Returns the length that `rest`, the input left by `handle_input`, must reach before it can
    /// produce an event. This helps to size a read buffer. It comes from the broker, so cap any
    /// allocation that is based on it.
    pub fn input_wanted(&self, rest: &[u8]) -> usize {
        let size = rest.first_chunk().map_or(0, |&size| u32::from_be_bytes(size));
        (size as usize).saturating_add(SIZE_FIELD)
    }

    /// Whether the login is done and no close has begun.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.life.phase() == Phase::Open
    }

    /// Returns the broker's properties, address and commands, and the agreed limits. They are
    /// complete once the login is done.
    pub fn negotiated(&self) -> &Negotiated {
        &self.negotiated
    }

    /// The subscriptions that the broker has yet to agree to. An update for one could overtake the
    /// response, and records would be lost if the start in its answer were missed.
    pub(super) fn requested_subscriptions(
        &mut self,
    ) -> impl Iterator<Item = (u8, &mut Subscription)> {
        self.requests
            .values_mut()
            .filter_map(|request| request.id.zip(request.subscription.as_mut()))
    }

    /// The agreed frame-max is ignored here, because it does not apply to the broker
    /// (spec/stream.md, "A connection's life").
    pub(super) fn limits_now(&self) -> Limits {
        let most = if self.step == Step::Done { usize::MAX } else { GREETING_FRAME_SIZE };
        Limits { stream_frame_size: self.limits.stream_frame_size.min(most), ..self.limits }
    }
}
