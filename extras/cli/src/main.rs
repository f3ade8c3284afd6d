//! The `harewire` command.
//!
//! A subcommand is a module with an `Args` that derives `clap::Args` and has a `run`. The
//! comment on `Args` is its help.

// What only the other subcommands use is left unused. The default build finds what nobody uses.
#![cfg_attr(not(feature = "network"), allow(dead_code, unused_imports))]

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

mod completions;
mod decode;
mod escape;
#[cfg(feature = "network")]
mod mock;
#[cfg(feature = "network")]
mod network;
mod offer;
#[cfg(feature = "network")]
mod output;
#[cfg(feature = "network")]
mod proxy;
mod report;
#[cfg(feature = "network")]
mod signals;
#[cfg(feature = "network")]
mod streams;
#[cfg(feature = "network")]
mod table;
mod time;

#[derive(Subcommand)]
enum Command {
    Decode(decode::Args),
    #[cfg(feature = "network")]
    #[command(flatten)]
    Network(Box<network::Command>),
    Completions(completions::Args),
}

const NETWORK_EXAMPLES: &str = "
  Watch the clients that you point at port 5673, with no capture
    harewire proxy amqp://localhost --listen 127.0.0.1:5673
  Start a broker to try the rest on, if none is running
    harewire mock --amqp-port 5672 --stream-port 5552 &
  Write a stream, and read it
    echo hello | harewire produce rabbitmq-stream://localhost events --create
    harewire consume rabbitmq-stream://localhost events --count 1";

fn examples() -> String {
    let network = if cfg!(feature = "network") { NETWORK_EXAMPLES } else { "" };
    format!(
        "\
Examples:
  See what was said on the wire
    harewire decode capture.pcap
    tcpdump -i any -U -w - port 5672 | harewire decode
    echo '08 00 00 00 00 00 00 ce' | harewire decode{network}
  Each command has more examples
    harewire help decode

The exit status is 0 for success, 1 for a failure and 2 for a wrong option."
    )
}

/// Tools for AMQP 0-9-1 and the RabbitMQ Stream protocol
#[derive(Parser)]
#[command(name = "harewire", version, after_help = examples(), max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let outcome = match Cli::try_parse().unwrap_or_else(report::usage_error).command {
        Command::Decode(args) => args.run(),
        #[cfg(feature = "network")]
        Command::Network(command) => command.run(),
        Command::Completions(args) => args.run(Cli::command()),
    };
    outcome.unwrap_or_else(report::failure)
}
