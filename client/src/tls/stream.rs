//! TLS as a tokio stream, for programs that move the bytes themselves.

use std::io::IoSlice;
use std::pin::Pin;
use std::task::Context;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::session::Session;
use crate::TlsOptions;
use crate::error::Result;
use crate::io::socket::{PollIo, Socket};
use crate::io::tokio::{Custom, Tokio};

impl TlsOptions {
    /// Sets TLS up over `stream`, which leads to `host`, and speaks no protocol on it. This is for
    /// programs such as proxies. It needs the `tls` and `tokio` features.
    ///
    /// It has no timeout. In TLS 1.3, a broker's refusal of the client certificate is the error of
    /// the first read.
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
        Session::handshake(&Tokio::default(), Custom(stream), host, self).await
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Session<Custom<S>> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> PollIo<()> {
        let outcome = self.get_mut().poll_read(cx, buffer.initialize_unfilled());
        outcome.map_ok(|len| buffer.advance(len))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Session<Custom<S>> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> PollIo<usize> {
        self.get_mut().poll_write(cx, &[IoSlice::new(bytes)])
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollIo<()> {
        self.get_mut().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollIo<()> {
        self.get_mut().poll_shutdown(cx)
    }
}
