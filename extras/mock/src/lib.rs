//! An in-process mock of RabbitMQ, for testing code that uses any client library.
//!
//! It speaks AMQP 0-9-1 and the Stream protocol, and is held to the behaviour of RabbitMQ 4.2.5 by
//! a suite of scenarios that runs against both. It is a test double: one node with one user and
//! one virtual host, all in memory. What it lacks, it refuses with an error that names the feature.
//!
//! ```
//! use harewire_client::amqp::Connection;
//! use harewire_codec::amqp::{Properties, basic, queue};
//! use harewire_mock::Broker;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let broker = Broker::start()?;
//!
//! // Give its URI to the code under test,
//! let (connection, _) = Connection::connect(&broker.amqp_uri().parse()?).await?;
//! let channel = connection.open_channel().await?;
//! let queue = "jobs".into();
//! channel.call(queue::Declare { queue, durable: true, ..Default::default() }).await?;
//! let publish = basic::Publish { routing_key: queue, ..Default::default() };
//! channel.publish(publish, Properties::EMPTY, b"resize 42").await?;
//! connection.close().await?;
//!
//! // and look at what that did.
//! assert_eq!(broker.queue("jobs").unwrap().ready[0].body, "resize 42");
//! # Ok(())
//! # }
//! ```
//!
//! The broker has a thread of its own, so it works from a plain `#[test]`, from any async runtime
//! and from `main`. See [`Broker`] for the clock and for faults.

mod amqp;
mod broker;
mod builder;
mod clients;
mod clock;
mod connection;
mod driver;
mod engine;
mod fault;
mod flow;
mod ids;
mod login;
mod options;
mod percent;
mod server;
mod session;
mod snapshot;
mod state;
mod stopwatch;
mod store;
mod stream;

pub use broker::Broker;
pub use builder::BrokerBuilder;
pub use connection::Protocol;
pub use harewire_codec as codec;
pub use ids::ConnectionId;
pub use snapshot::{ConnectionSnapshot, Message, QueueSnapshot, Record, StreamSnapshot};
