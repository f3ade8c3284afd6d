//! Where `ingest` and `consume` write: a program, a named file or standard output.

mod destination;
mod failure;
mod file;
mod program;
mod stream;
mod torn;

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{path::PathBuf, time::Duration};

use clap::ValueHint;
use tokio::task::spawn_blocking;

use self::destination::Destination;
pub(crate) use self::failure::{Cause, Failure};
use self::program::Program;
pub(crate) use self::torn::Framing;
use crate::report::{WrongOption, say};
use crate::signals::on_hangup;

pub(crate) const HEADING: &str = "Output";

#[derive(clap::Args)]
pub(crate) struct OutputFlags {
    /// Append to this file, and sync it after each batch. One run at a time may use it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = HEADING)]
    output: Option<PathBuf>,

    /// Run this with each batch as its input. The batch counts as stored if it reads it all and
    /// exits with 0. It takes the rest of the command line, which no shell reads again
    #[arg(long, value_names = ["PROGRAM", "ARG"], num_args = 1.., allow_hyphen_values = true)]
    #[arg(conflicts_with = "output", help_heading = HEADING)]
    exec: Vec<OsString>,

    /// Kill the program, and count that as a failure, after this long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = crate::time::parse)]
    #[arg(requires = "exec", help_heading = HEADING)]
    exec_timeout: Duration,

    /// Write to a pipe or socket, and accept losing whatever its reader fails to store
    #[arg(long, help_heading = HEADING)]
    allow_pipe: bool,
}

impl OutputFlags {
    /// Opens the output. `is_acknowledged` means that the broker will not send again what has been
    /// written: then standard output is synced if it is a file, and refused if it is a pipe or closed.
    pub(crate) async fn open(
        &self,
        framing: Framing,
        is_acknowledged: bool,
    ) -> anyhow::Result<Output> {
        if !self.exec.is_empty() {
            let program = Program { command: self.exec.clone(), timeout: self.exec_timeout };
            return Ok(Output::Program(Arc::new(program)));
        }
        let path = self.output.clone().filter(|path| path.as_os_str() != "-");
        if is_acknowledged && !self.allow_pipe && stream::is_pipe(path.as_deref()) {
            let name = path.map_or("standard output".into(), |path| path.display().to_string());
            let why = "it is a pipe or socket, so whatever its reader fails to store would be lost; \
                       use --exec PROGRAM or --output FILE, or accept the loss with --allow-pipe";
            return Err(WrongOption::new(name, why).into());
        }
        if is_acknowledged && path.is_none() && stream::is_stdout_closed() {
            let why = "it is closed or detached, so everything would be lost; use --exec PROGRAM or \
                       --output FILE, or discard it all with --output /dev/null";
            return Err(WrongOption::new("standard output", why).into());
        }
        let opened = Arc::new(OnceLock::new());
        // Without a file there is nothing to reopen, and a closed terminal should end the command.
        if path.is_some() {
            let opened = opened.clone();
            on_hangup(move || {
                // The next batch tries again, and fails the run if it must.
                if let Some(Err(error)) = opened.get().map(|it: &Shared| lock(it).reopen()) {
                    say(format_args!("warning: {error}"));
                }
            })?;
        }
        let open = move || Destination::open(path.as_deref(), framing, is_acknowledged);
        let destination = Arc::new(Mutex::new(spawn_blocking(open).await??));
        Ok(Output::Destination(opened.get_or_init(|| destination).clone()))
    }
}

type Shared = Arc<Mutex<Destination>>;

#[derive(Clone)]
pub(crate) enum Output {
    Program(Arc<Program>),
    Destination(Shared),
}

impl Output {
    /// Writes one batch, and returns once it is as durable as this output can make it. `text` may be
    /// called more than once. Dropping the future kills a program.
    pub(crate) async fn write(
        &self,
        text: impl Fn(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Failure> {
        match self.clone() {
            Self::Program(program) => program.load(text).await,
            Self::Destination(destination) => {
                let written = spawn_blocking(move || lock(&destination).append(text)).await;
                written.unwrap_or_else(|error| Err(error.into())).map_err(|error| Failure {
                    message: format!("cannot write the output: {error}"),
                    cause: Cause::Write(error.kind()),
                })
            }
        }
    }

    /// Whether a batch may be written again after a failure.
    pub(crate) fn can_retry(&self) -> bool {
        match self {
            Self::Program(_) => true,
            Self::Destination(destination) => matches!(*lock(destination), Destination::File(_)),
        }
    }

    pub(crate) fn is_terminal(&self) -> bool {
        matches!(self, Self::Destination(destination) if lock(destination).is_terminal())
    }
}

fn lock(destination: &Shared) -> MutexGuard<'_, Destination> {
    destination.lock().unwrap_or_else(PoisonError::into_inner)
}
