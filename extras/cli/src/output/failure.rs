//! The error of an output.

use std::{fmt, io};

/// Why a batch was not stored.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(super) message: String,
    pub(crate) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Write(io::ErrorKind),
    /// The program exited with this status.
    Exit(i32),
    /// The program could not be run, was killed, or timed out.
    NoStatus,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
