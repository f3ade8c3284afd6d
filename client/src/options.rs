//! Where to connect, and within which bounds.

use std::{fmt, path::PathBuf, time::Duration};

use harewire_codec::Limits;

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
    /// It starts again while a slow link is moving the bytes that the operation is behind.
    pub timeout: Duration,
    /// How many bytes may wait to be written before callers have to wait. Default: 1 MiB.
    ///
    /// A message of any size is admitted while less than this is waiting. More helps little, as
    /// the socket has a buffer of its own.
    pub write_buffer: usize,
    /// How many bytes of events may be unread before reading pauses. Default: 32 MiB.
    ///
    /// All receivers of a connection share it, and it counts the memory that their events keep
    /// alive. Replies cannot be read during a pause, so keep it above what prefetch or credit lets
    /// the broker send.
    pub event_buffer: usize,
    /// How long to let bytes gather after a read that has emptied the socket. Default: zero.
    ///
    /// Waking for each of the broker's small writes is most of what a busy connection costs. A few
    /// milliseconds here save much of that CPU, and delay events and replies by up to as long. Keep
    /// prefetch or the unconfirmed window above what passes in that time. It applies to `connect`
    /// and not to `connect_over`.
    pub read_interval: Duration,
    /// Bounds on what the broker may send.
    pub limits: Limits,
}

impl<H: Default> Options<H> {
    pub(crate) fn on_port(port: u16) -> Self {
        Self {
            host: "localhost".into(),
            port,
            tls: None,
            handshake: H::default(),
            connect_timeout: Duration::from_secs(30),
            timeout: Duration::from_secs(30),
            write_buffer: 1 << 20,
            event_buffer: 32 << 20,
            read_interval: Duration::ZERO,
            limits: Limits::default(),
        }
    }
}

/// Whom to trust over TLS, and who to be. Certificates and keys may be PEM or DER.
///
/// The broker's certificate is always verified: against the system's roots, unless roots are given
/// here. It needs a subject alternative name, and every key in its chain must be RSA of 2048 to 8192
/// bits, ECDSA on P-256 or P-384, or Ed25519. For anything more, set TLS up yourself and pass the
/// stream to `connect_over`.
#[derive(Clone, Debug, Default)]
#[cfg_attr(not(feature = "tls"), allow(dead_code, reason = "only the TLS code reads them"))]
#[must_use]
pub struct TlsOptions {
    pub(crate) roots: Vec<Material>,
    pub(crate) identity: Option<(Material, Material)>,
    pub(crate) server_name: Option<String>,
    pub(crate) withholds_server_name: bool,
}

impl TlsOptions {
    /// The system's roots, and no client certificate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts these certificates, and those of earlier calls, instead of the system's.
    pub fn with_roots(mut self, certificates: impl Into<Vec<u8>>) -> Self {
        self.roots.push(Material::Bytes(certificates.into()));
        self
    }

    /// Presents a client certificate, followed by its chain. To log in with it, use
    /// [`Credentials::external`](harewire_codec::Credentials::external).
    pub fn with_client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.identity = Some((Material::Bytes(chain.into()), Material::Bytes(key.into())));
        self
    }

    /// Expects this name in the broker's certificate instead of the host's.
    pub fn with_server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }
}

/// Certificates or a key.
#[derive(Clone)]
pub(crate) enum Material {
    Bytes(Vec<u8>),
    File(PathBuf),
}

impl fmt::Debug for Material {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "<{} bytes>", bytes.len()),
            Self::File(path) => path.fmt(f),
        }
    }
}
