//! Thin raw connections for AMQP 0-9-1 and the RabbitMQ Stream protocol, blocking or on tokio.
//!
//! This is what goes under a client of your own. Every method and command can be sent, everything
//! that the broker sends can be seen, and nothing reconnects or retries. The
//! frames are those of [`codec`].
//!
//! ```no_run
//! use harewire_client::amqp::{Connection, Event};
//! use harewire_client::codec::amqp::{Properties, basic, queue};
//!
//! # async fn run() -> Result<(), harewire_client::Error> {
//! let (connection, mut events) = Connection::connect(&"amqp://localhost".parse()?).await?;
//! let channel = connection.open_channel().await?;
//!
//! let declared = channel.call(queue::Declare { exclusive: true, ..Default::default() }).await?;
//! let queue = declared.view().queue;
//! channel.call(basic::Consume { queue, no_ack: true, ..Default::default() }).await?;
//! let publish = basic::Publish { routing_key: queue, ..Default::default() };
//! channel.publish(publish, Properties::EMPTY, b"hello").await?;
//!
//! if let Some(Event::Delivery(delivery)) = events.next().await {
//!     assert_eq!(delivery.body(), "hello");
//! }
//! connection.close().await
//! # }
//! ```
//!
//! # Two kinds of connection
//!
//! A [`Link`] or a [`blocking::Link`] has one owner. It is a socket, TLS and deadlines under the
//! codec's `ClientConnection`, and it lends events from its buffer. It has no task, lock or queue.
//!
//! A [`Connection`] is a handle that many tasks share. Callers encode into one buffer, and a driver
//! task writes it, reads the socket and sends heartbeats.
//!
//! The modules [`amqp`] and [`stream`] have each of them for one protocol. Connecting on tokio panics
//! outside a runtime with I/O and time enabled.
//!
//! # Features
//!
//! `tokio` and `tls` are on by default. Without `tokio` there is only the blocking link. `tls` adds
//! TLS through rustls. `gzip`, `snappy`, `lz4`, `zstd` and `serde` turn on the codec's features of
//! those names.

#![forbid(unsafe_code)]

pub mod amqp;
pub mod stream;

mod error;
mod io;
mod link;
mod options;
mod protocol;
mod refusals;
#[cfg(feature = "tokio")]
mod shared;
mod tls;

pub use error::{Error, ErrorKind};
pub use harewire_codec as codec;
pub use link::batch::Batch;
#[cfg(feature = "tokio")]
pub use link::tokio::Link;
pub use options::Options;
#[cfg(feature = "tls")]
pub use rustls;
#[cfg(feature = "tokio")]
pub use shared::{connection::Connection, events::Events, pace::Pace, pace::pace};
pub use tls::options::TlsOptions;

/// The connection for synchronous programs.
pub mod blocking {
    pub use crate::link::blocking::Link;
}
