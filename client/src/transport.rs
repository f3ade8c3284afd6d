//! What a connection runs over.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::Error;
use crate::error::Result;
use crate::paced::Paced;

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(crate) type Transport = Box<dyn Io>;

pub(crate) async fn dial(host: &str, port: u16, read_interval: Duration) -> Result<Transport> {
    let failed = |error| Error::io(format_args!("cannot connect to {host}:{port}"), &error);
    let socket = TcpStream::connect((host, port)).await.map_err(failed)?;
    // Writes are gathered here already, so the kernel has nothing to gain by waiting.
    socket.set_nodelay(true).map_err(failed)?;
    Ok(if read_interval.is_zero() {
        Box::new(socket)
    } else {
        Box::new(Paced::new(socket, read_interval))
    })
}
