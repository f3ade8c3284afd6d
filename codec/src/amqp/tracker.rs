//! Matching publisher confirms to publishes.

use crate::pending::Pending;

/// The unconfirmed publishes of one channel, each with a value of the caller's.
///
/// Publishes are numbered from 1 in the order that they are written after `confirm.select`.
/// Confirms come in any order and may overlap; each publish is settled exactly once.
///
/// ```
/// let mut tracker = harewire_codec::amqp::ConfirmTracker::new();
/// for name in ["a", "b", "c"] {
///     tracker.handle_publish(name);
/// }
/// assert!(tracker.handle_confirm(2, false).eq([(2, "b")]));
/// assert!(tracker.handle_confirm(3, true).eq([(1, "a"), (3, "c")]));
/// assert!(tracker.is_empty());
/// ```
#[derive(Clone, Debug)]
pub struct ConfirmTracker<T = ()> {
    pending: Pending<T>,
    last: u64,
}

impl<T> ConfirmTracker<T> {
    /// A tracker for a channel that has not published since `confirm.select`.
    pub const fn new() -> Self {
        Self { pending: Pending::new(), last: 0 }
    }

    /// Notes the next publish, and gives its number.
    pub fn handle_publish(&mut self, value: T) -> u64 {
        self.last += 1;
        self.pending.push(self.last, value);
        self.last
    }

    /// Takes the arguments of a `basic.ack` or `basic.nack`, and gives the publishes that it
    /// settles, oldest first. A number that is settled already, or was never used, settles none.
    pub fn handle_confirm(&mut self, delivery_tag: u64, multiple: bool) -> Settled<'_, T> {
        let last = if multiple && delivery_tag == 0 { u64::MAX } else { delivery_tag };
        Settled { pending: &mut self.pending, last, multiple }
    }

    /// Settles every publish, for when the channel has closed and their fate is unknown.
    pub fn drain(&mut self) -> Settled<'_, T> {
        self.handle_confirm(0, true)
    }

    /// The unconfirmed publishes, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.pending.iter()
    }

    /// The number of unconfirmed publishes.
    pub fn len(&self) -> usize {
        self.pending.len()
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

/// The numbers and values that one confirm settles. Dropping it settles those not yet taken.
#[derive(Debug)]
pub struct Settled<'a, T> {
    pending: &'a mut Pending<T>,
    last: u64,
    multiple: bool,
}

impl<T> Iterator for Settled<'_, T> {
    type Item = (u64, T);

    fn next(&mut self) -> Option<(u64, T)> {
        if self.multiple {
            self.pending.pop_through(self.last)
        } else {
            Some((self.last, self.pending.remove(self.last)?))
        }
    }
}

impl<T> Drop for Settled<'_, T> {
    fn drop(&mut self) {
        self.for_each(drop);
    }
}
