//! Reading the socket, writing the output and keeping time.

use std::cell::Cell;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{mem, thread};

use harewire_codec::SendBuffer;

use super::pace::defer;
use super::routes::Key;
use super::state::{Router, State};
use super::wait::Shared;
use super::waiters::Topic;
use crate::error::{Error, ErrorKind, Result};
use crate::io::socket::later;
use crate::io::transport::{IDLE, LAST_WAIT, Transport};

/// How long the last frames, such as the answer to a close, may take to leave.
const LINGER: Duration = Duration::from_secs(2);
/// The most rounds of reading and writing before other tasks get a turn.
const ROUNDS: usize = 16;
/// After events of this size their receivers get a turn, while the bytes are still in the cache.
const HANDOVER_SIZE: usize = 32 * 1024;
/// A connection that moves no more than this at a time counts as idle.
const HEARTBEAT_SIZE: usize = 8;

pub(super) struct Driver {
    pub(super) transport: Transport,
    /// What has been taken from the output, so that callers can add to that during a write.
    writing: SendBuffer,
    is_flushed: bool,
    /// Whether the socket has made us wait since it was last flushed.
    is_slow: bool,
    /// The codec's times count from this.
    epoch: Instant,
    /// When the buffers are released, unless traffic comes first.
    idle_at: Option<Instant>,
    /// Set once the connection has ended and its last frames are being written.
    linger_until: Option<Instant>,
}

impl Driver {
    pub(super) fn new(transport: Transport, epoch: Instant) -> Self {
        Self {
            transport,
            writing: SendBuffer::new(),
            is_flushed: true,
            is_slow: false,
            epoch,
            idle_at: Some(epoch + IDLE),
            linger_until: None,
        }
    }

    /// Does all that can be done now, and completes when the socket is no longer needed. Unless the
    /// caller `can_listen`, the broker's silence is not held against it.
    pub(super) fn poll<P: Router>(
        &mut self,
        shared: &Shared<P>,
        cx: &mut Context<'_>,
        clock: impl Fn() -> Instant,
        can_listen: bool,
    ) -> Poll<()> {
        if self.linger_until.is_none() {
            let Err(cause) = self.run(shared, cx, &clock, can_listen) else { return Poll::Pending };
            let (state, now) = (&mut *shared.lock(), clock());
            state.end(&cause);
            let (ErrorKind::ClosedLocally | ErrorKind::ConnectionClosed | ErrorKind::Protocol) =
                cause.kind()
            else {
                return Poll::Ready(());
            };
            state.schedule.set_due(*self.linger_until.insert(now + LINGER), now);
        }
        let now = clock();
        while !self.has_failed() && Some(now) < self.linger_until {
            self.take_output(&mut shared.lock());
            if self.is_flushed {
                return self.transport.stream.poll_shutdown(cx).map(drop);
            }
            self.write(shared, cx, now);
            if !self.is_flushed && !self.has_failed() {
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }

    /// Closes the connection because its runtime is going away, and writes what the socket takes.
    pub(super) fn abort<P: Router>(&mut self, shared: &Shared<P>) {
        let stopped =
            Error::new(ErrorKind::Io, "the connection's task was stopped with its runtime");
        let has_ended = {
            let state = &mut *shared.lock();
            state.aborted = state.check_open().is_ok().then(|| stopped.clone());
            state.begin_close(None);
            state.ended.is_some()
        };
        if !has_ended {
            self.finish_close(shared);
        }
        let mut output = {
            let state = &mut *shared.lock();
            state.end(&stopped);
            mem::take(state.connection.output())
        };
        self.transport.write_last(&mut [&mut self.writing, &mut output]);
    }

    /// Blocks until the close has been answered.
    fn finish_close<P: Router>(&mut self, shared: &Shared<P>) {
        thread_local! {
            /// Keeps a silent broker from costing the wait once for each connection.
            static GAVE_UP_AT: Cell<Option<Instant>> = const { Cell::new(None) };
        }
        let has_given_up = GAVE_UP_AT.get().is_some_and(|at| at.elapsed() < LAST_WAIT);
        if has_given_up || thread::panicking() || !self.transport.leave_runtime() {
            return;
        }
        let (start, cx) = (Instant::now(), &mut Context::from_waker(Waker::noop()));
        while start.elapsed() < LAST_WAIT {
            if let Err(cause) = self.run(shared, cx, Instant::now, false) {
                return shared.lock().end(&cause);
            }
            thread::sleep(Duration::from_millis(1));
        }
        GAVE_UP_AT.set(Some(Instant::now()));
    }

    /// An error is why the connection ends.
    fn run<P: Router>(
        &mut self,
        shared: &Shared<P>,
        cx: &mut Context<'_>,
        clock: impl Fn() -> Instant,
        can_listen: bool,
    ) -> Result<()> {
        for _ in 0..ROUNDS {
            let now = clock();
            let (is_reading, wanted, is_due) = {
                let state = &mut *shared.lock();
                let is_reading = !state.inbox.is_full();
                state.connection.set_reading(is_reading && can_listen, now - self.epoch);
                self.take_output(state);
                let wanted = state.connection.input_wanted(self.transport.input.unread());
                (is_reading, wanted, state.schedule.due <= now)
            };
            self.write(shared, cx, now);
            self.transport.stream.raw().reads_directly |= is_due;
            // The broker may have said why it closed, so after a failed write reading goes on.
            let has_read = (is_reading || self.has_failed())
                && self.transport.poll_read(cx, wanted)?.is_ready();

            let state = &mut *shared.lock();
            let used = if has_read || is_due { self.dispatch(state, now, has_read)? } else { 0 };
            self.keep_time(state, now, is_due)?;
            let has_output = self.is_flushed && !state.connection.output().is_empty();
            if used >= HANDOVER_SIZE {
                break;
            }
            if !(has_read || has_output || state.schedule.due <= now) {
                return Ok(());
            }
        }
        defer(cx.waker());
        Ok(())
    }

    /// Passes the input and the time to the connection, and returns the length that became events.
    fn dispatch<P: Router>(
        &mut self,
        state: &mut State<P>,
        now: Instant,
        has_read: bool,
    ) -> Result<usize> {
        let input = &mut self.transport.input;
        let before = input.unread().len();
        input.share(|block, input| {
            let outcome = P::receive(state, block, input, now - self.epoch);
            state.inbox.seal(block.len());
            // The end must be known before anyone who has just been woken gets the lock.
            outcome.inspect_err(|cause| state.end(cause))
        })?;
        let rest = input.unread().len();
        if has_read {
            let arriving = state.progress.arriving.filter(|_| rest == before);
            let since = arriving.map_or(now, |(since, _)| since);
            state.progress.arriving = (rest > 0).then_some((since, now));
            self.note_traffic(before, now);
        }
        Ok(before - rest)
    }

    /// Traffic only moves deadlines later, so the timer is set again only when it has run out.
    fn keep_time<P: Router>(
        &mut self,
        state: &mut State<P>,
        now: Instant,
        is_due: bool,
    ) -> Result<()> {
        let mut due = state.schedule.due;
        if is_due {
            due = state.expire(now)?.unwrap_or(later(now, Duration::MAX));
            if self.idle_at.take_if(|at| *at <= now).is_some() {
                self.transport.shrink();
                self.writing.shrink();
                state.connection.output().shrink();
            }
        }
        let timeout = state.connection.poll_timeout();
        let timeout = timeout.and_then(|timeout| self.epoch.checked_add(timeout));
        let offer_ends = state.waiters.check_offers(now);
        due = timeout.into_iter().chain(self.idle_at).chain(offer_ends).fold(due, Instant::min);
        if due != state.schedule.due {
            state.schedule.set_due(due, now);
        }
        Ok(())
    }

    fn take_output<P: Router>(&mut self, state: &mut State<P>) {
        state.schedule.is_woken = false;
        if self.is_flushed && !state.connection.output().is_empty() {
            mem::swap(state.connection.output(), &mut self.writing);
            (state.writing, self.is_flushed) = (self.writing.len(), false);
        }
    }

    fn write<P: Router>(&mut self, shared: &Shared<P>, cx: &mut Context<'_>, now: Instant) {
        if self.is_flushed || self.has_failed() {
            return;
        }
        let (len, position) = (self.writing.len(), self.transport.stream.raw().written);
        let outcome = self.transport.poll_write(cx, &mut self.writing);
        let state = &mut *shared.lock();
        state.writing = self.writing.len();
        state.progress.written += (len - state.writing) as u64;
        if self.is_slow && (self.transport.stream.raw().written > position || outcome.is_ready()) {
            state.progress.last_slow_write = Some(now);
        }
        self.is_slow = outcome.is_pending();
        self.note_traffic(len, now);
        if outcome.is_ready() && !self.has_failed() {
            (self.is_flushed, state.progress.flushed) = (true, state.progress.written);
            state.waiters.wake_topic(Key::MAIN, Topic::Flushed);
        }
        if state.check_room().is_ok() {
            state.waiters.wake_first((Key::MAIN, Topic::Room));
        }
    }

    fn has_failed(&self) -> bool {
        self.transport.write_error.is_some()
    }

    fn note_traffic(&mut self, len: usize, now: Instant) {
        if len > HEARTBEAT_SIZE {
            self.idle_at = Some(now + IDLE);
        }
    }
}
