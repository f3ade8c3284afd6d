//! A whole message, as the frames that it came in.

use alloc::{borrow::Cow, vec::Vec};
use core::{fmt, iter::FusedIterator, marker::PhantomData};

use bstr::BStr;
use bytes::Bytes;

use crate::EncodeError;
use crate::amqp::frame::identity::Announce;
use crate::amqp::frame::{BODY, ENVELOPE};
use crate::amqp::{Content, ContentMethod, Method, Properties, View, basic};
use crate::wire::{ByteCount, share};

/// A frame up to its payload.
pub(crate) const OPENING: usize = ENVELOPE - 1;
/// A header frame up to its properties: the class, the weight and the body size come first.
pub(crate) const HEADER_START: usize = OPENING + 12;

/// A message for a consumer.
pub type Delivery<'a> = Message<'a, basic::Deliver<'static>>;

/// A publish, delivery, return or answer to `basic.get`. Its [`method`](Message::method) says which.
pub type AnyMessage<'a> = Message<'a, Method<'static>>;

/// A whole message that was announced by the method `M`.
///
/// It borrows its frames from the input of a connection or a [`Reader`](crate::amqp::Reader), so it
/// costs no allocation, copy or reference count. To hold it for longer, [`keep`](Self::keep) or
/// [`detach`](Self::detach) it. To send it on, pass `&message` as the [`Body`](crate::amqp::Body).
///
/// Two messages are equal if they have the same channel, method, properties and body, however their
/// bodies were split into frames.
///
/// ```
/// use harewire_codec::amqp::{Content, Delivery, Properties, basic};
///
/// let method = basic::Deliver { routing_key: "jobs".into(), ..Default::default() };
/// let content = Content { channel: 1, method, properties: Properties::EMPTY, body: &[7; 5000] };
/// let delivery = Delivery::new(&content, 4096)?;
///
/// assert_eq!(delivery.method().routing_key, "jobs");
/// assert!(delivery.pieces().map(<[u8]>::len).eq([4088, 912]));
/// assert_eq!(*delivery.body(), [7; 5000]);
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
pub struct Message<'a, M> {
    frames: Storage<'a>,
    layout: Layout,
    method: PhantomData<fn() -> M>,
}

#[derive(Clone)]
pub(crate) enum Storage<'a> {
    Borrowed(&'a [u8]),
    Shared(Bytes),
}

/// The positions of a message's parts in its checked frames. The struct has no padding, which lets
/// the compiler build it in registers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Layout {
    pub(crate) channel: u16,
    /// Where the header frame starts. The methods with content have only short strings.
    pub(crate) header_at: u16,
    /// The size of the header frame's payload.
    pub(crate) header_size: u32,
    pub(crate) body_size: usize,
}

impl Layout {
    /// Where the first body frame starts, or the frames end.
    #[inline]
    pub(crate) fn body_at(&self) -> usize {
        usize::from(self.header_at) + ENVELOPE + self.header_size as usize
    }

    /// The payload of the method frame.
    #[inline]
    pub(crate) fn method<'a>(&self, frames: &'a [u8]) -> &'a [u8] {
        &frames[OPENING..usize::from(self.header_at) - 1]
    }

    #[inline]
    pub(crate) fn properties<'a>(&self, frames: &'a [u8]) -> &'a [u8] {
        &frames[usize::from(self.header_at) + HEADER_START..self.body_at() - 1]
    }
}

impl<M: View> Message<'static, M> {
    /// Builds the message that a peer would receive if `content` were sent with `frame_max`. Use it
    /// to test a handler without a connection.
    pub fn new<'c>(content: &Content<'c, M::View<'c>>, frame_max: u32) -> Result<Self, EncodeError>
    where
        M::View<'c>: ContentMethod,
    {
        let mut frames = Vec::new();
        content.encode(&mut frames, frame_max)?;
        let header_at = ENVELOPE + 4 + content.method.size_arguments()?;
        let layout = Layout {
            channel: content.channel,
            header_at: header_at as u16,
            header_size: (HEADER_START - OPENING + content.properties.as_bytes().len()) as u32,
            body_size: content.body.len(),
        };
        Ok(Self::from_parts(Storage::Shared(frames.into()), layout))
    }
}

impl<'a, M> Message<'a, M> {
    #[inline]
    pub(crate) fn from_parts(frames: Storage<'a>, layout: Layout) -> Self {
        Self { frames, layout, method: PhantomData }
    }

    /// Changes the type of its method, which the caller has checked.
    #[inline]
    pub(crate) fn typed<N>(self) -> Message<'a, N> {
        Message::from_parts(self.frames, self.layout)
    }

    /// The channel that the message arrived on.
    #[inline]
    pub fn channel(&self) -> u16 {
        self.layout.channel
    }

    /// Returns the method's arguments, such as the delivery tag and the routing key.
    #[inline(always)]
    pub fn method(&self) -> M::View<'_>
    where
        M: View,
    {
        let payload = self.method_payload();
        match Method::common(payload).and_then(M::select) {
            Some(method) => method,
            None => M::select(parse(payload)).expect("a message has the type of its method"),
        }
    }

    pub(crate) fn any_method(&self) -> Method<'_> {
        parse(self.method_payload())
    }

    #[inline]
    fn method_payload(&self) -> &[u8] {
        self.layout.method(self.as_bytes())
    }

    #[inline]
    pub(crate) fn layout(&self) -> Layout {
        self.layout
    }

    /// Returns the properties. An error from reading them affects only this message.
    #[inline]
    pub fn properties(&self) -> Properties<'_> {
        Properties::from_bytes(self.layout.properties(self.as_bytes()))
    }

    /// The length of the body in bytes.
    #[inline]
    pub fn body_size(&self) -> usize {
        self.layout.body_size
    }

    /// Returns the body. A body that arrived in several frames is copied into one buffer, which
    /// [`pieces`](Self::pieces) avoids.
    #[inline]
    pub fn body(&self) -> Cow<'_, [u8]> {
        let frames = &self.as_bytes()[self.layout.body_at()..];
        match frames {
            [_, _, _, _, _, _, _, body @ .., _] if body.len() == self.layout.body_size => {
                Cow::Borrowed(body)
            }
            [] => Cow::Borrowed(&[]),
            _ => Cow::Owned(join(frames, self.layout.body_size)),
        }
    }

    /// Returns the body as the non-empty pieces that it arrived in, without copying.
    #[inline]
    pub fn pieces(&self) -> Pieces<'_> {
        Pieces(&self.as_bytes()[self.layout.body_at()..])
    }

    /// The buffer that holds its frames, unless it borrows them.
    #[inline]
    pub(crate) fn owner(&self) -> Option<&Bytes> {
        match &self.frames {
            Storage::Borrowed(_) => None,
            Storage::Shared(frames) => Some(frames),
        }
    }

    /// Returns the message's frames as they were on the wire, without any frames that were
    /// interleaved with them.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.frames {
            Storage::Borrowed(frames) => frames,
            Storage::Shared(frames) => frames,
        }
    }

    /// Makes the message `'static`. If it was read from a slice of `input`, this costs one
    /// reference count. Otherwise the message is copied.
    ///
    /// A kept message keeps the whole buffer alive. To keep a small message for a long time,
    /// [`detach`](Self::detach) it instead.
    #[inline]
    pub fn keep(self, input: &Bytes) -> Message<'static, M> {
        let frames = match self.frames {
            Storage::Borrowed(frames) => share(input, frames),
            Storage::Shared(frames) => frames,
        };
        Message::from_parts(Storage::Shared(frames), self.layout)
    }

    /// Copies the message, so that it does not keep the read buffer alive.
    #[must_use]
    pub fn detach(&self) -> Message<'static, M> {
        Message::from_parts(Storage::Shared(Bytes::copy_from_slice(self.as_bytes())), self.layout)
    }

    /// Turns a slice of a kept message, such as a piece of its body, into `Bytes` without copying
    /// it. Any other slice is copied.
    #[inline]
    pub fn share(&self, part: &[u8]) -> Bytes {
        match &self.frames {
            Storage::Shared(frames) => share(frames, part),
            Storage::Borrowed(_) => Bytes::copy_from_slice(part),
        }
    }
}

impl<'a> AnyMessage<'a> {
    /// Converts to the message type for the method `M`, or returns `Err(self)` for another method.
    pub fn select<M: View>(self) -> Result<Message<'a, M>, Self> {
        if M::select(self.method()).is_some() { Ok(self.typed()) } else { Err(self) }
    }
}

impl Delivery<'_> {
    /// The number by which this delivery is acknowledged or rejected.
    #[inline]
    pub fn delivery_tag(&self) -> u64 {
        u64::from_be_bytes(*self.consumer_and_rest().1.first_chunk().expect(PARSED))
    }

    /// The tag of the consumer that it is for.
    #[inline]
    pub fn consumer_tag(&self) -> &BStr {
        BStr::new(self.consumer_and_rest().0)
    }

    /// Returns the method that acknowledges this delivery and no other.
    #[inline]
    pub fn ack(&self) -> basic::Ack {
        basic::Ack { delivery_tag: self.delivery_tag(), multiple: false }
    }

    /// Returns the method that rejects this delivery. Without `requeue` the broker dead-letters or
    /// discards the message.
    #[inline]
    pub fn reject(&self, requeue: bool) -> basic::Reject {
        basic::Reject { delivery_tag: self.delivery_tag(), requeue }
    }

    /// Splits the method after its first argument, which is cheaper than parsing all of it.
    #[inline]
    fn consumer_and_rest(&self) -> (&[u8], &[u8]) {
        let (&len, rest) = self.as_bytes()[OPENING + 4..].split_first().expect(PARSED);
        rest.split_at(len.into())
    }
}

const PARSED: &str = "a method is parsed before its message is made";

#[inline(never)]
fn parse(payload: &[u8]) -> Method<'_> {
    Method::parse(payload).expect(PARSED)
}

#[inline(never)]
fn join(frames: &[u8], size: usize) -> Vec<u8> {
    let mut body = Vec::with_capacity(size);
    Pieces(frames).for_each(|piece| body.extend_from_slice(piece));
    body
}

impl<M> Clone for Message<'_, M> {
    fn clone(&self) -> Self {
        Self::from_parts(self.frames.clone(), self.layout)
    }
}

impl<M> PartialEq<Message<'_, M>> for Message<'_, M> {
    fn eq(&self, other: &Message<'_, M>) -> bool {
        (self.channel(), self.any_method(), self.properties(), self.body_size())
            == (other.channel(), other.any_method(), other.properties(), other.body_size())
            && (self.pieces().eq(other.pieces())
                || self.pieces().flatten().eq(other.pieces().flatten()))
    }
}

impl<M> Eq for Message<'_, M> {}

impl<M> fmt::Debug for Message<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("channel", &self.channel())
            .field("method", &self.any_method())
            .field("properties", &self.properties())
            .field("body", &ByteCount(self.body_size()))
            .finish()
    }
}

/// The pieces of a [`Message`]'s body, in order.
#[derive(Clone)]
pub struct Pieces<'a>(pub(crate) &'a [u8]);

impl<'a> Iterator for Pieces<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let (&[BODY, _, _, a, b, c, d], rest) = self.0.split_first_chunk()? else {
                return None;
            };
            let (piece, rest) = rest.split_at_checked(u32::from_be_bytes([a, b, c, d]) as usize)?;
            self.0 = rest.get(1..)?;
            if !piece.is_empty() {
                return Some(piece);
            }
        }
    }
}

impl FusedIterator for Pieces<'_> {}

impl fmt::Debug for Pieces<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone().map(|piece| ByteCount(piece.len()))).finish()
    }
}
