//! Frames that own their bytes, one by one or together.

use core::fmt;

use bytes::{Bytes, BytesMut};

use super::frames::{Frames, Framing};
use crate::DecodeError;

use crate::wire::read::Locate;
use crate::wire::{ByteCount, share};

/// One frame that owns its bytes.
///
/// The frame shares the buffer that it was read into and keeps that whole buffer alive. To keep a
/// small frame for a long time, [`detach`](Self::detach) it.
#[derive(Clone)]
pub struct OwnedFrame<F> {
    bytes: Bytes,
    framing: F,
}

impl<F: Framing> OwnedFrame<F> {
    /// Takes the first frame of `buffer`, if it is complete and can be decoded.
    #[inline]
    pub(crate) fn take(
        buffer: &mut BytesMut,
        framing: F,
        max_len: usize,
    ) -> Result<Option<Self>, DecodeError> {
        let Some((_, len)) = Frames::within(buffer, framing, max_len).first()? else {
            return Ok(None);
        };
        Ok(Some(Self { bytes: buffer.split_to(len).freeze(), framing }))
    }

    /// The decoded frame.
    #[inline(always)]
    pub fn view(&self) -> F::Frame<'_> {
        let Some(Ok(mut frame)) = Frames::within(&self.bytes, self.framing, usize::MAX).next()
        else {
            unreachable!("an owned frame is parsed before it is made")
        };
        self.framing.restore(&mut frame);
        frame
    }

    /// The frame as it was on the wire.
    #[inline]
    pub fn as_bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Converts a slice of the [`view`](Self::view), such as a body, to `Bytes` without copying it.
    /// Any other slice is copied.
    #[inline]
    pub fn share(&self, part: &[u8]) -> Bytes {
        share(&self.bytes, part)
    }

    /// Returns a copy that does not keep the read buffer alive.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self { bytes: Bytes::copy_from_slice(&self.bytes), framing: self.framing }
    }
}

impl<F: Framing> PartialEq for OwnedFrame<F> {
    fn eq(&self, other: &Self) -> bool {
        self.view() == other.view()
    }
}

impl<F: Framing> Eq for OwnedFrame<F> {}

impl<F: Framing> fmt::Debug for OwnedFrame<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

/// All the complete frames of a read, in one buffer.
///
/// This is the fastest way to own frames, because they share one reference count. Only their
/// envelopes have been checked, so iterating can still return an error.
#[derive(Clone)]
pub struct FrameBatch<F> {
    bytes: Bytes,
    framing: F,
}

impl<F: Framing> FrameBatch<F> {
    /// Takes every frame of `buffer` whose envelope is complete and valid. A broken one is an error
    /// only once it is first, so that the frames before it are not lost.
    pub(crate) fn take(
        buffer: &mut BytesMut,
        framing: F,
        max_len: usize,
    ) -> Result<Option<Self>, DecodeError> {
        let Some((_, mut rest)) = F::split(buffer, max_len).relative_to(buffer)? else {
            return Ok(None);
        };
        while let Ok(Some((_, after))) = F::split(rest, max_len) {
            rest = after;
        }
        let len = buffer.len() - rest.len();
        Ok(Some(Self { bytes: buffer.split_to(len).freeze(), framing }))
    }

    /// Iterates over the frames.
    #[inline]
    pub fn iter(&self) -> Frames<'_, F> {
        Frames::within(&self.bytes, self.framing, usize::MAX)
    }

    /// The frames as they were on the wire.
    #[inline]
    pub fn as_bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Converts a slice of one of the frames, such as a body, to `Bytes` without copying it. Any
    /// other slice is copied.
    #[inline]
    pub fn share(&self, part: &[u8]) -> Bytes {
        share(&self.bytes, part)
    }
}

impl<'a, F: Framing> IntoIterator for &'a FrameBatch<F> {
    type Item = Result<F::Frame<'a>, DecodeError>;
    type IntoIter = Frames<'a, F>;

    #[inline]
    fn into_iter(self) -> Frames<'a, F> {
        self.iter()
    }
}

impl<F: Framing> fmt::Debug for FrameBatch<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

/// The bytes of a frame that has been decoded, from which it can be kept.
#[derive(Clone, Copy)]
pub struct RawFrame<'a, F> {
    pub(crate) bytes: &'a [u8],
    pub(crate) framing: F,
}

impl<'a, F: Framing> RawFrame<'a, F> {
    /// The frame as it was on the wire.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Returns an owned frame. If it was read from a slice of `input`, this costs one reference
    /// count. Otherwise the frame is copied.
    #[inline]
    pub fn keep(&self, input: &Bytes) -> OwnedFrame<F> {
        OwnedFrame { bytes: share(input, self.bytes), framing: self.framing }
    }

    /// Returns an owned copy.
    pub fn detach(&self) -> OwnedFrame<F> {
        OwnedFrame { bytes: Bytes::copy_from_slice(self.bytes), framing: self.framing }
    }
}

impl<F> fmt::Debug for RawFrame<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteCount(self.bytes.len()).fmt(f)
    }
}
