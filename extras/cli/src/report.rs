//! What goes to standard error, and the exit status that follows from an error.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::process::ExitCode;

use crate::escape;

/// An argument that only a library can tell is wrong. It exits as those that clap refuses do.
#[derive(Debug)]
pub(crate) struct WrongOption(String);

impl WrongOption {
    pub(crate) fn new(option: impl Display, why: impl Display) -> Self {
        Self(format!("{option}: {why}"))
    }
}

impl Display for WrongOption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongOption {}

pub(crate) fn failure(error: anyhow::Error) -> ExitCode {
    say(format_args!("error: {error:#}"));
    if error.is::<WrongOption>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}

pub(crate) fn say(what: impl Display) {
    // There is nowhere left to report a failure to write this.
    let _ = writeln!(io::stderr(), "{}", escape::controls(&what.to_string()));
}
