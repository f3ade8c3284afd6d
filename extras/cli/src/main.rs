//! The `harewire` command.
//!
//! A subcommand is a module with an `Args` that derives `clap::Args` and has a `run`. The
//! comment on `Args` is its help.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

mod completions;
mod decode;
mod escape;
mod mock;
mod streams;
mod table;

#[derive(Subcommand)]
enum Command {
    Decode(decode::Args),
    Ingest(table::ingest::Args),
    Insert(table::insert::Args),
    Mock(mock::Args),
    Produce(streams::produce::Args),
    Consume(streams::consume::Args),
    Completions(completions::Args),
}

const EXAMPLES: &str = "\
Examples:
  harewire decode capture.pcap
  tcpdump -i any -U -w - port 5672 | harewire decode
  echo '08 00 00 00 00 00 00 ce' | harewire decode
  harewire help decode";

/// Tools for AMQP 0-9-1 and the RabbitMQ Stream protocol
#[derive(Parser)]
#[command(name = "harewire", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Decode(args) => args.run(),
        Command::Produce(args) => args.run(),
        Command::Consume(args) => args.run(),
        Command::Insert(args) => args.run(),
        Command::Ingest(args) => args.run(),
        Command::Mock(args) => args.run(),
        Command::Completions(args) => args.run(Cli::command()),
    };
    outcome.unwrap_or_else(|error| {
        // There is nowhere left to report a failure to write this.
        let _ = writeln!(io::stderr(), "error: {}", escape::controls(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}
