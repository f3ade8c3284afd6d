//! The `tokio_util` codecs.

use bytes::BytesMut;
use tokio_util::codec::Encoder;

use super::decode::{FrameBatch, OwnedFrame};
use super::envelope::Envelope;
use crate::CodecError;
use crate::framing::Codec;
use crate::side::Side;
use crate::stream::frame::Frame;

/// A `tokio_util` [`Codec`] whose item is one [`OwnedFrame`].
///
/// To publish, pass `Framed::write_buffer_mut` to a
/// [`PublishBuilder`](crate::stream::PublishBuilder) and flush.
///
/// ```
/// use harewire_codec::stream::{Frame, FrameCodec};
/// use tokio_util::codec::{Decoder, Encoder};
///
/// let mut wire = bytes::BytesMut::new();
/// FrameCodec::client().encode(Frame::HEARTBEAT, &mut wire)?;
/// let frame = FrameCodec::server().decode(&mut wire)?.expect("a whole frame");
/// assert_eq!(frame.view(), Frame::HEARTBEAT);
/// # Ok::<(), harewire_codec::CodecError>(())
/// ```
pub type FrameCodec = Codec<Envelope, OwnedFrame>;

/// Like [`FrameCodec`], but its item is a [`FrameBatch`], which costs much less per frame.
pub type FrameBatchCodec = Codec<Envelope, FrameBatch>;

impl<T> Codec<Envelope, T> {
    /// Creates a codec for a client, which reads what a server sends.
    pub fn client() -> Self {
        Self::with_framing(Envelope::new(Side::Server))
    }

    /// Creates a codec for a server, which reads what a client sends.
    pub fn server() -> Self {
        Self::with_framing(Envelope::new(Side::Client))
    }
}

impl<T> Encoder<Frame<'_>> for Codec<Envelope, T> {
    type Error = CodecError;

    fn encode(&mut self, frame: Frame<'_>, dst: &mut BytesMut) -> Result<(), CodecError> {
        Ok(frame.encode_within(dst, self.frame_max)?)
    }
}
