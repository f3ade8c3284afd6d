//! What follows from a partition's failure.

use std::sync::Arc;

use harewire_codec::stream::ResponseCode;
use tokio::time::Instant;

use crate::cluster::Cluster;
use crate::error::Result;
use crate::state::Listener;
use crate::sync::Backoff;
use crate::{Error, ErrorKind, PartitionState};

/// Reports a partition's states, and decides whether and when it tries again.
pub(crate) struct Recovery {
    stream: Arc<str>,
    listener: Option<Listener>,
    backoff: Backoff,
    /// When to give up, until the first attachment. After that, never.
    opening: Option<Instant>,
    attached: Option<Instant>,
    failures: usize,
}

impl Recovery {
    pub(crate) fn new(cluster: &Cluster, stream: Arc<str>, listener: Option<Listener>) -> Self {
        let (backoff, opening) = (Backoff::default(), Some(cluster.deadline()));
        Self { stream, listener, backoff, opening, attached: None, failures: 0 }
    }

    /// How many attempts in a row have failed to attach.
    pub(crate) fn failures(&self) -> usize {
        self.failures
    }

    /// Whether the partition has yet to attach for the first time.
    pub(crate) fn is_opening(&self) -> bool {
        self.opening.is_some()
    }

    pub(crate) fn handle_attached(&mut self, state: &PartitionState) {
        (self.opening, self.failures) = (None, 0);
        self.attached.get_or_insert_with(Instant::now);
        self.report(state);
    }

    /// Waits until the next attempt is due, or gives the reason why there is none.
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
        match self.attached.take() {
            Some(since) if since.elapsed() > Backoff::MOST => self.backoff = Backoff::default(),
            Some(_) => {}
            None => self.failures += 1,
        }
        self.report(&PartitionState::Recovering { cause: error });
        self.backoff.pause().await;
        Ok(())
    }

    pub(crate) fn report(&self, state: &PartitionState) {
        tracing::debug!(stream = &*self.stream, ?state);
        if let Some(listener) = &self.listener {
            listener(&self.stream, state);
        }
    }
}
