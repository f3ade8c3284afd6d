//! The `tokio_util` codecs.

use bytes::BytesMut;
use tokio_util::codec::Encoder;

use super::decode::{FrameBatch, OwnedFrame};
use super::envelope::Envelope;
use crate::CodecError;
use crate::amqp::{Content, ContentMethod, Frame};
use crate::framing::Codec;

/// A `tokio_util` [`Codec`] whose item is one [`OwnedFrame`].
///
/// Besides frames, it encodes a whole [`Content`].
///
/// ```
/// use harewire_codec::amqp::{Frame, FrameCodec};
/// use tokio_util::codec::{Decoder, Encoder};
///
/// let mut wire = bytes::BytesMut::new();
/// FrameCodec::new().encode(Frame::HEARTBEAT, &mut wire)?;
/// let frame = FrameCodec::new().decode(&mut wire)?.expect("a whole frame");
/// assert_eq!(frame.view(), Frame::HEARTBEAT);
/// # Ok::<(), harewire_codec::CodecError>(())
/// ```
pub type FrameCodec = Codec<Envelope, OwnedFrame>;

/// Like [`FrameCodec`], but its item is a [`FrameBatch`], which costs much less per frame.
pub type FrameBatchCodec = Codec<Envelope, FrameBatch>;

impl<T> Codec<Envelope, T> {
    /// Creates a codec for either end of a connection.
    pub fn new() -> Self {
        Self::with_framing(Envelope)
    }
}

impl<T> Default for Codec<Envelope, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, M: ContentMethod> Encoder<Content<'_, M>> for Codec<Envelope, T> {
    type Error = CodecError;

    fn encode(&mut self, content: Content<'_, M>, dst: &mut BytesMut) -> Result<(), CodecError> {
        Ok(content.encode(dst, self.frame_max)?)
    }
}

impl<T> Encoder<Frame<'_>> for Codec<Envelope, T> {
    type Error = CodecError;

    fn encode(&mut self, frame: Frame<'_>, dst: &mut BytesMut) -> Result<(), CodecError> {
        Ok(frame.encode_within(dst, self.frame_max)?)
    }
}
