//! Cutting buffers into frames.

mod envelope;
mod forward;
mod iter;
mod owned;
mod raw;
#[cfg(feature = "tokio-util")]
mod tokio;

pub use forward::forward;
pub use iter::Frames;
pub use owned::{FrameBatch, OwnedFrame};
pub use raw::RawFrame;
pub(super) use raw::common;
#[cfg(feature = "tokio-util")]
pub use tokio::{FrameBatchCodec, FrameCodec};
