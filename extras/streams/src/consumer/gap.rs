//! What retention may have cost a consumer.

use std::{fmt, ops::Range, sync::Arc};

/// A sign that retention has made a consumer miss records. The partition goes on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Gap {
    /// Reading was to go on at offsets that are no longer kept, so it goes on after them.
    #[non_exhaustive]
    Expired {
        /// What is skipped. Stored offsets and filtered records have offsets too, so this is an
        /// upper bound on the loss.
        offsets: Range<u64>,
    },
    /// No offset is stored under the consumer's name, so its own start is used. That is as it
    /// should be for a new name, but retention drops a stored offset along with its record.
    #[non_exhaustive]
    NoStoredOffset {
        /// The oldest offset that the stream has kept, which is above 0.
        first_kept: u64,
    },
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Expired { offsets: Range { start, end } } => {
                write!(f, "offsets {start} to {} have expired, and are skipped", end - 1)
            }
            Self::NoStoredOffset { first_kept } => write!(
                f,
                "no offset is stored under this name; if it has been used before, its offset \
                 expired with the records before {first_kept}"
            ),
        }
    }
}

pub(super) type GapListener = Arc<dyn Fn(&str, &Gap) + Send + Sync>;
