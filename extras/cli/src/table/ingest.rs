//! `harewire ingest`.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::ValueHint;
use harewire_ingest::{Format, Notice, Reader, Rows};

use super::output::Output;
use super::{Flags, say};

const EXAMPLES: &str = "\
Examples:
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
    /// Append to this file, and sync it before each acknowledgement
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,

    /// Stop after this many rows
    #[arg(long, value_name = "N")]
    count: Option<u64>,

    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        super::block_on(self.ingest())
    }

    async fn ingest(self) -> anyhow::Result<()> {
        let mut settings = self.flags.settings()?;
        let output = match self.output.filter(|path| path.as_os_str() != "-") {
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
            Notice::Recovered { .. } => say(notice),
            _ => say(format_args!("warning: {notice}")),
        });
        if let Some(count) = self.count {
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

/// Objects stay as they were sent, so that no number is rounded and no key moves.
fn object_lines(rows: Rows, text: &mut Vec<u8>) -> io::Result<()> {
    for row in rows.iter() {
        if row.contains(&b'\n') || row.contains(&b'\r') {
            // In valid JSON a line break can only be spacing, and so can what is next to it.
            let lines = row.split(|byte| matches!(byte, b'\n' | b'\r'));
            text.extend(lines.flat_map(<[u8]>::trim_ascii));
        } else {
            text.extend_from_slice(row);
        }
        text.push(b'\n');
    }
    Ok(())
}

fn field_lines<T: serde::Serialize>(rows: Vec<Vec<T>>, text: &mut Vec<u8>) -> io::Result<()> {
    for fields in rows {
        serde_json::to_writer(&mut *text, &fields)?;
        text.push(b'\n');
    }
    Ok(())
}

fn raw_lines(rows: Rows, text: &mut Vec<u8>) -> io::Result<()> {
    for row in rows.iter() {
        if let Ok(string) = std::str::from_utf8(row) {
            serde_json::to_writer(&mut *text, string)?;
        } else {
            text.extend_from_slice(br#"{"hex":""#);
            row.iter().try_for_each(|byte| write!(text, "{byte:02x}"))?;
            text.extend_from_slice(br#""}"#);
        }
        text.push(b'\n');
    }
    Ok(())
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
