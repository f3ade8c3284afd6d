//! Repeating an attempt, and the pauses in between.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use harewire_client::ErrorKind;
use tokio::time::{Instant, sleep};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Pauses that double up to two seconds, with jitter so that clients do not retry in step.
///
/// The first pause is zero, because another node can usually take over at once.
///
/// ```
/// let mut backoff = harewire_recovery::Backoff::new();
/// assert!(backoff.next_pause().is_zero());
/// assert!((0..20).all(|_| (12..=2000).contains(&backoff.next_pause().as_millis())));
/// ```
#[derive(Debug, Default)]
pub struct Backoff {
    /// `None` before the first pause.
    pauses: Option<ExponentialBackoff>,
    succeeded: Option<Instant>,
}

impl Backoff {
    /// Starts at the first pause.
    pub fn new() -> Self {
        Self::default()
    }

    /// Notes that an attempt has succeeded. The pauses start again from zero only if the success
    /// lasts, so that a connection which fails at once is not retried in a tight loop.
    pub fn handle_success(&mut self) {
        self.succeeded.get_or_insert_with(Instant::now);
    }

    /// Returns how long to wait after a failure.
    pub fn next_pause(&mut self) -> Duration {
        let has_lasted = self.succeeded.take().is_some_and(|at| at.elapsed() > LONGEST_PAUSE);
        match &mut self.pauses {
            Some(pauses) if !has_lasted => pauses.next().unwrap_or(LONGEST_PAUSE),
            pauses => {
                // The jitter may double a pause.
                let builder = ExponentialBuilder::new()
                    .with_min_delay(Duration::from_micros(12_500))
                    .with_max_delay(LONGEST_PAUSE / 2)
                    .with_jitter()
                    .without_max_times();
                *pauses = Some(builder.build());
                Duration::ZERO
            }
        }
    }

    /// Sleeps for the next pause.
    pub async fn wait(&mut self) {
        sleep(self.next_pause()).await;
    }
}

/// Repeats `attempt` for up to `limit`, while it fails with errors for which `is_retryable` holds.
pub async fn retry<T, E, F: Future<Output = Result<T, E>>>(
    limit: Duration,
    is_retryable: impl Fn(&E) -> bool,
    mut attempt: impl FnMut() -> F,
) -> Result<T, E> {
    let (deadline, mut backoff) = (Instant::now() + limit, Backoff::new());
    loop {
        match attempt().await {
            Err(error) if is_retryable(&error) && Instant::now() < deadline => {}
            result => return result,
        }
        backoff.wait().await;
    }
}

/// Returns whether a broker refused the connection. A node that is starting can refuse a client
/// that it will accept later.
pub fn is_denied(error: &harewire_client::Error) -> bool {
    use ErrorKind::{LoginRefused, Tls, VirtualHostRefused, WrongProtocol};
    matches!(error.kind(), LoginRefused | VirtualHostRefused | Tls | WrongProtocol)
}
