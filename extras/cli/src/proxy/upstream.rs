//! The broker behind the proxy, and how to reach it or another of its nodes.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow};
use harewire_client::{ErrorKind, TlsOptions, amqp, stream};
use harewire_codec::{Protocol, Uri};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};

use super::socket::Socket;
use crate::report::WrongOption;

/// Clients commonly time out after ten seconds or more, and should be refused before that.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);

pub(super) struct Upstream {
    pub(super) protocol: Protocol,
    pub(super) address: Address,
    pub(super) warnings: Vec<String>,
    tls: Option<TlsOptions>,
    timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub(super) host: String,
    pub(super) port: u16,
}

/// One end of a relay: a socket, and the bytes inside its TLS if it has any.
pub(super) struct End {
    pub(super) socket: Socket,
    pub(super) reader: Box<dyn AsyncRead + Unpin>,
    pub(super) writer: Box<dyn AsyncWrite + Unpin>,
}

impl End {
    pub(super) fn plain(socket: Socket) -> Self {
        Self { reader: Box::new(socket.clone()), writer: Box::new(socket.clone()), socket }
    }
}

impl Upstream {
    /// Errors never quote `text`, which may hold a password.
    pub(super) fn parse(text: &str) -> Result<Self, WrongOption> {
        let Uri { protocol, host, port, connection_timeout, warnings, .. } =
            text.parse().map_err(|why| WrongOption::new("UPSTREAM", why))?;
        let tls = match protocol {
            Protocol::Amqp => text.parse().map(|options: amqp::Options| options.tls),
            Protocol::Stream => text.parse().map(|options: stream::Options| options.tls),
        };
        let tls = tls.map_err(|why| WrongOption::new("UPSTREAM", why))?;
        let timeout = connection_timeout.unwrap_or(CONNECT_TIMEOUT);
        Ok(Self { protocol, address: Address { host, port }, warnings, tls, timeout })
    }

    /// Fails now if the TLS files are unusable, and not only once a client has come.
    pub(super) async fn check_certificates(&self) -> Result<(), WrongOption> {
        let Some(tls) = &self.tls else { return Ok(()) };
        match tls.secure(tokio::io::empty(), &self.address.host).await {
            Err(why) if why.kind() == ErrorKind::Tls => Err(WrongOption::new("UPSTREAM", why)),
            _ => Ok(()),
        }
    }

    /// Connects to a node for a client that has come to `listener`.
    pub(super) async fn dial(&self, node: &Address, listener: SocketAddr) -> anyhow::Result<End> {
        let attempt = async {
            let socket = connect(node, listener).await?;
            let Some(tls) = &self.tls else { return Ok(End::plain(socket)) };
            let (reader, writer) = tokio::io::split(tls.secure(socket.clone(), &node.host).await?);
            Ok(End { socket, reader: Box::new(reader), writer: Box::new(writer) })
        };
        tokio::time::timeout(self.timeout, attempt)
            .await
            .unwrap_or_else(|_| Err(anyhow!("no answer within {:?}", self.timeout)))
            .with_context(|| format!("cannot reach {node}"))
    }
}

async fn connect(node: &Address, listener: SocketAddr) -> anyhow::Result<Socket> {
    let mut failure = anyhow!("the host has no address");
    for address in lookup_host((node.host.as_str(), node.port)).await? {
        // Connecting to ourselves would loop until the descriptors run out.
        let is_here = address.ip().is_unspecified()
            || address.ip().to_canonical() == listener.ip().to_canonical();
        if is_here && address.port() == listener.port() {
            return Err(anyhow!("that is the proxy itself; choose another port for --listen"));
        }
        match TcpStream::connect(address).await {
            Ok(stream) => return Ok(Socket::new(stream, address)?),
            Err(error) => failure = error.into(),
        }
    }
    Err(failure)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}
