//! The messages that have no outcome yet, and the search for one that closes its channel.

use std::collections::VecDeque;
use std::mem;

use harewire_client::ErrorKind as Raw;
use harewire_client::amqp::Channel;
use harewire_codec::amqp::ConfirmTracker;
use harewire_recovery::{ProducerCounters, Settlement};
use tokio::time::Instant;

use super::message::OwnedMessage;
use crate::error::Error;
use crate::outcome::{Outcome, Receipt};

struct Entry {
    message: OwnedMessage,
    /// Its place in the order of sending, from 0.
    sequence: u64,
    settlement: Settlement<Outcome>,
    deadline: Instant,
    was_written: bool,
    /// How often it was unconfirmed at a close that a message may have caused.
    closes: u8,
}

/// Every message in `written` is older than every message in `waiting`.
#[derive(Default)]
pub(super) struct Ledger {
    /// `None` during a recovery.
    pub(super) channel: Option<Channel>,
    /// On the current channel, by confirm number.
    written: ConfirmTracker<Entry>,
    waiting: VecDeque<Entry>,
    /// A limit on `written`. The broker does not say which message made it close a channel, so after
    /// such a close they go one at a time until that one is found. The window then grows with each
    /// confirm, so that a run of bad messages costs linear time.
    window: Option<usize>,
    /// The window does not grow for a message before this one.
    suspects_end: u64,
    /// Whether a message has expired on the current channel, which it may still close.
    has_expired: bool,
    /// Whether senders are waiting for room.
    is_full: bool,
    pub(super) counters: ProducerCounters,
    /// The size of the messages that have no outcome.
    bytes: usize,
    /// How many failures no flush has reported, and the first of them.
    pub(super) unreported: Option<(u64, Outcome)>,
    pub(super) first_failure: Option<Outcome>,
    /// Why no more messages are taken.
    pub(super) closing: Option<Error>,
    pub(super) has_ended: bool,
    pub(super) frame_max: u32,
}

impl Ledger {
    /// Once a limit is reached, every sender waits for half of the room. Refilling after each confirm
    /// would cost a write to the socket for every few messages.
    #[inline]
    pub(super) fn has_room(&mut self, max_messages: u64, max_bytes: u64) -> bool {
        let share = if self.is_full { 2 } else { 1 };
        self.is_full = self.counters.in_flight * share >= max_messages
            || self.bytes as u64 * share >= max_bytes;
        !self.is_full
    }

    #[inline]
    pub(super) fn push(&mut self, message: OwnedMessage, deadline: Instant) -> Receipt {
        let (sequence, settlement) = (self.counters.sent, Settlement::default());
        let receipt = settlement.receipt(0);
        self.counters.sent += 1;
        self.counters.in_flight += 1;
        self.bytes += message.size();
        self.waiting.push_back(Entry {
            message,
            sequence,
            settlement,
            deadline,
            was_written: false,
            closes: 0,
        });
        receipt
    }

    /// Writes as many messages as the window and the connection's buffer allow. It need not wait for
    /// room: the buffer holds only publishes, and this is called again when their confirms come.
    #[inline]
    pub(super) fn write(&mut self) {
        while let Some(channel) = &self.channel
            && self.window.is_none_or(|window| self.written.len() < window)
            && let Some(mut entry) = self.waiting.pop_front()
        {
            let (method, properties, body) = entry.message.parts();
            match channel.try_publish(method, properties, body) {
                Ok(number) => {
                    self.counters.resent += u64::from(mem::replace(&mut entry.was_written, true));
                    let number = number.expect("the channel is in confirm mode");
                    self.written.handle_publish(number, entry).expect("a channel's numbers rise");
                }
                Err(error) if error.kind() == Raw::InvalidInput => {
                    self.finish(entry, Outcome::refused(None, error));
                }
                // If the channel has ended, the event that says so comes behind its last confirms.
                Err(_) => return self.waiting.push_front(entry),
            }
        }
    }

    /// Settles the message that was written under `number`, unless it has expired.
    #[inline]
    pub(super) fn handle_answer(&mut self, number: u64, outcome: Outcome) {
        let Some((_, entry)) = self.written.handle_confirm(number, false).next() else { return };
        if let Some(window) = &mut self.window
            && entry.sequence >= self.suspects_end
        {
            *window = window.saturating_add(1);
        }
        self.finish(entry, outcome);
    }

    /// Notes a close that a message may have caused. A message that was alone on the channel is
    /// refused at its `limit`-th such close. Returns whether one was.
    pub(super) fn handle_suspicious_close(&mut self, cause: &Error, limit: u8) -> bool {
        let count = self.written.len();
        let is_alone = count == 1 && !self.has_expired;
        self.handle_loss();
        for entry in self.waiting.range_mut(..count) {
            entry.closes = entry.closes.saturating_add(1);
            self.suspects_end = self.suspects_end.max(entry.sequence + 1);
            self.window = Some(1);
        }
        let is_cause = is_alone && self.waiting[0].closes >= limit;
        if is_cause && let Some(entry) = self.waiting.pop_front() {
            self.finish(entry, Outcome::refused(cause.reply_code(), cause));
            self.suspects_end = 0;
        }
        is_cause
    }

    /// Puts what was written back in front of what is waiting.
    pub(super) fn handle_loss(&mut self) {
        let unconfirmed: Vec<_> = mem::take(&mut self.written).drain().collect();
        unconfirmed.into_iter().rev().for_each(|(_, entry)| self.waiting.push_front(entry));
        (self.channel, self.has_expired) = (None, false);
    }

    /// Expires the messages whose deadline is not after `now`, and returns the next deadline.
    pub(super) fn handle_timeout(&mut self, now: Instant) -> Option<Instant> {
        while self.oldest()?.deadline <= now {
            let number = self.written.iter().next().map(|(number, _)| number);
            let entry = match number {
                Some(number) => self.written.handle_confirm(number, false).next()?.1,
                None => self.waiting.pop_front()?,
            };
            self.has_expired |= number.is_some();
            self.finish(entry, Outcome::Unknown);
        }
        Some(self.oldest()?.deadline)
    }

    /// Takes no more messages, and settles those that have no outcome as unknown.
    pub(super) fn abort(&mut self, cause: Error) {
        self.closing.get_or_insert(cause);
        self.handle_loss();
        while let Some(entry) = self.waiting.pop_front() {
            self.finish(entry, Outcome::Unknown);
        }
    }

    /// Returns whether the first `count` messages that were sent have their outcomes.
    pub(super) fn has_settled(&self, count: u64) -> bool {
        self.oldest().is_none_or(|entry| entry.sequence >= count)
    }

    fn oldest(&self) -> Option<&Entry> {
        self.written.iter().next().map(|(_, entry)| entry).or(self.waiting.front())
    }

    #[inline]
    fn finish(&mut self, entry: Entry, outcome: Outcome) {
        self.bytes -= entry.message.size();
        self.counters.in_flight -= 1;
        match outcome {
            Outcome::Confirmed => {
                self.counters.confirmed += 1;
                return entry.settlement.settle(Vec::new());
            }
            Outcome::Returned(_) => self.counters.returned += 1,
            Outcome::Refused(_) => self.counters.refused += 1,
            Outcome::Unknown => self.counters.unknown += 1,
        }
        self.unreported.get_or_insert_with(|| (0, outcome.clone())).0 += 1;
        self.first_failure.get_or_insert_with(|| outcome.clone());
        entry.settlement.settle(vec![(0..1, outcome)]);
    }
}
