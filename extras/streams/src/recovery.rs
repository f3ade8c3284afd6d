//! What follows from a partition's failure.

use std::iter::{Chain, Once, once};
use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use harewire_codec::stream::ResponseCode;
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::error::Result;
use crate::state::Listener;
use crate::{Error, ErrorKind, PartitionState};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

type Pauses = Chain<Once<Duration>, <ExponentialBuilder as BackoffBuilder>::Backoff>;

/// The pauses between attempts, without end. The first is none, because most faults are a leader
/// that has moved already. The jitter, which may double a pause, keeps partitions out of step.
pub(crate) fn pauses() -> Pauses {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_micros(12_500))
        .with_max_delay(LONGEST_PAUSE / 2)
        .with_jitter()
        .without_max_times();
    once(Duration::ZERO).chain(backoff.build())
}

/// Sleeps for the next of `pauses`.
pub(crate) async fn pause(pauses: &mut Pauses) {
    sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
}

/// Reports a partition's states, and decides whether and when it tries again.
pub(crate) struct Recovery {
    stream: Arc<str>,
    listener: Option<Listener>,
    pauses: Pauses,
    /// When to give up, until the first attachment. After that, never.
    opening: Option<Instant>,
    attached: Option<Instant>,
    failures: usize,
}

impl Recovery {
    pub(crate) fn new(cluster: &Cluster, stream: Arc<str>, listener: Option<Listener>) -> Self {
        let (pauses, opening) = (pauses(), Some(cluster.deadline()));
        Self { stream, listener, pauses, opening, attached: None, failures: 0 }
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
            // An attachment that fails at once does not earn a quick retry, or the two would spin.
            Some(since) if since.elapsed() > LONGEST_PAUSE => self.pauses = pauses(),
            Some(_) => {}
            None => self.failures += 1,
        }
        self.report(&PartitionState::Recovering { cause: error });
        pause(&mut self.pauses).await;
        Ok(())
    }

    pub(crate) fn report(&self, state: &PartitionState) {
        tracing::debug!(stream = &*self.stream, ?state);
        if let Some(listener) = &self.listener {
            listener(&self.stream, state);
        }
    }
}
