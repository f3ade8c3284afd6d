//! What the broker sends.

use harewire_codec::BString;
use harewire_codec::amqp::{Confirm, DeliveryRun, Oversized, OwnedFrame, basic};

use super::message::{Delivery, Message};
use crate::error::{Detail, Error, ErrorKind};
use crate::shared::{inbox, routes::Key};

/// Something that the broker sent other than the reply to a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A message for a consumer. Those that are on their way when a consumer is cancelled still
    /// arrive. Those on their way when a channel is closed do not, since the broker requeues them.
    /// The exception is a `no_ack` delivery, which would be lost.
    Delivery(Delivery),
    /// A mandatory publish reached no queue. In confirm mode the next event is its confirm, which
    /// has its number. A publish whose confirm is awaited has neither event.
    Returned(Message<basic::Return<'static>>),
    /// The message of a `basic.get` that nobody waits for: it was sent with
    /// [`send`](super::Channel::send), or its call was dropped or timed out.
    Fetched(Message<basic::GetOk<'static>>),
    /// The outcome of one or more publishes on a channel in confirm mode. There is none for publishes
    /// that were all sent with [`publish_confirmed`](super::Channel::publish_confirmed).
    Confirm(Confirm),
    /// A delivery or return has a body above [`Options::limits`](crate::Options::limits), which was
    /// skipped. [`Oversized::reject`] returns the method that rejects a delivery.
    Oversized(Oversized),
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
    /// Any other method, such as `channel.flow` or the reply to a request that was passed to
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
            Self::Oversized(message) => Some(message.channel()),
            Self::Confirm(Confirm { channel, .. })
            | Self::Cancelled { channel, .. }
            | Self::ChannelClosed { channel, .. } => Some(*channel),
            Self::Frame(frame) => Some(frame.view().channel()).filter(|&channel| channel != 0),
            Self::Blocked { .. } | Self::Unblocked | Self::Closed(_) => None,
        }
    }
}

/// What waits for a receiver.
pub(crate) enum Item {
    /// Deliveries, and their channel.
    Run(DeliveryRun, Key),
    /// It never shares the receive buffer.
    Event(Event),
}

impl inbox::Item for Item {
    type Event = Event;
    const IS_INHERITED: bool = true;

    #[inline]
    fn take_event(item: &mut Option<Self>) -> Option<Event> {
        pop_delivery(item).map(Event::Delivery).or_else(|| match item.take()? {
            Self::Event(event) => Some(event),
            Self::Run(..) => unreachable!("no run is empty"),
        })
    }

    fn last(cause: Error) -> Self {
        Self::Event(Event::Closed(cause))
    }

    fn size(&self) -> usize {
        let event = match self {
            Self::Run(run, _) => return run.size(),
            Self::Event(event) => event,
        };
        match event {
            Event::Returned(message) => message.as_bytes().len(),
            Event::Fetched(message) => message.as_bytes().len(),
            Event::Oversized(message) => message.properties().as_bytes().len(),
            Event::Frame(frame) => frame.as_bytes().len(),
            Event::Cancelled { consumer_tag, .. } => consumer_tag.len(),
            Event::Blocked { reason } => reason.len(),
            _ => 0,
        }
    }

    fn detach(&mut self) {
        if let Self::Run(run, _) = self {
            *run = DeliveryRun::concat(&[run]);
        }
    }

    fn merge(&mut self, next: &Self) -> bool {
        match (self, next) {
            (Self::Run(run, origin), Self::Run(next, same)) if origin == same => {
                *run = DeliveryRun::concat(&[run, next]);
                true
            }
            _ => false,
        }
    }
}

/// Cuts the next delivery from `item` if that is a run, and releases a run that has become empty.
#[inline(always)]
pub(super) fn pop_delivery(item: &mut Option<Item>) -> Option<Delivery> {
    let Some(Item::Run(run, origin)) = item else { return None };
    let (delivery, origin) = (run.pop()?, *origin);
    if run.is_empty() {
        *item = None;
    }
    Some(Message::new(delivery, origin))
}

pub(super) fn oversized(message: Oversized) -> Error {
    let text = format!("a message of {} bytes is above the limits", message.body_size());
    Error::new(ErrorKind::Oversized, text).with_detail(Detail::Oversized(message))
}
