//! Keeping a program, and all that it starts, from outliving this process.

#[cfg(not(unix))]
pub(super) use self::other::Group;
#[cfg(unix)]
pub(super) use self::unix::Group;

#[cfg(unix)]
mod unix {
    use std::io::{self, PipeWriter, Write};
    use std::process::Stdio;

    use rustix::process::{Pid, Signal, kill_process_group};
    use tokio::process::{Child, Command};

    /// If this process were killed while feeding a program, that would see its input end in the
    /// middle of a row, and store it. So a guard holds the input open until a line tells it that all
    /// has been written, and kills the group as soon as the other end of its own input is gone.
    const GUARD: &str = "trap '' HUP INT TERM; read -r _ && exec >&- && read -r _; kill -s KILL 0";

    /// A process group, which is killed when this is dropped. Being apart from ours, it does not
    /// get the terminal's Ctrl-C, and can finish its batch.
    pub(crate) struct Group {
        /// The leader. Until it has been waited for, no other group can have its number.
        guard: Child,
        lifeline: PipeWriter,
    }

    impl Group {
        /// `feed` is the program's input.
        pub(crate) fn start(feed: &PipeWriter) -> io::Result<Self> {
            let (watched, lifeline) = io::pipe()?;
            let mut guard = Command::new("/bin/sh");
            guard.args(["-c", GUARD]).env_clear().process_group(0);
            let guard =
                guard.stdin(watched).stdout(feed.try_clone()?).stderr(Stdio::null()).spawn();
            let explain =
                |error| io::Error::other(format!("/bin/sh is needed to watch it: {error}"));
            Ok(Self { guard: guard.map_err(explain)?, lifeline })
        }

        pub(crate) fn spawn(&self, mut command: Command) -> io::Result<Child> {
            command.process_group(self.id().as_raw_nonzero().get()).spawn()
        }

        /// Lets the program see the end of its input.
        pub(crate) fn end_input(&self) -> io::Result<()> {
            (&self.lifeline).write_all(b"\n")
        }

        fn id(&self) -> Pid {
            let id = self.guard.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            id.expect("the guard is never waited for here")
        }
    }

    impl Drop for Group {
        fn drop(&mut self) {
            // It fails only if no process is left that we may kill.
            kill_process_group(self.id(), Signal::KILL).ok();
        }
    }
}

/// Here only the program itself is killed, and only if this process gets the time for it.
#[cfg(not(unix))]
mod other {
    use std::io::{self, PipeWriter};

    use tokio::process::{Child, Command};

    pub(crate) struct Group;

    impl Group {
        pub(crate) fn start(_: &PipeWriter) -> io::Result<Self> {
            Ok(Self)
        }

        pub(crate) fn spawn(&self, mut command: Command) -> io::Result<Child> {
            command.spawn()
        }

        pub(crate) fn end_input(&self) -> io::Result<()> {
            Ok(())
        }
    }
}
