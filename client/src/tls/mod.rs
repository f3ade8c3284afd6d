//! TLS through rustls. Without the `tls` feature only the options exist.

pub(crate) mod options;

#[cfg(feature = "tls")]
mod config;
#[cfg(feature = "tls")]
pub(crate) mod diagnosis;
#[cfg(feature = "tls")]
mod session;
#[cfg(all(feature = "tls", feature = "tokio"))]
mod stream;

use crate::error::Result;
use crate::io::{raw::Raw, socket::Runtime, transport::Stream};

/// Puts TLS on top of a socket.
#[cfg_attr(not(feature = "tls"), expect(unused_variables, reason = "it can only fail"))]
pub(crate) async fn secure(
    runtime: &impl Runtime,
    socket: Raw,
    host: &str,
    options: &options::TlsOptions,
) -> Result<Box<dyn Stream>> {
    #[cfg(feature = "tls")]
    return Ok(Box::new(session::Session::handshake(runtime, socket, host, options).await?));
    #[cfg(not(feature = "tls"))]
    Err(crate::Error::new(
        crate::ErrorKind::Tls,
        "the `tls` feature of harewire-client is not enabled",
    ))
}
