//! `harewire mock`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use harewire_mock::Broker;

const DETAILS: &str = "\
It listens on 127.0.0.1 for guest with the password guest, prints the AMQP 0-9-1 URI and then the
Stream URI on a line each, and runs until it is interrupted. Everything is kept in memory.

Examples:
  On two free ports
    harewire mock
  On RabbitMQ's own ports
    harewire mock --amqp-port 5672 --stream-port 5552";

/// Run a mock broker for tests
#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub(crate) struct Args {
    /// The port for AMQP 0-9-1 [default: a free one]
    #[arg(long, value_name = "PORT")]
    amqp_port: Option<u16>,

    /// The port for the Stream protocol [default: a free one]
    #[arg(long, value_name = "PORT")]
    stream_port: Option<u16>,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let broker = Broker::builder()
            .amqp_port(self.amqp_port.unwrap_or(0))
            .stream_port(self.stream_port.unwrap_or(0))
            .start()?;
        // One write, so that a reader who wants only the first line cannot break the second.
        let uris = format!("{}\n{}\n", broker.amqp_uri(), broker.stream_uri());
        io::stdout().write_all(uris.as_bytes()).context("cannot print the URIs")?;
        loop {
            std::thread::park();
        }
    }
}
