//! Reporting the state, and retrying after a failure.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use harewire_recovery::{Backoff, lock};

use crate::error::{Error, Result};

/// The state of a session, publisher or consumer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum State {
    /// Connected, with everything restored.
    #[non_exhaustive]
    Active {
        /// The `host:port` of the seed that it is connected to.
        node: String,
    },
    /// A resource alarm has stopped the broker reading from this publisher.
    #[non_exhaustive]
    Blocked {
        /// The resource that is low.
        reason: String,
    },
    /// Trying again. It is reported after the loss and after each failed attempt.
    #[non_exhaustive]
    Recovering {
        /// What happened.
        cause: Error,
        /// The time until the next attempt.
        pause: Duration,
    },
    /// Ended for good.
    #[non_exhaustive]
    Ended {
        /// Why, which may be that it was closed.
        cause: Error,
    },
}

pub(crate) type Listener = Arc<dyn Fn(&State) + Send + Sync>;

/// Retries after the failures of one session, publisher or consumer, and reports its states to the
/// log and its listener.
pub(crate) struct Recovery {
    role: &'static str,
    listener: Option<Listener>,
    latest: Mutex<State>,
    backoff: Mutex<Backoff>,
}

impl Recovery {
    /// The initial state is never seen, since the owner reports `Active` before it is opened.
    pub(crate) fn new(role: &'static str, listener: Option<Listener>) -> Self {
        let latest = Mutex::new(State::Ended { cause: Error::closed(role) });
        Self { role, listener, latest, backoff: Mutex::default() }
    }

    pub(crate) fn state(&self) -> State {
        lock(&self.latest).clone()
    }

    pub(crate) fn report(&self, state: State) {
        match &state {
            State::Recovering { cause, .. } => tracing::warn!(self.role, %cause, "recovering"),
            _ => tracing::debug!(self.role, ?state),
        }
        *lock(&self.latest) = state.clone();
        if let Some(listener) = &self.listener {
            listener(&state);
        }
    }

    /// Makes the next attempt start without a pause.
    pub(crate) fn reset_backoff(&self) {
        *lock(&self.backoff) = Backoff::new();
    }

    /// Repeats `attempt` after a loss, until it succeeds or fails permanently.
    pub(crate) async fn recover<T, F: Future<Output = Result<T>>>(
        &self,
        mut cause: Error,
        mut attempt: impl FnMut(&Error) -> F,
    ) -> Result<T> {
        loop {
            let pause = lock(&self.backoff).next_pause();
            self.report(State::Recovering { cause: cause.clone(), pause });
            // Even a sleep of zero waits for the timer's next millisecond.
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            match attempt(&cause).await {
                Err(error) if error.is_recoverable() => cause = error,
                result => {
                    lock(&self.backoff).handle_success();
                    return result;
                }
            }
        }
    }
}
