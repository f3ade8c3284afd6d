//! Matching confirms and errors to published entries.

use crate::PublishingIdError;
use crate::pending::Pending;

/// The unconfirmed entries of one publisher, each with a value of the caller's.
///
/// Confirms come in any order, and an id that was sent twice is confirmed twice; each entry is
/// settled exactly once. After a break, send [`iter`](Self::iter) again before anything new.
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

    /// Notes a publish under the id that its confirm will have, which must be above those before it.
    pub fn handle_publish(&mut self, id: u64, value: T) -> Result<(), PublishingIdError> {
        self.0.push(id, value)
    }

    /// Takes an id from a confirm or an error, and gives its value unless it is settled already.
    pub fn handle_confirm(&mut self, publishing_id: u64) -> Option<T> {
        self.0.remove(publishing_id)
    }

    /// Settles every publish, oldest first, for when their fate will stay unknown.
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
