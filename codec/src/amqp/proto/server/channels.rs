//! The channels that a client has opened.

use crate::amqp::proto::channel_map::ChannelMap;

pub(super) type Channels = ChannelMap<Channel>;

#[derive(Debug, Default)]
pub(super) struct Channel {
    pub(super) state: ChannelState,
    /// Whether the client has been sent `open-ok`.
    pub(super) is_accepted: bool,
    pub(super) is_confirming: bool,
    published: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ChannelState {
    #[default]
    Open,
    /// The client's close awaits the application's answer. Its further frames are discarded.
    CloseRequested,
    /// Our close has been written, and every frame but its reply is discarded.
    Closing,
}

impl Channels {
    #[inline]
    pub(super) fn state(&self, number: u16) -> Option<ChannelState> {
        self.get(number).map(|channel| channel.state)
    }

    pub(super) fn set_state(&mut self, number: u16, state: ChannelState) {
        if let Some(channel) = self.get_mut(number) {
            channel.state = state;
        }
    }
}

impl Channel {
    /// Counts a publish, and returns its number in confirm mode.
    #[inline]
    pub(super) fn count_publish(&mut self) -> Option<u64> {
        self.published += u64::from(self.is_confirming);
        self.is_confirming.then_some(self.published)
    }
}
