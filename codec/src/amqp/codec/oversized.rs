//! A message whose body is above the limits.

use crate::amqp::{AnyMessage, Method, Properties, basic};

/// The method and properties of a message whose body exceeds
/// [`Limits::body_size`](crate::Limits::body_size) or
/// [`Limits::assembly_size`](crate::Limits::assembly_size).
///
/// The body is discarded as it arrives. [`reject`](Self::reject) a delivery, or it stays
/// unacknowledged until its channel closes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Oversized {
    /// The message with an empty body.
    pub(crate) head: AnyMessage<'static>,
    pub(crate) body_size: u64,
    pub(crate) no_ack: bool,
}

impl Oversized {
    /// The channel that the message arrived on.
    pub fn channel(&self) -> u16 {
        self.head.channel()
    }

    /// The message's method, such as `basic.deliver`.
    pub fn method(&self) -> Method<'_> {
        self.head.method()
    }

    /// The message's properties.
    pub fn properties(&self) -> Properties<'_> {
        self.head.properties()
    }

    /// The body size that the header declared.
    pub fn body_size(&self) -> u64 {
        self.body_size
    }

    /// The delivery tag, or `None` for a publish or a return.
    pub fn delivery_tag(&self) -> Option<u64> {
        match self.method() {
            Method::BasicDeliver(basic::Deliver { delivery_tag, .. })
            | Method::BasicGetOk(basic::GetOk { delivery_tag, .. }) => Some(delivery_tag),
            _ => None,
        }
    }

    /// Returns the method that rejects the message. Without `requeue` the broker dead-letters or
    /// discards it. It is `None` for a publish, a return, and a message that a connection received with
    /// `no_ack`, which the broker has already forgotten.
    pub fn reject(&self, requeue: bool) -> Option<basic::Reject> {
        let delivery_tag = self.delivery_tag().filter(|_| !self.no_ack)?;
        Some(basic::Reject { delivery_tag, requeue })
    }
}
