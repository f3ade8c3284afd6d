//! `harewire insert`.

use std::process::ExitCode;

use harewire_ingest::Writer;

use super::Flags;

const EXAMPLES: &str = "\
Examples:
  echo '{\"page\":\"/\"}' | harewire insert amqp://localhost --table visits --exchange-name events
  All of a file or none of it, without its header row
    harewire insert amqp://localhost --table visits --exchange-name events --format CSV \\
      --column-names page,time --transactional-channel < visits.csv

The exit status is 0 once the broker has every row, 1 if not, and 2 for a wrong option.";

/// Publish the rows of standard input to one table
///
/// Rows are checked against the format, packed into persistent messages and spread over the
/// table's queues. Other tables on the same exchange do not get them.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        super::block_on(async {
            let mut writer = Writer::open(&self.flags.settings()?).await?;
            writer.insert_from(tokio::io::stdin()).await?;
            writer.close().await;
            Ok(())
        })
    }
}
