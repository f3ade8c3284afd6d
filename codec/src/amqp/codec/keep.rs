//! Keeping a borrowed frame.

use bytes::BytesMut;

use crate::amqp::{Frame, OwnedFrame};
use crate::{EncodeError, EncodeErrorKind, Limits};

/// Encodes a frame into a buffer of its own, whatever its size.
///
/// Fails if encoding fails, or if an unknown method has the ids of a known one but arguments that
/// do not match it.
///
/// ```
/// use harewire_codec::amqp::{Frame, OwnedFrame, queue};
///
/// let name = String::from("jobs");
/// let purge = queue::Purge { queue: name.as_str().into(), ..Default::default() };
/// let kept = OwnedFrame::try_from(Frame::method(1, purge))?;
/// drop(name);
/// assert_eq!(kept.view().name(), "queue.purge");
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
impl TryFrom<Frame<'_>> for OwnedFrame {
    type Error = EncodeError;

    fn try_from(frame: Frame<'_>) -> Result<Self, EncodeError> {
        let mut wire = BytesMut::with_capacity(frame.encoded_len()?);
        frame.encode(&mut wire)?;
        let limits = Limits { amqp_frame_size: usize::MAX, ..Limits::DEFAULT };
        let owned = Self::decode(&mut wire, &limits).ok().flatten();
        owned.ok_or_else(|| EncodeError::new(EncodeErrorKind::Unreadable, frame.name()))
    }
}
