//! Feeds a table with rows from RabbitMQ, and publishes inserted rows back, over AMQP 0-9-1.
//!
//! [`Settings`] describe a table. Its messages are spread over durable queues, its shards. A
//! [`Reader`] splits them into rows and hands those to a sink in batches, and a [`Writer`] packs
//! rows into messages for that table alone.
//!
//! Delivery is **at least once**. A message is acknowledged only after the sink has taken all its
//! rows, so none is lost, and after a crash or a lost connection some come again.
//!
//! ```no_run
//! use harewire_ingest::{ExchangeType, Reader, Settings, Writer};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Visit {
//!     page: String,
//! }
//!
//! # async fn store(_: Vec<Visit>) -> std::io::Result<()> { Ok(()) }
//! # async fn run(shutdown: impl Future<Output = ()>) -> Result<(), harewire_ingest::Error> {
//! let mut settings = Settings::new("visits", "events");
//! settings.set("uri", "amqp://localhost")?;
//! settings.exchange_type = Some(ExchangeType::Topic);
//! settings.routing_key_list = "web.#,app.visit".into();
//! settings.num_consumers = 2;
//!
//! let mut writer = Writer::open(&settings).await?;
//! writer.insert_serialized([Visit { page: "/".into() }]).await?;
//!
//! let reader = Reader::open(&settings).await?;
//! let summary = reader.run_deserialized(|visits: Vec<Visit>| store(visits), shutdown).await?;
//! println!("{} rows", summary.rows);
//! # Ok(())
//! # }
//! ```
//!
//! The `tls` feature, on by default, allows `amqps://`.

#![forbid(unsafe_code)]

mod error;
mod format;
mod origins;
mod outcome;
mod read;
mod rows;
mod settings;
mod topology;
mod write;

pub use error::{Error, ErrorKind};
pub use format::Csv;
pub use harewire_client as client;
pub use origins::{Origin, Origins};
pub use outcome::{Notice, Summary, Unparsable};
pub use read::Reader;
pub use rows::Rows;
pub use settings::{ExchangeType, Format, OnUnparsable, QueueType, Settings};
pub use write::Writer;
