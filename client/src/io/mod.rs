//! Sockets and connecting, written once for blocking and tokio I/O.

pub(crate) mod blocking;
pub(crate) mod connect;
pub(crate) mod raw;
pub(crate) mod socket;
#[cfg(feature = "tokio")]
pub(crate) mod tokio;
pub(crate) mod transport;

mod dial;
