//! TLS as a tokio stream, for programs that move the bytes themselves.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::session::Session;
use crate::TlsOptions;
use crate::error::Result;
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
        let mut socket = Custom(stream);
        let session = Session::handshake(&Tokio, &mut socket, host, self).await?;
        Ok(TlsStream { socket, session })
    }
}

struct TlsStream<S> {
    socket: Custom<S>,
    session: Session,
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for TlsStream<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { socket, session } = self.get_mut();
        let len = ready!(session.poll_read(socket, cx, buffer.initialize_unfilled()))?;
        buffer.advance(len);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for TlsStream<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, session } = self.get_mut();
        session.poll_write(socket, cx, &[IoSlice::new(bytes)])
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, session } = self.get_mut();
        session.poll_flush(socket, cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, session } = self.get_mut();
        session.poll_shutdown(socket, cx)
    }
}
