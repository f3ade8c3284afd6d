//! What a broker tells a client.

use bstr::BStr;

use super::Token;
use crate::amqp::{CloseReason, Delivery, Message, Method, RawFrame, basic};

/// What [`ClientConnection::handle_input`](super::ClientConnection::handle_input) gives.
///
/// It borrows from the input and never from the connection, so a handler can send while it holds
/// one. Each [`Token`] comes back exactly once: in `Reply`, `Fetched` or `Unanswered`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ClientEvent<'a> {
    /// The login is done. This is the first event.
    Opened,
    /// A message for a consumer. Those that are on their way when we close their channel or the
    /// connection are left out, since the broker requeues them, unless the channel has had a
    /// `no_ack` consumer, whose messages would be lost.
    Delivery(Delivery<'a>),
    /// A mandatory publish reached no queue. This comes before its confirm and has no number, so
    /// tell which one it is by its content, such as its `message_id`.
    Returned(Message<'a, basic::Return<'static>>),
    /// The outcome of one or more publishes on a channel in confirm mode.
    Confirm(Confirm),
    /// The broker answered a request.
    #[non_exhaustive]
    Reply {
        /// The request's channel.
        channel: u16,
        /// What sending the request gave.
        token: Token,
        /// The answer. [`Lend::select`](crate::amqp::Lend::select) gives it its type.
        reply: Method<'a>,
        /// Its frame.
        frame: RawFrame<'a>,
    },
    /// The broker answered a `basic.get` with a message. An empty queue gives a `Reply`.
    #[non_exhaustive]
    Fetched {
        /// What sending the request gave.
        token: Token,
        /// The message.
        message: Message<'a, basic::GetOk<'static>>,
    },
    /// A request will get no answer, because its channel or the connection has ended. It may have
    /// taken effect. The reason follows: `ChannelClosed`, `Closed` or an error.
    #[non_exhaustive]
    Unanswered {
        /// The request's channel.
        channel: u16,
        /// What sending the request gave.
        token: Token,
    },
    /// The broker ended a consumer, because its queue was deleted or became unavailable.
    #[non_exhaustive]
    Cancelled {
        /// The consumer's channel.
        channel: u16,
        /// The consumer.
        consumer_tag: &'a BStr,
    },
    /// A resource alarm has stopped the broker reading from this connection.
    #[non_exhaustive]
    Blocked {
        /// The resource that is low.
        reason: &'a BStr,
    },
    /// The broker is reading again.
    Unblocked,
    /// Any other method, such as `channel.flow` or one that this version does not know.
    #[non_exhaustive]
    Method {
        /// Its channel.
        channel: u16,
        /// The method.
        method: Method<'a>,
        /// Its frame.
        frame: RawFrame<'a>,
    },
    /// A channel ended while the connection lives on. Its unconfirmed publishes will never be
    /// confirmed, and its number is free from now on.
    #[non_exhaustive]
    ChannelClosed {
        /// The channel.
        channel: u16,
        /// The broker's reason, also if its close crossed ours. `None` if it agreed to ours.
        reason: Option<CloseReason>,
    },
    /// The broker agreed to our close. This is the last event: close the socket.
    Closed,
}

/// A `basic.ack` or `basic.nack` from the broker. Give it to a
/// [`ConfirmTracker`](crate::amqp::ConfirmTracker).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Confirm {
    /// The channel that was published on.
    pub channel: u16,
    /// The number that publishing gave.
    pub delivery_tag: u64,
    /// Whether it also covers every unconfirmed publish below that number.
    pub multiple: bool,
    /// Whether the broker took responsibility. A message that no queue took is acked too.
    pub ack: bool,
}

impl Confirm {
    /// What a `basic.ack` on `channel` says.
    pub fn from_ack(channel: u16, ack: basic::Ack) -> Self {
        Self { channel, delivery_tag: ack.delivery_tag, multiple: ack.multiple, ack: true }
    }

    /// What a `basic.nack` on `channel` says.
    pub fn from_nack(channel: u16, nack: basic::Nack) -> Self {
        Self { channel, delivery_tag: nack.delivery_tag, multiple: nack.multiple, ack: false }
    }
}
