//! Where to connect, and within which bounds.

use std::{str::FromStr, time::Duration};

use harewire_codec::{Limits, Protocol, Uri, amqp, stream};

use crate::{Error, ErrorKind, TlsOptions};

/// How to connect. Use it as [`amqp::Options`](crate::amqp::Options) or
/// [`stream::Options`](crate::stream::Options): parse a URI or take the default, then set fields.
///
/// ```
/// let mut options: harewire_client::amqp::Options = "amqp://app:secret@mq.internal/orders".parse()?;
/// options.handshake.connection_name = Some("billing".into());
/// # Ok::<(), harewire_client::Error>(())
/// ```
///
/// The codec's [`Uri`](harewire_codec::Uri) describes the URIs and their parameters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options<H> {
    /// A host name or IP address. Default: `localhost`.
    pub host: String,
    /// The port. Default: the protocol's usual one without TLS.
    pub port: u16,
    /// TLS, if it is wanted. Default: none. Setting it leaves the port as it is. Without the `tls`
    /// feature, connecting then fails.
    pub tls: Option<TlsOptions>,
    /// The credentials, virtual host, connection name and tuning.
    pub handshake: H,
    /// How long connecting may take, TLS and login included. Default: 30 seconds. Keep it above
    /// the three seconds for which brokers hold back a refusal.
    pub connect_timeout: Duration,
    /// How long any operation on an open connection may wait. Default: 30 seconds.
    ///
    /// It restarts while a slow link is still moving the bytes that the operation waits behind.
    pub timeout: Duration,
    /// How many bytes may wait to be written before callers have to wait. Default: 1 MiB.
    ///
    /// A message of any size is admitted while less than this is waiting. More helps little, as
    /// the socket has a buffer of its own.
    pub write_buffer: usize,
    /// How many bytes of events may be unread before reading pauses. Default: 32 MiB.
    ///
    /// All receivers of a connection share it. It counts the memory that their events keep
    /// alive. Replies cannot be read during a pause, so keep it above what prefetch or credit lets
    /// the broker send.
    pub event_buffer: usize,
    /// How long to let bytes gather after a read that has emptied the socket. Default: zero.
    ///
    /// Waking for each of the broker's small writes is most of what a busy connection costs. A few
    /// milliseconds here save much of that CPU, and delay events and replies by up to as long. Keep
    /// prefetch or the unconfirmed window above what passes in that time. It applies to `connect`
    /// on tokio, and not to `connect_over` or a blocking link.
    pub read_interval: Duration,
    /// Bounds on what the broker may send.
    pub limits: Limits,
    /// The parts of the URI that were ignored, as sentences to show to the user.
    pub warnings: Vec<String>,
}

/// The login options of one protocol. The trait cannot be named outside this crate.
pub trait Handshake: Default + for<'u> From<&'u Uri> {
    const PROTOCOL: Protocol;
}

impl Handshake for amqp::HandshakeOptions {
    const PROTOCOL: Protocol = Protocol::Amqp;
}

impl Handshake for stream::HandshakeOptions {
    const PROTOCOL: Protocol = Protocol::Stream;
}

impl<H: Handshake> Default for Options<H> {
    fn default() -> Self {
        Self {
            host: "localhost".into(),
            port: H::PROTOCOL.port(false),
            tls: None,
            handshake: H::default(),
            connect_timeout: Duration::from_secs(30),
            timeout: Duration::from_secs(30),
            write_buffer: 1 << 20,
            event_buffer: 32 << 20,
            read_interval: Duration::ZERO,
            limits: Limits::default(),
            warnings: Vec::new(),
        }
    }
}

impl<H: Handshake> FromStr for Options<H> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let uri = Uri::parse_as(text, H::PROTOCOL)
            .map_err(|error| Error::wrap(ErrorKind::InvalidUri, error))?;
        uri.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let defaults = Self::default();
        Ok(Self {
            handshake: H::from(&uri),
            host: uri.host,
            port: uri.port,
            tls: uri.tls.map(TlsOptions::from_uri),
            connect_timeout: uri.connection_timeout.unwrap_or(defaults.connect_timeout),
            warnings: uri.warnings,
            ..defaults
        })
    }
}
