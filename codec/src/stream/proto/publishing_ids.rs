//! Publishing ids for deduplication.

use crate::PublishingIdError;

/// The ids of one publisher, which must increase in the order that they are written.
///
/// A broker confirms and discards a named publisher's entry if its id is at or below the highest
/// one stored. A publisher that numbers its own messages must therefore continue above that
/// sequence. A publisher whose ids come from its input may send the same ids again.
///
/// ```
/// let mut ids = harewire_codec::stream::PublishingIds::resume(41);
/// assert_eq!(ids.claim(7), Ok(())); // The broker will discard it.
/// assert!(ids.claim(7).is_err());
/// assert_eq!(ids.next_id(), Ok(42));
/// ```
#[derive(Clone, Debug, Default)]
pub struct PublishingIds {
    sequence: u64,
    last: Option<u64>,
}

impl PublishingIds {
    /// Starts at 1. It skips 0, because a sequence of 0 also means that nothing is stored.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts above `sequence`, which is the broker's answer to
    /// [`QueryPublisherSequence`](crate::stream::command::QueryPublisherSequence).
    pub fn resume(sequence: u64) -> Self {
        Self { sequence, last: None }
    }

    /// Takes the lowest id above both the broker's sequence and every id taken before.
    pub fn next_id(&mut self) -> Result<u64, PublishingIdError> {
        // The broker confirms an id at or below the highest, and discards its entry silently
        // (spec/stream.md, "Publishing").
        let highest = self.sequence.max(self.last.unwrap_or(0));
        let id = highest.checked_add(1).ok_or(PublishingIdError::Exhausted)?;
        self.last = Some(id);
        Ok(id)
    }

    /// Takes an id that the caller has chosen. Fails unless it is above every earlier one.
    pub fn claim(&mut self, id: u64) -> Result<(), PublishingIdError> {
        PublishingIdError::rise(&mut self.last, id)
    }

    /// Returns the id taken last.
    pub fn last(&self) -> Option<u64> {
        self.last
    }
}
