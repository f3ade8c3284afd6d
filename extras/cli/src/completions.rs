//! `harewire completions`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  In ~/.bashrc
    source <(harewire completions bash)
  In ~/.zshrc, after compinit
    source <(harewire completions zsh)
  In ~/.config/fish/config.fish
    harewire completions fish | source";

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The shell to write it for
    shell: Shell,
}

impl Args {
    pub(crate) fn run(self, mut command: clap::Command) -> anyhow::Result<ExitCode> {
        // The generator panics when a write fails, so it gets memory to write to.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "harewire", &mut script);
        match io::stdout().write_all(&script) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}
