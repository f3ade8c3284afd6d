//! What goes to standard error, and the exit status that follows from an error.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::escape;

/// An invalid argument that is detected after parsing. It exits with 2, as clap's errors do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct WrongOption(String);

impl WrongOption {
    pub(crate) fn new(option: impl Display, why: impl Display) -> Self {
        Self(format!("{option}: {why}"))
    }
}

pub(crate) fn failure(error: anyhow::Error) -> ExitCode {
    say(format_args!("error: {error:#}"));
    if error.is::<WrongOption>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}

/// Exits as clap does, but without the login of any URI that its message quotes.
pub(crate) fn usage_error<T>(error: clap::Error) -> T {
    let mut message = error.to_string();
    for argument in std::env::args_os().skip(1) {
        let argument = argument.to_string_lossy();
        let rest = argument.split_once("://").map_or(&*argument, |(_, rest)| rest);
        if let Some((login, _)) = rest.rsplit_once('@').filter(|(login, _)| login.contains(':')) {
            message = message.replace(login, "<redacted>");
        }
    }
    if message == error.to_string() {
        error.exit();
    }
    message.lines().for_each(say);
    std::process::exit(error.exit_code())
}

pub(crate) fn say(what: impl Display) {
    // There is nowhere left to report a failure to write this.
    let _ = writeln!(io::stderr(), "{}", escape::controls(&what.to_string()));
}
