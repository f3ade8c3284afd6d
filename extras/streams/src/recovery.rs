//! Retrying after a partition has failed.

use harewire_codec::stream::ResponseCode;
use harewire_recovery::Backoff;
use tokio::time::Instant;

use crate::cluster::Cluster;
use crate::error::Result;
use crate::state::Listener;
use crate::{Error, ErrorKind, PartitionState};

/// Reports a partition's states, and decides whether and when it tries again.
pub(crate) struct Recovery {
    stream: String,
    listener: Option<Listener>,
    backoff: Backoff,
    /// When to give up, until the first attachment. After that, never.
    opening: Option<Instant>,
    is_attached: bool,
    failures: usize,
}

impl Recovery {
    pub(crate) fn new(cluster: &Cluster, stream: &str, listener: Option<Listener>) -> Self {
        let (backoff, opening) = (Backoff::new(), Some(Instant::now() + cluster.retry_limit()));
        Self { stream: stream.into(), listener, backoff, opening, is_attached: false, failures: 0 }
    }

    /// Returns how many attempts in a row have failed to attach.
    pub(crate) fn failures(&self) -> usize {
        self.failures
    }

    /// Returns whether the partition has yet to attach for the first time.
    pub(crate) fn is_opening(&self) -> bool {
        self.opening.is_some()
    }

    pub(crate) fn handle_attached(&mut self, state: &PartitionState) {
        (self.opening, self.is_attached, self.failures) = (None, true, 0);
        self.backoff.handle_success();
        self.report(state);
    }

    /// Waits until the next attempt is due, or returns the reason why there is none.
    pub(crate) async fn handle_failure(&mut self, error: Error) -> Result<()> {
        let error = error.about(&self.stream);
        let retry = match self.opening {
            Some(deadline) => error.is_transient() && Instant::now() < deadline,
            None if error.kind() == ErrorKind::StreamNotFound => {
                return Err(Error::deleted("it was deleted").about(&self.stream));
            }
            // What worked before may be refused by a node that is starting, or that has yet to
            // let go of our previous subscription.
            None => {
                error.is_transient()
                    || error.is_denied()
                    || error.response_code() == Some(ResponseCode::PRECONDITION_FAILED)
            }
        };
        if !retry {
            return Err(error);
        }
        if !std::mem::take(&mut self.is_attached) {
            self.failures += 1;
        }
        self.report(&PartitionState::Recovering { cause: error });
        self.backoff.wait().await;
        Ok(())
    }

    pub(crate) fn report(&self, state: &PartitionState) {
        tracing::debug!(stream = &*self.stream, ?state);
        if let Some(listener) = &self.listener {
            listener(&self.stream, state);
        }
    }
}
