//! Matching confirms and errors to published entries.

use super::{PublishingIdError, PublishingIds};
use crate::pending::Pending;

/// The unconfirmed entries of one publisher, each with a value of the caller's.
///
/// Confirms come in any order, and an id that was sent twice is confirmed twice; each entry is
/// settled exactly once. After a break, send [`iter`](Self::iter) again before anything new.
#[derive(Clone, Debug)]
pub struct ConfirmTracker<T = ()> {
    pending: Pending<T>,
    ids: PublishingIds,
}

impl<T> ConfirmTracker<T> {
    /// A tracker with nothing unconfirmed.
    pub fn new() -> Self {
        Self { pending: Pending::new(), ids: PublishingIds::new() }
    }

    /// Notes an entry, whose id must be above those before it.
    pub fn handle_publish(
        &mut self,
        publishing_id: u64,
        value: T,
    ) -> Result<(), PublishingIdError> {
        self.ids.claim(publishing_id)?;
        self.pending.push(publishing_id, value);
        Ok(())
    }

    /// Takes an id from a confirm or an error, and gives its value unless it is settled already.
    pub fn handle_confirm(&mut self, publishing_id: u64) -> Option<T> {
        self.pending.remove(publishing_id)
    }

    /// Settles every entry, oldest first, for when their fate will stay unknown.
    pub fn drain(&mut self) -> impl Iterator<Item = (u64, T)> + use<T> {
        let mut pending = core::mem::replace(&mut self.pending, Pending::new());
        core::iter::from_fn(move || pending.pop_through(u64::MAX))
    }

    /// The unconfirmed entries, oldest first. Every id below the first is settled.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.pending.iter()
    }

    /// The number of unconfirmed entries.
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Whether every entry is settled.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> Default for ConfirmTracker<T> {
    fn default() -> Self {
        Self::new()
    }
}
