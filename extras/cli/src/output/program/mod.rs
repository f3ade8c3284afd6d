//! An output that is a program, which is run once for each batch.

#[cfg(unix)]
mod group;
mod stderr;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::process::Command;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use self::stderr::Stderr;
use super::failure::Failure;
use crate::report::say;

/// How long what a program has left running may keep its standard error open.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Program {
    /// Errors never quote the arguments, which may hold a password.
    pub(super) command: Vec<OsString>,
    pub(super) timeout: Duration,
}

impl Program {
    /// Succeeds only if the program has read all that `write` produces, and has exited with 0.
    pub(super) async fn load(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Failure> {
        let (name, mut stderr) = (self.command[0].display(), Stderr::default());
        let ending = timeout(self.timeout, self.run(write, &mut stderr)).await;
        let (what, status) = match ending {
            Ok(Ok((status, true))) if status.success() => {
                stderr.excerpt().inspect(|text| say(format_args!("{name}: {text}")));
                return Ok(());
            }
            Ok(Ok((status, _))) => match status.code() {
                Some(0) => ("exited with 0, but did not read all its input".into(), Some(0)),
                Some(code) => (format!("exited with {code}"), Some(code)),
                None => (format!("was ended by {status}"), None),
            },
            Ok(Err(error)) => (format!("cannot be run: {error}"), None),
            Err(_) => (format!("was killed at the --exec-timeout of {:?}", self.timeout), None),
        };
        let excerpt = stderr.excerpt().map(|text| format!(": {text}")).unwrap_or_default();
        Err(Failure::Program { message: format!("{name} {what}{excerpt}"), status })
    }

    /// Returns the status, and whether the program has read everything. Cancelling kills it.
    async fn run(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
        stderr: &mut Stderr,
    ) -> io::Result<(ExitStatus, bool)> {
        let (mut input, mut feed) = io::pipe()?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).kill_on_drop(true);
        command.stdin(input.try_clone()?).stderr(Stdio::piped());
        #[cfg(unix)]
        let (group, mut child) = group::Group::spawn(command, &feed)?;
        #[cfg(not(unix))]
        let mut child = { command }.spawn()?;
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
                    #[cfg(unix)]
                    group.end_input().ok();
                }
            }
        };
        timeout(LINGER, stderr.read(&mut pipe)).await.ok();
        #[cfg(unix)]
        drop(group);
        // A small batch fits into the pipe, so a write that succeeds does not show that it was read.
        let has_read_all = spawn_blocking(move || input.read(&mut [0])).await?? == 0;
        if has_read_all && !is_fed {
            feeding.await??;
        }
        Ok((status, has_read_all))
    }
}
