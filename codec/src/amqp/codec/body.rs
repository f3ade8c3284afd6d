//! The body of a message to send, which is queued by reference if it is large.

use alloc::{borrow::Cow, boxed::Box, string::String, vec::Vec};
use core::{fmt, ptr};

use bstr::{BStr, BString};
use bytes::{Bytes, BytesMut};

use crate::amqp::codec::message::Layout;
use crate::amqp::frame::identity::Identity;
use crate::amqp::frame::{BODY, END, ENVELOPE, opening};
use crate::amqp::{
    Content, ContentHeader, ContentMethod, Frame, Message, Method, Pieces, Properties, basic,
};
use crate::wire::ByteCount;
use crate::{EncodeError, SendBuffer};

/// Below this size a copy costs less than another slice in a vectored write.
const SHARED_FROM: usize = 16 * 1024;
/// A piece of a large body is copied below this size, so that references never outweigh the bytes.
const SHARED_PIECE_FROM: usize = 256;

/// The body of a message to send. It converts from a reference to the usual bytes and strings, or
/// to a received [`Message`], whose body is relayed without being joined.
///
/// A body of 16 KiB or more is queued by reference if it is a `&Bytes` or belongs to a
/// [kept](Message::keep) message. Anything else is copied into the output.
///
/// ```
/// use harewire_codec::amqp::{ClientConnection, Message, basic};
///
/// fn relay(upstream: &mut ClientConnection, message: &Message<'_, basic::Publish<'static>>) {
///     upstream.publish(7, message.method(), message.properties(), message).unwrap();
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Body<'a> {
    /// The body itself, or its frames if `framed_len` is set.
    bytes: &'a [u8],
    framed_len: Option<usize>,
    owner: Option<&'a Bytes>,
    /// The frames of the message that it came in, if it lies in one of them.
    source: Option<(&'a [u8], Layout)>,
}

impl<'a> Body<'a> {
    /// The length of the body.
    #[inline]
    pub fn len(&self) -> usize {
        self.framed_len.unwrap_or(self.bytes.len())
    }

    /// Whether the body is empty.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of the body, in order.
    #[inline]
    pub fn pieces(&self) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
        let (whole, frames) = match self.framed_len {
            None => (Some(self.bytes), &[][..]),
            Some(_) => (None, self.bytes),
        };
        whole.into_iter().chain(Pieces(frames))
    }

    /// Appends a publish that is relayed unchanged with one copy, in which only the channel differs.
    /// Returns false for any other, and for one whose properties the broker could not read.
    #[inline(always)]
    pub(crate) fn relay(
        self,
        (channel, method, properties): (u16, basic::Publish<'_>, Properties<'_>),
        out: &mut SendBuffer,
        frame_max: u32,
    ) -> bool {
        if let Some((frames, layout)) = self.source
            && frames.len() < SHARED_FROM
            && (frames.len() <= frame_max as usize || frame_max == 0)
            && are_parts_of(method, properties, (frames, layout))
        {
            let (start, out) = (out.tail().len(), out.tail());
            out.extend_from_slice(frames);
            let copy = &mut out[start..][..frames.len()];
            for at in [0, layout.header_at.into(), layout.body_at()] {
                copy[at + 1..at + 3].copy_from_slice(&channel.to_be_bytes());
            }
            if properties.check_for_broker().is_ok() {
                return true;
            }
            out.truncate(start);
        }
        false
    }

    /// Appends a message with this body. Its header frame must fit `header_max`, unless that is 0.
    #[inline(always)]
    pub(crate) fn send<'m>(
        self,
        (channel, method, properties): (u16, impl ContentMethod + Into<Method<'m>>, Properties<'_>),
        out: &mut SendBuffer,
        frame_max: u32,
        header_max: u32,
    ) -> Result<(), EncodeError> {
        let content = Content { channel, method, properties, body: self.bytes };
        if self.is_plain() {
            return content.encode_with(out.tail(), frame_max, header_max);
        }
        content.encoded_len(header_max)?;
        self.for_call().send_pieces(content, out, frame_max)
    }

    /// A copy to pass to a function that is not inlined, so that `self` can stay in registers.
    #[inline(always)]
    pub(crate) fn for_call(self) -> Self {
        Self { source: None, ..self }
    }

    /// Whether it is one slice that is to be copied.
    #[inline]
    fn is_plain(&self) -> bool {
        self.framed_len.is_none() && self.shared().is_none()
    }

    #[inline]
    fn shared(&self) -> Option<&'a Bytes> {
        self.owner.filter(|_| self.len() >= SHARED_FROM)
    }

    /// Appends the method and properties of `content`, which are known to encode, and this body.
    #[inline(never)]
    fn send_pieces<'m>(
        self,
        content: Content<'_, impl Into<Method<'m>>>,
        out: &mut SendBuffer,
        frame_max: u32,
    ) -> Result<(), EncodeError> {
        let Content { channel, method, properties, .. } = content;
        Frame::method(channel, method).encode(out.tail())?;
        let header = ContentHeader::new(self.len() as u64, properties);
        Frame::Header { channel, header }.encode(out.tail())?;

        let pieces = self.pieces().flat_map(|piece| piece.chunks(piece_size(frame_max)));
        if self.shared().is_none() {
            // Growing by doubling would take up to twice the body.
            out.tail().reserve(self.len() + ENVELOPE * pieces.clone().count());
        }
        for piece in pieces {
            out.tail().extend_from_slice(&opening(BODY, channel, ENVELOPE + piece.len()));
            match self.shared().filter(|_| piece.len() >= SHARED_PIECE_FROM) {
                Some(owner) => out.push_shared(owner.slice_ref(piece)),
                None => out.tail().extend_from_slice(piece),
            }
            out.tail().extend_from_slice(&[END]);
        }
        Ok(())
    }
}

/// Whether `method` and `properties` were read from these very frames and are unchanged.
#[inline(always)]
fn are_parts_of(
    method: basic::Publish<'_>,
    properties: Properties<'_>,
    (frames, layout): (&[u8], Layout),
) -> bool {
    let basic::Publish { ticket, exchange, routing_key, mandatory, immediate } = method;
    // The method has been parsed before, so the routing key is whatever lies before the flags.
    let Some((start, [strings @ .., flags])) = layout.method(frames).split_first_chunk() else {
        return false;
    };
    let [a, b, c, d, high, low, len] = *start;
    let Some((own_exchange, [_, own_key @ ..])) = strings.split_at_checked(len.into()) else {
        return false;
    };
    u32::from_be_bytes([a, b, c, d]) == basic::Publish::ID
        && u16::from_be_bytes([high, low]) == ticket
        && *flags == u8::from(mandatory) | u8::from(immediate) << 1
        && ptr::eq(own_exchange, &**exchange)
        && ptr::eq(own_key, &**routing_key)
        && ptr::eq(layout.properties(frames), properties.as_bytes())
}

/// The most body bytes in one frame.
#[inline]
pub(crate) fn piece_size(frame_max: u32) -> usize {
    let frame_max = if frame_max == 0 { u32::MAX } else { frame_max };
    (frame_max as usize).saturating_sub(ENVELOPE).max(1)
}

impl<'a, M> From<&'a Message<'_, M>> for Body<'a> {
    #[inline(always)]
    fn from(message: &'a Message<'_, M>) -> Self {
        let (frames, len, owner) = (message.pieces().0, message.body_size(), message.owner());
        match frames {
            [_, _, _, _, _, _, _, bytes @ .., _] if bytes.len() == len => {
                let source = Some((message.as_bytes(), message.layout()));
                Self { bytes, framed_len: None, owner, source }
            }
            [] => Self { bytes: frames, framed_len: None, owner, source: None },
            _ => Self { bytes: frames, framed_len: Some(len), owner, source: None },
        }
    }
}

impl<'a> From<&'a Bytes> for Body<'a> {
    #[inline]
    fn from(bytes: &'a Bytes) -> Self {
        Self { bytes, framed_len: None, owner: Some(bytes), source: None }
    }
}

macro_rules! copied {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<'a, $($generics)*> From<&'a $ty> for Body<'a> {
            #[inline]
            fn from(bytes: &'a $ty) -> Self {
                Self { bytes: bytes.as_ref(), framed_len: None, owner: None, source: None }
            }
        }
    )*};
}

copied!([] [u8], [const N: usize] [u8; N], [] Vec<u8>, [] str, [] String, [] BStr, [] BString);
copied!([] BytesMut, [] Box<[u8]>, [] Cow<'_, [u8]>);

impl fmt::Debug for Body<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteCount(self.len()).fmt(f)
    }
}
