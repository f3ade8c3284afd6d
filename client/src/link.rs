//! What lies between the handles and the socket: bytes going out and events coming in.

use std::collections::VecDeque;
use std::task::Waker;
use std::{mem, time::Duration};

use bytes::BytesMut;
use tokio::time::Instant;

use crate::error::Result;
use crate::{Error, ErrorKind, Options};

/// Events cross to the receiver in batches of about this many bytes.
const EVENT_BATCH: usize = 64 * 1024;

/// The part of a connection's state that both protocols have.
pub(crate) struct Link<E> {
    out: BytesMut,
    write_bound: usize,
    /// Bytes that the driver has taken, and of those, bytes that it has flushed.
    taken: u64,
    flushed: u64,

    /// Each event with the bytes that it counts for.
    events: VecDeque<(E, usize)>,
    event_bytes: usize,
    event_bound: usize,
    discarding: bool,
    overflowed: bool,

    driver: Option<Waker>,
    receiver: Option<Waker>,
    pub(crate) timeout: Duration,
    /// Set once our close has been written.
    pub(crate) close_deadline: Option<Instant>,
    pub(crate) ended: Option<Error>,
}

impl<E> Link<E> {
    pub(crate) fn new<H>(options: &Options<H>) -> Self {
        Self {
            out: BytesMut::new(),
            write_bound: options.write_buffer.max(1),
            taken: 0,
            flushed: 0,
            events: VecDeque::new(),
            event_bytes: 0,
            event_bound: options.event_buffer,
            discarding: false,
            overflowed: false,
            driver: None,
            receiver: None,
            timeout: options.timeout,
            close_deadline: None,
            ended: None,
        }
    }

    /// Fails unless more may be sent.
    #[inline]
    pub(crate) fn check_open(&self) -> Result<()> {
        match (&self.ended, self.close_deadline) {
            (None, None) => Ok(()),
            (Some(cause), _) => Err(cause.clone()),
            (None, Some(_)) => Err(closed_here("connection")),
        }
    }

    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.gathered() - self.flushed < self.write_bound as u64
    }

    /// The buffer to append whole frames to. The driver will come for them.
    #[inline]
    pub(crate) fn out(&mut self) -> &mut BytesMut {
        if self.out.is_empty() {
            wake(&mut self.driver);
        }
        &mut self.out
    }

    /// How many bytes have ever been appended.
    #[inline]
    pub(crate) fn gathered(&self) -> u64 {
        self.taken + self.out.len() as u64
    }

    pub(crate) fn flushed(&self) -> u64 {
        self.flushed
    }

    /// Trades what has gathered for the driver's buffer, all of which has been flushed.
    /// Says whether that made a difference to those who wait.
    pub(crate) fn swap_out(&mut self, spent: &mut BytesMut) -> bool {
        if spent.capacity() / 4 > self.write_bound {
            *spent = BytesMut::new();
        }
        spent.clear();
        mem::swap(&mut self.out, spent);
        let progressed = mem::replace(&mut self.flushed, self.taken) != self.taken;
        self.taken += spent.len() as u64;
        progressed
    }

    /// Notes that our close has been appended, and starts the wait for its answer.
    pub(crate) fn begin_close(&mut self) {
        self.close_deadline = Some(after(self.timeout));
        wake(&mut self.driver);
    }

    pub(crate) fn end(&mut self, cause: Error) {
        self.ended = Some(match cause.kind() {
            kind @ ErrorKind::ClosedLocally if self.overflowed => {
                Error::new(kind, format_args!("{cause}, and events beyond the budget were dropped"))
            }
            _ => cause,
        });
        wake(&mut self.receiver);
    }

    pub(crate) fn register_driver(&mut self, waker: &Waker) {
        register(&mut self.driver, waker);
    }

    /// Queues an event that holds `size` bytes of frames.
    #[inline]
    pub(crate) fn emit(&mut self, event: E, size: usize) {
        // Reading cannot pause while a close waits for its answer. Once one event has been lost to
        // that, so are all after it: a confirm must not be seen without the return before it.
        self.overflowed |= self.close_deadline.is_some() && self.is_over_budget();
        if !(self.discarding || self.overflowed) {
            let size = size + size_of::<(E, usize)>();
            self.event_bytes += size;
            self.events.push_back((event, size));
            wake(&mut self.receiver);
        }
    }

    pub(crate) fn is_over_budget(&self) -> bool {
        self.event_bytes > self.event_bound
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.is_over_budget() && self.close_deadline.is_none()
    }

    /// Moves a batch of events to `batch`. If there is none, `waker` is woken when there is.
    pub(crate) fn take_events(&mut self, batch: &mut VecDeque<E>, waker: Option<&Waker>) {
        let (was_paused, keep) = (self.is_paused(), self.event_bytes.saturating_sub(EVENT_BATCH));
        while self.event_bytes > keep
            && let Some((event, size)) = self.events.pop_front()
        {
            self.event_bytes -= size;
            batch.push_back(event);
        }
        if was_paused && !self.is_paused() {
            wake(&mut self.driver);
        }
        if let Some(waker) = waker.filter(|_| batch.is_empty()) {
            register(&mut self.receiver, waker);
        }
    }

    pub(crate) fn discard_events(&mut self) {
        (self.discarding, self.event_bytes, self.events) = (true, 0, VecDeque::new());
        wake(&mut self.driver);
    }
}

/// The cause of a channel's or connection's end when it was closed from this side.
pub(crate) fn closed_here(what: &str) -> Error {
    Error::new(ErrorKind::ClosedLocally, format_args!("the {what} was closed from this side"))
}

/// The time `timeout` from now, where any timeout over a year means a year.
pub(crate) fn after(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(Duration::from_secs(365 * 86_400))
}

#[inline]
fn wake(slot: &mut Option<Waker>) {
    if let Some(waker) = slot.take() {
        waker.wake();
    }
}

fn register(slot: &mut Option<Waker>, waker: &Waker) {
    if !slot.as_ref().is_some_and(|known| known.will_wake(waker)) {
        *slot = Some(waker.clone());
    }
}
