//! Connections over the RabbitMQ Stream protocol.
//!
//! A [`Link`] or a [`blocking::Link`] has one owner, who uses the codec's connection directly. A
//! [`Connection`] is shared by many tasks.
//!
//! It sends: [`call`](Connection::call) for a request and its response,
//! [`publish`](Connection::publish) for messages, and [`send`](Connection::send) for the rest, such
//! as credit. Everything else that the broker sends is an [`Event`]. A [`Subscription`] and a
//! [`Publisher`] each have an id and events of their own. Without them, ids and credit are the
//! caller's to manage.
//!
//! A broker that is short of credit for publishers stops reading the whole connection without
//! notice, so publish and consume on separate connections.

mod protocol;

#[cfg(feature = "tokio")]
mod handles;

#[cfg(feature = "tokio")]
pub use handles::*;

/// How to connect over the Stream protocol. It parses from a `rabbitmq-stream://` or
/// `rabbitmq-stream+tls://` URI.
///
/// [`crate::Options`] describes the fields.
pub type Options = crate::Options<harewire_codec::stream::HandshakeOptions>;

/// A connection with one owner, on tokio. [`crate::Link`] has its methods.
#[cfg(feature = "tokio")]
pub type Link = crate::Link<harewire_codec::stream::ClientConnection>;

/// The connection for synchronous programs.
pub mod blocking {
    /// A blocking connection with one owner. [`crate::blocking::Link`] has its methods.
    pub type Link = crate::blocking::Link<harewire_codec::stream::ClientConnection>;
}
