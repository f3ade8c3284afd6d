//! Advice to the optimiser.

/// Says that the path calling this is rarely taken.
#[cold]
#[inline]
pub(crate) fn cold() {}
