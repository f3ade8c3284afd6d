//! The `tokio_util` codecs.

use super::framing::Framing;
use super::{Frame, FrameBatch, OwnedFrame, Side};

tokio_codec! {
    /// A `tokio_util` codec whose item is one [`OwnedFrame`].
    ///
    /// It encodes a [`Frame`] or an owned frame or batch. To publish, give
    /// `Framed::write_buffer_mut` to a [`PublishBuilder`](super::PublishBuilder) and flush.
    FrameCodec -> OwnedFrame
}

tokio_codec! {
    /// A `tokio_util` codec whose item is a [`FrameBatch`] of every complete frame read so far.
    ///
    /// It costs much less per frame than [`FrameCodec`], and encodes the same things.
    FrameBatchCodec -> FrameBatch
}

macro_rules! stream_codecs {
    ($($codec:ident),*) => {$(
        impl $codec {
            /// A codec for a client, which reads what a server sends.
            pub fn client() -> Self {
                Self { framing: Framing::new(Side::Server), frame_max: 0 }
            }

            /// A codec for a server, which reads what a client sends.
            pub fn server() -> Self {
                Self { framing: Framing::new(Side::Client), frame_max: 0 }
            }
        }
    )*};
}

stream_codecs!(FrameCodec, FrameBatchCodec);
