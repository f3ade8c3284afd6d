//! Which publishes a confirm settles.

use alloc::collections::BTreeMap;
use core::ops::RangeInclusive;

use super::returns::{Returned, Returns};

/// The outcome of one or more consecutive publishes on a channel in confirm mode.
///
/// Each publish is in exactly one `Confirm`, unless its channel ends first. To ensure that, the
/// connection splits the broker's overlapping confirms. A returned publish always has its own
/// `Confirm`.
///
/// ```
/// use harewire_codec::amqp::Confirm;
///
/// fn report(confirm: Confirm) {
///     for number in confirm.numbers() {
///         match &confirm.returned {
///             Some(message) => println!("{number} reached no queue: {:?}", message.body()),
///             None if confirm.ack => println!("{number} is with the broker"),
///             None => println!("{number} was refused"),
///         }
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Confirm {
    /// The channel that was published on.
    pub channel: u16,
    /// The number of the last publish that it settles.
    pub delivery_tag: u64,
    /// Whether the broker's confirm had `multiple`, so that every lower number is settled too.
    pub multiple: bool,
    /// Whether the broker sent an ack and not a nack. It also acks a message that it has returned,
    /// so use [`is_ok`](Self::is_ok) to test for success.
    pub ack: bool,
    /// The message, if it was mandatory and reached no queue. Its body is empty if it came back
    /// above the connection's limits.
    pub returned: Option<Returned>,
    first: u64,
}

impl Confirm {
    /// The numbers of the publishes that it settles.
    #[inline]
    pub fn numbers(&self) -> RangeInclusive<u64> {
        self.first..=self.delivery_tag
    }

    /// Whether the broker acked the publishes and did not return them.
    #[inline]
    pub fn is_ok(&self) -> bool {
        self.ack && self.returned.is_none()
    }
}

/// The arguments of a `basic.ack` or `basic.nack` from the broker.
#[derive(Clone, Copy)]
pub(super) struct BrokerAck {
    pub(super) channel: u16,
    pub(super) tag: u64,
    pub(super) multiple: bool,
    pub(super) ack: bool,
}

impl BrokerAck {
    #[inline]
    fn confirm(self, first: u64, last: u64, returned: Option<Returned>) -> Confirm {
        let Self { channel, multiple, ack, .. } = self;
        Confirm { channel, delivery_tag: last, multiple, ack, returned, first }
    }
}

/// The publishes of one channel in confirm mode. No frame carries a publish's number: both sides
/// count from 1 (spec/amqp.md, "Confirms").
#[derive(Debug, Default)]
pub(super) struct Confirms {
    published: u64,
    /// Every publish up to this number is settled, and the next is not.
    settled: u64,
    /// The first and last numbers of each run that was settled out of order. No two runs touch.
    ahead: BTreeMap<u64, u64>,
    pub(super) returns: Returns,
}

impl Confirms {
    /// Counts a publish that has been written, and returns its number.
    #[inline]
    pub(super) fn count_publish(&mut self) -> u64 {
        self.published += 1;
        self.published
    }

    pub(super) fn has_unconfirmed(&self) -> bool {
        self.settled < self.published
    }

    /// Settles the usual confirm, which is for the oldest publishes or for any one, while no return
    /// is waiting.
    #[inline(always)]
    pub(super) fn settle_fast(&mut self, answer: BrokerAck) -> Option<Confirm> {
        let (first, last) = (self.settled + 1, answer.tag);
        let is_oldest = last == first || answer.multiple && last > first;
        if !is_oldest || last > self.published || !self.ahead.is_empty() {
            let is_settled = !answer.multiple && self.returns.is_empty() && self.mark(last);
            return is_settled.then(|| answer.confirm(last, last, None));
        }
        if !self.returns.is_empty() && !self.returns.forget_through(last) {
            return None;
        }
        self.settled = last;
        Some(answer.confirm(first, last, None))
    }

    /// Settles any confirm. Tags do not ascend, and `multiple` covers numbers that are settled
    /// already (spec/amqp.md, "Confirms"). Those, and numbers that were never used, are left out.
    pub(super) fn settle(&mut self, answer: BrokerAck, mut emit: impl FnMut(Confirm)) {
        if !answer.multiple {
            if self.mark(answer.tag) {
                emit(answer.confirm(
                    answer.tag,
                    answer.tag,
                    self.returns.settle(answer.tag, answer.ack),
                ));
            }
            return;
        }
        let end = if answer.tag == 0 { self.published } else { answer.tag.min(self.published) };
        while self.settled < end {
            let next_run = self.ahead.first_key_value().map_or(u64::MAX, |(&first, _)| first);
            let (mut first, last) = (self.settled + 1, end.min(next_run - 1));
            while let Some((number, message)) = self.returns.settle_through(last, answer.ack) {
                if first < number {
                    emit(answer.confirm(first, number - 1, None));
                }
                emit(answer.confirm(number, number, Some(message)));
                first = number + 1;
            }
            if first <= last {
                emit(answer.confirm(first, last, None));
            }
            self.settled = self.ahead.remove(&(last + 1)).unwrap_or(last);
        }
    }

    /// Marks one number as settled. Returns false if it was already, or was never used.
    #[inline(never)]
    fn mark(&mut self, number: u64) -> bool {
        let before = self.ahead.range(..=number).next_back().map(|(&first, &last)| (first, last));
        if number <= before.map_or(self.settled, |(_, last)| last) || number > self.published {
            return false;
        }
        let last = self.ahead.remove(&(number + 1)).unwrap_or(number);
        match before {
            _ if number == self.settled + 1 => self.settled = last,
            Some((first, end)) if end + 1 == number => _ = self.ahead.insert(first, last),
            _ => _ = self.ahead.insert(number, last),
        }
        true
    }
}
