//! What the blocking and the tokio link both do.

use std::convert::Infallible;
use std::fmt;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use super::batch::{Batch, Progress};
use crate::error::Result;
use crate::io::connect::{Opened, open};
use crate::io::socket::{BoxSocket, Runtime, later, until};
use crate::io::transport::{IDLE, Transport};
use crate::protocol::Protocol;
use crate::refusals::Refusals;
use crate::{Error, ErrorKind, Options};

pub(super) struct Engine<P: Protocol> {
    pub(super) connection: P,
    transport: Transport,
    progress: Progress,
    epoch: Instant,
    /// Takes effect after the events that came before it.
    read_error: Option<Error>,
    /// When the buffers are released, unless traffic comes first.
    idle_at: Option<Instant>,
    timeout: Duration,
    write_buffer: usize,
    event_buffer: usize,
}

impl<P: Protocol> Engine<P> {
    pub(super) async fn connect(
        runtime: &impl Runtime,
        socket: Option<BoxSocket>,
        options: &Options<P::Handshake>,
    ) -> Result<Self> {
        let Options { timeout, write_buffer, event_buffer, .. } = *options;
        let Opened { connection, transport, epoch } = open(runtime, socket, options, false).await?;
        let has_events = !transport.input.unread().is_empty();
        Ok(Self {
            connection,
            progress: Progress { has_events, ..Progress::default() },
            transport,
            epoch,
            read_error: None,
            idle_at: None,
            timeout,
            write_buffer: write_buffer.max(1),
            event_buffer,
        })
    }

    /// Writes the output, and waits up to `limit` for input or one of the codec's deadlines.
    pub(super) async fn exchange(&mut self, runtime: &impl Runtime, limit: Duration) -> Result<()> {
        self.consume_input();
        if self.connection.output().len() >= self.write_buffer && self.progress.ended.is_none() {
            self.write_down_to(runtime, self.write_buffer - 1).await?;
        }
        let now = runtime.now();
        // The codec looks at the time only when its input runs out, which a slow reader puts off.
        if self.progress.has_events && self.connection.is_open() {
            self.send_heartbeat(now);
        }
        self.connection.set_reading(true, now - self.epoch);
        let due = self.connection.poll_timeout().map(|due| later(self.epoch, due));
        let due = due.into_iter().fold(later(now, limit), Instant::min);
        loop {
            let at = self.idle_at.map_or(due, |idle_at| idle_at.min(due));
            match until(runtime, at, poll_fn(|cx| self.poll_exchange(cx))).await {
                Some(outcome) => {
                    self.idle_at = Some(runtime.now() + IDLE);
                    return outcome;
                }
                None if at < due => {
                    self.idle_at = None;
                    self.transport.shrink();
                    self.connection.output().shrink();
                }
                None => {
                    self.transport.stream.raw().reads_directly = true;
                    let _ = poll_fn(|cx| Poll::Ready(self.poll_read(cx))).await;
                    return Ok(());
                }
            }
        }
    }

    /// Lends the events that have been read.
    #[inline]
    pub(super) fn batch(&mut self, now: Instant) -> Batch<'_, P> {
        self.progress.has_events = true;
        Batch {
            connection: &mut self.connection,
            input: self.transport.input.unread(),
            now: now - self.epoch,
            progress: &mut self.progress,
        }
    }

    pub(super) async fn flush(&mut self, runtime: &impl Runtime) -> Result<()> {
        self.consume_input();
        if let Some(cause) = &self.progress.ended {
            return Err(cause.clone());
        }
        self.send_heartbeat(runtime.now());
        self.write_down_to(runtime, 0).await?;
        self.transport.write_error.clone().map_or(Ok(()), Err)
    }

    pub(super) async fn close(&mut self, runtime: &impl Runtime) -> Result<()> {
        let mut refusals = Refusals::default();
        let Err(cause) = self.read_to_end(runtime, &mut refusals).await;
        cause.unless_closed_here()?;
        let _ = poll_fn(|cx| Poll::Ready(self.transport.stream.poll_shutdown(cx))).await;
        refusals.report()
    }

    /// Closes the connection and discards its events, but keeps the refusals among them.
    async fn read_to_end(
        &mut self,
        runtime: &impl Runtime,
        refusals: &mut Refusals,
    ) -> Result<Infallible> {
        if self.connection.has_unconfirmed() {
            self.consume_input();
            self.write_down_to(runtime, 0).await?;
        }
        let deadline = later(runtime.now(), self.timeout);
        loop {
            // A close overtakes confirms, so it waits for them.
            let mut limit = deadline.saturating_duration_since(runtime.now());
            if !self.connection.has_unconfirmed() {
                self.connection.begin_close(None);
                limit = Duration::MAX;
            } else if limit.is_zero() {
                let text = format!("waiting for a confirm timed out after {:?}", self.timeout);
                return Err(Error::new(ErrorKind::TimedOut, text));
            }
            self.exchange(runtime, limit).await?;
            let mut batch = self.batch(runtime.now());
            while let Some(event) = batch.next_event()? {
                refusals.add(P::refusal(&event).as_ref());
            }
        }
    }

    /// Adds a heartbeat if one is due. The broker's are not looked for, since they may lie unread.
    fn send_heartbeat(&mut self, now: Instant) {
        self.connection.set_reading(false, now - self.epoch);
        self.connection.handle_timeout(now - self.epoch);
    }

    fn consume_input(&mut self) {
        if let Some(rest) = self.progress.rest.take() {
            self.transport.input.consume(self.transport.input.unread().len() - rest);
        }
    }

    fn poll_exchange(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let _ = self.transport.poll_write(cx, self.connection.output());
        if let Some(cause) = &self.progress.ended {
            return Poll::Ready(Err(cause.clone()));
        }
        if !self.progress.has_events {
            ready!(self.poll_read(cx));
        }
        Poll::Ready(match &self.read_error {
            Some(error) if !self.progress.has_events => Err(self.progress.end(error.clone())),
            _ => Ok(()),
        })
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.read_error.is_none() {
            // Behind unread events, the codec cannot tell how much is wanted.
            let wanted = match self.progress.has_events {
                true => 0,
                false => self.connection.input_wanted(self.transport.input.unread()),
            };
            self.read_error = ready!(self.transport.poll_read(cx, wanted)).err();
            self.progress.has_events |= self.read_error.is_none();
        }
        Poll::Ready(())
    }

    /// Writes until at most `len` bytes are left or the socket fails. It reads meanwhile, because
    /// the broker may be waiting for that before it reads again.
    async fn write_down_to(&mut self, runtime: &impl Runtime, len: usize) -> Result<()> {
        let timeout = self.timeout;
        loop {
            let before = self.transport.stream.raw().written;
            let step = poll_fn(|cx| {
                if self.transport.poll_write(cx, self.connection.output()).is_ready()
                    || (1..=len).contains(&self.connection.output().len())
                {
                    return Poll::Ready(true);
                }
                while self.read_error.is_none()
                    && self.transport.input.unread().len() < self.event_buffer
                    && self.poll_read(cx).is_ready()
                {}
                let has_moved = self.transport.stream.raw().written > before;
                if has_moved { Poll::Ready(false) } else { Poll::Pending }
            });
            match until(runtime, later(runtime.now(), timeout), step).await {
                Some(true) => return Ok(()),
                Some(false) => {}
                None => {
                    let cause = self.connection.why_not_reading();
                    let text = format!("writing timed out after {timeout:?}: {cause}");
                    return Err(Error::new(ErrorKind::TimedOut, text));
                }
            }
        }
    }
}

impl<P: Protocol> Drop for Engine<P> {
    fn drop(&mut self) {
        self.transport.write_last(&mut [self.connection.output()]);
    }
}

impl<P: Protocol> fmt::Debug for Engine<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").field("ended", &self.progress.ended).finish_non_exhaustive()
    }
}
