//! What a consumer takes from one connection to the next.

use super::run::{Run, Stage};
use crate::format::Splitter;

pub(super) struct Worker<S> {
    pub(super) sink: S,
    pub(super) splitter: Splitter,
    /// Since the last batch that the sink took.
    pub(super) sink_failures: u32,
    /// Whether its latest connection got as far as acknowledging a batch.
    pub(super) has_acknowledged: bool,
    /// Rows that count towards the limit and that the sink failed to take. The other consumers have
    /// ended at that limit, so this one goes on until it has made them up.
    owed: usize,
}

impl<S> Worker<S> {
    pub(super) fn new(run: &Run, sink: S) -> Self {
        let splitter = Splitter::for_messages(&run.topology.settings);
        Self { sink, splitter, sink_failures: 0, has_acknowledged: false, owed: 0 }
    }

    /// Completes when this consumer is to stop.
    pub(super) fn stopped<'r>(&self, run: &'r Run) -> impl Future<Output = ()> + use<'r, S> {
        run.reached(if self.owed > 0 { Stage::Stopping } else { Stage::Full })
    }

    /// Claims up to `rows` for a batch. Gives how many it got, and whether any are left.
    #[inline]
    pub(super) fn claim(&mut self, run: &Run, rows: usize) -> (usize, bool) {
        if self.owed == 0 {
            return run.claim(rows);
        }
        let claimed = rows.min(self.owed);
        self.owed -= claimed;
        (claimed, self.owed > 0)
    }

    /// Gives back a claim on rows that were not written.
    pub(super) fn release(&mut self, run: &Run, rows: usize) {
        if !run.release(rows) {
            self.owed += rows;
        }
    }
}
