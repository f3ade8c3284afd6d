//! Records that a consumer has missed because of retention.

use std::{fmt, ops::Range, sync::Arc};

/// Records that retention removed before the consumer read them. The partition goes on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Gap {
    /// Reading was to go on at offsets that are no longer kept, so it goes on after them.
    #[non_exhaustive]
    Expired {
        /// What is skipped. Stored offsets and filtered records take up offsets too, so this is an
        /// upper bound on the loss.
        offsets: Range<u64>,
    },
    /// The stream has neither an offset nor a start under the consumer's name. The name is new, or
    /// another client used it and retention has dropped its offset. This is never an error item.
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

pub(crate) type GapListener = Arc<dyn Fn(&str, &Gap) + Send + Sync>;
