//! The times of F6's calls. A process does one job, so they are the process's, like its CPU time.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::job::Job;

static TAKEN: OnceLock<Vec<Duration>> = OnceLock::new();

/// Times the turns of a loop.
pub(crate) struct RoundTrips {
    marks: Vec<Instant>,
    calls: usize,
}

impl RoundTrips {
    pub(crate) fn new(job: &Job) -> Self {
        let calls = job.messages as usize;
        Self { marks: Vec::with_capacity(calls + 1), calls }
    }

    /// Notes the time, and says whether to make another call.
    pub(crate) fn is_call_due(&mut self) -> bool {
        self.marks.push(Instant::now());
        let is_due = self.marks.len() <= self.calls;
        if !is_due {
            TAKEN.get_or_init(|| self.marks.windows(2).map(|pair| pair[1] - pair[0]).collect());
        }
        is_due
    }
}

/// The median and the 99th percentile, if there were calls.
pub(crate) fn percentiles() -> Option<[Duration; 2]> {
    let mut times = TAKEN.get()?.clone();
    times.sort_unstable();
    Some([50, 99].map(|percent| times[times.len() * percent / 100]))
}
