//! The state of a connection, for a client and for a server.

mod channel_map;
pub(super) mod client;
mod close;
pub(super) mod server;
pub(super) mod tracker;

pub use close::{CloseReason, ConnectionError};
