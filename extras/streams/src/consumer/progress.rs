//! What the application has received of a partition, and what it has finished.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::{collections::BTreeMap, fmt, ops::Range};

use harewire_recovery::lock;
use tokio::sync::Notify;

/// How many runs of finished records are remembered beyond those that held records can explain.
const SPARE_RUNS: usize = 4096;

/// The counters of one stream or partition of a consumer.
///
/// It shares its values with the consumer, so another task can keep it and read it at any time.
#[derive(Clone)]
pub struct ConsumerCounters(pub(super) Arc<Progress>);

impl ConsumerCounters {
    /// Returns the stream or partition.
    pub fn stream(&self) -> &str {
        &self.0.stream
    }

    /// Returns how many records have been yielded, singly or in chunks.
    pub fn delivered(&self) -> u64 {
        self.0.delivered.load(Relaxed)
    }

    /// Returns the offset of the last record that was yielded.
    pub fn position(&self) -> Option<u64> {
        self.0.yielded.load(Relaxed).checked_sub(1)
    }

    /// Returns how often the partition lost its subscription and got another.
    pub fn recoveries(&self) -> u64 {
        self.0.recoveries.load(Relaxed)
    }
}

impl fmt::Debug for ConsumerCounters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumerCounters")
            .field("stream", &self.stream())
            .field("delivered", &self.delivered())
            .field("position", &self.position())
            .field("recoveries", &self.recoveries())
            .finish()
    }
}

/// A place in a stream is kept here as the offset after a record, so that 0 can mean none.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) stream: Box<str>,
    yielded: AtomicU64,
    delivered: AtomicU64,
    /// Every record before this is finished.
    processed: AtomicU64,
    /// Runs of finished records that lie behind an unfinished one, as start and end.
    runs: Mutex<BTreeMap<u64, u64>>,
    /// A mark that reaches `store_at` signals `count_reached`, and moves it on by `store_after`.
    store_at: AtomicU64,
    store_after: u64,
    pub(super) count_reached: Notify,
    /// How many records exist through which a mark can still be made.
    held: AtomicUsize,
    pub(super) recoveries: AtomicU64,
}

impl Progress {
    pub(super) fn new(stream: &str, store_after: u64) -> Arc<Self> {
        let store_at = u64::MAX.into();
        Arc::new(Self { stream: stream.into(), store_after, store_at, ..Self::default() })
    }

    /// Only the consumer's owner calls this, so it needs no locked instruction.
    #[inline]
    pub(super) fn handle_yielded(&self, end: u64, records: usize) {
        self.yielded.store(end, Relaxed);
        self.delivered.store(self.delivered.load(Relaxed) + records as u64, Relaxed);
    }

    /// Returns the end of the last record that was yielded since the start was chosen, or 0.
    pub(super) fn yielded(&self, assignment: Option<&Assignment>) -> u64 {
        assignment.map_or(&self.yielded, |assignment| &assignment.0).load(Relaxed)
            & !Assignment::REVOKED
    }

    /// Starts counting towards the next store at `offset`, unless the count began earlier.
    pub(super) fn start_counting(&self, offset: u64) {
        self.store_at.fetch_min(offset.saturating_add(self.store_after), Relaxed);
    }

    /// Marks every record before `end`.
    #[inline]
    pub(super) fn mark_to(&self, end: u64) {
        self.processed.fetch_max(end, Relaxed);
        self.count(end);
    }

    /// Marks `run` alone. It starts at the end of the record that was yielded before it.
    pub(super) fn mark_run(&self, mut run: Range<u64>) {
        let (end, mut runs) = (run.end, lock(&self.runs));
        while let Some((&start, &end)) = runs.range(..=run.end).next_back()
            && end >= run.start
        {
            runs.remove(&start);
            run = run.start.min(start)..run.end.max(end);
        }
        runs.insert(run.start, run.end);
        self.absorb(&mut runs);
        // With more runs than held records, a record before the last run was dropped unmarked. The
        // offset cannot pass that one, so the run is of no use.
        if runs.len() > self.held.load(Relaxed) + SPARE_RUNS {
            runs.pop_last();
        }
        self.count(end);
    }

    fn absorb(&self, runs: &mut BTreeMap<u64, u64>) -> u64 {
        while let Some(run) = runs.first_entry()
            && *run.key() <= self.processed.load(Relaxed)
        {
            self.processed.fetch_max(run.remove(), Relaxed);
        }
        self.processed.load(Relaxed)
    }

    #[inline]
    fn count(&self, end: u64) {
        if end >= self.store_at.load(Relaxed) {
            self.store_at.store(end.saturating_add(self.store_after), Relaxed);
            self.count_reached.notify_one();
        }
    }

    pub(super) fn processed(&self) -> u64 {
        self.absorb(&mut lock(&self.runs))
    }

    /// Forgets the marks, unless there has been one past `end`.
    pub(super) fn forget_marks_to(&self, end: u64) {
        lock(&self.runs).clear();
        self.processed.fetch_update(Relaxed, Relaxed, |now| (now <= end).then_some(0)).ok();
    }

    pub(super) fn hold(&self, records: usize) {
        self.held.fetch_add(records, Relaxed);
    }

    pub(super) fn release(&self, records: usize) {
        self.held.fetch_sub(records, Release);
    }

    /// Returns whether no more marks are to be expected for the records before `end`.
    pub(super) fn is_settled(&self, end: u64) -> bool {
        self.held.load(Acquire) == 0 || self.processed() >= end
    }
}

/// One period in which a group's member reads a partition.
///
/// The end of what was yielded and the revocation share a word, so that no record is yielded
/// unnoticed while the partition is being taken away.
pub(super) struct Assignment(AtomicU64);

impl Assignment {
    const REVOKED: u64 = 1 << 63;

    /// `yielded` is the end of the earlier assignment that this one continues, or 0.
    pub(super) fn new(yielded: u64) -> Arc<Self> {
        Arc::new(Self(yielded.into()))
    }

    /// Returns whether the records before `end` may be yielded. If so, they count as yielded.
    #[inline]
    pub(super) fn extend_to(&self, end: u64) -> bool {
        self.0.fetch_max(end.min(Self::REVOKED - 1), Relaxed) < Self::REVOKED
    }

    /// Returns the end of what was yielded.
    pub(super) fn revoke(&self) -> u64 {
        self.0.fetch_or(Self::REVOKED, Relaxed) & !Self::REVOKED
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.0.load(Relaxed) >= Self::REVOKED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_bounded_however_many_records_are_left_unfinished() {
        for (step, most) in [(1, 1), (2, SPARE_RUNS)] {
            let progress = Progress::new("", u64::MAX);
            (1..50_000).step_by(step).for_each(|offset| progress.mark_run(offset..offset + 1));
            assert_eq!((progress.processed(), lock(&progress.runs).len()), (0, most));
            progress.mark_run(0..1);
            assert_eq!(progress.processed(), if step == 1 { 50_000 } else { 2 });
        }
    }
}
