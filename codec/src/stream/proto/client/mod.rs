//! The client's side of a connection, with no I/O.

mod connection;
mod event;
mod ids;
mod input;
mod login;
mod send;
mod subscription;

pub use connection::{ClientConnection, ClientOptions};
pub use event::ClientEvent;
