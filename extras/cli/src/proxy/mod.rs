//! `harewire proxy`.
//!
//! One thread moves and decodes the bytes of every connection, so they share one read buffer, their
//! lines need no lock, and an idle connection holds next to nothing. Other threads write the output.

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::process::{self, ExitCode};
use std::rc::Rc;
use std::time::Duration;
use std::{io, thread};

use anyhow::Context;
use tokio::task::LocalSet;

use self::nodes::Nodes;
use self::shared::Shared;
use self::upstream::Upstream;
use crate::decode::{ClosedPipe, Live, Options};
use crate::report::WrongOption;
use crate::signals::Interrupts;

mod listener;
mod nodes;
mod refusal;
mod relay;
mod rewrite;
mod shared;
mod socket;
mod upstream;

/// How often dropped lines are reported, and a failed output is noticed.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  Watch the clients that connect to port 5673
    harewire proxy amqp://localhost --listen 127.0.0.1:5673
  What is in the records of a stream, on a free port
    harewire proxy rabbitmq-stream://localhost --messages
  Count until Ctrl-C
    harewire proxy amqp://localhost --summary

For a broker with TLS, UPSTREAM looks like 'amqps://mq.example.com?cacertfile=ca.pem'. Clients
connect to the proxy without TLS, and with their own login and virtual host.";

/// Stand between clients and a broker, and show their frames as they pass
///
/// It needs no capture and no root, and reads what goes to a broker that only speaks TLS. Bytes pass
/// unchanged, except that the nodes of a Stream cluster get addresses on the proxy. It runs
/// until Ctrl-C.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The broker: an amqp://, amqps://, rabbitmq-stream:// or rabbitmq-stream+tls:// URI
    upstream: String,

    /// Where clients connect. A port alone is on 127.0.0.1 [default: a free port of 127.0.0.1]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,

    #[command(flatten)]
    output: Options,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let upstream = Upstream::parse(&self.upstream)?;
        let address = listen_address(self.listen.as_deref().unwrap_or("0"))?;
        // A connection needs two descriptors, and the default soft limit is often 1,024 or 256. If
        // raising it fails, a later accept may fail, and that is reported.
        rlimit::increase_nofile_limit(u64::MAX).ok();
        // The other threads resolve names and read certificates. A burst of clients needs few.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(8)
            .enable_all()
            .build()?;
        runtime.block_on(upstream.check_certificates())?;

        let shared = Rc::new(Shared {
            upstream,
            live: RefCell::new(Live::start(self.output)?),
            nodes: RefCell::new(Nodes::new(address)),
            buffer: RefCell::new(vec![0; relay::READ_SIZE].into()),
        });
        // Before the address is printed, since whoever reads that may signal at once.
        let mut interrupts = runtime.block_on(async { Interrupts::listen() })?;
        let outcome = LocalSet::new().block_on(&runtime, serve(&shared, address, &mut interrupts));
        // A slow reader can take long over the rest of the output.
        thread::spawn(move || {
            runtime.block_on(interrupts.next());
            process::exit(1)
        });

        let shared = Rc::into_inner(shared).context("a connection has outlived the proxy")?;
        let finished = shared.live.into_inner().finish();
        match outcome.and(finished) {
            Err(error) if !error.is::<ClosedPipe>() => Err(error),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

async fn serve(
    shared: &Rc<Shared>,
    address: SocketAddr,
    interrupts: &mut Interrupts,
) -> anyhow::Result<()> {
    let address = listener::spawn(shared, address, None)
        .with_context(|| format!("cannot listen on {address}"))?;
    let scheme = shared.upstream.protocol.scheme(false);
    shared.output().note(format!("listening on {scheme}://{address}"));
    for warning in shared.upstream.warnings.iter().map(String::as_str).chain(exposure(address)) {
        shared.output().warn(warning);
    }
    loop {
        tokio::select! {
            () = interrupts.next() => return Ok(()),
            () = tokio::time::sleep(CHECK_INTERVAL) => shared.live().check()?,
        }
    }
}

fn listen_address(text: &str) -> Result<SocketAddr, WrongOption> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let wrong = |why: String| WrongOption::new("--listen", why);
    let addresses = text.to_socket_addrs().map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput => {
            wrong("write it as HOST:PORT, such as 127.0.0.1:5673".into())
        }
        _ => wrong(error.to_string()),
    })?;
    // For `localhost`, every client tries IPv4 but not all try IPv6.
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| wrong("the host has no address".into()))
}

fn exposure(address: SocketAddr) -> Option<&'static str> {
    (!address.ip().to_canonical().is_loopback()).then_some(
        "this is not a loopback address: logins and messages cross the network in the clear, and \
         whoever connects reaches the broker from this host, with any client certificate in UPSTREAM",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_a_warning() {
        for (text, is_exposed) in [
            ("5673", false),
            (":5673", false),
            ("localhost:5673", false),
            ("[::1]:5673", false),
            ("[::ffff:127.0.0.2]:5673", false),
            ("0.0.0.0:5673", true),
            ("[::]:5673", true),
            ("192.0.2.1:5673", true),
        ] {
            let address = listen_address(text).unwrap();
            assert_eq!((address.port(), exposure(address).is_some()), (5673, is_exposed), "{text}");
        }
    }
}
