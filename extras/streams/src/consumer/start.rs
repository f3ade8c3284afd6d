//! Where a partition starts.

/// Where a partition starts.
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
    /// What [`stored_or`](Self::stored_or) makes.
    #[non_exhaustive]
    Stored {
        /// The start if no offset is stored.
        fallback: Box<Start>,
    },
}

impl Start {
    /// After the offset stored under the consumer's name, or at `fallback` if there is none.
    pub fn stored_or(fallback: Self) -> Self {
        Self::Stored { fallback: Box::new(fallback) }
    }
}
