//! What a connection's handles and its driver share under one lock.

use std::collections::{BTreeMap, VecDeque};
use std::task::Waker;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use bytes::Bytes;
use harewire_codec::Connection;
use tokio::runtime::{self, RuntimeFlavor};

use super::deadline::{Deadline, Progress};
use super::inbox::{Entry, Inbox, Item, QueueId};
use super::waiters::{Stop, Topic, Wait, Waiters};
use crate::error::{Result, closed_here, why_not_reading};
use crate::io::socket::{Runtime, later};
use crate::io::tokio::Tokio;
use crate::protocol::Protocol;
use crate::refusals::Refusals;
use crate::{Error, ErrorKind, Options};

/// Publishers wait for the driver to take this much, so that it is written while still in the cache.
const WRITE_SIZE: usize = 128 * 1024;

/// The outcome of an attempt to do something under the lock.
pub(crate) type Attempt<T, R> = std::result::Result<T, Stop<<R as Router>::Topic>>;

/// Knows which handle waits for each of a protocol's events.
pub(crate) trait Router: Default + Send + 'static {
    type Protocol: Protocol;
    type Item: Item + Send;
    type Topic: Copy + Ord + Send;

    /// Routes every event in `input`, which lies in `block`. An error is why the connection ends,
    /// which may be an orderly close.
    fn receive(
        state: &mut State<Self>,
        block: &Bytes,
        input: &mut &[u8],
        now: Duration,
    ) -> Result<()>;

    /// Stops routing to a queue whose receiver is gone, and deals with what it left unread.
    fn release(state: &mut State<Self>, queue: QueueId, unread: VecDeque<Entry<Self::Item>>);

    /// Ends every handle, because the connection has ended.
    fn end(state: &mut State<Self>, cause: &Error);

    /// Moves the refusals of every handle to those of the connection.
    fn collect_refusals(state: &mut State<Self>);

    /// Ends a channel whose close has timed out.
    fn expire_close(_state: &mut State<Self>, _channel: u64, _cause: Error) {}
}

pub(crate) struct State<R: Router> {
    pub(crate) connection: R::Protocol,
    pub(crate) router: R,
    pub(crate) inbox: Inbox<R::Item>,
    pub(crate) waiters: Waiters<R::Topic>,
    /// Those of the connection itself, and of handles that are gone.
    pub(crate) refusals: Refusals,
    pub(crate) ended: Option<Error>,
    pub(super) schedule: Schedule,
    pub(super) progress: Progress,
    /// The bytes that the driver has taken from the output and not yet written.
    pub(super) writing: usize,
    /// The closes under way, of a channel or of the connection. They time out even if nobody waits.
    closes: BTreeMap<Option<u64>, Deadline>,
    write_buffer: usize,
    timeout: Duration,
}

/// When the driver has to run, and whether it does.
pub(super) struct Schedule {
    /// Wakes the driver, on its own runtime and on the watchdog's if that is standing in.
    pub(super) driver: Waker,
    /// Whether the driver has been woken and has not run since.
    pub(super) is_woken: bool,
    /// The driver's next timeout, by its runtime's clock and by the real one. Tests can pause the first.
    pub(super) due: Instant,
    pub(super) real_due: Instant,
    /// How often the driver has run on its own runtime.
    pub(super) turns: u64,
    /// Set while the watchdog's task for this connection sleeps.
    pub(super) watchdog: Option<Waker>,
    pub(super) has_stand_in: bool,
    /// The thread of the driver's runtime, if that has only one.
    home_thread: Option<ThreadId>,
    /// Whether a receiver has waited outside the driver's runtime, which may be blocked meanwhile.
    pub(super) has_outside_receiver: bool,
    pub(super) is_stopped: bool,
}

impl Schedule {
    #[inline]
    pub(super) fn wake_driver(&mut self) {
        if !self.is_woken {
            self.is_woken = true;
            self.driver.wake_by_ref();
            self.wake_watchdog();
        }
    }

    pub(super) fn wake_watchdog(&mut self) {
        self.watchdog.take().into_iter().for_each(Waker::wake);
    }

    /// Notes that a receiver waits on the current thread.
    pub(super) fn note_receiver(&mut self) {
        let is_elsewhere = || self.home_thread.is_some_and(|home| home != thread::current().id());
        if !self.has_outside_receiver && (is_elsewhere() || runtime::Handle::try_current().is_err())
        {
            self.has_outside_receiver = true;
            self.wake_watchdog();
        }
    }

    pub(super) fn set_due(&mut self, due: Instant, now: Instant) {
        (self.due, self.real_due) =
            (due, later(Instant::now(), due.saturating_duration_since(now)));
        self.wake_watchdog();
    }

    /// Has the driver run at `at`, or sooner.
    fn add_deadline(&mut self, at: Instant) {
        if at < self.due {
            self.set_due(at, Tokio.now());
            self.wake_driver();
        }
        self.wake_watchdog();
    }
}

impl<R: Router> State<R> {
    pub(super) fn new<H>(connection: R::Protocol, driver: Waker, options: &Options<H>) -> Self {
        let is_single = runtime::Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread;
        Self {
            connection,
            router: R::default(),
            inbox: Inbox::new(options.event_buffer),
            waiters: Waiters::new(),
            refusals: Refusals::default(),
            ended: None,
            schedule: Schedule {
                driver,
                is_woken: true,
                due: Tokio.now(),
                real_due: Instant::now(),
                turns: 0,
                watchdog: None,
                has_stand_in: false,
                home_thread: is_single.then(|| thread::current().id()),
                has_outside_receiver: false,
                is_stopped: false,
            },
            progress: Progress::default(),
            writing: 0,
            closes: BTreeMap::new(),
            write_buffer: options.write_buffer.max(1),
            timeout: options.timeout,
        }
    }

    /// Fails unless more may be sent.
    #[inline]
    pub(crate) fn check_open(&self) -> Result<()> {
        match &self.ended {
            None if self.connection.is_open() => Ok(()),
            None => Err(closed_here("connection")),
            Some(cause) => Err(cause.clone()),
        }
    }

    #[inline]
    pub(crate) fn check_room(&mut self) -> Attempt<(), R> {
        let has_room = self.writing + self.connection.output().len() < self.write_buffer;
        if has_room { Ok(()) } else { Err(Stop::Wait(Topic::Room)) }
    }

    /// Like `check_room`, and also waits for a driver that could be writing.
    #[inline]
    pub(crate) fn check_room_to_publish(&mut self) -> Attempt<(), R> {
        if self.connection.output().len() >= WRITE_SIZE && self.writing == 0 {
            return Err(Stop::Wait(Topic::Room));
        }
        self.check_room()
    }

    /// Wakes the driver for what has just been sent.
    #[inline]
    pub(crate) fn sent(&mut self) {
        if !self.connection.is_open() && !self.inbox.is_closing {
            self.inbox.is_closing = true;
            self.start_close_timer(None, "closing the connection");
        }
        self.schedule.wake_driver();
    }

    /// How many bytes have ever been added to the output.
    pub(super) fn output_position(&mut self) -> u64 {
        self.progress.written + (self.writing + self.connection.output().len()) as u64
    }

    pub(super) fn is_flushed(&mut self) -> bool {
        self.progress.flushed == self.output_position()
    }

    #[cold]
    pub(crate) fn start_close_timer(&mut self, channel: Option<u64>, what: &'static str) {
        let target = self.output_position();
        let deadline = self.new_deadline(what, target);
        self.closes.insert(channel, deadline);
    }

    pub(crate) fn stop_close_timer(&mut self, channel: u64) {
        self.closes.remove(&Some(channel));
    }

    /// Has a caller wait for `topic`. With a name for its operation, it has a timeout.
    #[cold]
    pub(super) fn park(
        &mut self,
        wait: &mut Option<Box<Wait<R::Topic>>>,
        topic: Topic<R::Topic>,
        what: Option<&'static str>,
        waker: &Waker,
    ) -> Result<()> {
        if let Some(cause) = &self.ended {
            return Err(cause.clone());
        }
        // Earlier waiters for room have not written yet, so any socket write extends the deadline.
        let target = if topic == Topic::Room { u64::MAX } else { self.output_position() };
        let is_overdue = wait.as_ref().is_some_and(|wait| self.waiters.is_overdue(wait));
        let wait = wait.get_or_insert_with(|| {
            let deadline = what.map(|what| self.new_deadline(what, target));
            Box::new(self.waiters.new_wait(topic, deadline))
        });
        if wait.topic != topic {
            self.waiters.remove(wait);
            wait.topic = topic;
            wait.deadline.iter_mut().for_each(|deadline| deadline.target = target);
        }
        if let Some(deadline) = wait.deadline.as_mut().filter(|_| is_overdue) {
            if !deadline.extend(self.timeout, &self.progress) {
                return Err(self.timed_out(deadline.what));
            }
            self.schedule.add_deadline(deadline.at);
        }
        self.waiters.insert(wait, waker);
        Ok(())
    }

    /// Handles the deadlines that have passed, and returns the next. An error ends the connection.
    pub(super) fn expire(&mut self, now: Instant) -> Result<Option<Instant>> {
        self.waiters.expire(now);
        let mut overdue = Vec::new();
        self.closes.retain(|&channel, deadline| {
            let is_overdue = deadline.at <= now && !deadline.extend(self.timeout, &self.progress);
            overdue.extend(is_overdue.then_some((channel, deadline.what)));
            !is_overdue
        });
        for (channel, what) in overdue {
            let cause = self.timed_out(what);
            let Some(channel) = channel else { return Err(cause) };
            R::expire_close(self, channel, cause);
        }
        Ok(self.closes.values().map(|close| close.at).chain(self.waiters.next_deadline()).min())
    }

    /// Ends the connection and wakes every waiter. Only the first cause counts.
    pub(super) fn end(&mut self, cause: &Error) {
        if self.ended.is_some() {
            return;
        }
        let cause = match cause.kind() {
            ErrorKind::ClosedLocally if self.inbox.has_overflowed => {
                cause.followed_by(", and events beyond the budget were dropped")
            }
            _ => cause.clone(),
        };
        match cause.kind() {
            ErrorKind::ClosedLocally => tracing::debug!(%cause, "connection ended"),
            _ => tracing::warn!(%cause, "connection ended"),
        }
        R::end(self, &cause);
        self.inbox.finish_all(&cause);
        self.waiters.wake_all();
        self.ended = Some(cause);
    }

    fn new_deadline(&mut self, what: &'static str, target: u64) -> Deadline {
        let at = later(Tokio.now(), self.timeout);
        self.schedule.add_deadline(at);
        Deadline::new(what, at, target, &self.progress)
    }

    /// Names the likely cause.
    fn timed_out(&mut self, what: &str) -> Error {
        let cause = if self.inbox.is_full() {
            "reading is paused because events are not being read".into()
        } else if self.is_flushed() && self.connection.block_reason().is_none() {
            "the broker has not answered".into()
        } else {
            why_not_reading(self.connection.block_reason())
        };
        let text = format!("{what} timed out after {:?}: {cause}", self.timeout);
        Error::new(ErrorKind::TimedOut, text)
    }
}
