//! What the broker sends.

use harewire_codec::BString;
use harewire_codec::amqp::{Confirm, OwnedFrame, basic};

use super::{Delivery, Message};
use crate::Error;
use crate::inbox::Queued;

/// Something that the broker sent other than the reply to a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A message for a consumer. Those that are on their way when a consumer is cancelled still
    /// arrive. Those on their way when a channel is closed do not, since the broker requeues them,
    /// unless the channel has had a `no_ack` consumer, whose messages would be lost.
    Delivery(Delivery),
    /// A mandatory publish reached no queue. This comes before its confirm and has no number, so
    /// tell which one it is by its content, such as its `message_id`.
    Returned(Message<basic::Return<'static>>),
    /// The message of a `basic.get` that nobody waits for: it was sent with
    /// [`send`](super::Channel::send), or its call was dropped or timed out.
    Fetched(Message<basic::GetOk<'static>>),
    /// The outcome of one or more publishes on a channel in confirm mode. A channel that has only
    /// been used with [`publish_confirmed`](super::Channel::publish_confirmed) has none of these.
    Confirm(Confirm),
    /// The broker ended a consumer, because its queue was deleted or became unavailable.
    #[non_exhaustive]
    Cancelled {
        /// The consumer's channel.
        channel: u16,
        /// The consumer.
        consumer_tag: BString,
    },
    /// A resource alarm has stopped the broker reading from this connection.
    #[non_exhaustive]
    Blocked {
        /// The resource that is low.
        reason: String,
    },
    /// The broker is reading again.
    Unblocked,
    /// A channel ended, from either side, while the connection lives on. Its unconfirmed publishes
    /// will never be confirmed, and events after this with its id are of a new channel.
    #[non_exhaustive]
    ChannelClosed {
        /// The channel.
        channel: u16,
        /// Why it ended.
        cause: Error,
    },
    /// Any other method, such as `channel.flow` or the reply to a request that was given to
    /// [`send`](super::Channel::send). A later version may give a frame that is unknown today a
    /// variant of its own.
    Frame(OwnedFrame),
    /// The connection ended, and every channel with it. This is the last event.
    Closed(Error),
}

impl Event {
    /// The channel that it is from, unless it concerns the whole connection.
    pub fn channel(&self) -> Option<u16> {
        match self {
            Self::Delivery(message) => Some(message.channel()),
            Self::Returned(message) => Some(message.channel()),
            Self::Fetched(message) => Some(message.channel()),
            Self::Confirm(Confirm { channel, .. })
            | Self::Cancelled { channel, .. }
            | Self::ChannelClosed { channel, .. } => Some(*channel),
            Self::Frame(frame) => Some(frame.view().channel()).filter(|&channel| channel != 0),
            Self::Blocked { .. } | Self::Unblocked | Self::Closed(_) => None,
        }
    }
}

impl Queued for Event {
    fn last(cause: Error) -> Self {
        Self::Closed(cause)
    }

    #[inline]
    fn size(&self) -> usize {
        match self {
            Self::Delivery(message) => message.size(),
            Self::Returned(message) => message.size(),
            Self::Fetched(message) => message.size(),
            Self::Frame(frame) => frame.as_bytes().len(),
            Self::Cancelled { consumer_tag, .. } => consumer_tag.len(),
            Self::Blocked { reason } => reason.len(),
            _ => 0,
        }
    }

    fn detach(&mut self) {
        match self {
            Self::Delivery(message) => message.compact(),
            Self::Returned(message) => message.compact(),
            Self::Fetched(message) => message.compact(),
            _ => {}
        }
    }
}
