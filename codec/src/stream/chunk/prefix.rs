//! The lengths and counts that precede messages in a chunk, a batch or a Publish frame.

use crate::wire::read::{Step, fail};
use crate::wire::write::fit;
use crate::{DecodeErrorKind as Kind, EncodeError, Output, Payload};

/// The bit of an entry's first byte that marks a batch.
pub(super) const BATCH_BIT: u8 = 0x80;

/// The length of a message, which must leave the batch bit of its prefix clear.
#[inline(always)]
pub(crate) fn message_len(message: &impl Payload) -> Result<usize, EncodeError> {
    fit(message.measure()?, i32::MAX as u32, "a message")
}

#[inline]
pub(crate) fn append_message(out: &mut impl Output, message: &impl Payload, len: usize) {
    out.add(&(len as u32).to_be_bytes());
    message.append_to(out, len);
}

/// Returns the error for a count that disagrees with `entries`, located at their end.
#[inline(always)]
pub(super) fn wrong_count<T>(
    what: &'static str,
    declared: u32,
    actual: u64,
    entries: &[u8],
) -> Step<T> {
    fail(Kind::Mismatch { declared: declared.into(), actual }, what, &entries[entries.len()..])
}
