//! Matching confirms and errors to published entries.

use crate::PublishingIdError;
use crate::pending::Pending;

/// The unconfirmed entries of one publisher, each with a value chosen by the caller.
///
/// Confirms come in any order, and an id that was sent twice is confirmed twice, but each entry is
/// settled exactly once. After a reconnection, resend the entries in [`iter`](Self::iter) before
/// any new ones.
///
/// ```
/// let mut tracker = harewire_codec::stream::ConfirmTracker::new();
/// tracker.handle_publish(7, "a")?;
/// tracker.handle_publish(8, "b")?;
/// assert_eq!(tracker.handle_confirm(8), Some("b"));
/// assert_eq!(tracker.handle_confirm(8), None);
/// assert!(tracker.iter().eq([(7, &"a")]));
/// # Ok::<(), harewire_codec::PublishingIdError>(())
/// ```
#[derive(Clone, Debug)]
pub struct ConfirmTracker<T = ()>(Pending<T>);

impl<T> ConfirmTracker<T> {
    /// A tracker with nothing unconfirmed.
    pub const fn new() -> Self {
        Self(Pending::new())
    }

    /// Records a publish under the id that its confirm will have. Ids must increase.
    pub fn handle_publish(&mut self, id: u64, value: T) -> Result<(), PublishingIdError> {
        self.0.push(id, value)
    }

    /// Takes an id from a confirm or an error, and returns its value unless it is already settled.
    pub fn handle_confirm(&mut self, publishing_id: u64) -> Option<T> {
        self.0.remove(publishing_id)
    }

    /// Removes and returns every publish, oldest first. Call it when their confirms can no longer
    /// arrive.
    pub fn drain(&mut self) -> impl Iterator<Item = (u64, T)> + use<T> {
        self.0.drain()
    }

    /// The unconfirmed publishes, oldest first. Every id below the first is settled.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.0.iter()
    }

    /// The number of unconfirmed publishes.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether every publish is settled.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> Default for ConfirmTracker<T> {
    fn default() -> Self {
        Self::new()
    }
}
