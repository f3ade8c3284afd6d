//! TLS through rustls. Without the `tls` feature only the options exist.

pub(crate) mod options;

#[cfg(feature = "tls")]
mod config;
#[cfg(feature = "tls")]
pub(crate) mod diagnosis;
#[cfg(feature = "tls")]
pub(crate) mod session;
#[cfg(all(feature = "tls", feature = "tokio"))]
mod stream;
