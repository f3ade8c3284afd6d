//! What the client needs from a socket and from the runtime under it.

use std::future::poll_fn;
use std::io::{self, IoSlice, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use socket2::SockRef;

pub(crate) type PollIo<T> = Poll<io::Result<T>>;
pub(crate) type BoxSocket = Box<dyn Socket + Send>;

/// A non-blocking byte stream.
pub(crate) trait Socket {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> PollIo<usize>;

    fn poll_write(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> PollIo<usize>;

    fn poll_flush(&mut self, _: &mut Context<'_>) -> PollIo<()> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(&mut self, _: &mut Context<'_>) -> PollIo<()> {
        Poll::Ready(self.tcp().map_or(Ok(()), |tcp| tcp.shutdown(Shutdown::Write)))
    }

    /// The operating system's socket, which works without the runtime. A caller's transport has none.
    fn tcp(&self) -> Option<SockRef<'_>> {
        None
    }
}

/// A socket that is tried once, with no runtime to wait on.
impl Socket for TcpStream {
    fn poll_read(&mut self, _: &mut Context<'_>, buffer: &mut [u8]) -> PollIo<usize> {
        attempt(|| self.read(buffer))
    }

    fn poll_write(&mut self, _: &mut Context<'_>, slices: &[IoSlice<'_>]) -> PollIo<usize> {
        attempt(|| self.write_vectored(slices))
    }

    fn tcp(&self) -> Option<SockRef<'_>> {
        Some(self.into())
    }
}

/// Runs a non-blocking operation. `WouldBlock` becomes `Pending`.
pub(crate) fn attempt<T>(mut operation: impl FnMut() -> io::Result<T>) -> PollIo<T> {
    loop {
        match operation() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Poll::Pending,
            outcome => return Poll::Ready(outcome),
        }
    }
}

/// Timers, TCP connections and blocking work: tokio's, or those of the calling thread.
pub(crate) trait Runtime {
    fn now(&self) -> Instant;

    fn sleep_until(&self, at: Instant) -> impl Future<Output = ()>;

    fn dial(&self, address: SocketAddr) -> impl Future<Output = io::Result<BoxSocket>>;

    /// Runs `work` on another thread.
    fn unblock<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = io::Result<T>>;
}

/// Returns the output of `future`, or `None` if `at` comes first.
pub(crate) async fn until<T>(
    runtime: &impl Runtime,
    at: Instant,
    future: impl Future<Output = T>,
) -> Option<T> {
    let (mut future, mut sleep) = (pin!(future), pin!(runtime.sleep_until(at)));
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => sleep.as_mut().poll(cx).map(|()| None),
    })
    .await
}

/// Adds at most a year, which an `Instant` can always hold.
pub(crate) fn later(start: Instant, by: Duration) -> Instant {
    start + by.min(Duration::from_secs(365 * 86_400))
}
