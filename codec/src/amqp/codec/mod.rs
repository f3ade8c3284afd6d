//! Between bytes and wire types: splitting a buffer into frames, and reading and writing whole
//! messages.

pub(super) mod assembler;
pub(super) mod body;
pub(super) mod content;
pub(super) mod decode;
mod envelope;
pub(super) mod forward;
mod keep;
pub(super) mod message;
pub(super) mod owned;
pub(super) mod raw;
pub(super) mod reader;
#[cfg(feature = "tokio-util")]
pub(super) mod tokio;
