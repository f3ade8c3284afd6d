//! The options that a broker is started with.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::SystemTime;

use harewire_codec::Protocol;

use crate::broker::Broker;
use crate::clock::Clock;
use crate::engine::Shared;
use crate::options::Options;
use crate::server::{Server, listen};
use crate::state::State;
use crate::version::Version;

/// The longest name that DNS has.
const MAX_HOST: usize = 253;

/// The options of a [`Broker`].
///
/// ```
/// use std::time::SystemTime;
///
/// let broker = harewire_mock::Broker::builder()
///     .credentials("app", "secret")
///     .virtual_host("orders")
///     .manual_clock(SystemTime::now())
///     .start()?;
/// assert!(broker.amqp_uri().ends_with("/orders"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BrokerBuilder {
    options: Options,
    address: Option<IpAddr>,
    amqp_port: u16,
    stream_port: u16,
    in_memory: bool,
    manual_clock: Option<SystemTime>,
}

/// Starting.
impl Broker {
    /// Starts a broker on two free ports of 127.0.0.1, for `guest` with the password `guest`.
    pub fn start() -> io::Result<Self> {
        Self::builder().start()
    }

    /// Returns a builder with the default options.
    pub fn builder() -> BrokerBuilder {
        BrokerBuilder::default()
    }
}

impl BrokerBuilder {
    /// Sets the one user that may log in. Default: `guest` with the password `guest`.
    pub fn credentials(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.options.login.user = user.into();
        self.options.login.password = password.into();
        self
    }

    /// Sets the name of the one virtual host. Default: `/`.
    pub fn virtual_host(mut self, name: impl Into<String>) -> Self {
        self.options.login.virtual_host = name.into();
        self
    }

    /// Sets the address to listen on. Default: 127.0.0.1.
    ///
    /// The mock has no TLS and no limit on its memory, so open it only to a network that you trust.
    pub fn listen(self, address: impl Into<IpAddr>) -> Self {
        Self { address: Some(address.into()), ..self }
    }

    /// Sets the host, a name or an address, that the URIs have and that Stream clients are told to
    /// connect to. By default a client is told the address at which it has reached the broker.
    pub fn advertise(mut self, host: impl Into<String>) -> Self {
        self.options.advertised_host = Some(host.into());
        self
    }

    /// Sets the port for AMQP 0-9-1. Default: 0, which takes a free one.
    pub fn amqp_port(self, amqp_port: u16) -> Self {
        Self { amqp_port, ..self }
    }

    /// Sets the port for the Stream protocol. Default: 0, which takes a free one.
    pub fn stream_port(self, stream_port: u16) -> Self {
        Self { stream_port, ..self }
    }

    /// Opens no port, so that only [`Broker::connect_amqp`] and [`Broker::connect_stream`] reach
    /// the broker.
    pub fn in_memory(self) -> Self {
        Self { in_memory: true, ..self }
    }

    /// Stops the broker's clock at `start`, so that only [`Broker::advance`] moves it. By default
    /// it also follows real time.
    pub fn manual_clock(self, start: SystemTime) -> Self {
        Self { manual_clock: Some(start), ..self }
    }

    /// Confirms the AMQP 0-9-1 publishes that were read together with one `basic.ack` that has
    /// `multiple` set, as RabbitMQ does. By default each publish gets its own.
    pub fn batch_confirms(mut self) -> Self {
        self.options.batch_confirms = true;
        self
    }

    /// Sets the release of RabbitMQ to behave as. Default: [`Version::V4_2`].
    pub fn version(mut self, version: Version) -> Self {
        self.options.version = version;
        self
    }

    /// Denies deprecated features, which is the default for [`Version::V4_3`]. Declaring a queue
    /// that is neither durable nor exclusive, or that has `x-queue-master-locator`, closes the
    /// connection with 541. A global prefetch is treated as one for each consumer.
    pub fn deny_deprecated(mut self) -> Self {
        self.options.deny_deprecated = Some(true);
        self
    }

    /// Permits those features, as RabbitMQ's `deprecated_features.permit` settings do. This is the
    /// default for [`Version::V4_2`].
    pub fn permit_deprecated(mut self) -> Self {
        self.options.deny_deprecated = Some(false);
        self
    }

    /// Starts the broker. Fails if a port is taken, the address is not this machine's, or the
    /// system has no thread or socket to spare, and with [`InvalidInput`](io::ErrorKind::InvalidInput)
    /// if the advertised host is neither a name nor an address.
    pub fn start(mut self) -> io::Result<Broker> {
        self.options.advertised_host = self.options.advertised_host.map(bare_host).transpose()?;
        let (mut listeners, mut addrs) = (Vec::new(), None);
        if !self.in_memory {
            let address = self.address.unwrap_or(Ipv4Addr::LOCALHOST.into());
            let amqp = listen((address, self.amqp_port).into())?;
            let stream = listen((address, self.stream_port).into())?;
            addrs = Some([amqp.local_addr()?, stream.local_addr()?].map(reachable));
            listeners = vec![(amqp, Protocol::Amqp), (stream, Protocol::Stream)];
        }
        let stream_port = addrs.map_or(0, |[_, stream]| stream.port());
        let shared =
            Shared::new(State::new(self.options, Clock::new(self.manual_clock), stream_port));
        Ok(Broker { server: Server::start(shared.clone(), listeners)?, shared, addrs })
    }
}

/// The host as Stream clients are told it, which is without the brackets of an IPv6 address.
fn bare_host(host: String) -> io::Result<String> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    match host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(&host) {
        ipv6 if ipv6.parse::<Ipv6Addr>().is_ok() => Ok(ipv6.into()),
        _ if (1..=MAX_HOST).contains(&host.len()) && host.chars().all(is_name) => Ok(host),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "the advertised host must be a host name or an IP address, with no scheme or port",
        )),
    }
}

/// Replaces the wildcard address with loopback, because not every system can connect to it.
fn reachable(mut addr: SocketAddr) -> SocketAddr {
    match addr.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => addr.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => addr.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    addr
}
