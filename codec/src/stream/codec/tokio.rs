//! The `tokio_util` codecs.

use bytes::BytesMut;
use tokio_util::codec::{Decoder, Encoder};

use super::envelope::Envelope;
use super::owned::{FrameBatch, OwnedFrame};
use crate::side::Side;
use crate::stream::frame::Frame;
use crate::wire::framing::{Framing, Run};
use crate::wire::tokio::{or_cut_short, or_reserve};
use crate::{CodecError, Limits};

/// A `tokio_util` codec whose item is one [`OwnedFrame`]. It needs the `tokio-util` feature.
///
/// It encodes a [`Frame`] or an owned frame or batch. To publish, pass `Framed::write_buffer_mut`
/// to a [`PublishBuilder`](crate::stream::PublishBuilder) and flush.
///
/// The codec encodes several types, so flushing or closing a sink must name one:
/// `SinkExt::<Frame>::flush(&mut framed)`.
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
#[derive(Clone, Debug)]
pub struct FrameCodec {
    framing: Envelope,
    frame_max: u32,
}

tokio_codec!(FrameCodec -> OwnedFrame by take_one, OwnedFrame::from_run);

impl FrameCodec {
    /// A codec for a client, which reads what a server sends.
    pub fn client() -> Self {
        Self { framing: Envelope::new(Side::Server), frame_max: 0 }
    }

    /// A codec for a server, which reads what a client sends.
    pub fn server() -> Self {
        Self { framing: Envelope::new(Side::Client), frame_max: 0 }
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
    /// A codec for a client, which reads what a server sends.
    pub fn client() -> Self {
        Self { framing: Envelope::new(Side::Server), frame_max: 0 }
    }

    /// A codec for a server, which reads what a client sends.
    pub fn server() -> Self {
        Self { framing: Envelope::new(Side::Client), frame_max: 0 }
    }
}
