//! Sockets and timers on tokio.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{self, Sleep};

use super::socket::{BoxSocket, PollIo, Runtime, Socket, later};

/// The current tokio runtime.
#[derive(Default)]
pub(crate) struct Tokio {
    pub(crate) read_interval: Duration,
}

/// The time on the current runtime. Tests can pause it.
pub(crate) fn now() -> Instant {
    time::Instant::now().into_std()
}

impl Runtime for Tokio {
    fn now(&self) -> Instant {
        now()
    }

    fn sleep_until(&self, at: Instant) -> impl Future<Output = ()> {
        time::sleep_until(at.into())
    }

    async fn dial(&self, address: SocketAddr) -> io::Result<BoxSocket> {
        Ok(tcp(TcpStream::connect(address).await?, self.read_interval))
    }

    async fn unblock<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        Ok(tokio::task::spawn_blocking(work).await?)
    }
}

pub(crate) fn tcp(stream: TcpStream, interval: Duration) -> BoxSocket {
    let rest = (!interval.is_zero()).then(|| (interval, Box::pin(time::sleep(Duration::ZERO))));
    Box::new(Tcp { registered: Some(Custom(stream)), resting: None, is_write_blocked: false, rest })
}

pub(crate) fn custom(transport: impl AsyncRead + AsyncWrite + Send + 'static) -> BoxSocket {
    Box::new(Custom(Box::pin(transport)))
}

/// Any tokio stream.
pub(crate) struct Custom<S>(pub(crate) S);

impl<S: AsyncRead + AsyncWrite + Unpin> Socket for Custom<S> {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> PollIo<usize> {
        let mut buffer = ReadBuf::new(buffer);
        Pin::new(&mut self.0).poll_read(cx, &mut buffer).map_ok(|()| buffer.filled().len())
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> PollIo<usize> {
        match slices {
            [bytes] => Pin::new(&mut self.0).poll_write(cx, bytes),
            _ => Pin::new(&mut self.0).poll_write_vectored(cx, slices),
        }
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> PollIo<()> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> PollIo<()> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

/// A TCP socket, which can be read at intervals while data keeps coming.
///
/// A broker writes a handful of messages at a time, and waking for each write costs more than
/// handling them. The reactor wakes even for a socket that nobody polls, so between reads the socket
/// is taken out of the reactor. It goes back once it is found idle.
struct Tcp {
    /// At most one of these two is set, and neither after moving between them has failed.
    registered: Option<Custom<TcpStream>>,
    resting: Option<std::net::TcpStream>,
    /// A write is waiting on the reactor, so the socket has to stay there.
    is_write_blocked: bool,
    /// The read interval, and the timer for the next read.
    rest: Option<(Duration, Pin<Box<Sleep>>)>,
}

impl Tcp {
    /// Runs `operation` on the resting socket, and registers that if it has to wait.
    fn poll<T>(&mut self, mut operation: impl FnMut(&mut dyn Socket) -> PollIo<T>) -> PollIo<T> {
        if let Some(Poll::Ready(outcome)) = self.resting.as_mut().map(|socket| operation(socket)) {
            return Poll::Ready(outcome);
        }
        if let Some(socket) = self.resting.take() {
            self.registered = Some(Custom(TcpStream::from_std(socket)?));
        }
        operation(self.registered.as_mut().ok_or(io::Error::from(io::ErrorKind::NotConnected))?)
    }
}

impl Socket for Tcp {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> PollIo<usize> {
        if let Some((_, timer)) = &mut self.rest {
            ready!(timer.as_mut().poll(cx));
        }
        let len = ready!(self.poll(|socket| socket.poll_read(cx, buffer)))?;
        // A read that fills the buffer has probably left more behind.
        if let Some((interval, timer)) = self.rest.as_mut().filter(|_| len < buffer.len()) {
            timer.as_mut().reset(later(now(), *interval).into());
            if let Some(Custom(socket)) = self.registered.take_if(|_| !self.is_write_blocked) {
                self.resting = Some(socket.into_std()?);
            }
        }
        Poll::Ready(Ok(len))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> PollIo<usize> {
        let outcome = self.poll(|socket| socket.poll_write(cx, slices));
        self.is_write_blocked = outcome.is_pending();
        outcome
    }

    fn tcp(&self) -> Option<SockRef<'_>> {
        let registered = self.registered.as_ref().map(|socket| (&socket.0).into());
        registered.or_else(|| self.resting.as_ref().map(Into::into))
    }
}
