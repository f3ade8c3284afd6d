//! When each of a channel's deliveries times out.

use std::collections::{BTreeMap, BTreeSet};

use crate::clock::Millis;

#[derive(Default)]
pub(crate) struct Deadlines {
    by_tag: BTreeMap<u64, Deadline>,
    by_time: BTreeSet<(Millis, u64)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    pub(crate) tag: u64,
    pub(crate) due: Millis,
    pub(crate) timeout: Millis,
}

impl Deadlines {
    pub(crate) fn insert(&mut self, deadline: Deadline) {
        self.by_tag.insert(deadline.tag, deadline);
        self.by_time.insert((deadline.due, deadline.tag));
    }

    pub(crate) fn remove(&mut self, tag: u64) {
        if let Some(deadline) = self.by_tag.remove(&tag) {
            self.by_time.remove(&(deadline.due, tag));
        }
    }

    /// The deadline with the lowest delivery tag from `tag` on.
    pub(super) fn first_from(&self, tag: u64) -> Option<Deadline> {
        self.by_tag.range(tag..).next().map(|(_, &deadline)| deadline)
    }

    pub(super) fn earliest(&self) -> Option<Deadline> {
        self.by_time.first().map(|(_, tag)| self.by_tag[tag])
    }
}
