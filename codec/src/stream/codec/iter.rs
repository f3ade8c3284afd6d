//! Reading borrowed frames from a buffer.

use core::{fmt, iter::FusedIterator};

use super::envelope::Envelope;
use crate::side::Side;
use crate::stream::frame::Frame;
use crate::wire::framing::Cursor;
use crate::{DecodeError, Limits};

/// Iterates over the complete frames at the start of a buffer.
///
/// The iterator stops at the first incomplete frame, or after the first error. An error is fatal to
/// the connection. [`consumed`](Self::consumed) then returns the number of bytes to drop.
///
/// ```
/// use harewire_codec::stream::{Frame, Frames, Side};
///
/// let mut buffer = Vec::new();
/// Frame::HEARTBEAT.encode(&mut buffer)?;
/// buffer.extend([0, 0]); // The start of the next frame.
///
/// let mut frames = Frames::new(&buffer, Side::Server);
/// assert_eq!(frames.next().transpose()?, Some(Frame::HEARTBEAT));
/// assert_eq!(frames.next(), None);
/// buffer.drain(..frames.consumed());
/// assert_eq!(buffer, [0, 0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Frames<'a>(pub(super) Cursor<'a, Envelope>);

impl<'a> Frames<'a> {
    /// Reads `input`, which starts at a frame boundary, with the default limits.
    ///
    /// `from` is the side that sent it: old brokers answer two requests under the request's own key.
    #[inline]
    pub fn new(input: &'a [u8], from: Side) -> Self {
        Self(Cursor::new(input, Envelope::new(from)))
    }

    /// Uses other limits.
    #[inline]
    #[must_use]
    pub fn with_limits(self, limits: &Limits) -> Self {
        Self(self.0.limited(limits))
    }

    /// The total length of the frames returned so far.
    #[inline]
    pub fn consumed(&self) -> usize {
        self.0.consumed()
    }

    /// The input after the frames returned so far.
    #[inline]
    pub fn remaining(&self) -> &'a [u8] {
        self.0.remaining()
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Result<Frame<'a>, DecodeError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl FusedIterator for Frames<'_> {}

impl fmt::Debug for Frames<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frames").field("consumed", &self.consumed()).finish_non_exhaustive()
    }
}

impl<'a> Frame<'a> {
    /// Decodes the frame at the start of `input`, and returns it with its length.
    ///
    /// `None` means that more bytes are needed. An error ends the connection.
    #[inline(always)]
    pub fn decode(
        input: &'a [u8],
        from: Side,
        limits: &Limits,
    ) -> Result<Option<(Self, usize)>, DecodeError> {
        let mut frames = Frames::new(input, from).with_limits(limits);
        Ok(frames.next().transpose()?.map(|frame| (frame, frames.consumed())))
    }
}
