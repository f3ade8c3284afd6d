//! Small tools for waiting.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

/// The application's code runs under a lock only before anything is changed, so poison is ignored.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes a duration safe to add to the time: anything over a year means a year.
pub(crate) fn bounded(duration: Duration) -> Duration {
    duration.min(Duration::from_secs(365 * 86_400))
}

/// Sleeps until `deadline`, or for ever if there is none.
pub(crate) async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// A value that is set once and that any number of tasks can wait for.
#[derive(Debug)]
pub(crate) struct Latch<T> {
    value: OnceLock<T>,
    set: Notify,
}

impl<T> Latch<T> {
    pub(crate) fn new() -> Self {
        Self { value: OnceLock::new(), set: Notify::new() }
    }

    /// Only the first value counts.
    pub(crate) fn set(&self, value: T) {
        if self.value.set(value).is_ok() {
            self.set.notify_waiters();
        }
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.value.get()
    }

    pub(crate) async fn wait(&self) -> &T {
        loop {
            let set = self.set.notified();
            match self.get() {
                Some(value) => return value,
                None => set.await,
            }
        }
    }
}

/// Pauses between attempts: none at first, then doubling, with jitter.
#[derive(Default)]
pub(crate) struct Backoff(Duration);

impl Backoff {
    const LEAST: Duration = Duration::from_millis(25);
    pub(crate) const MOST: Duration = Duration::from_secs(2);

    pub(crate) async fn pause(&mut self) {
        let percent = 50 + (RandomState::new().hash_one(()) % 51) as u32;
        sleep(self.0 * percent / 100).await;
        self.0 = (self.0 * 2).clamp(Self::LEAST, Self::MOST);
    }
}
