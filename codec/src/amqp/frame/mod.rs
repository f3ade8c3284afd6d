//! The wire types: the five kinds of frame, and the methods and properties in them.

#[macro_use]
mod class;
#[macro_use]
pub(super) mod catalogue;

pub(super) mod code;
pub(crate) mod identity;
#[cfg(feature = "serde")]
mod json;
pub(super) mod method;
pub(super) mod properties;
pub(super) mod request;

use core::fmt;

use crate::amqp::{Method, Properties};
use crate::wire::write::{Writer, fit, fit_frame};
use crate::wire::{ByteCount, Record};
use crate::{DecodeError, EncodeError, Limits, Output, Secret};

pub(crate) const METHOD: u8 = 1;
pub(crate) const HEADER: u8 = 2;
pub(crate) const BODY: u8 = 3;
pub(crate) const HEARTBEAT: u8 = 8;
pub(crate) const END: u8 = 0xce;
/// The smallest frame maximum that the protocol allows.
pub(crate) const FRAME_MIN: u32 = 4096;
/// The type, channel and size before a payload and the end marker after it.
pub(crate) const ENVELOPE: usize = 8;

/// One unit on an AMQP 0-9-1 connection, borrowing from the bytes that it was decoded from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Frame<'a> {
    /// The first eight bytes from a client, or the only eight from a server that refuses it.
    ProtocolHeader(ProtocolHeader),
    /// A request, reply or notice.
    Method {
        /// The channel: 0 for the `connection` class, from 1 for the others.
        channel: u16,
        /// The method and its arguments.
        method: Method<'a>,
    },
    /// The size and properties of a message, after a method that has content.
    Header {
        /// The method's channel.
        channel: u16,
        /// The size and properties.
        header: ContentHeader<'a>,
    },
    /// A piece of a message's body. An empty body has none.
    Body {
        /// The method's channel.
        channel: u16,
        /// The piece.
        payload: &'a [u8],
    },
    /// A heartbeat, which shows that the peer is alive.
    Heartbeat {
        /// Always 0 from a correct peer.
        channel: u16,
    },
}

impl<'a> Frame<'a> {
    /// A heartbeat on channel 0.
    pub const HEARTBEAT: Self = Self::Heartbeat { channel: 0 };

    /// A method frame.
    #[inline]
    pub fn method(channel: u16, method: impl Into<Method<'a>>) -> Self {
        Self::Method { channel, method: method.into() }
    }

    /// The channel, which is 0 for a protocol header.
    #[inline]
    pub fn channel(&self) -> u16 {
        match *self {
            Self::ProtocolHeader(_) => 0,
            Self::Method { channel, .. }
            | Self::Header { channel, .. }
            | Self::Body { channel, .. }
            | Self::Heartbeat { channel } => channel,
        }
    }

    /// The method's name, or `protocol-header`, `content-header`, `content-body` or `heartbeat`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ProtocolHeader(_) => "protocol-header",
            Self::Method { method, .. } => method.name(),
            Self::Header { .. } => "content-header",
            Self::Body { .. } => "content-body",
            Self::Heartbeat { .. } => "heartbeat",
        }
    }

    /// Checks everything that decoding leaves for later: every table, array and property.
    ///
    /// An error affects only this frame. Its offset counts from the start of the table or
    /// properties, and [`DecodeError::relative_to`] converts it to an offset in the input.
    pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
        match self {
            Self::Method { method, .. } => method.validate(limits),
            Self::Header { header, .. } => header.validate_fields(limits),
            _ => Ok(()),
        }
    }

    /// Returns the frame with any password or token replaced by a placeholder. The bytes of an
    /// unknown method or of a body on channel 0 are replaced too, since they may be a malformed
    /// login.
    #[must_use]
    pub fn redacted(self) -> Self {
        match self {
            Self::Method { channel, method } => Self::Method { channel, method: method.redacted() },
            Self::Body { channel: 0, mut payload } => {
                Secret::redact(&mut payload);
                Self::Body { channel: 0, payload }
            }
            other => other,
        }
    }

    /// Returns the number of bytes that encoding would append, or its error.
    #[inline]
    pub fn encoded_len(&self) -> Result<usize, EncodeError> {
        let payload = match self {
            Self::ProtocolHeader(_) | Self::Heartbeat { .. } => 0,
            Self::Method { method, .. } => method.size()?,
            Self::Header { header, .. } => header.size_fields()?,
            Self::Body { payload, .. } => payload.len(),
        };
        Ok(ENVELOPE + fit(payload, u32::MAX, "a frame's payload")?)
    }

    /// Appends this frame to `out`, whatever its size.
    #[inline]
    pub fn encode(&self, out: &mut impl Output) -> Result<(), EncodeError> {
        self.encode_within(out, 0)
    }

    /// Appends this frame to `out` if it is at most `frame_max` bytes. 0 means no maximum.
    pub fn encode_within(&self, out: &mut impl Output, frame_max: u32) -> Result<(), EncodeError> {
        let len = self.encoded_len()?;
        fit_frame(len, frame_max, self.name())?;
        match *self {
            Self::ProtocolHeader(header) => {
                let mut out = out.grow(len);
                out.array(*b"AMQP");
                header.write_fields(&mut out);
            }
            Self::Method { channel, ref method } => {
                enclose(&mut out.grow(len), METHOD, channel, len, |out| {
                    out.u32(method.id());
                    method.write(out);
                });
            }
            Self::Header { channel, header } => {
                enclose(&mut out.grow(len), HEADER, channel, len, |out| header.write_fields(out));
            }
            Self::Body { channel, payload } => {
                out.make_room(len);
                out.add(&opening(BODY, channel, len));
                out.add(payload);
                out.add(&[END]);
            }
            Self::Heartbeat { channel } => {
                enclose(&mut out.grow(len), HEARTBEAT, channel, len, |_| {})
            }
        }
        Ok(())
    }
}

/// The bytes before the payload of a frame that is `len` bytes in all.
#[inline]
pub(crate) fn opening(kind: u8, channel: u16, len: usize) -> [u8; 7] {
    let [opening @ .., _] =
        (u64::from(kind) << 56 | u64::from(channel) << 40 | ((len - ENVELOPE) as u64) << 8)
            .to_be_bytes();
    opening
}

#[inline]
fn enclose(
    out: &mut Writer<'_>,
    kind: u8,
    channel: u16,
    len: usize,
    payload: impl FnOnce(&mut Writer<'_>),
) {
    out.array(opening(kind, channel, len));
    payload(out);
    out.u8(END);
}

impl fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, key, value): (_, _, &dyn fmt::Debug) = match self {
            Self::ProtocolHeader(header) => return header.fmt(f),
            Self::Heartbeat { channel } => {
                return f.debug_struct("Heartbeat").field("channel", channel).finish();
            }
            Self::Method { method, .. } => ("Method", "method", method),
            Self::Header { header, .. } => ("Header", "header", header),
            Self::Body { payload, .. } => ("Body", "payload", &ByteCount(payload.len())),
        };
        f.debug_struct(name).field("channel", &self.channel()).field(key, value).finish()
    }
}

record! {
    /// The four bytes after `AMQP` that name a protocol version. The default is AMQP 0-9-1.
    ProtocolHeader "the protocol header's" {
        /// 0 for AMQP 0-9-1.
        pub protocol_id: u8,
        /// 0 for AMQP 0-9-1.
        pub major: u8,
        /// 9 for AMQP 0-9-1.
        pub minor: u8 = 9,
        /// 1 for AMQP 0-9-1.
        pub revision: u8 = 1,
    }
}

impl ProtocolHeader {
    /// The header with which a client asks for AMQP 0-9-1.
    pub const AMQP_0_9_1: Self = Self { protocol_id: 0, major: 0, minor: 9, revision: 1 };
}

record! {
    /// The payload of a header frame.
    ContentHeader<'a> "content-header" {
        /// The class of the method before it: 60.
        pub class_id: u16 = 60,
        /// Reserved: 0.
        pub weight: u16,
        /// The size of the whole body, as declared by the peer. Do not use it to size an
        /// allocation.
        pub body_size: u64,
        /// The message's properties.
        pub properties: Properties<'a>,
    }
}

impl<'a> ContentHeader<'a> {
    /// The header of a message of the `basic` class, which is the only one with content.
    #[inline]
    pub const fn new(body_size: u64, properties: Properties<'a>) -> Self {
        Self { class_id: 60, weight: 0, body_size, properties }
    }
}
