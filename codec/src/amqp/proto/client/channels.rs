//! A client's channels: their numbers, their state and the deadlines of their closes.

use alloc::collections::BTreeMap;
use core::time::Duration;

use super::confirms::Confirms;
use super::consumers::Consumers;
use super::requests::{Requests, Token};
use crate::amqp::proto::channel_map::ChannelMap;
use crate::{SendBuffer, SendError};

#[derive(Debug)]
pub(super) struct Channels {
    /// Channel 0 holds the connection's own requests.
    map: ChannelMap<Channel>,
    /// How many of our closes under each number crossed the broker's, and may yet be answered.
    crossings: BTreeMap<u16, u8>,
    closing: BTreeMap<u16, CloseTimer>,
    close_timeout: Duration,
    last_number: u16,
    last_token: u64,
}

#[derive(Debug)]
pub(super) struct Channel {
    pub(super) state: ChannelState,
    /// Whether the broker has stopped publishing with `channel.flow`.
    pub(super) is_paused: bool,
    /// The last token before it was opened. Consumers with lower ones were on an earlier channel.
    pub(super) opened: Token,
    pub(super) requests: Requests,
    pub(super) consumers: Consumers,
    /// Present in confirm mode.
    pub(super) confirms: Option<Confirms>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ChannelState {
    /// Channel 0, which takes only the `connection` class.
    Control,
    /// From our `channel.open` on: the broker takes what is sent behind it.
    Open,
    /// Our close has been written.
    Closing,
    /// The peer did not answer this side's close in time. The number stays in use until the broker answers.
    TimedOut,
    /// It has ended, and the number is free once the caller has been told.
    Ended,
}

#[derive(Debug)]
struct CloseTimer {
    /// A close is sent without the time, so this is set when the time is next known.
    deadline: Option<Duration>,
    /// The output's position once the close has been written, and how much was missing last time.
    end: u64,
    unwritten: u64,
}

impl Channel {
    fn new(state: ChannelState, opened: Token) -> Self {
        let (requests, consumers) = Default::default();
        Self { state, is_paused: false, opened, requests, consumers, confirms: None }
    }
}

impl Channels {
    pub(super) fn new(close_timeout: Duration) -> Self {
        let mut map = ChannelMap::default();
        map.insert(0, Channel::new(ChannelState::Control, Token(0)));
        let (crossings, closing) = Default::default();
        Self { map, crossings, closing, close_timeout, last_number: 0, last_token: 0 }
    }

    #[inline]
    pub(super) fn get(&self, number: u16) -> Option<&Channel> {
        self.map.get(number)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, number: u16) -> Option<&mut Channel> {
        self.map.get_mut(number)
    }

    pub(super) fn has_unconfirmed(&self) -> bool {
        let open = self.map.values().filter(|channel| channel.state == ChannelState::Open);
        open.filter_map(|channel| channel.confirms.as_ref()).any(Confirms::has_unconfirmed)
    }

    /// Channel 0, or another that is open or closing.
    pub(super) fn live(&mut self, number: u16) -> Option<&mut Channel> {
        let channel = self.map.get_mut(number)?;
        (!matches!(channel.state, ChannelState::TimedOut | ChannelState::Ended)).then_some(channel)
    }

    /// A channel other than 0 that can be sent on.
    #[inline]
    pub(super) fn open(&mut self, number: u16) -> Result<&mut Channel, SendError> {
        match self.map.get_mut(number) {
            Some(channel) if channel.state == ChannelState::Open => Ok(channel),
            _ => Err(SendError::ChannelNotOpen(number)),
        }
    }

    /// Returns the next free number up to `max`. Numbers are used in rotation, so that a late frame
    /// is unlikely to be mistaken for one of a new channel.
    pub(super) fn free_number(&self, max: u16) -> Option<u16> {
        let mut numbers = (self.last_number..max).chain(0..self.last_number).map(|n| n + 1);
        let has_room = self.map.len() <= max.into();
        has_room.then(|| numbers.find(|&number| self.map.get(number).is_none()))?
    }

    pub(super) fn next_token(&mut self) -> Token {
        self.last_token += 1;
        Token(self.last_token)
    }

    pub(super) fn claim(&mut self, number: u16) {
        self.map.insert(number, Channel::new(ChannelState::Open, Token(self.last_token)));
        self.last_number = number;
    }

    pub(super) fn release(&mut self, number: u16) {
        self.map.remove(number);
    }

    /// Starts the deadline of a close that is at the end of `out`.
    pub(super) fn start_close_timer(&mut self, number: u16, out: &SendBuffer) {
        if self.close_timeout != Duration::MAX {
            let (end, unwritten) = (out.position + out.len() as u64, out.len() as u64);
            self.closing.insert(number, CloseTimer { deadline: None, end, unwritten });
        }
    }

    pub(super) fn stop_close_timer(&mut self, number: u16) {
        self.closing.remove(&number);
    }

    /// Leaves the channels that are closing to the deadline of the connection's close.
    pub(super) fn stop_close_timers(&mut self) {
        self.closing.clear();
    }

    pub(super) fn poll_timeout(&self) -> Option<Duration> {
        self.closing.values().map(|timer| timer.deadline.unwrap_or_default()).min()
    }

    /// Returns the channels whose close is overdue.
    pub(super) fn handle_timeout(
        &mut self,
        now: Duration,
        out: &SendBuffer,
    ) -> impl Iterator<Item = u16> {
        let next = now.saturating_add(self.close_timeout);
        self.closing.iter_mut().filter_map(move |(&number, timer)| {
            let unwritten = timer.end.saturating_sub(out.position).min(out.len() as u64);
            // The broker cannot answer a close that has not reached it, so progress restarts the wait.
            if timer.deadline.is_none() || unwritten < timer.unwritten {
                (timer.deadline, timer.unwritten) = (Some(next), unwritten.min(timer.unwritten));
            }
            (timer.deadline <= Some(now)).then_some(number)
        })
    }

    /// Records that the broker's close of this number has crossed ours.
    pub(super) fn handle_crossing(&mut self, number: u16) {
        let crossings = self.crossings.entry(number).or_default();
        *crossings = crossings.saturating_add(1);
    }

    /// Takes a `channel.close-ok` if it is for an earlier channel of this number, whose close crossed
    /// the broker's. It can trail all that its successor does (spec/amqp.md, "A connection's life").
    pub(super) fn take_late_close_ok(&mut self, number: u16) -> bool {
        let has_crossed = self.crossings.contains_key(&number);
        let is_late = self.map.get(number).is_none_or(|channel| {
            !matches!(channel.state, ChannelState::Closing | ChannelState::TimedOut)
                || channel.requests.is_opening()
                || has_crossed && channel.requests.is_owed_an_earlier_reply()
        });
        if is_late
            && let Some(crossings) = self.crossings.remove(&number)
            && crossings > 1
        {
            self.crossings.insert(number, crossings - 1);
        }
        is_late
    }

    /// Forgets every channel, and returns them.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = (u16, Channel)> + use<> {
        (self.crossings, self.closing) = Default::default();
        self.map.drain()
    }
}
