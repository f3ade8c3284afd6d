//! The `tokio_util` codecs.

use bytes::BytesMut;
use tokio_util::codec::{Decoder, Encoder};

use crate::amqp::codec::envelope::Envelope;
use crate::amqp::{Content, ContentMethod, Frame, FrameBatch, OwnedFrame};
use crate::wire::framing::{Framing, Run};
use crate::wire::tokio::{or_cut_short, or_reserve};
use crate::{CodecError, Limits};

/// A `tokio_util` codec whose item is one [`OwnedFrame`]. It needs the `tokio-util` feature.
///
/// It encodes a [`Frame`], an owned frame or batch, or a whole [`Content`].
///
/// The codec encodes several types, so flushing or closing a sink must name one:
/// `SinkExt::<Frame>::flush(&mut framed)`.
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
#[derive(Clone, Debug)]
pub struct FrameCodec {
    framing: Envelope,
    frame_max: u32,
}

tokio_codec!(FrameCodec -> OwnedFrame by take_one);

impl FrameCodec {
    /// A codec for either end of a connection, since both speak the same frames.
    pub fn new() -> Self {
        Self { framing: Envelope::new(), frame_max: 0 }
    }
}

impl Default for FrameCodec {
    fn default() -> Self {
        Self::new()
    }
}

impl<M: ContentMethod> Encoder<Content<'_, M>> for FrameCodec {
    type Error = CodecError;

    fn encode(&mut self, content: Content<'_, M>, dst: &mut BytesMut) -> Result<(), CodecError> {
        Ok(content.encode(dst, self.frame_max)?)
    }
}

/// A `tokio_util` codec whose item is a [`FrameBatch`] of every complete frame read so far.
///
/// It costs much less per frame than [`FrameCodec`], and is otherwise used in the same way.
#[derive(Clone, Debug)]
pub struct FrameBatchCodec {
    framing: Envelope,
    frame_max: u32,
}

tokio_codec!(FrameBatchCodec -> FrameBatch by take_all);

impl FrameBatchCodec {
    /// A codec for either end of a connection, since both speak the same frames.
    pub fn new() -> Self {
        Self { framing: Envelope::new(), frame_max: 0 }
    }
}

impl Default for FrameBatchCodec {
    fn default() -> Self {
        Self::new()
    }
}

impl<M: ContentMethod> Encoder<Content<'_, M>> for FrameBatchCodec {
    type Error = CodecError;

    fn encode(&mut self, content: Content<'_, M>, dst: &mut BytesMut) -> Result<(), CodecError> {
        Ok(content.encode(dst, self.frame_max)?)
    }
}
