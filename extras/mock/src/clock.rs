//! The time by which messages expire and chunks are stamped.

use std::time::{Duration, Instant, SystemTime};

/// Unix milliseconds, or a span in milliseconds.
pub(crate) type Millis = i64;

pub(crate) fn millis(span: Duration) -> Millis {
    span.as_millis().try_into().unwrap_or(Millis::MAX)
}

pub(crate) fn system_time(time: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(time.try_into().unwrap_or(0))
}

/// The end of the year 9999, where the clock stops so that every platform can represent it.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

#[derive(Default)]
pub(crate) struct Clock {
    base: Duration,
    /// When the clock showed `base`, unless it stands still.
    started: Option<Instant>,
}

impl Clock {
    pub(crate) fn new(manual: Option<SystemTime>) -> Self {
        let start = manual.unwrap_or_else(SystemTime::now);
        let base = start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self { base, started: manual.is_none().then(Instant::now) }
    }

    pub(crate) fn now(&self) -> Millis {
        millis(self.reading())
    }

    /// Moves forward by `span`.
    pub(crate) fn skip(&mut self, span: Duration) {
        self.base = self.base.saturating_add(span).min(LATEST);
    }

    /// The real time that has to pass for the clock to show `time`, if it runs.
    pub(crate) fn until(&self, time: Millis) -> Option<Duration> {
        let time = Duration::from_millis(time.try_into().unwrap_or(0));
        self.started.map(|_| time.saturating_sub(self.reading()))
    }

    fn reading(&self) -> Duration {
        let elapsed = self.started.map(|started| started.elapsed()).unwrap_or_default();
        self.base.saturating_add(elapsed).min(LATEST)
    }
}
