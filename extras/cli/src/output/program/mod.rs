//! An output that is a program, which is run once for each batch.

mod group;
mod stderr;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::process::Command;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use self::group::Group;
use self::stderr::Stderr;
use super::failure::{Cause, Failure};
use crate::report::say;

/// How long what a program has left running may keep its standard error open.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct Program {
    /// Errors never quote the arguments, which may hold a password.
    pub(super) command: Vec<OsString>,
    pub(super) timeout: Duration,
}

enum Ending {
    Exited { status: ExitStatus, has_read_all: bool },
    Overdue,
}

impl Program {
    /// Succeeds only if the program has read all that `write` produces, and has exited with 0.
    pub(super) async fn load(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Failure> {
        let (name, mut stderr) = (self.command[0].display(), Stderr::default());
        let ending = timeout(self.timeout, self.run(write, &mut stderr)).await;
        let ending = ending.unwrap_or(Ok(Ending::Overdue));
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
        let cause = match ending {
            Ok(Ending::Exited { status, .. }) => status.code().map_or(Cause::NoStatus, Cause::Exit),
            _ => Cause::NoStatus,
        };
        Err(Failure { message, cause })
    }

    /// Cancelling kills the program.
    async fn run(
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
