//! What a connection runs over.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::Error;
use crate::error::Result;
use crate::interval::IntervalSocket;

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(crate) type Transport = Box<dyn Io>;

pub(crate) async fn dial(host: &str, port: u16, read_interval: Duration) -> Result<Transport> {
    let failed = |error| Error::io(format_args!("cannot connect to {host}:{port}"), &error);
    let socket = TcpStream::connect((host, port)).await.map_err(failed)?;
    // Writes are gathered here already, so the kernel has nothing to gain by waiting.
    socket.set_nodelay(true).map_err(failed)?;
    // Otherwise the kernel hides megabytes of unsent bytes: progress on a slow link cannot be seen,
    // and a close times out behind them. Some sandboxes lack the option, and work without it.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    socket2::SockRef::from(&socket).set_tcp_notsent_lowat(256 * 1024).ok();
    Ok(if read_interval.is_zero() {
        Box::new(socket)
    } else {
        Box::new(IntervalSocket::new(socket, read_interval))
    })
}

#[cfg(feature = "tls")]
impl crate::TlsOptions {
    /// Sets TLS up over `stream`, which leads to `host`, and speaks no protocol on it. This is for
    /// programs that move the bytes themselves, such as proxies. It needs the `tls` feature.
    ///
    /// It has no deadline of its own. In TLS 1.3, a broker's refusal of the client certificate is
    /// the error of the first read.
    ///
    /// ```no_run
    /// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
    /// let socket = tokio::net::TcpStream::connect("mq.internal:5671").await?;
    /// let stream = harewire_client::TlsOptions::new().secure(socket, "mq.internal").await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn secure<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        host: &str,
    ) -> Result<impl AsyncRead + AsyncWrite + Unpin + use<S>> {
        crate::tls::shake_hands(stream, host, self).await
    }
}
