//! Thin raw connections for AMQP 0-9-1 and the RabbitMQ Stream protocol, blocking or on tokio.
//!
//! This is what goes under a client of your own. Every method and command can be sent, everything
//! that the broker sends can be seen, and there is no policy: nothing reconnects or retries. The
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
//! [`amqp::Connection`] and [`stream::Connection`] are handles that many tasks share. Callers encode
//! into one buffer, and a driver task writes it, reads the socket and sends heartbeats.
//!
//! - **No caller can starve a connection.** If the driver's runtime is blocked or idle, one background
//!   thread of the process runs the driver within a few milliseconds. After connecting, the handles
//!   work on any executor.
//! - **Writing is bounded** by [`Options::write_buffer`]: beyond it, callers wait. Acknowledgements,
//!   credit and closes never wait.
//! - **Reading is bounded** by [`Options::event_buffer`]: beyond it, reading pauses until
//!   [`Events`] is read or dropped.
//! - **Nothing waits for ever.** An operation fails after [`Options::timeout`] without progress, and
//!   names the likely cause. When a connection ends, every waiter gets the reason.
//! - **A close reports each refusal that nobody has seen,** such as a publish to a missing exchange.
//! - **Every future can be dropped.** What it was sending is on the wire whole or not at all.
//! - **Dropping the last handle** closes the channel or connection in the background.
//!
//! Connections log through `tracing`, at times while they are locked, so a subscriber must not send
//! its output through the same connection.
//!
//! Connecting on tokio panics outside a runtime with I/O and time enabled. A connection ends when
//! that runtime is dropped.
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
pub use shared::events::Events;
#[cfg(feature = "tokio")]
pub use shared::pace::{Pace, pace};
pub use tls::options::TlsOptions;

/// The connection for synchronous programs.
pub mod blocking {
    pub use crate::link::blocking::Link;
}
