//! Where a partition starts.

/// Where a partition starts.
///
/// For a consumer with a [name](crate::ConsumerBuilder::name), it applies only to the first run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Start {
    /// The oldest record that is kept.
    First,
    /// The last chunk, which may hold many records.
    Last,
    /// Whatever is written once the consumer is open.
    Next,
    /// This offset, or the first record after it.
    Offset(u64),
    /// The first chunk written at or after this time, in Unix milliseconds by the broker's clock.
    TimestampMillis(i64),
    /// The stored offset or a fallback. See [`stored_or`](Self::stored_or).
    #[non_exhaustive]
    Stored {
        /// The start if no offset is stored.
        fallback: Box<Start>,
    },
}

impl Start {
    /// After the offset stored under the consumer's name, or at `fallback` if there is none.
    ///
    /// A named consumer resumes with any start, so this matters only as the result of
    /// [`on_assigned`](crate::ConsumerBuilder::on_assigned), or around an `Offset`, which then does
    /// not override the name's first start.
    pub fn stored_or(fallback: Self) -> Self {
        Self::Stored { fallback: Box::new(fallback) }
    }

    /// Returns whether it is the same place whenever it is used.
    pub(super) fn is_fixed(&self) -> bool {
        match self {
            Self::First | Self::Offset(_) | Self::TimestampMillis(_) => true,
            Self::Last | Self::Next => false,
            Self::Stored { fallback } => fallback.is_fixed(),
        }
    }
}
