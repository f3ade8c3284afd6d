//! A frame as bytes, for keeping it.

use bytes::Bytes;

use super::owned::OwnedFrame;
use crate::side::Side;
use crate::wire::{ByteCount, share};

/// The bytes of one frame that a connection has read, beside an event that was made from it.
#[derive(Clone, Copy)]
pub struct RawFrame<'a>(pub(crate) &'a [u8], pub(crate) Side);

impl<'a> RawFrame<'a> {
    /// The frame as it was on the wire.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.0
    }

    /// Keeps the frame for the cost of one reference count, if the connection's input was a slice
    /// of `input`. Otherwise it is copied.
    pub fn keep(&self, input: &Bytes) -> OwnedFrame {
        OwnedFrame::from_checked(share(input, self.0), self.1)
    }

    /// A copy that depends on no buffer.
    pub fn detach(&self) -> OwnedFrame {
        OwnedFrame::from_checked(Bytes::copy_from_slice(self.0), self.1)
    }
}

impl core::fmt::Debug for RawFrame<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        ByteCount(self.0.len()).fmt(f)
    }
}
