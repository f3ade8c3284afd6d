//! A socket with its TLS session and its receive buffer.

use std::io::{self, IoSlice, Read};
use std::mem;
use std::net::TcpStream;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Buf;
use harewire_codec::{ReceiveBuffer, SendBuffer};

use super::socket::{BoxSocket, Socket, attempt};

/// After this long without traffic, a connection releases its buffers.
pub(crate) const IDLE: Duration = Duration::from_secs(1);

pub(crate) struct Transport {
    pub(crate) stream: Stream,
    pub(crate) input: ReceiveBuffer,
    /// Whether TLS or a caller's transport may be holding bytes back.
    needs_flush: bool,
}

/// The plaintext side of the socket.
pub(crate) struct Stream {
    pub(crate) raw: Raw,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<Box<crate::tls::session::Session>>,
}

/// The socket below TLS.
pub(crate) struct Raw {
    pub(crate) socket: BoxSocket,
    written: u64,
    reads_directly: bool,
    /// When the current measurement of the write rate began, and what had been written by then.
    measuring: (Instant, u64),
    is_fast: bool,
}

impl Transport {
    pub(crate) fn new(socket: BoxSocket) -> Self {
        let stream = Stream {
            raw: Raw::new(socket),
            #[cfg(feature = "tls")]
            tls: None,
        };
        Self { stream, input: ReceiveBuffer::new(), needs_flush: false }
    }

    /// Reads once into the input, which must reach a length of `wanted` to be of use. The end of the
    /// socket is an `UnexpectedEof`.
    pub(crate) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        wanted: usize,
    ) -> Poll<io::Result<()>> {
        let len = ready!(self.stream.poll_read(cx, self.input.room(wanted)))?;
        self.input.commit(len);
        Poll::Ready(if len == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) })
    }

    /// Makes the next read ask the operating system. A runtime whose thread has been blocked does not
    /// know yet what has arrived, and the broker must not be taken for dead because of that.
    pub(crate) fn read_directly(&mut self) {
        self.stream.raw.reads_directly = true;
    }

    /// Writes and flushes all of `output`.
    pub(crate) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        output: &mut SendBuffer,
    ) -> Poll<io::Result<()>> {
        while !output.is_empty() {
            self.needs_flush = true;
            let len = ready!(if output.chunk().len() == output.len() {
                self.stream.poll_write(cx, &[IoSlice::new(output.chunk())])
            } else {
                let mut slices = [IoSlice::new(&[]); 64];
                let count = output.chunks_vectored(&mut slices);
                self.stream.poll_write(cx, &slices[..count])
            })?;
            if len == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            output.advance(len);
        }
        if self.needs_flush {
            ready!(self.stream.poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    /// How many bytes the socket has taken. Under TLS they are ciphertext.
    pub(crate) fn written(&self) -> u64 {
        self.stream.raw.written
    }

    /// Returns another handle to the socket, unless it is a caller's transport.
    pub(crate) fn duplicate(&self) -> Option<TcpStream> {
        Some(self.stream.raw.socket.tcp()?.try_clone().ok()?.into())
    }

    /// Writes what the socket takes without waiting, and logs what is left. It needs no runtime.
    pub(crate) fn write_last(&mut self, outputs: &mut [&mut SendBuffer]) {
        if !self.needs_flush && outputs.iter().all(|output| output.is_empty()) {
            return;
        }
        if let Some(socket) = self.duplicate() {
            self.stream.raw.socket = Box::new(socket);
        }
        let cx = &mut Context::from_waker(Waker::noop());
        if !outputs.iter_mut().all(|out| matches!(self.poll_write(cx, out), Poll::Ready(Ok(())))) {
            let bytes: usize = outputs.iter().map(|output| output.len()).sum();
            tracing::warn!(bytes, "the connection was dropped with unsent output");
        }
        // Closing a socket that has unread input resets it, which discards what it has yet to send.
        if let Some(tcp) = self.stream.raw.socket.tcp() {
            io::copy(&mut (&*tcp).take(16 << 20), &mut io::sink()).ok();
        }
    }

    pub(crate) fn shrink(&mut self) {
        self.input.shrink();
        #[cfg(feature = "tls")]
        self.stream.tls.iter_mut().for_each(|tls| tls.shrink());
    }
}

impl Socket for Stream {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            return tls.poll_read(&mut self.raw, cx, buffer);
        }
        self.raw.poll_read(cx, buffer)
    }

    fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            return tls.poll_write(&mut self.raw, cx, slices);
        }
        self.raw.poll_write(cx, slices)
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            return tls.poll_flush(&mut self.raw, cx);
        }
        self.raw.poll_flush(cx)
    }

    fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            return tls.poll_shutdown(&mut self.raw, cx);
        }
        self.raw.poll_shutdown(cx)
    }
}

impl Raw {
    fn new(socket: BoxSocket) -> Self {
        let measuring = (Instant::now(), 0);
        let raw = Self { socket, written: 0, reads_directly: false, measuring, is_fast: false };
        raw.limit_unsent();
        raw
    }

    /// Notes whether the link is fast, which means that it takes 4 MiB within a second.
    fn measure(&mut self) {
        let (since, written) = self.measuring;
        let has_moved = self.written - written >= 4 << 20;
        if has_moved || self.is_fast {
            let is_in_time = since.elapsed() < Duration::from_secs(1);
            if has_moved || !is_in_time {
                self.measuring = (Instant::now(), self.written);
            }
            if mem::replace(&mut self.is_fast, is_in_time) != is_in_time {
                self.limit_unsent();
            }
        }
    }

    /// Without a limit the kernel hides megabytes of unsent bytes, so that progress on a slow link
    /// cannot be seen. On a fast link a low limit costs wake-ups. Some sandboxes lack the option.
    fn limit_unsent(&self) {
        #[cfg(any(target_os = "linux", target_os = "android"))]
        if let Some(tcp) = self.socket.tcp() {
            tcp.set_tcp_notsent_lowat(if self.is_fast { 1 << 20 } else { 32 << 10 }).ok();
        }
    }
}

impl Socket for Raw {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        if mem::take(&mut self.reads_directly)
            && let Some(tcp) = self.socket.tcp()
            && let Poll::Ready(outcome) = attempt(|| (&*tcp).read(buffer))
        {
            return Poll::Ready(outcome);
        }
        self.socket.poll_read(cx, buffer)
    }

    fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.measure();
        let len = ready!(self.socket.poll_write(cx, slices))?;
        self.written += len as u64;
        Poll::Ready(Ok(len))
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.poll_flush(cx)
    }

    fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.poll_shutdown(cx)
    }
}
