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
//! ```no_run
//! use harewire_client::amqp::Connection;
//! use harewire_client::codec::amqp::{PropertyFields, basic, confirm};
//!
//! # async fn run() -> Result<(), harewire_client::Error> {
//! // Nothing here reads the connection's other events, so `_` drops their receiver.
//! let (connection, _) = Connection::connect(&"amqp://localhost".parse()?).await?;
//! let channel = connection.open_channel().await?;
//! channel.call(confirm::Select::default()).await?;
//! channel.call(basic::Qos { prefetch_count: 100, ..Default::default() }).await?;
//!
//! let mut jobs = channel.consume(basic::Consume { queue: "jobs".into(), ..Default::default() }).await?;
//! while let Some(job) = jobs.next().await.transpose()? {
//!     let publish = basic::Publish { routing_key: "done".into(), mandatory: true, ..Default::default() };
//!     let persistent = PropertyFields { delivery_mode: Some(2), ..job.properties().fields()? };
//!     channel.publish_confirmed(publish, persistent, &job).await?.await?;
//!     channel.ack(&job).await?;
//! }
//! # Ok(())
//! # }
//! ```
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
