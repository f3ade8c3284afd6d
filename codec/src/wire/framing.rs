//! Cutting a run of bytes into frames, which works the same for both protocols.
//!
//! Each protocol's `Frames`, `OwnedFrame` and `FrameBatch` are a [`Cursor`] or a [`Run`] over its
//! own [`Framing`].

use bytes::{Bytes, BytesMut};

use super::read::{Locate, Step};
use crate::{DecodeError, Limits};

/// How one protocol's frames are found and read, under a limit on their size.
pub(crate) trait Framing: Copy {
    type Frame<'a>;

    /// The same framing under other limits.
    fn limited(self, limits: &Limits) -> Self;

    /// Splits the next frame from the rest, if all of it is there.
    fn split(self, input: &[u8]) -> Step<Option<(&[u8], &[u8])>>;

    /// The length that the frame at the start of `input` declares, once that much of it is there.
    #[cfg(feature = "tokio-util")]
    fn declared_len(input: &[u8]) -> Option<usize>;

    /// Decodes the bytes that `split` gave.
    fn parse(self, frame: &[u8]) -> Step<Self::Frame<'_>>;

    /// A shortcut through `split` and `parse` for a valid frame of the kinds that carry the
    /// traffic. It describes no errors, and so is small enough to inline into the caller's loop,
    /// where the fields stay in registers.
    fn common(self, input: &[u8]) -> Option<(Self::Frame<'_>, &[u8])>;
}

/// A place in a buffer of frames.
#[derive(Clone)]
pub(crate) struct Cursor<'a, F> {
    input: &'a [u8],
    rest: &'a [u8],
    /// The length from a broken frame on. Taking those bytes out of `rest` ends the iteration with
    /// no flag to test for every frame.
    abandoned: usize,
    framing: F,
}

impl<'a, F: Framing> Cursor<'a, F> {
    #[inline]
    pub(crate) fn new(input: &'a [u8], framing: F) -> Self {
        Self { input, rest: input, abandoned: 0, framing }
    }

    #[inline]
    pub(crate) fn limited(self, limits: &Limits) -> Self {
        Self { framing: self.framing.limited(limits), ..self }
    }

    #[inline]
    pub(crate) fn consumed(&self) -> usize {
        self.input.len() - self.rest.len() - self.abandoned
    }

    #[inline]
    pub(crate) fn remaining(&self) -> &'a [u8] {
        &self.input[self.consumed()..]
    }

    #[inline(always)]
    pub(crate) fn next(&mut self) -> Option<Result<F::Frame<'a>, DecodeError>> {
        if let Some((frame, rest)) = self.framing.common(self.rest) {
            self.rest = rest;
            return Some(Ok(frame));
        }
        crate::hint::cold();
        // The other path neither borrows the cursor nor writes to the item's own place, either of
        // which would keep it in memory on this path too.
        let (item, len) = Self::next_of_any_kind(self.framing, self.input, self.rest);
        self.rest = &self.rest[len..];
        if let Some(Err(_)) = item {
            self.abandoned = core::mem::take(&mut self.rest).len();
        }
        item
    }

    /// Returns the next item, and the length of its frame if it is one.
    #[inline(never)]
    fn next_of_any_kind(
        framing: F,
        input: &[u8],
        rest: &'a [u8],
    ) -> (Option<Result<F::Frame<'a>, DecodeError>>, usize) {
        let error = match framing.split(rest) {
            Ok(None) => return (None, 0),
            Ok(Some((bytes, _))) => match framing.parse(bytes) {
                Ok(frame) => return (Some(Ok(frame)), bytes.len()),
                Err(error) => error,
            },
            Err(error) => error,
        };
        (Some(Err(error).relative_to(input)), 0)
    }
}

/// Whole frames that own their bytes.
#[derive(Clone)]
pub(crate) struct Run<F> {
    pub(crate) bytes: Bytes,
    pub(crate) framing: F,
}

impl<F: Framing> Run<F> {
    /// Takes the first frame of `buffer`, if it is all there and can be decoded.
    #[inline]
    pub(crate) fn take_one(buffer: &mut BytesMut, framing: F) -> Result<Option<Self>, DecodeError> {
        let mut cursor = Cursor::new(buffer, framing);
        if cursor.next().transpose()?.is_none() {
            return Ok(None);
        }
        let len = cursor.consumed();
        Ok(Some(Self { bytes: buffer.split_to(len).freeze(), framing }))
    }

    /// Takes every frame of `buffer` whose envelope is whole and valid. A broken one is an error
    /// only once it is first, so that the frames before it are not lost.
    pub(crate) fn take_all(buffer: &mut BytesMut, framing: F) -> Result<Option<Self>, DecodeError> {
        let Some((_, mut rest)) = framing.split(buffer).relative_to(buffer)? else {
            return Ok(None);
        };
        while let Ok(Some((_, after))) = framing.split(rest) {
            rest = after;
        }
        let len = buffer.len() - rest.len();
        Ok(Some(Self { bytes: buffer.split_to(len).freeze(), framing }))
    }

    #[inline]
    pub(crate) fn cursor(&self) -> Cursor<'_, F> {
        Cursor::new(&self.bytes, self.framing)
    }

    /// The frame of a run that came from [`take_one`](Self::take_one).
    #[inline(always)]
    pub(crate) fn only(&self) -> F::Frame<'_> {
        match self.cursor().next() {
            Some(Ok(frame)) => frame,
            _ => unreachable!("an owned frame is parsed before it is made"),
        }
    }

    pub(crate) fn detach(&self) -> Self {
        Self { bytes: Bytes::copy_from_slice(&self.bytes), framing: self.framing }
    }
}

/// `part` as `Bytes`: shared with `whole` if it lies inside it, and copied otherwise.
pub(crate) fn share(whole: &Bytes, part: &[u8]) -> Bytes {
    let start = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
    match start.checked_add(part.len()) {
        Some(end) if end <= whole.len() => whole.slice(start..end),
        _ => Bytes::copy_from_slice(part),
    }
}
