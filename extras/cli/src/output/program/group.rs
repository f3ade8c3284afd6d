//! Keeping a program, and all that it starts, from outliving this process.
//!
//! Outside Unix only the program itself is killed, and only if this process gets the time for it.

use std::io::{self, PipeWriter, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// If this process were killed while feeding a program, that would see its input end in the
/// middle of a row, and store it. So a guard holds the input open until it is told that all has
/// been written, and kills the program as soon as the other end of its own input is gone.
const GUARD: &str = "trap '' HUP INT TERM
    read -r program && read -r _ && exec >&- && read -r _
    kill -s KILL -- \"-$program\"
    kill -s KILL 0";

/// A process group, which is killed when this is dropped. Being apart from ours, it does not
/// get the terminal's Ctrl-C, and can finish its batch.
pub(super) struct Group {
    /// The leader. Until it has been waited for, no other group can have its number.
    guard: Child,
    lifeline: PipeWriter,
    /// Some programs, such as `timeout`, leave for a group of their own, which has this number.
    program: Option<Pid>,
}

impl Group {
    /// Starts `command`, whose input is `feed`.
    pub(super) fn spawn(mut command: Command, feed: &PipeWriter) -> io::Result<(Self, Child)> {
        let (watched, lifeline) = io::pipe()?;
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD]).env_clear().process_group(0);
        let guard = guard.stdin(watched).stdout(feed.try_clone()?).stderr(Stdio::null()).spawn();
        let explain = |error| io::Error::other(format!("/bin/sh is needed to watch it: {error}"));
        let mut group = Self { guard: guard.map_err(explain)?, lifeline, program: None };
        let child = command.process_group(id_of(&group.guard).as_raw_nonzero().get()).spawn()?;
        let id = group.program.insert(id_of(&child));
        group.lifeline.write_all(format!("{}\n", id.as_raw_nonzero()).as_bytes())?;
        Ok((group, child))
    }

    /// Lets the program see the end of its input.
    pub(super) fn end_input(&self) -> io::Result<()> {
        (&self.lifeline).write_all(b"\n")
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        for group in self.program.into_iter().chain([id_of(&self.guard)]) {
            // It fails only if there is no such group, or nothing in it that we may kill.
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}

fn id_of(child: &Child) -> Pid {
    let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    id.expect("it has not been waited for")
}
