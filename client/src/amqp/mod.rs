//! Connections over AMQP 0-9-1.
//!
//! A [`Link`] or a [`blocking::Link`] has one owner, who uses the codec's connection directly. A
//! [`Connection`] is shared by many tasks.
//!
//! Its [`Channel`] sends: [`call`](Channel::call) for a request and its reply,
//! [`publish`](Channel::publish) for a message, and [`send`](Channel::send) for the rest. Everything
//! else that the broker sends is an [`Event`], unless a task has asked for its own part of that:
//! [`consume`](Channel::consume) for a consumer's deliveries,
//! [`publish_confirmed`](Channel::publish_confirmed) for one confirm, and
//! [`events`](Channel::events) for a channel's.
//!
//! A single task that both publishes and reads [`Events`] can instead keep a
//! [`ConfirmTracker`](harewire_codec::amqp::ConfirmTracker) of the numbers that `publish` returns. That
//! does not work from several tasks: a confirm can be read before its number has been noted, and
//! numbers can be noted out of order.

mod protocol;

#[cfg(feature = "tokio")]
mod handles;

#[cfg(feature = "tokio")]
pub use handles::*;

/// How to connect over AMQP 0-9-1. It parses from an `amqp://` or `amqps://` URI.
///
/// [`crate::Options`] describes the fields.
pub type Options = crate::Options<harewire_codec::amqp::HandshakeOptions>;

/// A connection with one owner, on tokio. [`crate::Link`] has its methods.
#[cfg(feature = "tokio")]
pub type Link = crate::Link<harewire_codec::amqp::ClientConnection>;

/// The connection for synchronous programs.
pub mod blocking {
    /// A blocking connection with one owner. [`crate::blocking::Link`] has its methods.
    pub type Link = crate::blocking::Link<harewire_codec::amqp::ClientConnection>;
}
