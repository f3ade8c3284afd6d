//! The error of an output.

/// Why a batch was not stored.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("cannot write the output: {0}")]
    Write(std::io::Error),
    /// There is no status if the program could not be run, was killed, or timed out.
    #[error("{message}")]
    Program { message: String, status: Option<i32> },
}
