//! A TCP socket that is read, written and watched at the same time.

use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

/// A clone is the same socket, so it can be watched and reset from beside the TLS that runs over it.
#[derive(Clone)]
pub(super) struct Socket {
    stream: Rc<TcpStream>,
    pub(super) local: SocketAddr,
    pub(super) peer: SocketAddr,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, peer: SocketAddr) -> io::Result<Self> {
        // The sender has already batched its writes.
        stream.set_nodelay(true)?;
        Ok(Self { local: stream.local_addr()?, peer, stream: stream.into() })
    }

    /// Waits until the peer resets the connection, even while nothing is read or written.
    pub(super) async fn failed(&self) {
        self.stream.ready(Interest::ERROR).await.ok();
    }

    /// Makes dropping the last clone reset the connection.
    pub(super) fn reset_on_drop(&self) {
        SockRef::from(&*self.stream).set_linger(Some(Duration::ZERO)).ok();
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.stream.poll_read_ready(cx))?;
            let mut has_read = false;
            let outcome = self.stream.try_io(Interest::READABLE, || {
                let len = (&*SockRef::from(&*self.stream)).read(buf.initialize_unfilled())?;
                buf.advance(len);
                has_read = true;
                // A short read has emptied the socket. Telling tokio so saves the system call that
                // would find that out, as its own `poll_read` does where the poller allows it.
                let is_emptied = cfg!(target_os = "linux") && len > 0 && buf.remaining() > 0;
                if is_emptied { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
            });
            match outcome {
                _ if has_read => return Poll::Ready(Ok(())),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.stream.poll_write_ready(cx))?;
            match self.stream.try_write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(SockRef::from(&*self.stream).shutdown(Shutdown::Write))
    }
}
