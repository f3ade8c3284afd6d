//! Frames that own their bytes, one by one or together.

use core::fmt;

use bytes::{Bytes, BytesMut};

use super::envelope::Envelope;
use super::iter::Frames;
use crate::side::Side;
use crate::stream::frame::Frame;
use crate::wire::framing::{Framing, Run, share};
use crate::wire::read::Locate;
use crate::{DecodeError, EncodeError, EncodeErrorKind, Limits};

/// One frame that owns its bytes and lends a [`Frame`].
///
/// The frame shares the buffer that it was read into and keeps that whole buffer alive. To keep a
/// small frame for a long time, [`detach`](Self::detach) it.
///
/// ```
/// use harewire_codec::Limits;
/// use harewire_codec::stream::{Frame, OwnedFrame, Side};
///
/// let mut buffer = bytes::BytesMut::new();
/// Frame::HEARTBEAT.encode(&mut buffer)?;
///
/// let frame = OwnedFrame::decode(&mut buffer, Side::Server, &Limits::default())?.expect("a whole frame");
/// assert!(buffer.is_empty());
/// std::thread::spawn(move || assert_eq!(frame.view(), Frame::HEARTBEAT)).join().unwrap();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct OwnedFrame {
    run: Run<Envelope>,
    /// The start offset of a Deliver's chunk, which is not on the wire.
    start: u64,
}

impl OwnedFrame {
    /// Takes the frame at the start of `buffer`, without copying it.
    ///
    /// `None` means that more bytes are needed. An error ends the connection.
    #[inline]
    pub fn decode(
        buffer: &mut BytesMut,
        from: Side,
        limits: &Limits,
    ) -> Result<Option<Self>, DecodeError> {
        Ok(Run::take_one(buffer, Envelope::new(from).limited(limits))?.map(Self::from_run))
    }

    /// Wraps one frame that has been decoded before, under whatever limit.
    #[inline]
    pub(super) fn from_checked(bytes: Bytes, from: Side, start: u64) -> Self {
        Self { run: Run { bytes, framing: Envelope::unlimited(from) }, start }
    }

    #[inline]
    pub(super) fn from_run(run: Run<Envelope>) -> Self {
        Self { run, start: 0 }
    }

    /// The decoded frame.
    #[inline(always)]
    pub fn view(&self) -> Frame<'_> {
        let mut frame = self.run.only();
        if let Frame::Deliver(deliver) = &mut frame {
            *deliver = deliver.starting_at(self.start);
        }
        frame
    }

    /// The frame as it was on the wire.
    #[inline]
    pub fn as_bytes(&self) -> &Bytes {
        &self.run.bytes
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
        Self { run: self.run.detach(), start: self.start }
    }
}

/// Encodes a frame into a buffer of its own, whatever its size.
///
/// Fails if encoding fails, or if an unknown command has the key and version of a known one but a
/// body that does not match it.
///
/// ```
/// use harewire_codec::stream::{Frame, OwnedFrame, command};
///
/// let name = String::from("events");
/// let delete = command::Delete { correlation_id: 1, stream: name.as_str().into() };
/// let kept = OwnedFrame::try_from(Frame::from(delete))?;
/// drop(name);
/// assert_eq!(kept.view().name(), "delete");
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
impl TryFrom<Frame<'_>> for OwnedFrame {
    type Error = EncodeError;

    fn try_from(frame: Frame<'_>) -> Result<Self, EncodeError> {
        let mut wire = BytesMut::with_capacity(frame.encoded_len()?);
        frame.encode(&mut wire)?;
        let limits = Limits { stream_frame_size: usize::MAX, ..Limits::DEFAULT };
        // The commands that both sides send are read the same from either.
        let from = frame.sender().unwrap_or(Side::Client);
        let owned = Self::decode(&mut wire, from, &limits).ok().flatten();
        owned.ok_or_else(|| EncodeError::new(EncodeErrorKind::Unreadable, frame.name()))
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
/// use harewire_codec::stream::{Frame, FrameBatch, Side};
///
/// let mut buffer = bytes::BytesMut::new();
/// Frame::HEARTBEAT.encode(&mut buffer)?;
/// Frame::HEARTBEAT.encode(&mut buffer)?;
///
/// let batch = FrameBatch::decode(&mut buffer, Side::Server, &Limits::default())?.expect("whole frames");
/// assert_eq!(batch.iter().collect::<Result<Vec<_>, _>>()?, [Frame::HEARTBEAT; 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct FrameBatch(pub(super) Run<Envelope>);

impl FrameBatch {
    /// Takes every complete frame at the start of `buffer`, without copying them.
    ///
    /// `None` means that more bytes are needed. A broken envelope is reported once the frames
    /// before it have been taken, and ends the connection.
    pub fn decode(
        buffer: &mut BytesMut,
        from: Side,
        limits: &Limits,
    ) -> Result<Option<Self>, DecodeError> {
        Ok(Run::take_all(buffer, Envelope::new(from).limited(limits))?.map(Self))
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
