//! Queueing a whole message, with a large body by reference.

use alloc::{string::String, vec::Vec};
use core::fmt;

use bytes::Bytes;

use crate::amqp::frame::{BODY, END, ENVELOPE, opening};
use crate::amqp::{Content, ContentHeader, ContentMethod, Frame, Method};
use crate::wire::ByteCount;
use crate::{EncodeError, SendBuffer};

/// Below this size a copy costs less than another slice in a vectored write.
const SHARED_FROM: usize = 16 * 1024;

/// The body of a message to send. It converts from a reference to the usual bytes and strings.
///
/// A `&Bytes` of 16 KiB or more is queued by reference. Anything else is copied into the output.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    bytes: &'a [u8],
    owner: Option<&'a Bytes>,
}

impl<'a> Body<'a> {
    #[inline]
    pub(crate) fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Appends `content`, whose body is this one.
    #[inline]
    pub(crate) fn send<'m>(
        self,
        content: Content<'_, impl ContentMethod + Into<Method<'m>>>,
        out: &mut SendBuffer,
        frame_max: u32,
    ) -> Result<(), EncodeError> {
        match self.shared() {
            None => content.encode(out.tail(), frame_max),
            Some(body) => {
                content.encoded_len(frame_max)?;
                send_shared(content, body, out, frame_max)
            }
        }
    }

    /// Appends `content` whatever the size of its header.
    #[inline]
    pub(crate) fn relay<'m>(
        self,
        content: Content<'_, impl ContentMethod + Into<Method<'m>>>,
        out: &mut SendBuffer,
        frame_max: u32,
    ) -> Result<(), EncodeError> {
        match self.shared() {
            None => content.encode_relayed(out.tail(), frame_max),
            Some(body) => {
                content.encoded_len(0)?;
                send_shared(content, body, out, frame_max)
            }
        }
    }

    #[inline]
    fn shared(&self) -> Option<&'a Bytes> {
        self.owner.filter(|body| body.len() >= SHARED_FROM)
    }
}

/// Appends `content`, which has been measured, with the pieces of its `body` by reference.
#[inline(never)]
fn send_shared<'m>(
    content: Content<'_, impl Into<Method<'m>>>,
    body: &Bytes,
    out: &mut SendBuffer,
    frame_max: u32,
) -> Result<(), EncodeError> {
    let Content { channel, method, properties, .. } = content;
    Frame::method(channel, method).encode(out.tail())?;
    let header = ContentHeader::new(body.len() as u64, properties);
    Frame::Header { channel, header }.encode(out.tail())?;
    for piece in body.chunks(piece_size(frame_max)) {
        out.tail().extend_from_slice(&opening(BODY, channel, ENVELOPE + piece.len()));
        out.push_shared(body.slice_ref(piece));
        out.tail().extend_from_slice(&[END]);
    }
    Ok(())
}

/// The most body bytes in one frame.
pub(crate) fn piece_size(frame_max: u32) -> usize {
    let frame_max = if frame_max == 0 { u32::MAX } else { frame_max };
    (frame_max as usize).saturating_sub(ENVELOPE).max(1)
}

impl AsRef<[u8]> for Body<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.bytes
    }
}

impl<'a> From<&'a Bytes> for Body<'a> {
    #[inline]
    fn from(bytes: &'a Bytes) -> Self {
        Self { bytes, owner: Some(bytes) }
    }
}

macro_rules! copied {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<'a, $($generics)*> From<&'a $ty> for Body<'a> {
            #[inline]
            fn from(bytes: &'a $ty) -> Self {
                Self { bytes: bytes.as_ref(), owner: None }
            }
        }
    )*};
}

copied!([] [u8], [const N: usize] [u8; N], [] Vec<u8>, [] str, [] String);

impl fmt::Debug for Body<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteCount(self.bytes.len()).fmt(f)
    }
}

/// Where properties that are given as fields are encoded. Headers can hold secrets.
#[derive(Default)]
pub(crate) struct Scratch(pub(crate) Vec<u8>);

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteCount(self.0.len()).fmt(f)
    }
}
