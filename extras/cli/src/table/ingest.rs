//! `harewire ingest`.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::ValueHint;
use harewire_ingest::{Format, Notice, Reader, Settings};

use super::flags::Flags;
use super::lines::{field_lines, object_lines, raw_lines};
use super::output::Output;
use crate::report::say;

const EXAMPLES: &str = "\
Examples:
  Rows as they come
    harewire ingest amqp://localhost --table visits --exchange-name events
  Logs from a topic exchange, over four queues, into a file
    harewire ingest amqp://localhost --table logs --exchange-name app --exchange-type topic \\
      --routing-key-list '*.logs' --num-consumers 2 --num-queues 2 --output logs.jsonl
  Only declare the table, so that the broker keeps its messages from now on
    harewire ingest amqp://localhost --table visits --exchange-name events --count 0

The exit status is 0 after --count, Ctrl-C or SIGTERM, 1 after a failure, and 2 for a wrong option.";

/// Read the rows of a table from RabbitMQ, and write them as JSON lines
///
/// A message is acknowledged only after its rows have been written, so none is lost, and after a
/// crash some may be written twice. A row of CSV or TSV becomes an array of strings, and a raw row
/// a string.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Append to this file, and sync it before each acknowledgement. One run at a time may have it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,

    /// Stop after N rows
    #[arg(long, value_name = "N")]
    count: Option<u64>,

    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        self.flags.run(async |settings| ingest(settings, self.output, self.count).await)
    }
}

async fn ingest(
    mut settings: Settings,
    path: Option<PathBuf>,
    count: Option<u64>,
) -> anyhow::Result<()> {
    let output = match path.filter(|path| path.as_os_str() != "-") {
        Some(path) => {
            Output::file(&path).with_context(|| format!("cannot open {}", path.display()))?
        }
        None => Output::stdout(),
    };
    if !output.can_retry() {
        settings.sink_retries = 0;
    }
    let output = Arc::new(Mutex::new(output));
    let mut reader = Reader::open(&settings).await?.on_notice(|notice| match notice {
        Notice::Recovered { .. } => say(format_args!("note: {notice}")),
        _ => say(format_args!("warning: {notice}")),
    });
    if let Some(count) = count {
        reader = reader.max_rows(count);
    }
    let shutdown = interrupted()?;
    match settings.format {
        Format::Tsv => {
            let sink =
                move |rows: Vec<Vec<Option<String>>>| write(output.clone(), rows, field_lines);
            reader.run_deserialized(sink, shutdown).await?
        }
        Format::Csv => {
            let sink = move |rows: Vec<Vec<String>>| write(output.clone(), rows, field_lines);
            reader.run_deserialized(sink, shutdown).await?
        }
        format => {
            let lines = if format == Format::JsonEachRow { object_lines } else { raw_lines };
            reader.run(move |rows| write(output.clone(), rows, lines), shutdown).await?
        }
    };
    Ok(())
}

async fn write<B: Send + 'static>(
    output: Arc<Mutex<Output>>,
    batch: B,
    lines: fn(B, &mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    let mut text = Vec::new();
    lines(batch, &mut text)?;
    let append = move || output.lock().unwrap_or_else(PoisonError::into_inner).append(&text);
    tokio::task::spawn_blocking(append).await?
}

/// Listens from now on, and not only once it is polled.
#[cfg(unix)]
fn interrupted() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn interrupted() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or(()) })
}
