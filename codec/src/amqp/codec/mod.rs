//! Between bytes and wire types: splitting a buffer into frames, and reading and writing whole
//! messages.

pub(super) mod ack;
pub(super) mod body;
pub(super) mod content;
pub(super) mod decode;
pub(super) mod envelope;
pub(super) mod error;
pub(super) mod forward;
pub(super) mod message;
pub(super) mod oversized;
pub(super) mod reader;
pub(super) mod run;
#[cfg(feature = "tokio-util")]
pub(super) mod tokio;
