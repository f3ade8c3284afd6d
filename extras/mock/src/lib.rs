//! An in-process mock of RabbitMQ, for testing code that uses any client library.
//!
//! It speaks AMQP 0-9-1 and the Stream protocol, and is held to the behaviour of RabbitMQ 4.2.5 by
//! a suite of scenarios that runs against both. It is a test double: one node with one user and
//! one virtual host, all in memory. What it lacks, it refuses with an error that names the feature.
//!
//! ```
//! let broker = harewire_mock::Broker::start()?;
//!
//! // Give one of these to the code under test,
//! assert!(broker.amqp_uri().starts_with("amqp://guest:guest@127.0.0.1:"));
//! assert!(broker.stream_uri().starts_with("rabbitmq-stream://"));
//!
//! // and look at what it did.
//! assert!(broker.queue("jobs").is_none());
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! The broker has a thread of its own, so it works from a plain `#[test]`, from any async runtime
//! and from `main`. See [`Broker`] for the clock and for faults.

mod amqp;
mod broker;
mod builder;
mod clock;
mod driver;
mod link;
mod login;
mod snapshot;
mod state;
mod store;
mod stream;

pub use broker::Broker;
pub use builder::Builder;
pub use snapshot::{Connection, ConnectionId, Message, Protocol, Queue, Record, Stream};
