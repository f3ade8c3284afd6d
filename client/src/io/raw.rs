//! The socket below TLS, and how far its writes have come.

use std::io::{IoSlice, Read};
use std::mem;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use socket2::SockRef;

use super::socket::{BoxSocket, PollIo, Socket, attempt};

pub(crate) struct Raw {
    pub(crate) socket: BoxSocket,
    /// How many bytes the socket has taken.
    pub(crate) written: u64,
    /// Makes the next read ask the operating system. A runtime whose thread has been blocked does not
    /// know yet what has arrived, and the broker must not be taken for dead because of that.
    pub(crate) reads_directly: bool,
    /// When the current measurement of the write rate began, and what had been written by then.
    measuring: (Instant, u64),
    is_fast: bool,
}

impl Raw {
    pub(crate) fn new(socket: BoxSocket) -> Self {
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
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> PollIo<usize> {
        if mem::take(&mut self.reads_directly)
            && let Some(tcp) = self.socket.tcp()
            && let Poll::Ready(outcome) = attempt(|| (&*tcp).read(buffer))
        {
            return Poll::Ready(outcome);
        }
        self.socket.poll_read(cx, buffer)
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> PollIo<usize> {
        self.measure();
        let len = ready!(self.socket.poll_write(cx, slices))?;
        self.written += len as u64;
        Poll::Ready(Ok(len))
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> PollIo<()> {
        self.socket.poll_flush(cx)
    }

    fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> PollIo<()> {
        self.socket.poll_shutdown(cx)
    }

    fn tcp(&self) -> Option<SockRef<'_>> {
        self.socket.tcp()
    }
}
