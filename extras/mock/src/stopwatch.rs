//! The time for a connection's heartbeats and timeouts. Like the client's, it is real time.

use std::time::Duration;

/// A clock that stops at each deadline until it is read.
///
/// A pause such as a debugger's has probably also stopped a client in the same process, so it must
/// not count towards that client's heartbeat timeout.
#[derive(Default)]
pub(crate) struct Stopwatch {
    shown: Duration,
    skipped: Duration,
    deadline: Option<Duration>,
}

impl Stopwatch {
    /// Returns the connection's time, when `elapsed` has really passed since its start.
    pub(crate) fn read(&mut self, elapsed: Duration) -> Duration {
        let time = elapsed - self.skipped;
        self.shown = self.deadline.map_or(time, |deadline| time.min(deadline)).max(self.shown);
        self.skipped += time - self.shown;
        self.shown
    }

    /// Returns the time that is left until `deadline`.
    pub(crate) fn stop_at(&mut self, deadline: Option<Duration>) -> Duration {
        self.deadline = deadline;
        deadline.map_or(Duration::MAX, |deadline| deadline.saturating_sub(self.shown))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_of_the_process_counts_only_up_to_the_next_deadline() {
        let (mut watch, seconds) = (Stopwatch::default(), Duration::from_secs);
        assert_eq!(watch.read(seconds(1)), seconds(1));
        assert_eq!(watch.stop_at(Some(seconds(3))), seconds(2));
        assert_eq!(watch.read(seconds(600)), seconds(3));
        assert_eq!(watch.stop_at(Some(Duration::ZERO)), Duration::ZERO);
        assert_eq!(watch.read(seconds(601)), seconds(3));
        assert_eq!(watch.stop_at(None), Duration::MAX);
        assert_eq!(watch.read(seconds(605)), seconds(7));
    }
}
