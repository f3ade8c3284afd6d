//! Writing a connection's output, which its task and its callers both do.

use std::task::{Context, Poll, Waker, ready};
use std::{io, mem, pin::Pin};

use bytes::Buf;
use harewire_codec::SendBuffer;
use tokio::io::AsyncWrite;
use tokio::runtime;
use tokio::time::Instant;

use crate::Error;
use crate::protocol::Protocol;
use crate::shared::Shared;
use crate::transport::Transport;

pub(crate) struct Socket {
    pub(crate) transport: Transport,
    /// What has been taken from the output, so that callers can add to that during a write.
    pub(crate) writing: SendBuffer,
    is_flushed: bool,
    /// Whether the transport has made us wait since it was last flushed.
    is_slow: bool,
    pub(crate) write_error: Option<Error>,
    /// The transport is always polled as if by the task, whoever does it.
    driver: Option<Waker>,
    runtime: runtime::Handle,
}

impl Socket {
    pub(crate) fn new(transport: Transport) -> Self {
        Self {
            transport,
            writing: SendBuffer::new(),
            is_flushed: true,
            is_slow: false,
            write_error: None,
            driver: None,
            runtime: runtime::Handle::current(),
        }
    }

    pub(crate) fn register_driver(&mut self, waker: &Waker) {
        self.driver.get_or_insert_with(|| waker.clone()).clone_from(waker);
    }

    /// Writes on the task's behalf, and says whether that leaves it nothing to be woken for.
    pub(crate) fn write_for_driver<P: Protocol>(&mut self, shared: &Shared<P>) -> bool {
        let Some(waker) = self.driver.take() else { return false };
        let runtime = self.runtime.clone();
        let _entered = runtime.enter();
        let has_more = self.write(shared, &mut Context::from_waker(&waker));
        self.driver = Some(waker);
        !has_more && self.write_error.is_none()
    }

    /// Writes one lot of output as far as the transport takes it, and says whether another is ready.
    pub(crate) fn write<P: Protocol>(&mut self, shared: &Shared<P>, cx: &mut Context<'_>) -> bool {
        if self.write_error.is_some() {
            return false;
        }
        if self.is_flushed {
            let state = &mut *shared.lock();
            if state.protocol.output().is_empty() {
                return false;
            }
            mem::swap(state.protocol.output(), &mut self.writing);
            (state.writing, self.is_flushed) = (self.writing.len(), false);
        }

        let before = self.writing.len();
        let outcome = self.poll_write_all(cx);
        let written = before - self.writing.len();
        let mut state = shared.lock();
        state.writing = self.writing.len();
        state.progress.written += written as u64;
        if self.is_slow && (written > 0 || outcome.is_ready()) {
            state.progress.last_slow_write = Some(Instant::now());
        }
        self.is_slow = outcome.is_pending();
        match outcome {
            Poll::Ready(Ok(())) => {
                (self.is_flushed, state.flushed) = (true, state.progress.written)
            }
            Poll::Ready(Err(error)) => {
                self.write_error = Some(Error::io("the connection failed", &error))
            }
            Poll::Pending => {}
        }
        let (has_room, has_more) = (state.has_room(), !state.protocol.output().is_empty());
        drop(state);
        if has_room && written > 0 {
            shared.room.notify_waiters();
        }
        if self.is_flushed {
            shared.flushed.notify_waiters();
        }
        self.is_flushed && has_more
    }

    fn poll_write_all(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.writing.is_empty() {
            let (transport, chunk) = (Pin::new(&mut self.transport), self.writing.chunk());
            let len = if chunk.len() == self.writing.len() {
                ready!(transport.poll_write(cx, chunk))?
            } else {
                let mut slices = [io::IoSlice::new(&[]); 64];
                let count = self.writing.chunks_vectored(&mut slices);
                ready!(transport.poll_write_vectored(cx, &slices[..count]))?
            };
            if len == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.writing.advance(len);
        }
        Pin::new(&mut self.transport).poll_flush(cx)
    }
}
