//! A running node, as the variables of `scripts/rabbitmq` describe it.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, fmt, fs};

const HOW_TO_RUN: &str = "scripts/rabbitmq run --tls -- cargo test -- --include-ignored";

/// The node that `scripts/rabbitmq` started for all tests (the first, if it started a cluster).
///
/// A test that stops a node or raises an alarm needs a [`Cluster`](crate::Cluster) of its own.
#[track_caller]
pub fn shared() -> &'static Node {
    static NODE: OnceLock<Option<Node>> = OnceLock::new();
    let node = NODE.get_or_init(|| {
        let variables = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        Node::from_variables(&variables, 0).filter(|node| node.dir.exists())
    });
    let Some(node) = node else { panic!("this test needs a RabbitMQ node; run: {HOW_TO_RUN}") };
    node
}

/// One RabbitMQ node on loopback. The login is `guest`/`guest` and the virtual host is `/`.
#[derive(Clone, Debug)]
pub struct Node {
    dir: PathBuf,
    index: usize,
    version: Version,
    amqp: SocketAddr,
    stream: SocketAddr,
    tls: Option<Tls>,
}

impl Node {
    pub(crate) fn from_variables(all: &HashMap<String, String>, index: usize) -> Option<Self> {
        let variable = |name: &str| all.get(&format!("HAREWIRE_{name}"));
        let addr = |name: &str| {
            let port: u16 = variable(name)?.split(' ').nth(index)?.parse().ok()?;
            Some(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        };
        let tls = || {
            let dir = Path::new(variable("TLS_DIR")?);
            Some(Tls {
                amqp_addr: addr("AMQP_TLS_PORTS")?,
                stream_addr: addr("STREAM_TLS_PORTS")?,
                ca: dir.join("ca.pem"),
                client_cert: dir.join("client.pem"),
                client_key: dir.join("client.key"),
                untrusted_ca: dir.join("untrusted-ca.pem"),
                untrusted_client_cert: dir.join("untrusted-client.pem"),
                untrusted_client_key: dir.join("untrusted-client.key"),
            })
        };
        Some(Self {
            dir: variable("RABBITMQ_DIR")?.into(),
            index,
            version: Version::parse(variable("RABBITMQ_VERSION")?)?,
            amqp: addr("AMQP_PORTS")?,
            stream: addr("STREAM_PORTS")?,
            tls: tls(),
        })
    }

    /// The Erlang node name, as `rabbitmqctl` prints and takes it.
    pub fn name(&self) -> String {
        format!("node{}@localhost", self.index)
    }

    /// The broker's version.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Where the node listens for AMQP 0-9-1.
    pub fn amqp_addr(&self) -> SocketAddr {
        self.amqp
    }

    /// Where the node listens for the Stream protocol.
    pub fn stream_addr(&self) -> SocketAddr {
        self.stream
    }

    /// The `amqp://` URI, with login and virtual host.
    pub fn amqp_uri(&self) -> String {
        uri("amqp", self.amqp)
    }

    /// The `rabbitmq-stream://` URI, with login and virtual host.
    pub fn stream_uri(&self) -> String {
        uri("rabbitmq-stream", self.stream)
    }

    /// The TLS listeners and certificates. Panics if the node was started without TLS.
    #[track_caller]
    pub fn tls(&self) -> &Tls {
        let Some(tls) = &self.tls else { panic!("this test needs TLS; run: {HOW_TO_RUN}") };
        tls
    }

    /// Runs `rabbitmqctl --silent` with these arguments and returns what it printed.
    #[track_caller]
    pub fn ctl(&self, args: &[&str]) -> String {
        self.script(&[&["ctl", "--node", &self.index.to_string(), "--silent"], args].concat())
    }

    /// Like [`ctl`](Self::ctl), for `rabbitmq-streams`, `rabbitmq-queues` and so on: `tool` is
    /// the part after the hyphen.
    #[track_caller]
    pub fn tool(&self, tool: &str, args: &[&str]) -> String {
        let index = self.index.to_string();
        self.script(&[&["ctl", "--node", &index, "--tool", tool, "--silent"], args].concat())
    }

    /// The node's log so far. The broker writes it a moment after the event.
    pub fn log(&self) -> String {
        let path = self.dir.join(format!("node{}/log/{}.log", self.index, self.name()));
        let log = fs::read(&path).unwrap_or_else(|e| panic!("cannot read {}: {e}", path.display()));
        String::from_utf8_lossy(&log).into_owned()
    }

    #[track_caller]
    pub(crate) fn script(&self, args: &[&str]) -> String {
        let output = script()
            .args(args)
            .env("HAREWIRE_RABBITMQ_DIR", &self.dir)
            .stdin(Stdio::null())
            .output()
            .expect("cannot run scripts/rabbitmq");
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success(),
            "scripts/rabbitmq {args:?} failed ({}):\n{stdout}{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        stdout.trim_end().to_owned()
    }
}

/// The URI of the default login and virtual host.
pub(crate) fn uri(scheme: &str, addr: SocketAddr) -> String {
    format!("{scheme}://guest:guest@{addr}/%2f")
}

pub(crate) fn script() -> Command {
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/rabbitmq"))
}

/// A node's TLS listeners, and the PEM files that go with them.
///
/// The server's certificate names `localhost` and `127.0.0.1`. A client certificate is optional.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tls {
    /// Where the node listens for AMQP 0-9-1 over TLS.
    pub amqp_addr: SocketAddr,
    /// Where the node listens for the Stream protocol over TLS.
    pub stream_addr: SocketAddr,
    /// The authority that signed the server's certificate and `client_cert`.
    pub ca: PathBuf,
    /// A certificate with which EXTERNAL logs in as `guest`. Over the Stream protocol 3.10.8 lacks
    /// EXTERNAL: it offers the mechanism and then hangs up.
    pub client_cert: PathBuf,
    /// The key of `client_cert`, in PKCS #8.
    pub client_key: PathBuf,
    /// An authority that the node does not trust and that did not sign its certificate.
    pub untrusted_ca: PathBuf,
    /// A certificate signed by `untrusted_ca`.
    pub untrusted_client_cert: PathBuf,
    /// The key of `untrusted_client_cert`, in PKCS #8.
    pub untrusted_client_key: PathBuf,
}

impl Tls {
    /// The `amqps://` URI, with login and virtual host.
    pub fn amqp_uri(&self) -> String {
        uri("amqps", self.amqp_addr)
    }

    /// The `rabbitmq-stream+tls://` URI, with login and virtual host.
    pub fn stream_uri(&self) -> String {
        uri("rabbitmq-stream+tls", self.stream_addr)
    }
}

/// A broker's major, minor and patch version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Whether this is release `major.minor` or a later one.
    pub fn at_least(self, major: u32, minor: u32) -> bool {
        self >= Self(major, minor, 0)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().ok());
        Some(Self(parts.next()??, parts.next()??, parts.next()??))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
