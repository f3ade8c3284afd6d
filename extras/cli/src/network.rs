//! The subcommands of the feature `network`: those that open sockets.

use std::process::ExitCode;

use crate::{mock, proxy, streams, table};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Proxy(proxy::Args),
    Produce(streams::produce::Args),
    Consume(streams::consume::Args),
    Insert(table::insert::Args),
    Ingest(table::ingest::Args),
    Mock(mock::Args),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Proxy(args) => args.run(),
            Self::Produce(args) => args.run(),
            Self::Consume(args) => args.run(),
            Self::Insert(args) => args.run(),
            Self::Ingest(args) => args.run(),
            Self::Mock(args) => args.run(),
        }
    }
}
