//! Timeouts that restart while a slow link is moving bytes.

use std::time::{Duration, Instant};

use crate::io::socket::later;

/// The most that TLS holds back of what it has taken.
const HELD_BY_TLS: u64 = 64 * 1024;

/// How far the socket has come.
#[derive(Default)]
pub(super) struct Progress {
    /// How many bytes the transport has taken, and how many of those it has flushed.
    pub(super) written: u64,
    pub(super) flushed: u64,
    /// When the socket last took bytes after it had made us wait.
    pub(super) last_slow_write: Option<Instant>,
    /// When the first and the latest bytes of an unfinished message arrived.
    pub(super) arriving: Option<(Instant, Instant)>,
}

/// The timeout of one operation.
///
/// A slow link is no fault, so the timeout restarts while bytes that the operation waits behind are
/// moving: those that were to be written before it, or a message that was arriving when its time first
/// ran out. Other traffic does not count, or an operation on a busy connection could wait for ever.
pub(super) struct Deadline {
    pub(super) what: &'static str,
    pub(super) at: Instant,
    first_at: Instant,
    /// The position in the output that has to be reached, and where it was at the last check.
    pub(super) target: u64,
    seen: u64,
}

impl Deadline {
    pub(super) fn new(what: &'static str, at: Instant, target: u64, progress: &Progress) -> Self {
        Self { what, at, first_at: at, target, seen: progress.sent() }
    }

    /// Moves a deadline that has come, and returns false if there is no reason to.
    pub(super) fn extend(&mut self, timeout: Duration, progress: &Progress) -> bool {
        let wrote = progress.last_slow_write.filter(|_| self.seen < self.target);
        let read = progress.arriving.filter(|&(since, _)| since < self.first_at);
        let moved = wrote.max(read.map(|(_, latest)| latest));
        self.seen = progress.sent();
        let at = moved.map(|moved| later(moved, timeout)).filter(|&at| at > self.at);
        self.at = at.unwrap_or(self.at);
        at.is_some()
    }
}

impl Progress {
    /// The position in the output that has certainly reached the socket.
    fn sent(&self) -> u64 {
        self.flushed.max(self.written.saturating_sub(HELD_BY_TLS))
    }
}
