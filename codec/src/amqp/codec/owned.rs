//! A whole message that owns its bytes.

use core::fmt;

use bytes::Bytes;

use crate::amqp::{Content, Frame, Method, OwnedFrame, Properties};
use crate::wire::ByteCount;

/// A whole publish, delivery or return that owns its bytes.
///
/// It shares the buffers that it was read into and keeps all of them alive. To keep a small
/// message for long, [`detach`](Self::detach) it.
#[derive(Clone, PartialEq, Eq)]
pub struct OwnedContent {
    pub(crate) channel: u16,
    pub(crate) method: OwnedFrame,
    pub(crate) header: OwnedFrame,
    pub(crate) body: Bytes,
}

impl OwnedContent {
    /// Lends the message in a form that encodes, as it is or with a field replaced.
    #[inline]
    pub fn view(&self) -> Content<'_, Method<'_>> {
        let (method, properties) = (self.method(), self.properties());
        Content { channel: self.channel, method, properties, body: &self.body }
    }

    /// The channel that it came on.
    #[inline]
    pub fn channel(&self) -> u16 {
        self.channel
    }

    /// The method that announced it.
    #[inline]
    pub fn method(&self) -> Method<'_> {
        match self.method.view() {
            Frame::Method { method, .. } => method,
            _ => unreachable!("content begins with a method frame"),
        }
    }

    /// Its properties.
    #[inline]
    pub fn properties(&self) -> Properties<'_> {
        match self.header.view() {
            Frame::Header { header, .. } => header.properties,
            _ => unreachable!("content has a header frame"),
        }
    }

    /// Its whole body.
    #[inline]
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// Its whole body, without the rest.
    #[inline]
    pub fn into_body(self) -> Bytes {
        self.body
    }

    /// The size of its method frame, header frame and body together.
    #[inline]
    pub fn size(&self) -> usize {
        self.method.as_bytes().len() + self.header.as_bytes().len() + self.body.len()
    }

    /// A copy that does not keep the read buffers alive.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self {
            channel: self.channel,
            method: self.method.detach(),
            header: self.header.detach(),
            body: Bytes::copy_from_slice(&self.body),
        }
    }
}

impl fmt::Debug for OwnedContent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedContent")
            .field("channel", &self.channel)
            .field("method", &self.method())
            .field("properties", &self.properties())
            .field("body", &ByteCount(self.body.len()))
            .finish()
    }
}
