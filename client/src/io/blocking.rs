//! A runtime for one connection, which blocks the calling thread.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use mio::{Events, Interest, Token, net::TcpStream};
use socket2::SockRef;

use super::socket::{BoxSocket, PollIo, Runtime, Socket, attempt};
use crate::error::{Result, socket_failed};

/// Its futures need no waker: each is polled again after any event.
pub(crate) struct Blocking {
    poll: RefCell<(mio::Poll, Events)>,
    waker: Arc<mio::Waker>,
    /// The earliest time that a pending sleep waits for.
    wake_at: Cell<Option<Instant>>,
    readiness: Arc<Readiness>,
}

/// Lets a read that would find nothing wait for an event first, which saves a system call.
#[derive(Default)]
struct Readiness {
    /// Whether the last read emptied the socket, and no event has come since.
    is_drained: AtomicBool,
    /// Whether a socket has reported its end or an error, for which no further event comes.
    has_ended: AtomicBool,
}

impl Blocking {
    pub(crate) fn new() -> io::Result<Self> {
        let poll = mio::Poll::new()?;
        Ok(Self {
            waker: mio::Waker::new(poll.registry(), Token(0))?.into(),
            poll: RefCell::new((poll, Events::with_capacity(8))),
            wake_at: Cell::new(None),
            readiness: Arc::default(),
        })
    }

    pub(crate) fn block_on<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let (mut future, mut cx) = (pin!(future), Context::from_waker(Waker::noop()));
        loop {
            self.wake_at.set(None);
            if let Poll::Ready(outcome) = future.as_mut().poll(&mut cx) {
                return outcome;
            }
            let timeout = self.wake_at.get().map(|at| at.saturating_duration_since(Instant::now()));
            let (poll, events) = &mut *self.poll.borrow_mut();
            match poll.poll(events, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => outcome.map_err(socket_failed)?,
            }
            self.readiness.is_drained.store(false, Relaxed);
            if events.iter().any(|event| event.is_read_closed() || event.is_error()) {
                self.readiness.has_ended.store(true, Relaxed);
            }
        }
    }
}

impl Runtime for Blocking {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep_until(&self, at: Instant) -> impl Future<Output = ()> {
        poll_fn(move |_| {
            if Instant::now() >= at {
                return Poll::Ready(());
            }
            self.wake_at.set(Some(self.wake_at.get().map_or(at, |other| other.min(at))));
            Poll::Pending
        })
    }

    async fn dial(&self, address: SocketAddr) -> io::Result<BoxSocket> {
        let mut stream = TcpStream::connect(address)?;
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.borrow().0.registry().register(&mut stream, Token(1), interest)?;
        poll_fn(|_| match (stream.take_error()?, stream.peer_addr()) {
            (Some(error), _) => Poll::Ready(Err(error)),
            (None, Err(error)) if error.kind() == io::ErrorKind::NotConnected => Poll::Pending,
            (None, outcome) => Poll::Ready(outcome),
        })
        .await?;
        // The failures of other addresses do not count. This socket's own is found by its first read.
        self.readiness.has_ended.store(false, Relaxed);
        Ok(Box::new(Tcp { stream, readiness: self.readiness.clone() }))
    }

    async fn unblock<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let ((sender, receiver), waker) = (mpsc::channel(), self.waker.clone());
        std::thread::Builder::new().spawn(move || {
            sender.send(work()).ok();
            waker.wake().ok();
        })?;
        poll_fn(move |_| receiver.try_recv().map_or(Poll::Pending, |value| Poll::Ready(Ok(value))))
            .await
    }
}

struct Tcp {
    stream: TcpStream,
    readiness: Arc<Readiness>,
}

impl Socket for Tcp {
    fn poll_read(&mut self, _: &mut Context<'_>, buffer: &mut [u8]) -> PollIo<usize> {
        let Readiness { is_drained, has_ended } = &*self.readiness;
        if is_drained.load(Relaxed) && !has_ended.load(Relaxed) {
            return Poll::Pending;
        }
        let len = ready!(attempt(|| self.stream.read(buffer)))?;
        // Elsewhere mio reports events only after a read has failed with `WouldBlock`.
        if cfg!(any(target_os = "linux", target_os = "macos")) {
            is_drained.store((1..buffer.len()).contains(&len), Relaxed);
        }
        Poll::Ready(Ok(len))
    }

    fn poll_write(&mut self, _: &mut Context<'_>, slices: &[IoSlice<'_>]) -> PollIo<usize> {
        attempt(|| match slices {
            [bytes] => self.stream.write(bytes),
            _ => self.stream.write_vectored(slices),
        })
    }

    fn tcp(&self) -> Option<SockRef<'_>> {
        Some((&self.stream).into())
    }
}
