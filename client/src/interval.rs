//! A socket that is read at intervals while data keeps coming.
//!
//! A broker writes a handful of messages at a time, and waking for each write costs more than
//! handling the messages. Not polling the socket saves little, because the reactor still wakes for
//! it. So between reads it is taken out of the reactor, and it goes back once it is found idle.

use std::io::{self, IoSlice, Read, Write};
use std::task::{Context, Poll, ready};
use std::{pin::Pin, time::Duration};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

use crate::deadline::after;

/// Reads and writes must be polled with one waker, since they share its wake-ups.
pub(crate) struct IntervalSocket {
    /// At most one of these two is set, and neither after moving between them has failed.
    watched: Option<TcpStream>,
    resting: Option<std::net::TcpStream>,
    /// A write is waiting on the reactor, so the socket has to stay there.
    is_write_blocked: bool,
    interval: Duration,
    next_read: Pin<Box<Sleep>>,
}

impl IntervalSocket {
    pub(crate) fn new(socket: TcpStream, interval: Duration) -> Self {
        let next_read = Box::pin(sleep(Duration::ZERO));
        Self { watched: Some(socket), resting: None, is_write_blocked: false, interval, next_read }
    }

    fn watch(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        if let Some(socket) = self.resting.take() {
            self.watched = Some(TcpStream::from_std(socket)?);
        }
        self.watched.as_mut().map(Pin::new).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    fn rest(&mut self) -> io::Result<()> {
        if let Some(socket) = self.watched.take_if(|_| !self.is_write_blocked) {
            self.resting = Some(socket.into_std()?);
        }
        self.next_read.as_mut().reset(after(self.interval));
        Ok(())
    }
}

impl AsyncRead for IntervalSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        ready!(this.next_read.as_mut().poll(cx));
        match this.resting.as_mut().map(|socket| socket.read(buf.initialize_unfilled())) {
            Some(Ok(len)) => buf.advance(len),
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                return Poll::Ready(Err(error));
            }
            _ => ready!(this.watch()?.poll_read(cx, buf))?,
        }
        // A read that fills the buffer has probably left more behind.
        Poll::Ready(if buf.remaining() > 0 { this.rest() } else { Ok(()) })
    }
}

impl AsyncWrite for IntervalSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let outcome = match this.resting.as_mut().map(|socket| socket.write_vectored(slices)) {
            Some(Ok(len)) => Poll::Ready(Ok(len)),
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                Poll::Ready(Err(error))
            }
            _ => this.watch()?.poll_write_vectored(cx, slices),
        };
        this.is_write_blocked = outcome.is_pending();
        outcome
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().watch()?.poll_shutdown(cx)
    }
}
