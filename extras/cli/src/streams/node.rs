//! The node that the command line or the environment names, and the connection to it.

use std::env;

use harewire_streams::{Environment, Error, ErrorKind};

use crate::report::WrongOption;

/// It keeps a password out of the process list.
const VARIABLE: &str = "HAREWIRE_STREAM_URI";

/// Splits `[URI] STREAM...`: clap takes the first for the URI, whatever it is. Errors quote no
/// operand, as any may be a mistyped URI with its password.
pub(super) fn split<'a>(
    operands: impl Iterator<Item = &'a String>,
) -> Result<(String, Vec<&'a str>), WrongOption> {
    let operands: Vec<_> = operands.map(String::as_str).collect();
    let from_environment = env::var(VARIABLE).ok().filter(|uri| !uri.is_empty());
    match (&operands[..], from_environment) {
        ([uri], _) if uri.contains("://") => {
            Err(WrongOption::new("STREAM", "name a stream after the URI"))
        }
        ([first, ..], Some(uri)) if !first.contains("://") => Ok((uri, operands)),
        ([uri, streams @ ..], _) if !streams.is_empty() => Ok((uri.to_string(), streams.to_vec())),
        ([], _) => Err(WrongOption::new("STREAM", "name a stream")),
        _ => Err(WrongOption::new("URI", format!("give one before the stream, or set {VARIABLE}"))),
    }
}

/// Fails if a name that is no stream's is a super stream's.
pub(super) async fn refuse_super_stream(
    environment: &Environment,
    name: &str,
) -> anyhow::Result<()> {
    let is_missing = |error: &Error| error.kind() == ErrorKind::StreamNotFound;
    let partitions = match environment.partitions(name).await {
        Err(error) if is_missing(&error) => return Ok(()),
        partitions => partitions?,
    };
    // The broker lists the queues of any exchange as its partitions.
    if environment.stats(&partitions[0]).await.as_ref().is_err_and(is_missing) {
        return Ok(());
    }
    anyhow::bail!("{name:?} is a super stream, with {} partitions; give --super", partitions.len())
}

/// Connects, does `work` and closes.
pub(super) fn run<T>(
    uri: &str,
    work: impl AsyncFnOnce(&Environment) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let seed = uri.parse().map_err(|why| WrongOption::new("URI", why))?;
    // The connections have a thread of their own, so that blocking on a pipe stops no heartbeat.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    runtime.block_on(async {
        let environment = Environment::builder().seed(seed).connect().await?;
        let outcome = work(&environment).await;
        environment.close().await;
        outcome
    })
}
