//! The single-owner connection: a socket, TLS and deadlines under one of the codec's connections.

pub(crate) mod batch;
pub(crate) mod blocking;
#[cfg(feature = "tokio")]
pub(crate) mod tokio;

mod engine;
