//! The server's side of a connection, with no I/O.

mod connection;
mod event;
mod input;
mod login;
mod options;
mod send;

pub use connection::ServerConnection;
pub use event::ServerEvent;
pub use options::ServerOptions;
