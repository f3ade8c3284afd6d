//! Time limits that bytes on the move extend.

use std::time::Duration;

use tokio::time::Instant;

/// How the socket is getting on.
#[derive(Default)]
pub(crate) struct Progress {
    /// How many bytes the transport has ever taken.
    pub(crate) written: u64,
    /// When it last took some after it had made us wait.
    pub(crate) last_slow_write: Option<Instant>,
    /// When the first and the latest bytes of an unfinished message arrived.
    pub(crate) arriving: Option<(Instant, Instant)>,
}

/// The time limit of one operation. The clock is read only if it has to wait.
///
/// A slow link is no fault, so the limit starts again while bytes that the operation is behind are
/// moving: those that were to be written before it, or a message that was arriving when its time
/// first ran out. Other traffic does not count, or a busy connection would wait for ever.
pub(crate) struct Deadline {
    pub(crate) what: &'static str,
    wait: Option<Wait>,
}

struct Wait {
    at: Instant,
    first_at: Instant,
    /// The position in the output that has to be reached, and where it was at the last look.
    target: u64,
    seen: u64,
}

impl Deadline {
    #[inline]
    pub(crate) fn new(what: &'static str) -> Self {
        Self { what, wait: None }
    }

    /// Begins a wait behind the output up to `target`, and gives the time at which to look again.
    pub(crate) fn start(&mut self, timeout: Duration, target: u64, progress: &Progress) -> Instant {
        let wait = self.wait.get_or_insert_with(|| {
            let at = after(timeout);
            Wait { at, first_at: at, target, seen: progress.written }
        });
        wait.target = target;
        wait.at
    }

    /// The time at which to look again, once a wait has begun.
    pub(crate) fn at(&self) -> Option<Instant> {
        self.wait.as_ref().map(|wait| wait.at)
    }

    /// Looks again once that time has come, and gives a later one unless the time is up.
    pub(crate) fn extend(&mut self, timeout: Duration, progress: &Progress) -> Option<Instant> {
        let wait = self.wait.as_mut()?;
        let wrote = progress.last_slow_write.filter(|_| wait.seen < wait.target);
        let read = progress.arriving.filter(|&(since, _)| since <= wait.first_at);
        wait.seen = progress.written;
        wait.at = wrote.max(read.map(|(_, latest)| latest))? + bounded(timeout);
        (wait.at > Instant::now()).then_some(wait.at)
    }
}

/// The time `timeout` from now.
pub(crate) fn after(timeout: Duration) -> Instant {
    Instant::now() + bounded(timeout)
}

/// Any timeout over a year means a year, which an `Instant` can hold.
fn bounded(timeout: Duration) -> Duration {
    timeout.min(Duration::from_secs(365 * 86_400))
}
