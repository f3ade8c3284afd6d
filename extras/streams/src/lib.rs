//! RabbitMQ Stream producers, and a consumer of many partitions, that survive a failing cluster.
//!
//! Start with an [`Environment`].
//!
//! ```no_run
//! use harewire_streams::codec::message::Data;
//! use harewire_streams::{Environment, Start, StreamOptions};
//!
//! # async fn run() -> Result<(), harewire_streams::Error> {
//! let environment = Environment::connect("rabbitmq-stream://localhost").await?;
//! environment.create_stream("orders", &StreamOptions::default()).await?;
//!
//! let producer = environment.deduplicating_producer("importer").open("orders").await?;
//! producer.send_with_id(1, Data(b"hello")).await?;
//! producer.close().await?; // Fails unless every message was confirmed.
//!
//! let mut consumer = environment.consumer().stream("orders", Start::First).open().await?;
//! while let Some(record) = consumer.next().await {
//!     let record = record?;
//!     println!("{} {}: {:?}", record.stream(), record.offset(), record.payload());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! | To store each message | Use |
//! |---|---|
//! | at least once | [`Producer`] |
//! | exactly once | [`DeduplicatingProducer`] |
//! | at least once, packed and compressed | [`SubBatchProducer`] |
//! | in a partition that its key picks | [`SuperStreamProducer`], of any of those |
//!
//! The features `tls`, `gzip`, `snappy`, `lz4` and `zstd` are on by default.

#![forbid(unsafe_code)]

mod address;
mod arguments;
mod cluster;
mod consumer;
mod dialer;
mod environment;
mod error;
mod filter;
mod gap;
mod identity;
mod node;
mod producer;
mod queries;
mod recovery;
mod state;
mod stats;

pub use address::Address;
pub use arguments::{LeaderLocator, StreamOptions};
pub use consumer::{
    Assigned, Chunk, Consumer, ConsumerBuilder, ConsumerCounters, Record, Revoked, Start,
};
pub use environment::{Environment, EnvironmentBuilder};
pub use error::{Error, ErrorKind};
pub use gap::Gap;
pub use harewire_client as client;
pub use harewire_codec as codec;
pub use harewire_recovery::Token;
pub use producer::{
    DeduplicatingProducer, Outcome, Produce, Producer, ProducerBuilder, ProducerCounters, Receipt,
    Receipts, Routing, SubBatchProducer, SuperStreamProducer, kind,
};
pub use state::PartitionState;
pub use stats::StreamStats;
