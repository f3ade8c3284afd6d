//! A message to send, and the copy that is kept for resending.

use std::fmt;

use bytes::Bytes;
use harewire_codec::BStr;
use harewire_codec::amqp::{Body, IntoProperties, Properties, PropertyFields, Table, basic};

use crate::error::Result;

/// From this size on, the connection writes a body by reference if it has a buffer to itself.
const LARGE_BODY: usize = 16 * 1024;

/// A message for [`Publisher::send`](crate::Publisher::send).
///
/// It is mandatory by default. Unless its properties say otherwise, it is persistent and gets a
/// unique `message_id`.
///
/// ```
/// use harewire_queues::Message;
/// use harewire_queues::codec::amqp::PropertyFields;
///
/// let json = PropertyFields { content_type: Some("application/json".into()), ..Default::default() };
/// let message = Message::new("shop", "order.placed", r#"{"item":"tea"}"#).properties(json).id("order-17");
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Message<'a> {
    method: basic::Publish<'a>,
    properties: PropertyFields<'a>,
    body: &'a [u8],
}

impl<'a> Message<'a> {
    /// Creates a message. The exchange `""` routes to the queue that `routing_key` names.
    #[inline]
    pub fn new(
        exchange: &'a (impl AsRef<[u8]> + ?Sized),
        routing_key: &'a (impl AsRef<[u8]> + ?Sized),
        body: &'a (impl AsRef<[u8]> + ?Sized),
    ) -> Self {
        let (exchange, routing_key) = (BStr::new(exchange), BStr::new(routing_key));
        let method =
            basic::Publish { exchange, routing_key, mandatory: true, ..Default::default() };
        Self { method, properties: PropertyFields::default(), body: body.as_ref() }
    }

    /// Sets the properties. An id or headers that were set before stay, unless `properties` has its
    /// own.
    #[inline]
    pub fn properties(self, mut properties: PropertyFields<'a>) -> Self {
        properties.message_id = properties.message_id.or(self.properties.message_id);
        properties.headers = properties.headers.or(self.properties.headers);
        Self { properties, ..self }
    }

    /// Sets the `message_id`, by which consumers can recognize a repeat.
    #[inline]
    pub fn id(mut self, id: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.properties.message_id = Some(BStr::new(id));
        self
    }

    /// Sets the headers.
    #[inline]
    pub fn headers(mut self, headers: Table<'a>) -> Self {
        self.properties.headers = Some(headers);
        self
    }

    /// With `false`, a message that no queue takes is discarded and confirmed, not returned.
    #[inline]
    pub fn mandatory(mut self, mandatory: bool) -> Self {
        self.method.mandatory = mandatory;
        self
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Message");
        out.field("method", &self.method).field("body", &Body::from(self.body));
        out.finish_non_exhaustive()
    }
}

/// A message that is kept until it has its outcome.
pub(super) struct OwnedMessage {
    /// The properties, the exchange, the routing key and a small body, in one allocation.
    bytes: Vec<u8>,
    /// Where the first three of those end.
    ends: [usize; 3],
    large_body: Option<Box<Bytes>>,
    mandatory: bool,
}

impl OwnedMessage {
    /// Copies `message`, and calls `new_id` if it has no id.
    #[inline]
    pub(super) fn new(message: &Message<'_>, new_id: impl FnOnce() -> [u8; 32]) -> Result<Self> {
        let id;
        let Message { method, mut properties, body } = *message;
        properties.delivery_mode.get_or_insert(2);
        if properties.message_id.is_none_or(|id| id.is_empty()) {
            id = new_id();
            properties.message_id = Some(BStr::new(&id));
        }
        let large_body = (body.len() >= LARGE_BODY).then(|| Box::new(Bytes::copy_from_slice(body)));
        let rest: [&[u8]; 3] =
            [method.exchange, method.routing_key, if large_body.is_some() { &[] } else { body }];
        // The other properties are usually short, and the buffer grows if they are not.
        let headers = properties.headers.map_or(0, |headers| headers.as_bytes().len());
        let mut bytes =
            Vec::with_capacity(64 + headers + rest.iter().map(|part| part.len()).sum::<usize>());
        (&properties).into_properties(&mut bytes)?;
        let ends = rest.map(|next| {
            bytes.extend_from_slice(next);
            bytes.len() - next.len()
        });
        Ok(Self { bytes, ends, large_body, mandatory: method.mandatory })
    }

    #[inline]
    pub(super) fn parts(&self) -> (basic::Publish<'_>, Properties<'_>, Body<'_>) {
        let (bytes, [first, second, third], mandatory) = (&self.bytes, self.ends, self.mandatory);
        let (exchange, routing_key) = (bytes[first..second].into(), bytes[second..third].into());
        let method = basic::Publish { exchange, routing_key, mandatory, ..Default::default() };
        let body = self.large_body.as_deref().map_or_else(|| bytes[third..].into(), Body::from);
        (method, Properties::from_bytes(&bytes[..first]), body)
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.bytes.len() + self.large_body.as_ref().map_or(0, |body| body.len())
    }
}
