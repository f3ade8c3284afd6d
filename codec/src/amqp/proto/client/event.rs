//! The events of a client connection.

use bstr::BStr;

use super::{Confirm, ConsumerId, Token};
use crate::amqp::{CloseReason, Delivery, Message, Method, Oversized, RawFrame, basic};

/// What [`ClientConnection::handle_input`](super::ClientConnection::handle_input) returns.
///
/// An event borrows from the input and never from the connection, so a handler can send while it
/// holds one. Each [`Token`] comes back exactly once: in `Reply`, `Fetched`, `Oversized` or
/// `Unanswered`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ClientEvent<'a> {
    /// The login is done. This is the first event.
    Opened,
    /// A message for a consumer, which [`consumer_of`](super::ClientConnection::consumer_of) names.
    ///
    /// Deliveries that are in flight when the client closes their channel or the connection are not
    /// reported, because the broker requeues them. `no_ack` deliveries are still reported, since
    /// they would otherwise be lost.
    Delivery(Delivery<'a>),
    /// A mandatory publish reached no queue. In confirm mode the message comes again, with the
    /// number of its publish, in [`Confirm::returned`].
    Returned(Message<'a, basic::Return<'static>>),
    /// The outcome of one or more publishes on a channel in confirm mode.
    Confirm(Confirm),
    /// A delivery, return or answer to `basic.get` has a body above the connection's
    /// [`Limits`](crate::Limits). The body is skipped, and the connection stays open.
    #[non_exhaustive]
    Oversized {
        /// The message's method and properties.
        message: Oversized,
        /// The consumer that a delivery is for.
        consumer: Option<ConsumerId>,
        /// The token of the `basic.get` that it answers.
        token: Option<Token>,
    },
    /// The broker answered a request.
    #[non_exhaustive]
    Reply {
        /// The request's channel.
        channel: u16,
        /// The token that sending the request returned.
        token: Token,
        /// The answer. [`View::select`](crate::amqp::View::select) converts it to its own type.
        reply: Method<'a>,
        /// The frame as it was on the wire.
        frame: RawFrame<'a>,
    },
    /// The broker answered a `basic.get` with a message. For an empty queue it sends a `Reply`.
    #[non_exhaustive]
    Fetched {
        /// The token that sending the request returned.
        token: Token,
        /// The message.
        message: Message<'a, basic::GetOk<'static>>,
    },
    /// A request will get no answer, because its channel or the connection has ended. It may have
    /// taken effect. The reason follows: `ChannelClosed`, `Closed` or an error. It also ends a
    /// [queued](super::ClientOptions::queue_reused_tags) `basic.consume` that was cancelled unsent.
    #[non_exhaustive]
    Unanswered {
        /// The request's channel.
        channel: u16,
        /// The token that sending the request returned.
        token: Token,
    },
    /// The broker ended a consumer, because its queue was deleted or became unavailable, or on
    /// RabbitMQ 4.3 after a consumer timeout. The connection has answered.
    #[non_exhaustive]
    Cancelled {
        /// The consumer's channel.
        channel: u16,
        /// The consumer's tag.
        consumer_tag: &'a BStr,
        /// The consumer, or `None` if the tag is unknown.
        consumer: Option<ConsumerId>,
    },
    /// A consumer that the client cancelled has received its last delivery.
    #[non_exhaustive]
    ConsumerEnded {
        /// The consumer.
        consumer: ConsumerId,
    },
    /// A resource alarm has stopped the broker reading from this connection.
    #[non_exhaustive]
    Blocked {
        /// The resource that is low.
        reason: &'a BStr,
    },
    /// The broker is reading again.
    Unblocked,
    /// Any other method, such as one that this version does not know, or a `channel.flow` that the
    /// connection has answered and that has changed [`is_paused`](super::ClientConnection::is_paused).
    #[non_exhaustive]
    Method {
        /// The channel.
        channel: u16,
        /// The method.
        method: Method<'a>,
        /// The frame as it was on the wire.
        frame: RawFrame<'a>,
    },
    /// A channel ended while the connection stays open. Its unconfirmed publishes will never be
    /// confirmed. Its number can be reused now or, after a timeout, once the broker answers.
    #[non_exhaustive]
    ChannelClosed {
        /// The channel.
        channel: u16,
        /// The broker's reason, even if both sides closed at once. `None` if the broker agreed to
        /// the client's close.
        reason: Option<CloseReason>,
        /// Whether the broker failed to answer the client's close in time.
        timed_out: bool,
    },
    /// The broker confirmed the client's close. This is the last event: close the socket.
    Closed,
}

impl ClientEvent<'_> {
    /// The channel that the event belongs to, or `None` if it concerns the whole connection.
    pub fn channel(&self) -> Option<u16> {
        let channel = match self {
            Self::Delivery(message) => message.channel(),
            Self::Returned(message) => message.channel(),
            Self::Fetched { message, .. } => message.channel(),
            Self::Oversized { message, .. } => message.channel(),
            Self::Confirm(confirm) => confirm.channel,
            Self::ConsumerEnded { consumer } => consumer.channel(),
            Self::Reply { channel, .. }
            | Self::Unanswered { channel, .. }
            | Self::Cancelled { channel, .. }
            | Self::Method { channel, .. }
            | Self::ChannelClosed { channel, .. } => *channel,
            Self::Opened | Self::Blocked { .. } | Self::Unblocked | Self::Closed => 0,
        };
        (channel != 0).then_some(channel)
    }
}
