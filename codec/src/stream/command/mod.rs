//! Every command and response, as a struct that converts into a [`Frame`](super::Frame).
//!
//! Clients send the requests unless a command says otherwise. Keep strings to 32,767 bytes, which
//! is the most that every client can read, and references to 255.

pub(super) mod connection;
pub(super) mod consumer;
mod deliver;
mod publish;
pub(super) mod publisher;
pub(super) mod super_stream;
pub(super) mod topology;

pub use connection::*;
pub use consumer::*;
pub use deliver::Deliver;
pub use publish::Publish;
pub use publisher::*;
pub use super_stream::*;
pub use topology::*;
