//! `harewire insert`.

use std::process::ExitCode;

use harewire_ingest::Writer;

use super::flags::Flags;

const EXAMPLES: &str = "\
Examples:
  One row
    echo '{\"page\":\"/\"}' | harewire insert amqp://localhost --table visits --exchange-name events
  All of a file or none of it, without its header row
    harewire insert amqp://localhost --table pages --exchange-name site --format CSV \\
      --column-names page,time --transactional-channel < pages.csv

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
        self.flags.run(async |settings| {
            #[cfg(unix)]
            check_input()?;
            let mut writer = Writer::open(&settings).await?.on_notice(super::report);
            writer.insert_from(tokio::io::stdin()).await?;
            writer.close().await;
            Ok(())
        })
    }
}

/// `Stdin` reads as empty if it is closed, or not open for reading as under `nohup`.
#[cfg(unix)]
fn check_input() -> anyhow::Result<()> {
    use rustix::fs::{OFlags, fcntl_getfl};

    let mode = fcntl_getfl(std::io::stdin())? & OFlags::ACCMODE;
    let is_open = mode != OFlags::WRONLY && !crate::output::is_closed(std::io::stdin());
    anyhow::ensure!(is_open, "standard input is closed, or not open for reading");
    Ok(())
}
