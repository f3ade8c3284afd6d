//! The callers that wait on a connection, by what they wait for and by deadline.

use std::collections::BTreeMap;
use std::mem;
use std::ops::RangeInclusive;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::deadline::Deadline;
use crate::Error;

/// How long the first in a line may ignore its wake-up before it is passed over.
const OFFER: Duration = Duration::from_millis(50);

/// What a caller waits for. Traffic wakes only those whom it concerns.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic<K> {
    /// Room in the write buffer.
    Room,
    Flushed,
    Ended,
    /// One of the protocol's own topics.
    Own(K),
}

/// Why an attempt has not completed.
pub(crate) enum Stop<K> {
    Wait(Topic<K>),
    Fail(Error),
}

impl<K, E: Into<Error>> From<E> for Stop<K> {
    #[inline]
    fn from(error: E) -> Self {
        Self::Fail(error.into())
    }
}

/// A caller's place among the waiters.
pub(crate) struct Wait<K> {
    ticket: u64,
    pub(super) topic: Topic<K>,
    pub(super) deadline: Option<Deadline>,
}

pub(crate) struct Waiters<K> {
    /// Tickets rise, so the waiters of a topic are in order of arrival.
    by_topic: BTreeMap<(Topic<K>, u64), Waker>,
    by_deadline: BTreeMap<(Instant, u64), Waker>,
    /// The ticket that was woken alone in each line and has not run yet, and when it is passed over.
    offers: BTreeMap<Topic<K>, (u64, Option<Instant>)>,
    last_ticket: u64,
    /// The ticket of the caller that is making an attempt, if it has waited.
    current: Option<u64>,
}

impl<K: Copy + Ord> Waiters<K> {
    pub(super) fn new() -> Self {
        Self {
            by_topic: BTreeMap::new(),
            by_deadline: BTreeMap::new(),
            offers: BTreeMap::new(),
            last_ticket: 0,
            current: None,
        }
    }

    pub(super) fn new_wait(&mut self, topic: Topic<K>, deadline: Option<Deadline>) -> Wait<K> {
        self.last_ticket += 1;
        Wait { ticket: self.last_ticket, topic, deadline }
    }

    #[inline]
    pub(super) fn set_current(&mut self, wait: Option<&Wait<K>>) {
        self.current = wait.map(|wait| wait.ticket);
    }

    /// Adds a waiter, or replaces its waker.
    pub(super) fn insert(&mut self, wait: &Wait<K>, waker: &Waker) {
        self.end_offer(wait);
        self.by_topic.insert((wait.topic, wait.ticket), waker.clone());
        if let Some(deadline) = &wait.deadline {
            self.by_deadline.insert((deadline.at, wait.ticket), waker.clone());
        }
    }

    /// Removes a waiter. The next in its line is woken, so that no wake-up is lost with it.
    pub(super) fn remove(&mut self, wait: &Wait<K>) {
        self.end_offer(wait);
        self.by_topic.remove(&(wait.topic, wait.ticket));
        if let Some(deadline) = &wait.deadline {
            self.by_deadline.remove(&(deadline.at, wait.ticket));
        }
        if wait.topic != Topic::Ended {
            self.wake_first(wait.topic);
        }
    }

    /// Whether the driver has found the waiter's deadline passed.
    pub(super) fn is_overdue(&self, wait: &Wait<K>) -> bool {
        wait.deadline.as_ref().is_some_and(|d| !self.by_deadline.contains_key(&(d.at, wait.ticket)))
    }

    /// Whether another caller has waited for `topic` longer than the current one.
    pub(crate) fn is_behind(&self, topic: Topic<K>) -> bool {
        self.by_topic.range((topic, 0)..(topic, self.current.unwrap_or(u64::MAX))).next().is_some()
    }

    pub(crate) fn wake_first(&mut self, topic: Topic<K>) {
        if let Some((&(_, ticket), waker)) = self.by_topic.range(line(topic)).next() {
            waker.wake_by_ref();
            self.offers.entry(topic).or_insert((ticket, None));
        }
    }

    /// Empties and wakes each line whose first does not run, because its thread is blocked or its
    /// future is not polled. A caller regains its place when it runs. Returns when to check again.
    pub(super) fn check_offers(&mut self, now: Instant) -> Option<Instant> {
        self.offers.retain(|&topic, (_, until)| {
            let is_over = *until.get_or_insert(now + OFFER) <= now;
            while is_over && let Some((&key, _)) = self.by_topic.range(line(topic)).next() {
                self.by_topic.remove(&key).into_iter().for_each(Waker::wake);
            }
            !is_over
        });
        self.offers.values().filter_map(|&(_, until)| until).min()
    }

    pub(crate) fn wake(&self, topic: Topic<K>) {
        self.wake_range(topic, topic);
    }

    #[inline]
    pub(crate) fn wake_range(&self, first: Topic<K>, last: Topic<K>) {
        self.range(first, last).for_each(Waker::wake_by_ref);
    }

    pub(super) fn wake_all(&self) {
        self.by_topic.values().for_each(Waker::wake_by_ref);
    }

    /// Wakes those whose deadline has passed.
    pub(super) fn expire(&mut self, now: Instant) {
        let later = self.by_deadline.split_off(&(now, u64::MAX));
        mem::replace(&mut self.by_deadline, later).into_values().for_each(Waker::wake);
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.by_deadline.first_key_value().map(|(&(at, _), _)| at)
    }

    fn end_offer(&mut self, wait: &Wait<K>) {
        if self.offers.get(&wait.topic).is_some_and(|&(ticket, _)| ticket == wait.ticket) {
            self.offers.remove(&wait.topic);
        }
    }

    #[inline]
    fn range(&self, first: Topic<K>, last: Topic<K>) -> impl Iterator<Item = &Waker> {
        self.by_topic.range((first, 0)..=(last, u64::MAX)).map(|(_, waker)| waker)
    }
}

fn line<K: Copy>(topic: Topic<K>) -> RangeInclusive<(Topic<K>, u64)> {
    (topic, 0)..=(topic, u64::MAX)
}
