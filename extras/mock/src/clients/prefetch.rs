//! The prefetch that a channel's consumers share, and those of them that wait for it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use crate::ids::QueueId;
use crate::store::Rank;

/// Counts as RabbitMQ does. Only deliveries from classic queues use the prefetch, but settling any
/// consumer's delivery frees it. A `basic.get` from before the limit was set is never freed.
#[derive(Default)]
pub(crate) struct GlobalPrefetch {
    /// 0 means no limit.
    limit: u16,
    used: usize,
    waiting: BTreeMap<QueueId, BTreeSet<Rank>>,
    last_served: Option<QueueId>,
}

impl GlobalPrefetch {
    pub(crate) fn is_on(&self) -> bool {
        self.limit > 0
    }

    pub(crate) fn has_room(&self) -> bool {
        !self.is_on() || self.used < self.limit.into()
    }

    pub(crate) fn set(&mut self, limit: u16, unacknowledged: usize) {
        if !self.is_on() {
            self.used = unacknowledged;
        }
        self.limit = limit;
    }

    pub(crate) fn take(&mut self, queue: QueueId) {
        self.used += 1;
        self.last_served = Some(queue);
    }

    pub(crate) fn release(&mut self) {
        self.used = self.used.saturating_sub(1);
    }

    pub(crate) fn wait(&mut self, queue: QueueId, rank: Rank) {
        self.waiting.entry(queue).or_default().insert(rank);
    }

    pub(crate) fn stop_waiting(&mut self, queue: QueueId, rank: Rank) {
        if let Some(consumers) = self.waiting.get_mut(&queue)
            && consumers.remove(&rank)
            && consumers.is_empty()
        {
            self.waiting.remove(&queue);
        }
    }

    /// If there is room, ends the wait of one consumer. The queues are served in rotation.
    pub(crate) fn next_waiting(&mut self) -> Option<(QueueId, Rank)> {
        let mut later =
            self.waiting.range((self.last_served.map_or(Unbounded, Excluded), Unbounded));
        let (&queue, consumers) = later.next().or(self.waiting.first_key_value())?;
        let rank = *consumers.first().filter(|_| self.has_room())?;
        self.stop_waiting(queue, rank);
        Some((queue, rank))
    }
}
