//! Matching publisher confirms to publishes.

use crate::pending::{Pending, impl_tracker};

/// The unconfirmed publishes of one channel, each with a value chosen by the caller.
///
/// A publish's id is its number: from 1, in the order written after `confirm.select`. Confirms
/// come in any order and may overlap; each publish is settled exactly once.
///
/// ```
/// let mut tracker = harewire_codec::amqp::ConfirmTracker::new();
/// for (number, name) in (1..).zip(["a", "b", "c"]) {
///     tracker.handle_publish(number, name)?;
/// }
/// assert!(tracker.handle_confirm(2, false).eq([(2, "b")]));
/// assert_eq!(tracker.get_mut(2), None);
/// assert_eq!(tracker.get_mut(3), Some(&mut "c"));
/// assert!(tracker.handle_confirm(3, true).eq([(1, "a"), (3, "c")]));
/// assert!(tracker.is_empty());
/// # Ok::<(), harewire_codec::PublishingIdError>(())
/// ```
#[derive(Clone, Debug)]
pub struct ConfirmTracker<T = ()>(Pending<T>);

impl_tracker!();

impl<T> ConfirmTracker<T> {
    /// Takes the arguments of a `basic.ack` or `basic.nack`, and returns the publishes that it
    /// settles, oldest first. A number that is already settled, or was never used, settles nothing.
    pub fn handle_confirm(&mut self, delivery_tag: u64, multiple: bool) -> Settled<'_, T> {
        let last = if multiple && delivery_tag == 0 { u64::MAX } else { delivery_tag };
        Settled { pending: &mut self.0, last: Some(last), multiple }
    }

    /// Returns the value of an unconfirmed publish, for example to store a waker in it.
    pub fn get_mut(&mut self, id: u64) -> Option<&mut T> {
        self.0.get_mut(id)
    }
}

/// The numbers and values that one confirm settles. Dropping it settles those not yet taken.
#[derive(Debug)]
pub struct Settled<'a, T> {
    pending: &'a mut Pending<T>,
    /// `None` once a single confirm has been taken.
    last: Option<u64>,
    multiple: bool,
}

impl<T> Iterator for Settled<'_, T> {
    type Item = (u64, T);

    #[inline]
    fn next(&mut self) -> Option<(u64, T)> {
        if self.multiple {
            return self.pending.pop_through(self.last?);
        }
        let id = self.last.take()?;
        Some((id, self.pending.remove(id)?))
    }
}

impl<T> core::iter::FusedIterator for Settled<'_, T> {}

impl<T> Drop for Settled<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.for_each(drop);
    }
}
