//! Connections over AMQP 0-9-1.
//!
//! A [`Channel`] sends: [`call`](Channel::call) for a request and its reply,
//! [`publish`](Channel::publish) for a message, and [`send`](Channel::send) for the rest. Everything
//! else that the broker says is an [`Event`], unless a task has asked for its own part of that:
//! [`consume`](Channel::consume) for a consumer's deliveries,
//! [`publish_confirmed`](Channel::publish_confirmed) for one confirm, and
//! [`events`](Channel::events) for a channel's.
//!
//! ```no_run
//! use harewire_client::amqp::Connection;
//! use harewire_client::codec::amqp::{Properties, basic, confirm};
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
//!     let publish = basic::Publish { routing_key: "done".into(), ..Default::default() };
//!     channel.publish_confirmed(publish, Properties::EMPTY, job.body()).await?.await?;
//!     channel.ack(&job).await?;
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A single task that both publishes and reads [`Events`] can instead keep a
//! [`ConfirmTracker`](harewire_codec::amqp::ConfirmTracker) of the numbers that `publish` gives. That
//! does not work from several tasks: a confirm can be read before its number has been noted, and
//! numbers can be noted out of order.

mod cause;
mod channel;
mod confirmation;
mod connection;
mod consumer;
mod event;
mod message;
mod options;
mod publish;
mod raw_channel;
mod restore;
mod routing;
mod session;
mod status;

pub use channel::Channel;
pub use confirmation::Confirmation;
pub use connection::Connection;
pub use consumer::Consumer;
pub use event::Event;
pub use harewire_codec::amqp::Confirm;
pub use message::{Delivery, Message, Received};
pub use restore::Restored;

/// How to connect over AMQP 0-9-1. It parses from an `amqp://` or `amqps://` URI.
///
/// [`crate::Options`] describes the fields and the URIs.
pub type Options = crate::Options<harewire_codec::amqp::HandshakeOptions>;
/// The receiver of a connection's [`Event`]s. [`crate::Events`] has its methods.
pub type Events = crate::Events<Event>;
