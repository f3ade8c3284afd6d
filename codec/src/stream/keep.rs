//! Keeping a borrowed frame.

use bytes::BytesMut;

use super::{Frame, OwnedFrame, Side};
use crate::{EncodeError, EncodeErrorKind, Limits};

/// Encodes a frame into a buffer of its own, whatever its size.
///
/// It fails if encoding does, and for an unknown command that has the key and version of a known
/// one and a body that does not fit it.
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
