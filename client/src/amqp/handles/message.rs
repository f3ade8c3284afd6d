//! Messages and replies that own their bytes.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::{fmt, marker::PhantomData, ops::Deref};

use bytes::Bytes;
use harewire_codec::BStr;
use harewire_codec::amqp::{self as codec, Body, Frame, Method, OwnedFrame, View, basic};

use crate::shared::routes::Key;

/// A smaller body is copied out of the receive buffer when it is taken alone.
const SHARED_BODY: usize = 64 * 1024;

/// A message for a consumer.
pub type Delivery = Message<basic::Deliver<'static>>;

/// A whole message that was announced by the method `M`, and the channel that it came on.
///
/// It dereferences to the codec's message, which has its properties, its delivery tag and the pieces
/// of its body.
///
/// It holds one reference to a buffer that it shares with the messages around it. To keep a small
/// message for long, [`detach`](Self::detach) it. To publish its body, pass `&message`.
///
/// To test a handler with no connection, make one from the codec's:
///
/// ```
/// use harewire_client::amqp::Delivery;
/// use harewire_client::codec::amqp::{self, Content, Properties, basic};
///
/// let method = basic::Deliver { delivery_tag: 7, ..Default::default() };
/// let content = Content { channel: 1, method, properties: Properties::EMPTY, body: b"job" };
/// let delivery = Delivery::from(amqp::Delivery::new(&content, 0)?);
/// assert_eq!(delivery.delivery_tag(), 7);
/// assert_eq!(delivery.body(), "job");
/// # Ok::<(), harewire_client::Error>(())
/// ```
#[derive(Clone)]
pub struct Message<M> {
    message: codec::Message<'static, M>,
    /// The channel that it came on, if it can be acknowledged there.
    pub(super) origin: Key,
    /// A body of several frames, once it has been asked for.
    joined: OnceLock<Box<[u8]>>,
}

impl<M> Message<M> {
    #[inline]
    pub(super) fn new(message: codec::Message<'static, M>, origin: Key) -> Self {
        Self { message, origin, joined: OnceLock::new() }
    }

    /// The arguments of its method, such as the delivery tag and the routing key.
    #[inline(always)]
    pub fn view(&self) -> M::View<'_>
    where
        M: View,
    {
        self.message.method()
    }

    /// Its body, which dereferences to `[u8]`. One that came in several frames is joined when it is
    /// first asked for, which [`pieces`](codec::Message::pieces) avoids.
    #[inline]
    pub fn body(&self) -> &BStr {
        BStr::new(match self.pieces().next().unwrap_or_default() {
            whole if whole.len() == self.body_size() => whole,
            _ => self.joined.get_or_init(|| self.message.body().into()),
        })
    }

    /// Returns its body alone. One below 64 KiB is copied, so that it keeps no buffer alive.
    pub fn into_body(self) -> Bytes {
        if let Some(joined) = self.joined.into_inner() {
            return joined.into();
        }
        match self.message.body() {
            Cow::Borrowed(body) if body.len() >= SHARED_BODY => self.message.share(body),
            body => body.into_owned().into(),
        }
    }

    /// Returns a copy that keeps no other message's memory alive.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self::new(self.message.detach(), self.origin)
    }
}

impl<M> Deref for Message<M> {
    type Target = codec::Message<'static, M>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.message
    }
}

impl<M> From<codec::Message<'_, M>> for Message<M> {
    fn from(message: codec::Message<'_, M>) -> Self {
        Self::new(message.keep(&Bytes::new()), Key::MAIN)
    }
}

impl<'a, M> From<&'a Message<M>> for Body<'a> {
    #[inline]
    fn from(message: &'a Message<M>) -> Self {
        (&message.message).into()
    }
}

impl<M> fmt::Debug for Message<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}

/// The reply `M` to a call. It owns its bytes and lends the method.
#[derive(Clone)]
pub struct Received<M> {
    reply: Reply,
    method: PhantomData<fn() -> M>,
}

#[derive(Clone)]
pub(crate) enum Reply {
    Frame(OwnedFrame),
    Fetched(Message<basic::GetOk<'static>>),
}

impl<M> Received<M> {
    pub(super) fn new(reply: Reply) -> Self {
        Self { reply, method: PhantomData }
    }

    /// The reply's arguments.
    pub fn view(&self) -> M::View<'_>
    where
        M: View,
    {
        M::select(self.reply.method()).expect("a reply is matched before it gets a type")
    }
}

impl Received<basic::GetReply<'static>> {
    /// The message that `basic.get` fetched, unless the queue was empty.
    pub fn into_message(self) -> Option<Message<basic::GetOk<'static>>> {
        self.reply.into_message()
    }
}

impl Received<Method<'static>> {
    /// The message, if the request was a `basic.get` and the queue was not empty.
    pub fn into_fetched(self) -> Option<Message<basic::GetOk<'static>>> {
        self.reply.into_message()
    }
}

impl<M> fmt::Debug for Received<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reply.method().fmt(f)
    }
}

impl Reply {
    fn method(&self) -> Method<'_> {
        match self {
            Self::Fetched(message) => message.view().into(),
            Self::Frame(frame) => match frame.view() {
                Frame::Method { method, .. } => method,
                _ => unreachable!("only methods are replies"),
            },
        }
    }

    pub(super) fn into_message(self) -> Option<Message<basic::GetOk<'static>>> {
        match self {
            Self::Fetched(message) => Some(message),
            Self::Frame(_) => None,
        }
    }
}
