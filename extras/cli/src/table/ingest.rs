//! `harewire ingest`.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{error::Error, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::bail;
use clap::ValueHint;
use harewire_ingest::{Reader, Rows, Settings};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use super::emit::{Emit, Emitter};
use super::flags::Flags;
use super::output::Output;
use super::program::{Failure, Program};
use crate::report::say;
use crate::signals::{Interrupts, on_hangup};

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

const PROGRAM: &str = "A program as the sink";

/// Read the rows of a table from RabbitMQ, and write them out or give them to a program
///
/// A message is acknowledged only after its rows have been written, so none is lost, and after a
/// crash some may be written twice.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    options: Options,

    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args)]
struct Options {
    /// Append to this file, and sync it before each acknowledgement. One run at a time may have it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,

    /// What each row is written as
    #[arg(long, value_enum, value_name = "FORM", default_value = "json")]
    emit: Emit,

    /// Stop after N rows
    #[arg(long, value_name = "N")]
    count: Option<u64>,

    /// Stop once the queues are drained
    #[arg(long)]
    until_empty: bool,

    /// Run this for each batch, with the rows as its input, and acknowledge them if it reads them
    /// all and exits with 0. It takes the rest of the command line, which no shell reads again
    #[arg(long, value_names = ["PROGRAM", "ARG"], num_args = 1.., allow_hyphen_values = true)]
    #[arg(conflicts_with = "output", help_heading = PROGRAM)]
    exec: Vec<OsString>,

    /// Kill the program, and count that as a failure, after this long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = crate::time::parse)]
    #[arg(requires = "exec", help_heading = PROGRAM)]
    exec_timeout: Duration,

    /// Exit statuses, between commas, by which the program says that the rows are bad, and never
    /// that the database is down. The guilty message is found, and follows --on-unparsable
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = clap::value_parser!(u8).range(1..))]
    #[arg(requires = "exec", help_heading = PROGRAM)]
    bad_rows_status: Vec<u8>,
}

#[derive(Clone)]
enum Sink {
    Output(Arc<Mutex<Output>>),
    Program(Arc<Program>),
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        self.flags.run(async |settings| ingest(self.options, settings).await)
    }
}

async fn ingest(options: Options, settings: Settings) -> anyhow::Result<()> {
    let mut interrupts = Interrupts::listen()?;
    let emitter = Arc::new(Emitter::new(options.emit, &settings)?);
    let (reader, sink) = tokio::select! {
        opened = options.open(settings, &emitter) => opened?,
        () = interrupts.next() => return Ok(()),
    };
    let shutdown = Notify::new();
    let insisted = async {
        interrupts.next().await;
        shutdown.notify_one();
        interrupts.next().await;
    };
    let write = move |rows| sink.clone().write(rows, emitter.clone());
    tokio::select! {
        ended = reader.run(write, shutdown.notified()) => Ok(ended.map(drop)?),
        () = insisted => bail!("stopped at a second signal; what was not acknowledged will come again"),
    }
}

impl Options {
    async fn open(
        self,
        mut settings: Settings,
        emitter: &Emitter,
    ) -> anyhow::Result<(Reader, Sink)> {
        let narrows = !self.bad_rows_status.is_empty();
        let path = self.output.filter(|path| path.as_os_str() != "-");
        // A program has our standard output too, and may pass the rows on to it.
        if path.is_none() {
            super::stdio::check_output()?;
        }
        let sink = if self.exec.is_empty() {
            let output = open_output(path, emitter).await?;
            if !output.lock().unwrap_or_else(PoisonError::into_inner).can_retry() {
                settings.sink_retries = 0;
            }
            Sink::Output(output)
        } else {
            Sink::Program(Arc::new(Program {
                command: self.exec,
                timeout: self.exec_timeout,
                bad_rows_statuses: self.bad_rows_status,
            }))
        };
        let mut reader = Reader::open(&settings).await?.on_notice(super::report);
        if let Some(count) = self.count {
            reader = reader.max_rows(count);
        }
        if self.until_empty {
            reader = reader.until_empty();
        }
        if narrows {
            reader = reader.narrow_when(|error| {
                error.downcast_ref().is_some_and(|it: &Failure| it.blames_rows)
            });
        }
        Ok((reader, sink))
    }
}

async fn open_output(
    path: Option<PathBuf>,
    emitter: &Emitter,
) -> anyhow::Result<Arc<Mutex<Output>>> {
    let framing = emitter.framing();
    let opened = Arc::new(OnceLock::<Arc<Mutex<Output>>>::new());
    // Without a file there is nothing to open again, and a closed terminal ends the command.
    if path.is_some() {
        let opened = opened.clone();
        on_hangup(move || {
            let Some(output) = opened.get() else { return };
            // The next batch tries again, and fails the run if it must.
            if let Err(error) = output.lock().unwrap_or_else(PoisonError::into_inner).reopen() {
                say(format_args!("warning: {error}"));
            }
        })?;
    }
    let output = spawn_blocking(move || Output::open(path.as_deref(), framing)).await??;
    Ok(opened.get_or_init(|| Arc::new(Mutex::new(output))).clone())
}

impl Sink {
    async fn write(
        self,
        rows: Rows,
        emitter: Arc<Emitter>,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        match self {
            Self::Program(program) => {
                Ok(program.load(move |out| emitter.write(&rows, out)).await?)
            }
            Self::Output(output) => {
                let append = move || {
                    let mut output = output.lock().unwrap_or_else(PoisonError::into_inner);
                    output.append(|out| emitter.write(&rows, out))
                };
                Ok(spawn_blocking(append).await??)
            }
        }
    }
}
