//! What a connection's handles and its driver share under one lock.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::deadline::{Deadline, Progress};
use super::inbox::{Inbox, Item};
use super::routes::{Key, Routes};
use super::schedule::Schedule;
use super::waiters::{Attempt, Line, Place, Stop, Topic, Waiters};
use crate::error::{Error, ErrorKind, Result, closed_here};
use crate::io::{socket::later, tokio::now};
use crate::{Options, protocol::Protocol};

/// Publishers wait for the driver to take this much, so that it is written while still in the cache.
const WRITE_SIZE: usize = 128 * 1024;

/// Takes each of a protocol's events to the handle that waits for it.
pub(crate) trait Router: Protocol {
    /// What waits for a receiver.
    type Item: Item<Event = Self::OwnedEvent> + Send + Sync;
    /// The broker's name for a route. The default stands for the connection.
    type Id: Copy + Default + Ord + Send + Sync;
    /// The protocol's part of a route.
    type Own: Default + Send;
    /// What pairs a request with its reply.
    type Token: Copy + Ord + Send;
    type Reply: Send;

    /// Routes every event in `input`, which lies in `block`. An error is why the connection ends,
    /// which may be an orderly close.
    fn receive(
        state: &mut State<Self>,
        block: &Bytes,
        input: &mut &[u8],
        now: Duration,
    ) -> Result<()>;

    /// Has the broker end a route whose handle is being dropped.
    fn release(state: &mut State<Self>, key: Key);

    /// Ends a route, and with it the events of its receivers.
    fn end_route(state: &mut State<Self>, key: Key, cause: Error);

    /// Returns what a close has to wait for, because only it can still report the outcome.
    fn unwatched(_: &Self::Own) -> Option<Topic> {
        None
    }

    /// Deals with a request whose caller has given up, and with its reply if that has come.
    fn give_up(state: &mut State<Self>, token: Self::Token, reply: Option<Result<Self::Reply>>);
}

/// What becomes of the reply to a request. One that has no entry goes to nobody.
pub(crate) enum Request<T> {
    Event,
    Awaited(Line),
    Answered(Result<T>),
}

pub(crate) struct State<P: Router> {
    pub(crate) connection: P,
    pub(crate) routes: Routes<P::Id, P::Own>,
    pub(crate) requests: BTreeMap<P::Token, Request<P::Reply>>,
    pub(crate) inbox: Inbox<P::Item>,
    pub(crate) waiters: Waiters,
    pub(crate) ended: Option<Error>,
    /// Why the driver has begun a close that no caller asked for.
    pub(super) aborted: Option<Error>,
    pub(crate) schedule: Schedule,
    pub(super) progress: Progress,
    /// The bytes that the driver has taken from the output and not yet written.
    pub(super) writing: usize,
    /// The closes under way. They time out even if nobody waits.
    closes: BTreeMap<Key, Deadline>,
    write_buffer: usize,
    timeout: Duration,
}

impl<P: Router> State<P> {
    pub(super) fn new<H>(connection: P, driver: Waker, options: &Options<H>) -> Self {
        Self {
            connection,
            routes: Routes::new(),
            requests: BTreeMap::new(),
            inbox: Inbox::new(options.event_buffer),
            waiters: Waiters::default(),
            ended: None,
            aborted: None,
            schedule: Schedule::new(driver),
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
    pub(crate) fn check_room(&mut self) -> Attempt<()> {
        let has_room = self.writing + self.connection.output().len() < self.write_buffer;
        if has_room { Ok(()) } else { Topic::Room.wait(Key::MAIN) }
    }

    /// Like `check_room`, and also waits for a driver that could be writing.
    #[inline]
    pub(crate) fn check_room_to_publish(&mut self) -> Attempt<()> {
        if self.connection.output().len() >= WRITE_SIZE && self.writing == 0 {
            return Topic::Room.wait(Key::MAIN);
        }
        self.check_room()
    }

    /// Wakes the driver for what has just been sent.
    #[inline]
    pub(crate) fn sent(&mut self) {
        if !self.connection.is_open() && !self.inbox.is_closing {
            self.inbox.is_closing = true;
            self.start_close_timer(Key::MAIN, "closing the connection");
        }
        self.schedule.wake_driver();
    }

    /// Sends a close, unless one has been sent or the connection has ended.
    pub(super) fn begin_close(&mut self, reason: Option<(P::Code, &str)>) {
        if self.check_open().is_ok() {
            self.connection.begin_close(reason);
            self.sent();
        }
    }

    /// Ends a request, and passes `reply` to its caller if there is one. Returns what it was.
    pub(crate) fn answer(
        &mut self,
        token: P::Token,
        reply: impl FnOnce() -> Result<P::Reply>,
    ) -> Option<Request<P::Reply>> {
        let request = self.requests.remove(&token)?;
        if let Request::Awaited(line) = request {
            self.requests.insert(token, Request::Answered(reply()));
            self.waiters.wake(line..=line);
        }
        Some(request)
    }

    /// Notes why a route has ended, and wakes its waiters. Only the first cause counts.
    pub(crate) fn mark_ended(&mut self, key: Key, cause: Error) {
        self.closes.remove(&key);
        self.routes.get(key).ended.get_or_insert(cause);
        self.waiters.wake((key, Topic::Room)..=(key, Topic::Ended));
        self.waiters.wake_topic(Key::MAIN, Topic::Room);
    }

    /// How many bytes have ever been added to the output.
    pub(super) fn output_position(&mut self) -> u64 {
        self.progress.written + (self.writing + self.connection.output().len()) as u64
    }

    pub(super) fn is_flushed(&mut self) -> bool {
        self.progress.flushed == self.output_position()
    }

    #[cold]
    pub(crate) fn start_close_timer(&mut self, key: Key, what: &'static str) {
        let target = self.output_position();
        let deadline = self.new_deadline(what, target);
        self.closes.insert(key, deadline);
    }

    /// Has a caller wait after an attempt that did not complete, or returns why it has failed.
    #[cold]
    pub(super) fn stop(
        &mut self,
        place: &mut Place,
        stop: Stop,
        what: Option<&'static str>,
        waker: &Waker,
    ) -> Poll<Error> {
        let error = match stop {
            Stop::Wait(line) => self.park(place, line, what, waker).err(),
            Stop::Fail(error) => Some(error),
        };
        let Some(error) = error else { return Poll::Pending };
        self.waiters.leave(place);
        Poll::Ready(error)
    }

    /// Has a caller wait in `line`. With a name for its operation, it has a timeout.
    fn park(
        &mut self,
        wait: &mut Place,
        line: Line,
        what: Option<&'static str>,
        waker: &Waker,
    ) -> Result<()> {
        if let Some(cause) = &self.ended {
            return Err(cause.clone());
        }
        // Earlier waiters for room have not written yet, so any socket write extends the deadline.
        let target = if line.1 == Topic::Room { u64::MAX } else { self.output_position() };
        let is_overdue = wait.as_ref().is_some_and(|wait| self.waiters.is_overdue(wait));
        let wait = wait.get_or_insert_with(|| {
            let deadline = what.map(|what| self.new_deadline(what, target));
            Box::new(self.waiters.new_wait(line, deadline))
        });
        if wait.line != line {
            self.waiters.remove(wait);
            wait.line = line;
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
        self.closes.retain(|&key, deadline| {
            let is_overdue = deadline.at <= now && !deadline.extend(self.timeout, &self.progress);
            overdue.extend(is_overdue.then_some((key, deadline.what)));
            !is_overdue
        });
        for (key, what) in overdue {
            match self.timed_out(what) {
                cause if key == Key::MAIN => return Err(cause),
                cause => P::end_route(self, key, cause),
            }
        }
        Ok(self.closes.values().map(|close| close.at).chain(self.waiters.next_deadline()).min())
    }

    /// Ends the connection and wakes every waiter. Only the first cause counts.
    pub(super) fn end(&mut self, cause: &Error) {
        if self.ended.is_some() {
            return;
        }
        let cause = self.aborted.take().unwrap_or_else(|| cause.clone());
        let cause = match cause.kind() {
            ErrorKind::ClosedLocally if self.inbox.has_overflowed => {
                cause.followed_by(", and events beyond the budget were dropped")
            }
            _ => cause,
        };
        match cause.kind() {
            ErrorKind::ClosedLocally => tracing::debug!(%cause, "connection ended"),
            _ => tracing::warn!(%cause, "connection ended"),
        }
        for route in self.routes.all.values_mut() {
            route.ended.get_or_insert_with(|| cause.clone());
        }
        // This has the codec release what it holds.
        self.connection.handle_eof();
        while let Ok(Some(_)) = self.connection.handle_input(&mut &[][..], Duration::ZERO) {}
        self.inbox.finish_all(&cause);
        self.waiters.wake_all();
        self.ended = Some(cause);
    }

    fn new_deadline(&mut self, what: &'static str, target: u64) -> Deadline {
        let at = later(now(), self.timeout);
        self.schedule.add_deadline(at);
        Deadline::new(what, at, target, &self.progress)
    }

    /// Names the likely cause.
    fn timed_out(&mut self, what: &str) -> Error {
        let cause = if self.inbox.is_full() {
            "reading is paused because events are not being read".into()
        } else if self.is_flushed() && self.connection.blocked().is_none() {
            "the broker has not answered".into()
        } else {
            self.connection.why_not_reading()
        };
        let text = format!("{what} timed out after {:?}: {cause}", self.timeout);
        Error::new(ErrorKind::TimedOut, text)
    }
}
