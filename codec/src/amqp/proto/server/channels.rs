//! The channels that a client has opened.

use crate::amqp::proto::channel_map::ChannelMap;

#[derive(Debug, Default)]
pub(super) struct Channels {
    channels: ChannelMap<Channel>,
    /// How many of our closes were crossed by the client's and are unanswered. Their channels are
    /// gone, and the answers may never come, so only a count is kept.
    crossed_closes: u32,
}

#[derive(Debug)]
pub(super) struct Channel {
    pub(super) state: ChannelState,
    /// Whether the client has been sent `open-ok`.
    pub(super) is_accepted: bool,
    is_confirming: bool,
    published: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ChannelState {
    Open,
    /// The client's close awaits the application's answer. Its further frames are discarded.
    CloseRequested,
    /// Our close has been written, and all but its answer is discarded.
    Closing,
}

impl Channels {
    #[inline]
    pub(super) fn get(&self, number: u16) -> Option<&Channel> {
        self.channels.get(number)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, number: u16) -> Option<&mut Channel> {
        self.channels.get_mut(number)
    }

    #[inline]
    pub(super) fn state(&self, number: u16) -> Option<ChannelState> {
        self.get(number).map(|channel| channel.state)
    }

    /// The channel, if the client's frames on it are events.
    #[inline]
    pub(super) fn open_mut(&mut self, number: u16) -> Option<&mut Channel> {
        self.get_mut(number).filter(|channel| channel.state == ChannelState::Open)
    }

    /// How many are open or closing.
    pub(super) fn count(&self) -> usize {
        self.channels.len()
    }

    pub(super) fn insert(&mut self, number: u16) {
        let state = ChannelState::Open;
        let channel = Channel { state, is_accepted: false, is_confirming: false, published: 0 };
        self.channels.insert(number, channel);
    }

    pub(super) fn set_state(&mut self, number: u16, state: ChannelState) {
        if let Some(channel) = self.get_mut(number) {
            channel.state = state;
        }
    }

    pub(super) fn remove(&mut self, number: u16) {
        self.channels.remove(number);
    }

    /// Removes a channel that both sides have sent a close for.
    pub(super) fn remove_crossed(&mut self, number: u16) {
        self.remove(number);
        self.crossed_closes = self.crossed_closes.saturating_add(1);
    }

    /// Takes a `close-ok` that finds no channel, and returns whether one was expected.
    pub(super) fn handle_late_close_ok(&mut self) -> bool {
        self.crossed_closes.checked_sub(1).map(|left| self.crossed_closes = left).is_some()
    }
}

impl Channel {
    pub(super) fn start_confirming(&mut self) {
        self.is_confirming = true;
    }

    /// Counts a publish, and returns its number in confirm mode.
    #[inline]
    pub(super) fn count_publish(&mut self) -> Option<u64> {
        self.published += u64::from(self.is_confirming);
        self.is_confirming.then_some(self.published)
    }
}
