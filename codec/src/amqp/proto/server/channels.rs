//! The channels that a client has opened.

use alloc::vec::Vec;

/// By number, up to the highest that has been used. A client that has logged in can make this one
/// MiB, since RabbitMQ bounds the count of channels and not their numbers.
#[derive(Debug, Default)]
pub(super) struct Channels {
    slots: Vec<Channel>,
    count: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Channel {
    status: Status,
    is_confirming: bool,
    /// Whether our close is unanswered. It can be so on a free channel, if the client's crossed it.
    is_owed_close_ok: bool,
    published: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Status {
    #[default]
    Free,
    Open,
    /// Our close has been written, and all but its answer is discarded.
    Closing,
}

impl Channels {
    #[inline]
    pub(super) fn status(&self, number: u16) -> Status {
        self.slots.get(usize::from(number)).map_or(Status::Free, |channel| channel.status)
    }

    /// How many are open or closing.
    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// Gives the channel a new status, and forgets its mode.
    pub(super) fn set(&mut self, number: u16, status: Status) {
        let index = usize::from(number);
        if self.slots.len() <= index {
            self.slots.resize(index + 1, Channel::default());
        }
        self.count -= usize::from(self.slots[index].status != Status::Free);
        self.count += usize::from(status != Status::Free);
        let is_owed_close_ok = status == Status::Closing;
        self.slots[index] = Channel { status, is_owed_close_ok, ..Channel::default() };
    }

    pub(super) fn free(&mut self, number: u16, is_owed_close_ok: bool) {
        self.set(number, Status::Free);
        self.slots[usize::from(number)].is_owed_close_ok = is_owed_close_ok;
    }

    pub(super) fn is_owed_close_ok(&self, number: u16) -> bool {
        self.slots.get(usize::from(number)).is_some_and(|channel| channel.is_owed_close_ok)
    }

    pub(super) fn start_confirming(&mut self, number: u16) {
        self.slots[usize::from(number)].is_confirming = true;
    }

    /// Counts a publish on an open channel, and gives its number in confirm mode.
    #[inline]
    pub(super) fn count_publish(&mut self, number: u16) -> Option<u64> {
        let channel = &mut self.slots[usize::from(number)];
        channel.published += u64::from(channel.is_confirming);
        channel.is_confirming.then_some(channel.published)
    }
}
