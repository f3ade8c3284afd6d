//! `harewire ingest`.

use std::{error::Error, process::ExitCode, sync::Arc};

use anyhow::bail;
use harewire_ingest::{Reader, Rows, Settings};
use tokio::sync::Notify;

use super::emit::{Emit, Emitter};
use super::flags::Flags;
use crate::output::{self, Failure, Output, OutputFlags};
use crate::signals::Interrupts;

const EXAMPLES: &str = "\
Examples:
  Rows as they come
    harewire ingest amqp://localhost --table visits --exchange-name events
  CSV into ClickHouse, acknowledged only once it is there
    harewire ingest amqp://localhost --table pages --exchange-name site --format CSV --emit rows \\
      --exec clickhouse-client --query 'INSERT INTO pages FORMAT CSV'
  Logs from a topic exchange, over four queues, into a file
    harewire ingest amqp://localhost --table logs --exchange-name app --exchange-type topic \\
      --routing-key-list '*.logs' --num-consumers 2 --num-queues 2 --output logs.jsonl
  Only declare the table, so that the broker keeps its messages from now on
    harewire ingest amqp://localhost --table visits --exchange-name events --count 0

The exit status is 0 after --count, --until-empty, Ctrl-C or SIGTERM, 1 after a failure or a second
signal, and 2 for a wrong option.";

/// Read the rows of a table from RabbitMQ, and write them out or give them to a program
///
/// A message is acknowledged only after its rows have been written, so none is lost, and after a
/// crash some may be written twice.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// What each row is written as
    #[arg(long, value_enum, value_name = "FORM", default_value = "json")]
    emit: Emit,

    /// Stop after N rows
    #[arg(long, value_name = "N")]
    count: Option<u64>,

    /// Stop once the queues are drained
    #[arg(long)]
    until_empty: bool,

    #[command(flatten)]
    output: OutputFlags,

    /// Exit statuses, between commas, by which the program says that the rows are bad, and never
    /// that the database is down. The guilty message is found, and follows --on-unparsable
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = clap::value_parser!(u8).range(1..))]
    #[arg(requires = "exec", help_heading = output::HEADING)]
    bad_rows_status: Vec<u8>,

    #[command(flatten)]
    flags: Flags,
}

struct Sink {
    output: Output,
    emitter: Emitter,
    bad_rows_statuses: Vec<u8>,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        self.flags.run(async |settings| ingest(&self, settings).await)
    }
}

async fn ingest(args: &Args, settings: Settings) -> anyhow::Result<()> {
    let mut interrupts = Interrupts::listen()?;
    let (reader, sink) = tokio::select! {
        opened = open(args, settings) => opened?,
        () = interrupts.next() => return Ok(()),
    };
    let shutdown = Notify::new();
    let insisted = async {
        interrupts.next().await;
        shutdown.notify_one();
        interrupts.next().await;
    };
    let write = move |rows| sink.clone().write(rows);
    tokio::select! {
        ended = reader.run(write, shutdown.notified()) => Ok(ended.map(drop)?),
        () = insisted => bail!("stopped at a second signal; what was not acknowledged will come again"),
    }
}

async fn open(args: &Args, mut settings: Settings) -> anyhow::Result<(Reader, Arc<Sink>)> {
    let emitter = Emitter::new(args.emit, &settings)?;
    let output = args.output.open(emitter.framing(), args.count != Some(0)).await?;
    if let Output::Stream(_) = output {
        settings.sink_retries = 0;
    }
    let mut reader = Reader::open(&settings).await?.on_notice(super::report);
    if let Some(count) = args.count {
        reader = reader.max_rows(count);
    }
    if args.until_empty {
        reader = reader.until_empty();
    }
    if !args.bad_rows_status.is_empty() {
        // Only a failure that blames the rows reaches the reader as it is.
        reader = reader.narrow_when(|error| error.is::<Failure>());
    }
    let bad_rows_statuses = args.bad_rows_status.clone();
    Ok((reader, Arc::new(Sink { output, emitter, bad_rows_statuses })))
}

impl Sink {
    async fn write(self: Arc<Self>, rows: Rows) -> Result<(), Box<dyn Error + Send + Sync>> {
        let sink = self.clone();
        let Err(failure) = self.output.write(move |out| sink.emitter.write(&rows, out)).await
        else {
            return Ok(());
        };
        let is_listed = |status| self.bad_rows_statuses.iter().any(|&it| status == i32::from(it));
        if !matches!(failure, Failure::Program { status: Some(status), .. } if is_listed(status)) {
            return Err(failure.to_string().into());
        }
        // Many programs have one status for every failure. If they also exit with it for empty
        // input, it says nothing about these rows.
        match self.output.write(|_| Ok(())).await {
            Err(Failure::Program { status, .. }) if status.is_none_or(is_listed) => {
                Err(format!("{failure}; it fails with no rows too, so they are not to blame")
                    .into())
            }
            _ => Err(failure.into()),
        }
    }
}
