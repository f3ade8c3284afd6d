//! Reading frames from a buffer: borrowed, owned one by one, or owned together.

use core::{fmt, iter::FusedIterator};

use bytes::{Bytes, BytesMut};

use crate::amqp::Frame;
use crate::amqp::codec::envelope::Envelope;
use crate::wire::framing::{Cursor, Framing, Run, share};
use crate::wire::read::Locate;
use crate::{DecodeError, Limits};

/// Iterates over the complete frames at the start of a buffer.
///
/// The iterator stops at the first incomplete frame, or after the first error. An error is fatal to
/// the connection. [`consumed`](Self::consumed) then returns the number of bytes to drop.
///
/// ```
/// use harewire_codec::amqp::{Frame, Frames};
///
/// let mut buffer = Vec::new();
/// Frame::HEARTBEAT.encode(&mut buffer)?;
/// buffer.extend([1, 0]); // The start of the next frame.
///
/// let mut frames = Frames::new(&buffer);
/// assert_eq!(frames.next().transpose()?, Some(Frame::HEARTBEAT));
/// assert_eq!(frames.next(), None);
/// buffer.drain(..frames.consumed());
/// assert_eq!(buffer, [1, 0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Frames<'a>(Cursor<'a, Envelope>);

impl<'a> Frames<'a> {
    /// Reads `input`, which starts at a frame boundary, with the default limits.
    #[inline]
    pub fn new(input: &'a [u8]) -> Self {
        Self(Cursor::new(input, Envelope::new()))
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
    pub fn decode(input: &'a [u8], limits: &Limits) -> Result<Option<(Self, usize)>, DecodeError> {
        let mut frames = Frames::new(input).with_limits(limits);
        Ok(frames.next().transpose()?.map(|frame| (frame, frames.consumed())))
    }
}

/// One frame that owns its bytes and lends a [`Frame`].
///
/// The frame shares the buffer that it was read into and keeps that whole buffer alive. To keep a
/// small frame for a long time, [`detach`](Self::detach) it.
///
/// ```
/// use harewire_codec::Limits;
/// use harewire_codec::amqp::{Frame, OwnedFrame};
///
/// let mut buffer = bytes::BytesMut::new();
/// Frame::HEARTBEAT.encode(&mut buffer)?;
///
/// let frame = OwnedFrame::decode(&mut buffer, &Limits::default())?.expect("a whole frame");
/// assert!(buffer.is_empty());
/// std::thread::spawn(move || assert_eq!(frame.view(), Frame::HEARTBEAT)).join().unwrap();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct OwnedFrame(pub(crate) Run<Envelope>);

impl OwnedFrame {
    /// Takes the frame at the start of `buffer`, without copying it.
    ///
    /// `None` means that more bytes are needed. An error ends the connection.
    #[inline]
    pub fn decode(buffer: &mut BytesMut, limits: &Limits) -> Result<Option<Self>, DecodeError> {
        Ok(Run::take_one(buffer, Envelope::new().limited(limits))?.map(Self))
    }

    /// Wraps one frame that has been decoded before, under whatever limit.
    pub(crate) fn from_checked(bytes: Bytes) -> Self {
        Self(Run { bytes, framing: Envelope::unlimited() })
    }

    /// The decoded frame.
    #[inline(always)]
    pub fn view(&self) -> Frame<'_> {
        self.0.only()
    }

    /// The frame as it was on the wire.
    #[inline]
    pub fn as_bytes(&self) -> &Bytes {
        &self.0.bytes
    }

    /// Validates everything in the frame, like [`Frame::validate`]. An error's offset counts from
    /// the start of the frame.
    pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
        self.view().validate(limits).relative_to(self.as_bytes())
    }

    /// Turns a slice that came from [`view`](Self::view), such as a body, into `Bytes` without
    /// copying it. Any other slice is copied.
    #[inline]
    pub fn share(&self, part: &[u8]) -> Bytes {
        share(self.as_bytes(), part)
    }

    /// A copy that does not keep the read buffer alive.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self(self.0.detach())
    }
}

impl PartialEq for OwnedFrame {
    fn eq(&self, other: &Self) -> bool {
        self.view() == other.view()
    }
}

impl Eq for OwnedFrame {}

impl fmt::Debug for OwnedFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

/// Every complete frame that had been read, in one buffer.
///
/// This is the fastest way to own frames, because they share one reference count. Only their
/// envelopes have been checked, so iterating can still return an error.
///
/// ```
/// use harewire_codec::Limits;
/// use harewire_codec::amqp::{Frame, FrameBatch};
///
/// let mut buffer = bytes::BytesMut::new();
/// Frame::HEARTBEAT.encode(&mut buffer)?;
/// Frame::HEARTBEAT.encode(&mut buffer)?;
///
/// let batch = FrameBatch::decode(&mut buffer, &Limits::default())?.expect("whole frames");
/// assert_eq!(batch.iter().collect::<Result<Vec<_>, _>>()?, [Frame::HEARTBEAT; 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct FrameBatch(pub(crate) Run<Envelope>);

impl FrameBatch {
    /// Takes every complete frame at the start of `buffer`, without copying them.
    ///
    /// `None` means that more bytes are needed. A broken envelope is reported once the frames
    /// before it have been taken, and ends the connection.
    pub fn decode(buffer: &mut BytesMut, limits: &Limits) -> Result<Option<Self>, DecodeError> {
        Ok(Run::take_all(buffer, Envelope::new().limited(limits))?.map(Self))
    }

    /// The frames, as views.
    #[inline]
    pub fn iter(&self) -> Frames<'_> {
        Frames(self.0.cursor())
    }

    /// The frames as they were on the wire.
    #[inline]
    pub fn as_bytes(&self) -> &Bytes {
        &self.0.bytes
    }

    /// Turns a slice that came from [`iter`](Self::iter), such as a body, into `Bytes` without
    /// copying it. Any other slice is copied.
    #[inline]
    pub fn share(&self, part: &[u8]) -> Bytes {
        share(self.as_bytes(), part)
    }
}

impl<'a> IntoIterator for &'a FrameBatch {
    type Item = Result<Frame<'a>, DecodeError>;
    type IntoIter = Frames<'a>;

    #[inline]
    fn into_iter(self) -> Frames<'a> {
        self.iter()
    }
}

impl fmt::Debug for FrameBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}
