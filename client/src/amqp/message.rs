//! Messages and replies that own their bytes.

use std::sync::OnceLock;
use std::{fmt, marker::PhantomData};

use bytes::Bytes;
use harewire_codec::amqp::{self as codec, Frame, Lend, Method, OwnedFrame, Properties, basic};

/// A message for a consumer.
pub type Delivery = Message<basic::Deliver<'static>>;

/// A whole message that was announced by the method `M`.
///
/// It shares the buffer that it was read into, and keeps all of that alive. To keep a small message
/// for long, [`detach`](Self::detach) it.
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
/// assert_eq!((delivery.view().delivery_tag, &delivery.body()[..]), (7, &b"job"[..]));
/// # Ok::<(), harewire_client::Error>(())
/// ```
#[derive(Clone)]
pub struct Message<M> {
    frames: codec::Message<'static, M>,
    body: OnceLock<Bytes>,
    /// The serial number of the channel that it came on, if it came on one.
    pub(super) origin: u64,
}

impl<M> Message<M> {
    #[inline]
    pub(super) fn new(frames: codec::Message<'static, M>, origin: u64) -> Self {
        Self { frames, body: OnceLock::new(), origin }
    }

    #[inline]
    pub(super) fn keep(frames: codec::Message<'_, M>, input: &Bytes, origin: u64) -> Self {
        Self::new(frames.keep(input), origin)
    }

    /// The channel that it came on.
    #[inline]
    pub fn channel(&self) -> u16 {
        self.frames.channel()
    }

    /// The arguments of its method, such as the delivery tag and the routing key.
    #[inline(always)]
    pub fn view(&self) -> M::View<'_>
    where
        M: Lend,
    {
        self.frames.method()
    }

    /// Its properties. An error from reading them belongs to this message alone.
    #[inline]
    pub fn properties(&self) -> Properties<'_> {
        self.frames.properties()
    }

    /// Its body. One that came in several frames is joined when it is first asked for, which
    /// [`pieces`](Self::pieces) avoids.
    #[inline]
    pub fn body(&self) -> &Bytes {
        self.body.get_or_init(|| match self.frames.body() {
            std::borrow::Cow::Borrowed(body) => self.frames.share(body),
            std::borrow::Cow::Owned(body) => body.into(),
        })
    }

    /// Its body as the pieces that it came in, with no copy. None of them is empty.
    #[inline]
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.frames.pieces()
    }

    /// Its body, without the rest.
    #[inline]
    pub fn into_body(self) -> Bytes {
        self.body().clone()
    }

    /// A copy that does not keep the read buffer alive.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self::new(self.frames.detach(), self.origin)
    }

    pub(super) fn compact(&mut self) {
        *self = self.detach();
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.frames.as_bytes().len()
    }
}

impl<M> From<codec::Message<'_, M>> for Message<M> {
    fn from(message: codec::Message<'_, M>) -> Self {
        Self::new(message.keep(&Bytes::new()), 0)
    }
}

impl<M> fmt::Debug for Message<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.frames.fmt(f)
    }
}

/// The reply `M` to a call. It owns its bytes and lends the method.
#[derive(Clone)]
pub struct Received<M> {
    reply: Reply,
    method: PhantomData<fn() -> M>,
}

#[derive(Clone)]
pub(super) enum Reply {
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
        M: Lend,
    {
        select::<M>(self.reply.method())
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

fn select<M: Lend>(method: Method<'_>) -> M::View<'_> {
    M::select(method).expect("a method is matched before it is given a type")
}
