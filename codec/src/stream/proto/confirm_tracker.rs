//! Matching confirms and errors to published entries.

use crate::pending::{Pending, impl_tracker};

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

impl_tracker!();

impl<T> ConfirmTracker<T> {
    /// Takes an id from a confirm or an error, and returns its value unless it is already settled.
    pub fn handle_confirm(&mut self, publishing_id: u64) -> Option<T> {
        self.0.remove(publishing_id)
    }
}
