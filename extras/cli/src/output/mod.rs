//! Where `ingest` and `consume` write: a program, a named file or standard output.

mod failure;
mod file;
mod program;
mod stream;
mod torn;

use std::ffi::OsString;
use std::io::{self, Write};
use std::{path::PathBuf, sync::Arc, time::Duration};

use clap::ValueHint;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

pub(crate) use self::failure::Failure;
use self::file::NamedFile;
use self::program::Program;
use self::stream::Stream;
#[cfg(unix)]
pub(crate) use self::stream::is_closed;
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
        let path = self.output.clone().filter(|path| path.as_os_str() != "-");
        // A program inherits standard output, and may be one that only passes the rows on.
        #[cfg(unix)]
        if is_acknowledged && path.is_none() && is_closed(io::stdout()) {
            let why = "it is closed or detached, so whatever is written there would be lost; use \
                       --output FILE, or redirect it to /dev/null for writing only";
            return Err(WrongOption::new("standard output", why).into());
        }
        if !self.exec.is_empty() {
            return Ok(Output::Program(Program {
                command: self.exec.clone(),
                timeout: self.exec_timeout,
            }));
        }
        if is_acknowledged && !self.allow_pipe && stream::is_pipe(path.as_deref()) {
            let name = path.map_or("standard output".into(), |path| path.display().to_string());
            let why = "it is a pipe or socket, so whatever its reader fails to store would be lost; \
                       use --exec PROGRAM or --output FILE, or accept the loss with --allow-pipe";
            return Err(WrongOption::new(name, why).into());
        }
        let Some(name) = path.clone().filter(|path| path.is_file() || !path.exists()) else {
            // Only a command that writes to standard output ends with its terminal.
            path.iter().try_for_each(|_| on_hangup(|| {}))?;
            let stream = spawn_blocking(move || Stream::open(path.as_deref(), is_acknowledged));
            return Ok(Output::Stream(Arc::new(stream.await??.into())));
        };
        let file = Arc::new(Mutex::new(NamedFile::new(name, framing)));
        let shared = file.clone();
        let open = move || shared.lock().open();
        let reopen = open.clone();
        // The next batch tries again, and fails the run if it must.
        on_hangup(move || reopen().unwrap_or_else(|error| say(format_args!("warning: {error}"))))?;
        spawn_blocking(open).await??;
        Ok(Output::File(file))
    }
}

#[derive(Clone)]
pub(crate) enum Output {
    Program(Program),
    File(Arc<Mutex<NamedFile>>),
    /// The only one to which a batch cannot be written again after a failure.
    Stream(Arc<Mutex<Stream>>),
}

impl Output {
    /// Writes one batch, and returns once it is as durable as this output can make it. `text` may be
    /// called more than once. Dropping the future kills a program.
    pub(crate) async fn write(
        &self,
        text: impl Fn(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Failure> {
        let written = match self.clone() {
            Self::Program(program) => return program.load(text).await,
            Self::File(file) => spawn_blocking(move || file.lock().append(text)),
            Self::Stream(stream) => spawn_blocking(move || stream.lock().append(text)),
        };
        written.await.unwrap_or_else(|error| Err(error.into())).map_err(Failure::Write)
    }

    pub(crate) fn is_terminal(&self) -> bool {
        matches!(self, Self::Stream(stream) if stream.lock().is_terminal())
    }
}
