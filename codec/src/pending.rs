//! The unsettled publishes behind both confirm trackers.

use alloc::collections::VecDeque;

use crate::PublishingIdError;

/// The bytes of room that are kept however few values there are.
const KEPT: usize = 8 * 1024;

/// Values under rising ids that leave in any order.
///
/// A value that leaves from the middle becomes a hole. The front is never a hole, and holes are
/// swept out once they outnumber the values, so one stuck publish does not make the queue grow.
/// The room that a burst needed is released as the burst is settled.
#[derive(Clone, Debug)]
pub(crate) struct Pending<T> {
    slots: VecDeque<(u64, Option<T>)>,
    len: usize,
    last: Option<u64>,
}

impl<T> Pending<T> {
    const KEPT_SLOTS: usize = KEPT / size_of::<(u64, Option<T>)>();

    pub(crate) const fn new() -> Self {
        Self { slots: VecDeque::new(), len: 0, last: None }
    }

    /// Adds `value` under `id`, which must be above every id added before.
    #[inline]
    pub(crate) fn push(&mut self, id: u64, value: T) -> Result<(), PublishingIdError> {
        PublishingIdError::rise(&mut self.last, id)?;
        self.slots.push_back((id, Some(value)));
        self.len += 1;
        Ok(())
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = (u64, T)> + use<T> {
        self.len = 0;
        core::mem::take(&mut self.slots).into_iter().filter_map(|(id, value)| Some((id, value?)))
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: u64) -> Option<T> {
        let value = match self.oldest()? {
            oldest if oldest == id => self.slots.pop_front()?.1?,
            _ => self.take_later(id)?,
        };
        self.len -= 1;
        if self.slots.len() > self.len || self.has_excess_capacity() {
            self.compact();
        }
        Some(value)
    }

    #[inline(never)]
    fn take_later(&mut self, id: u64) -> Option<T> {
        let index = self.index_of(id)?;
        self.slots[index].1.take()
    }

    #[inline]
    fn has_excess_capacity(&self) -> bool {
        self.slots.capacity() > Self::KEPT_SLOTS.max(8 * self.slots.len())
    }

    #[inline(never)]
    fn compact(&mut self) {
        while self.slots.front().is_some_and(|slot| slot.1.is_none()) {
            self.slots.pop_front();
        }
        if self.slots.len() / 2 > self.len {
            self.slots.retain(|slot| slot.1.is_some());
        }
        if self.has_excess_capacity() {
            self.slots.shrink_to(Self::KEPT_SLOTS.max(2 * self.slots.len()));
        }
    }

    /// Removes the oldest value if its id is at most `last`.
    #[inline]
    pub(crate) fn pop_through(&mut self, last: u64) -> Option<(u64, T)> {
        let id = self.oldest().filter(|&id| id <= last)?;
        Some((id, self.remove(id)?))
    }

    pub(crate) fn get_mut(&mut self, id: u64) -> Option<&mut T> {
        let index = self.index_of(id)?;
        self.slots[index].1.as_mut()
    }

    fn index_of(&self, id: u64) -> Option<usize> {
        // Ids mostly have no gaps, so the distance from the oldest is tried first.
        let guess = usize::try_from(id.checked_sub(self.oldest()?)?).unwrap_or(usize::MAX);
        match self.slots.get(guess) {
            Some(slot) if slot.0 == id => Some(guess),
            _ => self.slots.binary_search_by_key(&id, |slot| slot.0).ok(),
        }
    }

    #[inline]
    pub(crate) fn oldest(&self) -> Option<u64> {
        self.slots.front().map(|slot| slot.0)
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The values whose ids are at least `first`.
    pub(crate) fn iter_from(&self, first: u64) -> impl Iterator<Item = (u64, &T)> {
        let start = match self.oldest() {
            Some(oldest) if oldest < first => self.slots.partition_point(|slot| slot.0 < first),
            _ => 0,
        };
        self.slots.range(start..).filter_map(|(id, value)| Some((*id, value.as_ref()?)))
    }
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// Implements the methods that both protocols' `ConfirmTracker` have.
macro_rules! impl_tracker {
    () => {
        impl<T> ConfirmTracker<T> {
            /// Creates a tracker with nothing unconfirmed.
            pub const fn new() -> Self {
                Self(Pending::new())
            }

            /// Records a publish under the id that its confirm will have. Ids must increase.
            pub fn handle_publish(
                &mut self,
                id: u64,
                value: T,
            ) -> Result<(), $crate::PublishingIdError> {
                self.0.push(id, value)
            }

            /// Removes and returns every publish, oldest first. Call it when their confirms can no longer
            /// arrive.
            pub fn drain(&mut self) -> impl Iterator<Item = (u64, T)> + use<T> {
                self.0.drain()
            }

            /// Iterates over the unconfirmed publishes, oldest first. Every id below the first is settled.
            pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
                self.0.iter_from(0)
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
    };
}

pub(crate) use impl_tracker;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stuck_value_does_not_keep_the_holes_behind_it() {
        let mut pending = Pending::new();
        pending.push(0, ()).unwrap();
        for id in 1..10_000 {
            pending.push(id, ()).unwrap();
            assert_eq!(pending.remove(id), Some(()));
            assert!(pending.slots.len() <= 4);
        }
        assert_eq!(pending.oldest(), Some(0));
    }
}
