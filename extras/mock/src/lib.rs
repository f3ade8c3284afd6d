//! An in-process mock of RabbitMQ, for testing code that uses any client library.
//!
//! It speaks AMQP 0-9-1 and the Stream protocol, and behaves as RabbitMQ 4.2 or 4.3 does (see
//! [`Version`]). It is tested against transcripts that were recorded from those brokers. It has one
//! node, one user and one virtual host, all in memory. A request for a feature that it lacks fails
//! with an error that names the feature.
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
//! // Pass its URI to the code under test,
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
//! and from `main`. See [`Broker`] for the clock, faults and restarts.

mod amqp;
mod broker;
mod builder;
mod clients;
mod clock;
mod connection;
mod driver;
mod engine;
mod error;
mod flow;
mod history;
mod ids;
mod options;
mod percent;
mod restart;
mod server;
mod session;
mod snapshot;
mod state;
mod stopwatch;
mod store;
mod stream;
mod version;

pub use broker::Broker;
pub use builder::BrokerBuilder;
pub use harewire_codec::{self as codec, Protocol};
pub use ids::ConnectionId;
pub use snapshot::{
    Binding, ConnectionSnapshot, Destination, ExchangeSnapshot, Message, Publish, PublishLog,
    QueueSnapshot, Record, StreamSnapshot,
};
pub use version::Version;
