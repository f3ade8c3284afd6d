//! `harewire mock`.

mod control;
mod view;

use std::env;
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::Context;
use harewire_mock::{Broker, BrokerBuilder, Version};

use crate::report::WrongOption;
use crate::signals::Interrupts;

const PASSWORD_VARIABLE: &str = "HAREWIRE_MOCK_PASSWORD";

const DETAILS: &str = "\
It prints the AMQP 0-9-1 URI and then the Stream URI on a line each, and runs until it is
interrupted or, with --control, until its input ends. Everything is kept in memory.

Examples:
  On two free ports
    harewire mock
  On RabbitMQ's own ports
    harewire mock --amqp-port 5672 --stream-port 5552
  As RabbitMQ 4.3
    harewire mock --rabbitmq 4.3
  As a service that other containers know as rabbitmq
    harewire mock --listen 0.0.0.0 --advertise rabbitmq --amqp-port 5672 --user app --vhost orders
  Steered by a test, with a clock that only the test moves
    harewire mock --control --manual-clock";

/// Run a mock broker for tests
#[derive(clap::Args)]
#[command(after_help = format!("Commands of --control:\n{}\n{DETAILS}", control::help()))]
pub(crate) struct Args {
    /// The port for AMQP 0-9-1 [default: a free one]
    #[arg(long, value_name = "PORT")]
    amqp_port: Option<u16>,

    /// The port for the Stream protocol [default: a free one]
    #[arg(long, value_name = "PORT")]
    stream_port: Option<u16>,

    /// The IPv4 or IPv6 address to listen on. 0.0.0.0 and :: stand for all
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    listen: IpAddr,

    /// The host in the URIs, and that Stream clients are sent to [default: the address that they reached]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,

    /// The one user
    #[arg(long, value_name = "NAME", default_value = "guest", value_parser = not_empty)]
    user: String,

    /// Its password. One from the variable is left out of the printed URIs
    #[arg(long, env = PASSWORD_VARIABLE, hide_env_values = true, default_value = "guest")]
    #[arg(allow_hyphen_values = true, value_parser = not_empty)]
    password: String,

    /// The one virtual host
    #[arg(long, value_name = "NAME", default_value = "/", value_parser = virtual_host)]
    vhost: String,

    /// Read commands from standard input, and answer each with a line of JSON
    #[arg(long)]
    control: bool,

    /// Stop the clock, so that only the command `advance` moves it
    #[arg(long, requires = "control")]
    manual_clock: bool,

    /// Confirm the publishes that were read together with one basic.ack, as RabbitMQ does
    #[arg(long)]
    batch_confirms: bool,

    /// The release of RabbitMQ to behave as: 4.2 or 4.3
    #[arg(long, value_name = "VERSION", default_value_t, value_parser = version)]
    rabbitmq: Version,

    /// Deny deprecated features, such as transient queues that are not exclusive [default for 4.3]
    #[arg(long)]
    deny_deprecated: bool,

    /// Permit them [default for 4.2]
    #[arg(long, conflicts_with = "deny_deprecated")]
    permit_deprecated: bool,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let broker = match self.options().start() {
            Err(why) if why.kind() == io::ErrorKind::InvalidInput && self.advertise.is_some() => {
                return Err(WrongOption::new("--advertise", why).into());
            }
            outcome => outcome?,
        };
        if self.control {
            self.print_uris(&broker)?;
            control::serve(&broker, io::stdin().lock(), io::stdout().lock())?;
        } else {
            // The first process of a container gets only the signals that it has asked for.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
            let mut interrupts = runtime.block_on(async { Interrupts::listen() })?;
            self.print_uris(&broker)?;
            runtime.block_on(interrupts.next());
        }
        Ok(ExitCode::SUCCESS)
    }

    fn print_uris(&self, broker: &Broker) -> anyhow::Result<()> {
        // A service's output ends up in logs, and a variable is how a secret is kept out of them.
        let is_secret = env::var(PASSWORD_VARIABLE).is_ok_and(|secret| secret == self.password);
        let [amqp, stream] = [broker.amqp_uri(), broker.stream_uri()]
            .map(|uri| if is_secret { without_password(&uri) } else { uri });
        // One write, so that a reader who wants only the first line cannot break the second.
        let uris = format!("{amqp}\n{stream}\n");
        io::stdout().write_all(uris.as_bytes()).context("cannot print the URIs")
    }

    fn options(&self) -> BrokerBuilder {
        let mut options = Broker::builder()
            .version(self.rabbitmq)
            .listen(self.listen)
            .amqp_port(self.amqp_port.unwrap_or(0))
            .stream_port(self.stream_port.unwrap_or(0))
            .credentials(&self.user, &self.password)
            .virtual_host(&self.vhost);
        if let Some(host) = &self.advertise {
            options = options.advertise(host);
        }
        if self.manual_clock {
            options = options.manual_clock(SystemTime::now());
        }
        if self.batch_confirms {
            options = options.batch_confirms();
        }
        if self.deny_deprecated {
            options = options.deny_deprecated();
        }
        if self.permit_deprecated {
            options = options.permit_deprecated();
        }
        options
    }
}

/// The user and the password are percent-encoded, so the last colon before the `@` separates them.
fn without_password(uri: &str) -> String {
    let (login, place) = uri.split_once('@').unwrap_or_default();
    format!("{}@{place}", login.rsplit_once(':').unwrap_or_default().0)
}

/// Accepts a patch number too, since the patch releases of one series behave alike.
fn version(text: &str) -> Result<Version, String> {
    let series = text.split('.').take(2).collect::<Vec<_>>().join(".");
    let known = Version::ALL.into_iter().find(|version| version.to_string() == series);
    known.ok_or_else(|| format!("expected {}", Version::ALL.map(|v| v.to_string()).join(" or ")))
}

fn address(text: &str) -> Result<IpAddr, &'static str> {
    let bare = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']'));
    bare.unwrap_or(text).parse().map_err(|_| match text.parse::<SocketAddr>() {
        Ok(_) => "leave the port out, and set it with --amqp-port or --stream-port",
        Err(_) => "expected an IP address, such as 127.0.0.1, 0.0.0.0 or ::1",
    })
}

/// An empty value usually comes from an unset variable, and would make every login fail.
fn not_empty(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it cannot be empty") } else { Ok(text.into()) }
}

fn virtual_host(text: &str) -> Result<String, &'static str> {
    if text.len() > 255 { Err("a client can ask for at most 255 bytes") } else { Ok(text.into()) }
}
