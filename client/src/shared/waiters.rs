//! The callers that wait on a connection, by what they wait for and by deadline.

use std::collections::BTreeMap;
use std::mem;
use std::ops::RangeInclusive;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::deadline::Deadline;
use super::routes::Key;
use crate::Error;

/// How long the first in a line may ignore its wake-up before it is passed over.
const OFFER: Duration = Duration::from_millis(50);

/// What a caller waits for. `Room` must stay the first and `Ended` the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic {
    /// Room in the write buffer.
    Room,
    Flushed,
    /// The end of a channel's outstanding request.
    Turn,
    /// The reply to a request, or the end of a consumer.
    Answer(Key),
    Confirm(u64),
    /// The end of a `channel.flow` pause.
    Flow,
    Ended,
}

/// A topic on a route. Traffic wakes only the lines that it concerns.
pub(crate) type Line = (Key, Topic);

/// The outcome of an attempt to do something under the lock.
pub(crate) type Attempt<T> = Result<T, Stop>;

/// Why an attempt has not completed.
pub(crate) enum Stop {
    Wait(Line),
    Fail(Error),
}

impl Topic {
    /// Has an attempt wait for this topic on a route.
    pub(crate) fn wait<T>(self, key: Key) -> Attempt<T> {
        Err(Stop::Wait((key, self)))
    }
}

impl<E: Into<Error>> From<E> for Stop {
    #[inline]
    fn from(error: E) -> Self {
        Self::Fail(error.into())
    }
}

/// A caller's place among the waiters, once it has had to wait.
pub(crate) type Place = Option<Box<Wait>>;

pub(crate) struct Wait {
    pub(super) ticket: u64,
    pub(super) line: Line,
    pub(super) deadline: Option<Deadline>,
}

#[derive(Default)]
pub(crate) struct Waiters {
    /// Tickets rise, so each line is in order of arrival.
    by_line: BTreeMap<(Line, u64), Waker>,
    by_deadline: BTreeMap<(Instant, u64), Waker>,
    /// The ticket that was woken alone in each line and has not run yet, and when it is passed over.
    offers: BTreeMap<Line, (u64, Option<Instant>)>,
    last_ticket: u64,
    /// The ticket of the caller that is making an attempt, if it has waited.
    pub(super) current: Option<u64>,
}

impl Waiters {
    pub(super) fn new_wait(&mut self, line: Line, deadline: Option<Deadline>) -> Wait {
        self.last_ticket += 1;
        Wait { ticket: self.last_ticket, line, deadline }
    }

    /// Adds a waiter, or replaces its waker.
    pub(super) fn insert(&mut self, wait: &Wait, waker: &Waker) {
        self.end_offer(wait);
        self.by_line.insert((wait.line, wait.ticket), waker.clone());
        if let Some(deadline) = &wait.deadline {
            self.by_deadline.insert((deadline.at, wait.ticket), waker.clone());
        }
    }

    #[inline]
    pub(super) fn leave(&mut self, place: &mut Place) {
        if let Some(wait) = place.take() {
            self.remove(&wait);
        }
    }

    /// Removes a waiter. The next in its line is woken, so that no wake-up is lost with it.
    pub(super) fn remove(&mut self, wait: &Wait) {
        self.end_offer(wait);
        self.by_line.remove(&(wait.line, wait.ticket));
        if let Some(deadline) = &wait.deadline {
            self.by_deadline.remove(&(deadline.at, wait.ticket));
        }
        if wait.line.1 != Topic::Ended {
            self.wake_first(wait.line);
        }
    }

    /// Whether the driver has found the waiter's deadline passed.
    pub(super) fn is_overdue(&self, wait: &Wait) -> bool {
        wait.deadline.as_ref().is_some_and(|d| !self.by_deadline.contains_key(&(d.at, wait.ticket)))
    }

    /// Whether another caller has waited in `line` longer than the current one.
    pub(crate) fn is_behind(&self, line: Line) -> bool {
        self.by_line.range((line, 0)..(line, self.current.unwrap_or(u64::MAX))).next().is_some()
    }

    pub(crate) fn wake_first(&mut self, line: Line) {
        if let Some((&(_, ticket), waker)) = self.by_line.range(places(line)).next() {
            waker.wake_by_ref();
            self.offers.entry(line).or_insert((ticket, None));
        }
    }

    /// Empties and wakes each line whose first does not run, because its thread is blocked or its
    /// future is not polled. A caller regains its place when it runs. Returns when to check again.
    pub(super) fn check_offers(&mut self, now: Instant) -> Option<Instant> {
        self.offers.retain(|&line, (_, until)| {
            let is_over = *until.get_or_insert(now + OFFER) <= now;
            while is_over && let Some((&key, _)) = self.by_line.range(places(line)).next() {
                self.by_line.remove(&key).into_iter().for_each(Waker::wake);
            }
            !is_over
        });
        self.offers.values().filter_map(|&(_, until)| until).min()
    }

    pub(crate) fn wake_topic(&self, key: Key, topic: Topic) {
        self.wake((key, topic)..=(key, topic));
    }

    #[inline]
    pub(crate) fn wake(&self, lines: RangeInclusive<Line>) {
        let waiters = self.by_line.range((*lines.start(), 0)..=(*lines.end(), u64::MAX));
        waiters.for_each(|(_, waker)| waker.wake_by_ref());
    }

    pub(super) fn wake_all(&self) {
        self.by_line.values().for_each(Waker::wake_by_ref);
    }

    /// Wakes those whose deadline has passed.
    pub(super) fn expire(&mut self, now: Instant) {
        let later = self.by_deadline.split_off(&(now, u64::MAX));
        mem::replace(&mut self.by_deadline, later).into_values().for_each(Waker::wake);
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.by_deadline.first_key_value().map(|(&(at, _), _)| at)
    }

    fn end_offer(&mut self, wait: &Wait) {
        if self.offers.get(&wait.line).is_some_and(|&(ticket, _)| ticket == wait.ticket) {
            self.offers.remove(&wait.line);
        }
    }
}

fn places(line: Line) -> RangeInclusive<(Line, u64)> {
    (line, 0)..=(line, u64::MAX)
}
