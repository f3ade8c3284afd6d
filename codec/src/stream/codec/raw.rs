//! A frame as bytes, for keeping it.

use bytes::Bytes;

use super::envelope::Envelope;
use super::owned::OwnedFrame;
use crate::Limits;
use crate::side::Side;
use crate::stream::frame::Frame;
use crate::wire::framing::Framing;
use crate::wire::{ByteCount, share};

/// The bytes of a frame that a connection has decoded.
#[derive(Clone, Copy)]
pub struct RawFrame<'a> {
    bytes: &'a [u8],
    from: Side,
    /// The start offset of a Deliver's chunk, which a kept frame must not lose.
    start: u64,
}

impl<'a> RawFrame<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8], from: Side) -> Self {
        Self { bytes, from, start: 0 }
    }

    #[inline]
    pub(crate) fn starting_at(self, start: u64) -> Self {
        Self { start, ..self }
    }

    /// The frame as it was on the wire.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Makes the frame owned. If it was read from a slice of `input`, this costs one reference
    /// count. Otherwise the frame is copied.
    #[inline]
    pub fn keep(&self, input: &Bytes) -> OwnedFrame {
        OwnedFrame::from_checked(share(input, self.bytes), self.from, self.start)
    }

    /// A copy that depends on no buffer.
    pub fn detach(&self) -> OwnedFrame {
        OwnedFrame::from_checked(Bytes::copy_from_slice(self.bytes), self.from, self.start)
    }
}

impl core::fmt::Debug for RawFrame<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        ByteCount(self.bytes.len()).fmt(f)
    }
}

/// Decodes a sound frame of the kinds that carry the traffic, and returns it with its bytes and
/// what follows them. It describes no errors, so it is small enough to inline.
#[inline(always)]
pub(in crate::stream) fn common<'a>(
    input: &'a [u8],
    from: Side,
    limits: &Limits,
) -> Option<(Frame<'a>, RawFrame<'a>, &'a [u8])> {
    let (frame, rest) = Envelope::new(from).limited(limits).common(input)?;
    Some((frame, RawFrame::new(&input[..input.len() - rest.len()], from), rest))
}
