//! A socket with its TLS session and its receive buffer.

use std::io::{self, IoSlice, Read};
use std::net::TcpStream;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Buf;
use harewire_codec::{ReceiveBuffer, SendBuffer};

use super::raw::Raw;
use super::socket::{PollIo, Socket};
use crate::error::{Error, Result, socket_failed};

/// After this long without traffic, a connection releases its buffers.
pub(crate) const IDLE: Duration = Duration::from_secs(1);

/// How long a connection that is being dropped waits for the answer to its close. RabbitMQ discards the
/// publishes that it has read and not yet routed when the socket closes.
pub(crate) const LAST_WAIT: Duration = Duration::from_secs(1);

/// A socket, with or without TLS on top.
pub(crate) trait Stream: Socket + Send {
    fn raw(&mut self) -> &mut Raw;

    /// Releases the buffers that are empty.
    fn shrink(&mut self) {}
}

impl Stream for Raw {
    fn raw(&mut self) -> &mut Raw {
        self
    }
}

pub(crate) struct Transport {
    pub(crate) stream: Box<dyn Stream>,
    pub(crate) input: ReceiveBuffer,
    /// Reported once nothing more can be read, since the broker may have said why it closed.
    pub(crate) write_error: Option<Error>,
    /// Whether TLS or a caller's transport may be holding bytes back.
    needs_flush: bool,
}

impl Transport {
    pub(crate) fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, input: ReceiveBuffer::new(), write_error: None, needs_flush: false }
    }

    /// Reads once into the input, which must reach a length of `wanted` to be of use. The end of the
    /// socket is an error.
    pub(crate) fn poll_read(&mut self, cx: &mut Context<'_>, wanted: usize) -> Poll<Result<()>> {
        if self.write_error.is_some() {
            self.stream.raw().reads_directly = true;
        }
        Poll::Ready(match self.stream.poll_read(cx, self.input.room(wanted)) {
            Poll::Ready(Ok(0)) => Err(socket_failed(io::ErrorKind::UnexpectedEof.into())),
            Poll::Ready(outcome) => {
                outcome.map(|len| self.input.commit(len)).map_err(socket_failed)
            }
            Poll::Pending => match &self.write_error {
                Some(error) => Err(error.clone()),
                None => return Poll::Pending,
            },
        })
    }

    /// Writes and flushes all of `output`, or sets `write_error`.
    pub(crate) fn poll_write(&mut self, cx: &mut Context<'_>, output: &mut SendBuffer) -> Poll<()> {
        if self.write_error.is_none() {
            self.write_error = ready!(self.poll_write_all(cx, output)).err().map(socket_failed);
        }
        Poll::Ready(())
    }

    /// Returns another handle to the socket, unless it is a caller's transport.
    pub(crate) fn duplicate(&self) -> Option<TcpStream> {
        Some(self.stream.tcp()?.try_clone().ok()?.into())
    }

    /// Switches to a handle that is tried without the runtime, and returns whether there is one.
    pub(crate) fn leave_runtime(&mut self) -> bool {
        self.duplicate().map(|socket| self.stream.raw().socket = Box::new(socket)).is_some()
    }

    /// Writes what the socket takes without waiting, and logs what is left. It needs no runtime.
    pub(crate) fn write_last(&mut self, outputs: &mut [&mut SendBuffer]) {
        if !self.needs_flush && outputs.iter().all(|output| output.is_empty()) {
            return;
        }
        self.leave_runtime();
        let cx = &mut Context::from_waker(Waker::noop());
        let is_done = outputs.iter_mut().all(|output| self.poll_write(cx, output).is_ready());
        if !is_done || self.write_error.is_some() {
            let bytes: usize = outputs.iter().map(|output| output.len()).sum();
            tracing::warn!(bytes, "the connection was dropped with unsent output");
        }
        // Closing a socket that has unread input resets it, which discards what it has yet to send.
        if let Some(tcp) = self.stream.tcp() {
            io::copy(&mut (&*tcp).take(16 << 20), &mut io::sink()).ok();
        }
    }

    pub(crate) fn shrink(&mut self) {
        self.input.shrink();
        self.stream.shrink();
    }

    fn poll_write_all(&mut self, cx: &mut Context<'_>, output: &mut SendBuffer) -> PollIo<()> {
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
}
