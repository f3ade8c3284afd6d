//! A frame as bytes, for keeping it.

use bytes::Bytes;

use crate::amqp::OwnedFrame;
use crate::wire::{ByteCount, share};

/// The bytes of a frame that a connection or a reader has decoded.
#[derive(Clone, Copy)]
pub struct RawFrame<'a>(pub(crate) &'a [u8]);

impl<'a> RawFrame<'a> {
    /// The frame as it was on the wire.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.0
    }

    /// Makes the frame owned. If it was read from a slice of `input`, this costs one reference
    /// count. Otherwise the frame is copied.
    pub fn keep(&self, input: &Bytes) -> OwnedFrame {
        OwnedFrame::from_checked(share(input, self.0))
    }

    /// A copy that depends on no buffer.
    pub fn detach(&self) -> OwnedFrame {
        OwnedFrame::from_checked(Bytes::copy_from_slice(self.0))
    }
}

impl core::fmt::Debug for RawFrame<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        ByteCount(self.0.len()).fmt(f)
    }
}
