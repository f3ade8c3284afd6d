//! Splitting buffers into frames.

mod decode;
mod envelope;
mod forward;
#[cfg(feature = "tokio-util")]
mod tokio;

pub(super) use decode::common;
pub use decode::{FrameBatch, Frames, OwnedFrame, RawFrame};
pub use envelope::Envelope;
pub use forward::forward;
#[cfg(feature = "tokio-util")]
pub use tokio::{FrameBatchCodec, FrameCodec};
