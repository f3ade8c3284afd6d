//! Locks and deadlines.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// Locks `mutex` and ignores poisoning. Callers run the application's code under a lock only before
/// they change anything.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Caps a duration at a year, so that adding it to the time cannot overflow.
pub fn bounded(duration: Duration) -> Duration {
    duration.min(Duration::from_secs(365 * 86_400))
}

/// Sleeps until `deadline`, or for ever if there is none.
pub async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
