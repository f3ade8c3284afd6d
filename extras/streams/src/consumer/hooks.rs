//! The application's hooks for a partition that is assigned or revoked.

use std::{error::Error as StdError, sync::Arc};

use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use crate::error::Result;
use crate::{Error, ErrorKind, Start};

/// A partition that a consumer is about to read. See
/// [`on_assigned`](crate::ConsumerBuilder::on_assigned).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Assigned {
    /// The stream or partition.
    pub stream: String,
    /// What the broker has stored under the consumer's name.
    pub stored_offset: Option<u64>,
}

/// A partition that a consumer has stopped reading. See
/// [`on_revoked`](crate::ConsumerBuilder::on_revoked).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Revoked {
    /// The stream or partition.
    pub stream: String,
    /// Whether the subscription is gone already, so that another member may be reading by now.
    pub is_lost: bool,
}

pub(super) type StartResult = Result<Option<Start>, Box<dyn StdError + Send + Sync>>;
pub(super) type Hook<A, T> = Arc<dyn Fn(A) -> BoxFuture<'static, T> + Send + Sync>;

/// Runs a hook as a task, so that a panic does not affect other partitions, and ends it at the
/// deadline.
pub(super) async fn call<A: Send + 'static, T: Send + 'static>(
    name: &str,
    hook: &Hook<A, T>,
    argument: A,
    deadline: Instant,
) -> Result<T> {
    let (mut task, hook) = (JoinSet::new(), hook.clone());
    task.spawn(async move { hook(argument).await });
    match timeout_at(deadline, task.join_next()).await {
        Ok(Some(Ok(value))) => Ok(value),
        Ok(_) => Err(Error::unavailable(format_args!("its {name} hook panicked"))),
        Err(_) => Err(Error::new(ErrorKind::TimedOut, format_args!("its {name} hook timed out"))),
    }
}
