//! Reading borrowed frames from a buffer.

use core::{fmt, iter::FusedIterator};

use crate::wire::read::{Locate, Step};
use crate::{DecodeError, Limits};

/// The way that one protocol delimits its frames. This trait is sealed.
#[expect(private_bounds, reason = "the supertrait seals it")]
pub trait Framing: Split {
    /// The protocol's frame.
    type Frame<'a>: fmt::Debug + Eq;
}

/// The operations behind [`Framing`]. `max_len` is the length of the largest acceptable frame.
pub(crate) trait Split: Copy {
    fn max_len(limits: &Limits) -> usize;

    /// Returns the length that the frame at the start of `input` declares, once that has arrived.
    #[cfg(feature = "tokio-util")]
    fn declared_len(input: &[u8]) -> Option<usize>;

    /// Splits the next frame from the rest, if all of it is there.
    fn split(input: &[u8], max_len: usize) -> Step<Option<(&[u8], &[u8])>>;

    /// Decodes the bytes that `split` returned.
    fn parse(self, frame: &[u8]) -> Step<Self::Frame<'_>>
    where
        Self: Framing;

    /// The fast path through `split` and `parse`, for a valid frame of a common kind. It builds no
    /// errors, so it is small enough to inline into the caller's loop.
    fn common(self, input: &[u8], max_len: usize) -> Option<(Self::Frame<'_>, &[u8])>
    where
        Self: Framing;

    /// Restores what a connection knew about a kept frame that is not in its bytes.
    #[inline(always)]
    fn restore(self, _: &mut Self::Frame<'_>)
    where
        Self: Framing,
    {
    }
}

/// An iterator over the complete frames at the start of a buffer.
///
/// It stops at the first incomplete frame, or after the first error. An error is fatal to the
/// connection. [`consumed`](Self::consumed) then returns the number of bytes to drop.
#[derive(Clone)]
pub struct Frames<'a, F> {
    input: &'a [u8],
    rest: &'a [u8],
    /// The length from a broken frame on. Taking those bytes out of `rest` ends the iteration with
    /// no flag to test for every frame.
    abandoned: usize,
    framing: F,
    max_len: usize,
}

impl<'a, F: Framing> Frames<'a, F> {
    #[inline]
    pub(crate) fn within(input: &'a [u8], framing: F, max_len: usize) -> Self {
        Self { input, rest: input, abandoned: 0, framing, max_len }
    }

    /// Replaces the default limits.
    #[inline]
    #[must_use]
    pub fn with_limits(self, limits: &Limits) -> Self {
        Self { max_len: F::max_len(limits), ..self }
    }

    /// The total length of the frames returned so far.
    #[inline]
    pub fn consumed(&self) -> usize {
        self.input.len() - self.rest.len() - self.abandoned
    }

    /// The input after the frames returned so far.
    #[inline]
    pub fn remaining(&self) -> &'a [u8] {
        &self.input[self.consumed()..]
    }

    /// Returns the first frame and its length.
    #[inline(always)]
    pub(crate) fn first(mut self) -> Result<Option<(F::Frame<'a>, usize)>, DecodeError> {
        Ok(self.next().transpose()?.map(|frame| (frame, self.consumed())))
    }

    /// Returns the next item, and the length of its frame if it is one.
    #[inline(never)]
    fn next_of_any_kind(
        framing: F,
        max_len: usize,
        input: &[u8],
        rest: &'a [u8],
    ) -> (Option<Result<F::Frame<'a>, DecodeError>>, usize) {
        let error = match F::split(rest, max_len) {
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

impl<'a, F: Framing> Iterator for Frames<'a, F> {
    type Item = Result<F::Frame<'a>, DecodeError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if let Some((frame, rest)) = self.framing.common(self.rest, self.max_len) {
            self.rest = rest;
            return Some(Ok(frame));
        }
        crate::hint::cold();
        // The slow path neither borrows `self` nor writes the item in place, either of which would
        // keep them out of registers on the fast path too.
        let (item, len) = Self::next_of_any_kind(self.framing, self.max_len, self.input, self.rest);
        self.rest = &self.rest[len..];
        if let Some(Err(_)) = item {
            self.abandoned = core::mem::take(&mut self.rest).len();
        }
        item
    }
}

impl<F: Framing> FusedIterator for Frames<'_, F> {}

impl<F: Framing> fmt::Debug for Frames<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frames").field("consumed", &self.consumed()).finish_non_exhaustive()
    }
}
