//! The `tokio_util` codecs.

use bytes::BytesMut;
use tokio_util::codec::Encoder;

use super::framing::Framing;
use super::{Content, ContentMethod, Frame, FrameBatch, OwnedFrame};
use crate::CodecError;

tokio_codec! {
    /// A `tokio_util` codec whose item is one [`OwnedFrame`].
    ///
    /// It encodes a [`Frame`], an owned frame or batch, or a whole [`Content`], such as an
    /// [`OwnedContent`](super::OwnedContent) lends.
    FrameCodec -> OwnedFrame
}

tokio_codec! {
    /// A `tokio_util` codec whose item is a [`FrameBatch`] of every complete frame read so far.
    ///
    /// It costs much less per frame than [`FrameCodec`], and encodes the same things.
    FrameBatchCodec -> FrameBatch
}

macro_rules! amqp_codecs {
    ($($codec:ident),*) => {$(
        impl $codec {
            /// A codec for either end of a connection, since both speak the same frames.
            pub fn new() -> Self {
                Self { framing: Framing::new(), frame_max: 0 }
            }
        }

        impl Default for $codec {
            fn default() -> Self {
                Self::new()
            }
        }

        impl<M: ContentMethod> Encoder<Content<'_, M>> for $codec {
            type Error = CodecError;

            fn encode(&mut self, content: Content<'_, M>, dst: &mut BytesMut) -> Result<(), CodecError> {
                Ok(content.encode(dst, self.frame_max)?)
            }
        }
    )*};
}

amqp_codecs!(FrameCodec, FrameBatchCodec);
