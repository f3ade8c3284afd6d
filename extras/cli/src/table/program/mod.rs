//! A sink that is a program, which is run once for each batch.

mod group;
mod stderr;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::{ExitStatus, Stdio};
use std::{fmt, time::Duration};

use tokio::process::Command;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use self::group::Group;
use self::stderr::Stderr;
use crate::report::say;

/// How long what a program has left running may keep its standard error open.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Program {
    /// Errors never quote the arguments, which may hold a password.
    pub(super) command: Vec<OsString>,
    pub(super) timeout: Duration,
    /// The exit statuses by which it says that the rows are at fault.
    pub(super) bad_rows_statuses: Vec<u8>,
}

#[derive(Debug)]
pub(super) struct Failure {
    message: String,
    pub(super) blames_rows: bool,
}

enum Ending {
    Exited { status: ExitStatus, has_read_all: bool },
    Overdue,
}

impl Program {
    /// Succeeds only if the program has read all that `write` gives, and has exited with 0.
    pub(super) async fn load(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Failure> {
        let (name, mut stderr) = (self.command[0].display(), Stderr::default());
        let ending = self.run(write, &mut stderr).await;
        let what = match &ending {
            Ok(Ending::Exited { status, has_read_all: true }) if status.success() => {
                if let Some(text) = stderr.excerpt() {
                    say(format_args!("{name}: {text}"));
                }
                return Ok(());
            }
            Ok(Ending::Exited { status, .. }) => match status.code() {
                Some(0) => "exited with 0, but did not read all its input".into(),
                Some(code) => format!("exited with {code}"),
                None => format!("was ended by {status}"),
            },
            Ok(Ending::Overdue) => {
                format!("was killed at the --exec-timeout of {:?}", self.timeout)
            }
            Err(error) => format!("cannot be run: {error}"),
        };
        let mut message = format!("{name} {what}");
        message.extend(stderr.excerpt().map(|text| format!(": {text}")));
        let mut blames_rows = ending.is_ok_and(|ending| self.is_refusal(&ending) == Some(true));
        // Many programs have one status for every failure. If it is also given for no rows at all,
        // it says nothing about these.
        if blames_rows {
            let control = self.run(|_| Ok(()), &mut Stderr::default()).await;
            blames_rows = control.is_ok_and(|ending| self.is_refusal(&ending) == Some(false));
            if !blames_rows {
                message.push_str("; it fails with no rows too, so they are not to blame");
            }
        }
        Err(Failure { message, blames_rows })
    }

    /// `None` if the program gave no status.
    fn is_refusal(&self, ending: &Ending) -> Option<bool> {
        let Ending::Exited { status, .. } = ending else { return None };
        let code = status.code()?;
        Some(self.bad_rows_statuses.iter().any(|&listed| code == i32::from(listed)))
    }

    async fn run(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
        stderr: &mut Stderr,
    ) -> io::Result<Ending> {
        timeout(self.timeout, self.run_to_end(write, stderr)).await.unwrap_or(Ok(Ending::Overdue))
    }

    /// Cancelling kills the program.
    async fn run_to_end(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
        stderr: &mut Stderr,
    ) -> io::Result<Ending> {
        let (mut input, mut feed) = io::pipe()?;
        let mut group = Group::start(&feed)?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).kill_on_drop(true);
        command.stdin(input.try_clone()?).stderr(Stdio::piped());
        let mut child = group.spawn(command)?;
        let mut pipe = child.stderr.take().expect("it is piped");

        let mut feeding = spawn_blocking(move || write(&mut feed));
        let (mut is_fed, mut is_silent) = (false, false);
        let status = loop {
            tokio::select! {
                status = child.wait() => break status?,
                () = stderr.read(&mut pipe), if !is_silent => is_silent = true,
                fed = &mut feeding, if !is_fed => {
                    fed??;
                    is_fed = true;
                    // The guard is gone only if the whole group has been killed.
                    group.end_input().ok();
                }
            }
        };
        timeout(LINGER, stderr.read(&mut pipe)).await.ok();
        drop(group);
        // A small batch fits into the pipe, so a write that succeeds does not show that it was read.
        let has_read_all = spawn_blocking(move || input.read(&mut [0])).await?? == 0;
        if has_read_all && !is_fed {
            feeding.await??;
        }
        Ok(Ending::Exited { status, has_read_all })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
