//! The types that split input into frames, which are generic over the protocol.
//!
//! Programs use them through their aliases, such as [`amqp::Frames`](crate::amqp::Frames) and
//! [`stream::OwnedFrame`](crate::stream::OwnedFrame), which have the constructors and examples.

mod frames;
mod owned;
#[cfg(feature = "tokio-util")]
mod tokio;

#[cfg(feature = "tokio-util")]
pub use self::tokio::Codec;
pub(crate) use frames::Split;
pub use frames::{Frames, Framing};
pub use owned::{FrameBatch, OwnedFrame, RawFrame};
