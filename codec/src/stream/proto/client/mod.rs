//! The client's side of a connection, with no I/O.

mod connection;
mod event;
mod handshake;
mod ids;
mod input;
mod send;

pub use connection::{ClientConnection, ClientOptions};
pub use event::ClientEvent;
pub use handshake::Handshake;
