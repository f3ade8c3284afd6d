//! The node that the command line or the environment names, and the connection to it.

use std::{collections::HashMap, env, sync::Mutex};

use harewire_streams::client::stream::Options;
use harewire_streams::{Environment, Error, ErrorKind, PartitionState};

use crate::report::{WrongOption, say};

/// A URI in this variable keeps its password out of the process list.
const VARIABLE: &str = "HAREWIRE_STREAM_URI";

#[derive(clap::Args)]
pub(super) struct NodeFlags {
    /// A node: rabbitmq-stream://USER:PASSWORD@HOST:PORT/VHOST [env: HAREWIRE_STREAM_URI]
    uri: Option<String>,
    /// The URI is a load balancer: connect only there, again and again until the wanted node answers
    #[arg(long)]
    load_balancer: bool,
}

impl NodeFlags {
    /// Splits `[URI] STREAM...`: clap takes the first for the URI, whatever it is. Errors quote no
    /// operand, as any may be a mistyped URI with its password.
    pub(super) fn split<'a>(
        &'a self,
        streams: &'a [String],
    ) -> Result<(String, Vec<&'a str>), WrongOption> {
        let mut streams = Vec::from_iter(self.uri.iter().chain(streams).map(String::as_str));
        let uri = match (&streams[..], env::var(VARIABLE).ok().filter(|uri| !uri.is_empty())) {
            ([first, ..], Some(uri)) if !first.contains("://") => uri,
            ([_, _, ..], _) => streams.remove(0).into(),
            ([first], _) if !first.contains("://") => {
                let why = format!("put one before the stream, or set {VARIABLE}");
                return Err(WrongOption::new("URI", why));
            }
            _ => return Err(WrongOption::new("STREAM", "name a stream after the URI")),
        };
        if streams.iter().any(|stream| stream.contains("://")) {
            return Err(WrongOption::new("URI", "pass only one, before the stream"));
        }
        Ok((uri, streams))
    }

    /// Connects, does `work` and closes.
    pub(super) fn run<T>(
        &self,
        uri: &str,
        work: impl AsyncFnOnce(&Environment) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let seed: Options = uri.parse().map_err(|why| WrongOption::new("URI", why))?;
        seed.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
        let builder = Environment::builder().seed(seed);
        let builder = if self.load_balancer { builder.load_balancer(32) } else { builder };
        // The tasks have a thread of their own, so that blocking on a pipe does not stop them.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        runtime.block_on(async {
            let environment = builder.connect().await?;
            let outcome = work(&environment).await;
            environment.close().await;
            outcome
        })
    }
}

/// Fails if `name`, which was not found as a stream, is a super stream.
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
    anyhow::bail!("{name:?} is a super stream, with {} partitions; add --super", partitions.len())
}

/// Reports on standard error when a partition is recovering, once for each cause, and when it is back.
pub(super) fn state_logger() -> impl Fn(&str, &PartitionState) + Send + Sync {
    let warnings = Mutex::new(HashMap::new());
    move |stream, state| {
        let Ok(mut warnings) = warnings.lock() else { return };
        let line = match state {
            PartitionState::Recovering { cause: error, .. } => {
                let line = format!("warning: {error}; trying again");
                if warnings.insert(stream.to_owned(), line.clone()).as_ref() == Some(&line) {
                    return;
                }
                line
            }
            PartitionState::Active { node, .. } if warnings.remove(stream).is_some() => {
                format!("note: stream {stream:?} is back, on {node}")
            }
            _ => return,
        };
        say(line);
    }
}
