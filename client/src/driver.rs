//! The task that owns the socket.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::{io, pin::Pin, sync::Arc, time::Duration};

use bytes::BytesMut;
use harewire_codec::{HeartbeatAction, HeartbeatTimer};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, Sleep, sleep_until};
use tracing::Instrument;

use crate::error::Result;
use crate::link::{Link, after};
use crate::shared::{Handle, Protocol, Shared};
use crate::transport::Transport;
use crate::{Error, ErrorKind, Events, Options};

const READ_SIZE: usize = 64 * 1024;
/// A read buffer that one huge frame has grown beyond this is given back.
const KEPT_READ_SIZE: usize = 4 << 20;
/// How long the last frames, such as the answer to a close, may take to leave.
const LINGER: Duration = Duration::from_secs(2);
/// The most rounds of reading and writing before other tasks get a turn.
const ROUNDS: usize = 16;

/// Starts the task of a connection whose handshake is done.
pub(crate) fn spawn<P: Protocol, H>(
    transport: Transport,
    input: BytesMut,
    protocol: P,
    heartbeat: Duration,
    options: &Options<H>,
) -> (Handle<P>, Events<P::Event>) {
    let shared = Arc::new(Shared::new(Link::new(options), protocol));
    let epoch = Instant::now();
    let driver = Driver {
        shared: shared.clone(),
        transport,
        input,
        writing: BytesMut::new(),
        written: 0,
        is_flushed: true,
        write_error: None,
        heartbeat: HeartbeatTimer::new(heartbeat, Duration::ZERO),
        epoch,
        timer: Box::pin(sleep_until(epoch)),
    };
    tokio::spawn(driver.run().instrument(tracing::debug_span!(
        "connection",
        host = options.host,
        port = options.port
    )));
    (Handle(shared.clone()), Events::new(shared))
}

struct Driver<P: Protocol> {
    shared: Arc<Shared<P>>,
    transport: Transport,
    input: BytesMut,
    writing: BytesMut,
    written: usize,
    is_flushed: bool,
    write_error: Option<Error>,
    heartbeat: HeartbeatTimer,
    epoch: Instant,
    timer: Pin<Box<Sleep>>,
}

impl<P: Protocol> Driver<P> {
    async fn run(mut self) {
        let cause = match self.dispatch() {
            Ok(()) => {
                poll_fn(|cx| self.poll(cx).map_or_else(Poll::Ready, |()| Poll::Pending)).await
            }
            Err(cause) => cause,
        };
        self.shared.end(&cause);
        if matches!(
            cause.kind(),
            ErrorKind::ClosedLocally | ErrorKind::ConnectionClosed | ErrorKind::Protocol
        ) {
            tokio::time::timeout(LINGER, self.say_goodbye(&cause)).await.ok();
        }
    }

    async fn say_goodbye(&mut self, cause: &Error) -> io::Result<()> {
        let last = {
            let state = &mut *self.shared.lock();
            if cause.kind() == ErrorKind::Protocol && state.link.close_deadline.is_none() {
                state.protocol.write_close(state.link.out(), Some(cause));
            }
            std::mem::take(state.link.out())
        };
        self.transport.write_all(&self.writing[self.written..]).await?;
        self.transport.write_all(&last).await?;
        self.transport.shutdown().await
    }

    /// Does all that can be done now. An error is why the connection ends.
    fn poll(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let now = self.epoch.elapsed();
        for _ in 0..ROUNDS {
            let (paused, close_deadline) = self.exchange(cx);
            let wrote = self.write(cx, now);
            // The broker may have said why it closed, so a failed write waits for reading to end.
            let read = if paused && self.write_error.is_none() {
                self.heartbeat.handle_paused(now);
                false
            } else {
                self.heartbeat.handle_resumed(now);
                self.read(cx, now)?
            };
            if let Some(error) = self.write_error.take_if(|_| !read) {
                return Err(error);
            }
            let ticked = self.keep_time(cx, close_deadline)?;
            if !(wrote || read || ticked) {
                return Ok(());
            }
        }
        cx.waker().wake_by_ref();
        Ok(())
    }

    /// Takes what callers have gathered if the last lot has left. Gives whether reading is paused,
    /// and the deadline of a close.
    fn exchange(&mut self, cx: &mut Context<'_>) -> (bool, Option<Instant>) {
        let mut state = self.shared.lock();
        state.link.register_driver(cx.waker());
        let mut progressed = false;
        if self.is_flushed {
            progressed = state.link.swap_out(&mut self.writing);
            (self.written, self.is_flushed) = (0, self.writing.is_empty());
        }
        let status = (state.link.is_paused(), state.link.close_deadline);
        drop(state);
        if progressed {
            self.shared.changed.notify_waiters();
        }
        status
    }

    /// Says whether anything left.
    fn write(&mut self, cx: &mut Context<'_>, now: Duration) -> bool {
        if self.is_flushed || self.write_error.is_some() {
            return false;
        }
        let before = self.written;
        let outcome = self.poll_write_all(cx);
        if self.written > before {
            self.heartbeat.handle_sent(now);
        }
        match outcome {
            Poll::Ready(Ok(())) => self.is_flushed = true,
            Poll::Ready(Err(error)) => {
                self.write_error = Some(Error::io("the connection failed", &error))
            }
            Poll::Pending => {}
        }
        self.is_flushed
    }

    fn poll_write_all(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.writing.len() {
            match std::task::ready!(
                Pin::new(&mut self.transport).poll_write(cx, &self.writing[self.written..])
            )? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                len => self.written += len,
            }
        }
        Pin::new(&mut self.transport).poll_flush(cx)
    }

    /// Says whether anything arrived.
    fn read(&mut self, cx: &mut Context<'_>, now: Duration) -> Result<bool> {
        if self.input.capacity() - self.input.len() < READ_SIZE / 4 {
            // Doubling keeps the copying of a large frame linear, and follows only what arrived.
            self.input.reserve(self.input.len().max(READ_SIZE));
        }
        if self.input.is_empty() && self.input.capacity() > KEPT_READ_SIZE {
            self.input = BytesMut::with_capacity(READ_SIZE);
        }
        match tokio_util::io::poll_read_buf(Pin::new(&mut self.transport), cx, &mut self.input) {
            Poll::Pending => Ok(false),
            Poll::Ready(Ok(0)) => Err(Error::io(
                "the broker closed the socket without a reason",
                &io::ErrorKind::UnexpectedEof.into(),
            )),
            Poll::Ready(Ok(_)) => {
                self.heartbeat.handle_received(now);
                self.dispatch().map(|()| true)
            }
            Poll::Ready(Err(error)) => Err(Error::io("the connection failed", &error)),
        }
    }

    fn dispatch(&mut self) -> Result<()> {
        let outcome = {
            let state = &mut *self.shared.lock();
            let outcome = state.protocol.receive(&mut self.input, &mut state.link);
            // Nothing may be sent behind the answer to a close, so callers must see the end at once.
            if let Err(cause) = &outcome {
                state.end(cause);
            }
            outcome
        };
        self.shared.changed.notify_waiters();
        outcome
    }

    /// Says whether the timer had run out. It is set again only then, since traffic can only move
    /// a heartbeat's time later.
    fn keep_time(&mut self, cx: &mut Context<'_>, close_deadline: Option<Instant>) -> Result<bool> {
        if let Some(deadline) = close_deadline.filter(|&deadline| deadline < self.timer.deadline())
        {
            self.timer.as_mut().reset(deadline);
        }
        if self.timer.as_mut().poll(cx).is_pending() {
            return Ok(false);
        }
        let now = Instant::now();
        if close_deadline.is_some_and(|deadline| deadline <= now) {
            return Err(self.shared.lock().timed_out("closing the connection"));
        }
        match self.heartbeat.poll(now - self.epoch) {
            Some(HeartbeatAction::PeerDead) => {
                let message = "the broker has been silent for two heartbeat intervals";
                return Err(Error::new(ErrorKind::HeartbeatMissed, message));
            }
            // Behind bytes that are stuck a heartbeat would only pile up.
            Some(HeartbeatAction::Send) if self.is_flushed && close_deadline.is_none() => {
                tracing::trace!("sending a heartbeat");
                P::write_heartbeat(self.shared.lock().link.out());
            }
            _ => {}
        }
        let wait = self
            .heartbeat
            .poll_timeout()
            .map_or(Duration::MAX, |at| at.saturating_sub(now - self.epoch));
        self.timer.as_mut().reset(after(wait));
        Ok(true)
    }
}

impl<P: Protocol> Drop for Driver<P> {
    fn drop(&mut self) {
        self.shared
            .end(&Error::new(ErrorKind::Io, "the connection's task was stopped with its runtime"));
    }
}
