//! What every driver of a connection needs: buffers, a trait over the connections, and URIs.

mod connection;
mod receive_buffer;
mod send_buffer;
mod uri;

pub use connection::Connection;
pub(crate) use connection::{Sealed, impl_connection};
pub use receive_buffer::ReceiveBuffer;
pub use send_buffer::SendBuffer;
pub use uri::{Protocol, Uri, UriError, UriTls};
