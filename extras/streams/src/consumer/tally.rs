//! What the application has been given of a partition, and what it has finished.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{fmt, sync::Arc};

use tokio::sync::Notify;

/// The counters of one stream or partition of a consumer.
///
/// It follows the consumer, so another task can keep it and read it at any time.
#[derive(Clone)]
pub struct ConsumerCounters(pub(super) Arc<Tally>);

impl ConsumerCounters {
    /// The stream or partition.
    pub fn stream(&self) -> &str {
        &self.0.stream
    }

    /// How many records have been yielded, singly or in chunks.
    pub fn delivered(&self) -> u64 {
        self.0.delivered.load(Relaxed)
    }

    /// The offset of the last of them.
    pub fn position(&self) -> Option<u64> {
        self.0.yielded.load(Relaxed).checked_sub(1)
    }

    /// How often the partition lost its subscription and got another.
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
pub(super) struct Tally {
    pub(super) stream: Arc<str>,
    yielded: AtomicU64,
    delivered: AtomicU64,
    processed: AtomicU64,
    /// A mark that reaches this wakes `count_reached`.
    due: AtomicU64,
    pub(super) count_reached: Notify,
    /// How many chunks exist through which a mark can still be made.
    held: AtomicUsize,
    recoveries: AtomicU64,
}

impl Tally {
    pub(super) fn new(stream: &Arc<str>) -> Arc<Self> {
        let (yielded, delivered, processed, count_reached, held, recoveries) = Default::default();
        let (stream, due) = (stream.clone(), u64::MAX.into());
        Arc::new(Self {
            stream,
            yielded,
            delivered,
            processed,
            due,
            count_reached,
            held,
            recoveries,
        })
    }

    /// Only the consumer's owner calls this, so it needs no locked instruction.
    #[inline]
    pub(super) fn handle_yielded(&self, end: u64, records: usize) {
        self.yielded.store(end, Relaxed);
        self.delivered.store(self.delivered.load(Relaxed) + records as u64, Relaxed);
    }

    pub(super) fn handle_recovered(&self) {
        self.recoveries.fetch_add(1, Relaxed);
    }

    #[inline]
    pub(super) fn mark(&self, end: u64) {
        self.processed.fetch_max(end, Relaxed);
        if end >= self.due.load(Relaxed) {
            self.due.store(u64::MAX, Relaxed);
            self.count_reached.notify_one();
        }
    }

    pub(super) fn processed(&self) -> u64 {
        self.processed.load(Relaxed)
    }

    /// Forgets the marks, unless there has been one past `end`.
    pub(super) fn forget_marks_to(&self, end: u64) {
        self.processed.fetch_update(Relaxed, Relaxed, |now| (now <= end).then_some(0)).ok();
    }

    pub(super) fn set_due(&self, end: u64) {
        self.due.store(end, Relaxed);
    }

    pub(super) fn hold(&self) {
        self.held.fetch_add(1, Relaxed);
    }

    pub(super) fn let_go(&self) {
        self.held.fetch_sub(1, Release);
    }

    /// Whether no more marks are to be expected for the records before `end`.
    pub(super) fn is_settled(&self, end: u64) -> bool {
        self.held.load(Acquire) == 0 || self.processed() >= end
    }
}

/// One spell in which a group's member reads a partition.
///
/// The end of what was yielded and the revocation share a word, so that no record can slip out
/// unnoticed while the partition is being taken away.
#[derive(Default)]
pub(super) struct Tenure(AtomicU64);

impl Tenure {
    const REVOKED: u64 = 1 << 63;

    /// Whether the records before `end` may be yielded. If so, they count as yielded.
    #[inline]
    pub(super) fn extend_to(&self, end: u64) -> bool {
        self.0.fetch_max(end.min(Self::REVOKED - 1), Relaxed) < Self::REVOKED
    }

    /// Gives the end of what was yielded.
    pub(super) fn revoke(&self) -> u64 {
        self.0.fetch_or(Self::REVOKED, Relaxed) & !Self::REVOKED
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.0.load(Relaxed) >= Self::REVOKED
    }
}
