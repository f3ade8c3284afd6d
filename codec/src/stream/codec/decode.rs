//! Reading frames from a buffer: borrowed, owned one by one, or owned together.

use bytes::BytesMut;

use super::envelope::Envelope;
use crate::framing::Split;
use crate::side::Side;
use crate::stream::frame::Frame;
use crate::wire::read::Locate;
use crate::{DecodeError, EncodeError, EncodeErrorKind, Limits, framing};

/// An iterator over the complete frames at the start of a buffer. See [`framing::Frames`].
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
pub type Frames<'a> = framing::Frames<'a, Envelope>;

/// One frame that owns its bytes. See [`framing::OwnedFrame`].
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
pub type OwnedFrame = framing::OwnedFrame<Envelope>;

/// All the complete frames of a read, in one buffer. See [`framing::FrameBatch`].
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
pub type FrameBatch = framing::FrameBatch<Envelope>;

/// The bytes of a frame that has been decoded. See [`framing::RawFrame`].
pub type RawFrame<'a> = framing::RawFrame<'a, Envelope>;

impl<'a> Frames<'a> {
    /// Reads `input`, which starts at a frame boundary, with the default limits.
    ///
    /// `from` is the side that sent it. That matters because old brokers send two of their
    /// responses with the key of the request.
    #[inline]
    pub fn new(input: &'a [u8], from: Side) -> Self {
        Self::within(input, Envelope::new(from), Limits::DEFAULT.stream_frame_size)
    }
}

impl<'a> Frame<'a> {
    /// Decodes the frame at the start of `input`, and returns it with its length.
    ///
    /// `None` means that more bytes are needed. An error is fatal to the connection.
    #[inline(always)]
    pub fn decode(
        input: &'a [u8],
        from: Side,
        limits: &Limits,
    ) -> Result<Option<(Self, usize)>, DecodeError> {
        Frames::new(input, from).with_limits(limits).first()
    }
}

impl OwnedFrame {
    /// Takes the frame at the start of `buffer`, without copying it.
    ///
    /// `None` means that more bytes are needed. An error is fatal to the connection.
    #[inline]
    pub fn decode(
        buffer: &mut BytesMut,
        from: Side,
        limits: &Limits,
    ) -> Result<Option<Self>, DecodeError> {
        Self::take(buffer, Envelope::new(from), limits.stream_frame_size)
    }

    /// Like [`Frame::validate`], but an error's offset counts from the start of the frame.
    pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
        self.view().validate(limits).relative_to(self.as_bytes())
    }
}

impl FrameBatch {
    /// Takes every complete frame at the start of `buffer`, without copying them.
    ///
    /// `None` means that more bytes are needed. A broken envelope is reported once the frames
    /// before it have been taken, and is fatal to the connection.
    pub fn decode(
        buffer: &mut BytesMut,
        from: Side,
        limits: &Limits,
    ) -> Result<Option<Self>, DecodeError> {
        Self::take(buffer, Envelope::new(from), limits.stream_frame_size)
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
        // The commands that both sides send are read the same from either.
        let from = frame.sender().unwrap_or(Side::Client);
        let owned = Self::take(&mut wire, Envelope::new(from), usize::MAX).ok().flatten();
        owned.ok_or_else(|| EncodeError::new(EncodeErrorKind::Unreadable, frame.name()))
    }
}

impl<'a> RawFrame<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8], from: Side) -> Self {
        Self { bytes, framing: Envelope::new(from) }
    }

    #[inline]
    pub(crate) fn starting_at(self, start: u64) -> Self {
        Self { framing: Envelope { start, ..self.framing }, ..self }
    }
}

/// The fast path of a connection: returns a valid frame of a common kind, its bytes and the rest.
#[inline(always)]
pub(in crate::stream) fn common<'a>(
    input: &'a [u8],
    from: Side,
    limits: &Limits,
) -> Option<(Frame<'a>, RawFrame<'a>, &'a [u8])> {
    let (frame, rest) = Envelope::new(from).common(input, limits.stream_frame_size)?;
    Some((frame, RawFrame::new(&input[..input.len() - rest.len()], from), rest))
}
