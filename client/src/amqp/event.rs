//! What the broker sends.

use std::{fmt, marker::PhantomData};

use bytes::Bytes;
use harewire_codec::BString;
use harewire_codec::amqp::{
    Assembled, Frame, Lend, Method, OwnedContent, OwnedFrame, Properties, basic,
};

use crate::Error;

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
    /// The outcome of one or more publishes on a channel in confirm mode.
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

/// A `basic.ack` or `basic.nack` from the broker. Give it to a
/// [`ConfirmTracker`](harewire_codec::amqp::ConfirmTracker).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Confirm {
    /// The channel that was published on.
    pub channel: u16,
    /// The number that [`publish`](super::Channel::publish) gave.
    pub delivery_tag: u64,
    /// Whether it also covers every unconfirmed publish below that number.
    pub multiple: bool,
    /// Whether the broker took responsibility. A message that no queue took is acked too.
    pub ack: bool,
}

/// A message for a consumer.
pub type Delivery = Message<basic::Deliver<'static>>;

/// A whole message that was announced by the method `M`.
///
/// A body that fits one frame shares the buffer that it was read into, and keeps all of that
/// alive. To keep a small message for long, [`detach`](Self::detach) it.
#[derive(Clone)]
pub struct Message<M> {
    content: OwnedContent,
    method: PhantomData<fn() -> M>,
}

impl<M> Message<M> {
    pub(super) fn new(content: OwnedContent) -> Self {
        Self { content, method: PhantomData }
    }

    /// The channel that it came on.
    #[inline]
    pub fn channel(&self) -> u16 {
        self.content.channel()
    }

    /// The arguments of its method, such as the delivery tag and the routing key.
    #[inline]
    pub fn view(&self) -> M::View<'_>
    where
        M: Lend,
    {
        select::<M>(self.content.method())
    }

    /// Its properties. An error from reading them belongs to this message alone.
    #[inline]
    pub fn properties(&self) -> Properties<'_> {
        self.content.properties()
    }

    /// Its body.
    #[inline]
    pub fn body(&self) -> &Bytes {
        self.content.body()
    }

    /// Its body, without the rest.
    #[inline]
    pub fn into_body(self) -> Bytes {
        self.content.into_body()
    }

    /// The message without its type, as a proxy would send it on.
    #[inline]
    pub fn content(&self) -> &OwnedContent {
        &self.content
    }

    /// A copy that does not keep the read buffer alive.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self::new(self.content.detach())
    }
}

impl<M> fmt::Debug for Message<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.content.fmt(f)
    }
}

/// The reply `M` to a call. It owns its bytes and lends the method.
#[derive(Clone)]
pub struct Received<M> {
    reply: Assembled,
    method: PhantomData<fn() -> M>,
}

impl<M> Received<M> {
    pub(super) fn new(reply: Assembled) -> Self {
        Self { reply, method: PhantomData }
    }

    /// The reply's arguments.
    pub fn view(&self) -> M::View<'_>
    where
        M: Lend,
    {
        select::<M>(method_of(&self.reply))
    }
}

impl Received<basic::GetReply<'static>> {
    /// The message that `basic.get` fetched, unless the queue was empty.
    pub fn into_message(self) -> Option<Message<basic::GetOk<'static>>> {
        match self.reply {
            Assembled::Content(content) => Some(Message::new(content)),
            Assembled::Frame(_) => None,
        }
    }
}

impl<M> fmt::Debug for Received<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        method_of(&self.reply).fmt(f)
    }
}

fn method_of(reply: &Assembled) -> Method<'_> {
    match reply {
        Assembled::Content(content) => content.method(),
        Assembled::Frame(frame) => match frame.view() {
            Frame::Method { method, .. } => method,
            _ => unreachable!("only methods are replies"),
        },
    }
}

#[inline]
fn select<M: Lend>(method: Method<'_>) -> M::View<'_> {
    M::select(method).expect("a method is matched before it is given a type")
}
