//! Thin raw connections for AMQP 0-9-1 and the RabbitMQ Stream protocol, on tokio.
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
//! # How a connection works
//!
//! The protocol's rules are those of the codec's `ClientConnection`, which one task drives. It keeps
//! reading while writes are blocked, and sends heartbeats whatever the application awaits. Callers
//! encode straight into a shared buffer, and what has gathered leaves in one write.
//!
//! - **A busy caller starves nothing.** However long it keeps the thread between our operations,
//!   what it has handed over and what is due leaves within a few milliseconds of the next one that
//!   it awaits. So an operation that has nothing to wait for can still yield once: see [`pace()`].
//!   Where that will not do, use `try_send` and `try_next`.
//! - **Writing is bounded** by [`Options::write_buffer`]: beyond it, callers wait. Acknowledgements,
//!   credit and closes never wait.
//! - **Reading is bounded** by [`Options::event_buffer`]: beyond it, reading pauses until
//!   [`Events`] is read or dropped.
//! - **Nothing waits for ever.** An operation fails after [`Options::timeout`] without progress, and
//!   names the likely cause. When a connection ends, every waiter gets the reason.
//! - **Every future can be dropped.** What it was sending is on the wire whole or not at all.
//! - **Dropping the last handle** closes the channel or connection in the background.
//!
//! Connections log through `tracing`, at times while they are locked, so a subscriber must not send
//! its output through the same connection.
//!
//! Connecting spawns that task, so it panics outside a tokio runtime with I/O and time enabled.
//!
//! # Features
//!
//! `tls`, on by default, adds TLS through rustls. `gzip`, `snappy`, `lz4`, `zstd` and `serde` turn
//! on the codec's features of those names.

#![forbid(unsafe_code)]

pub mod amqp;
pub mod stream;

mod connect;
mod deadline;
mod driver;
mod error;
mod events;
mod inbox;
mod interval;
mod options;
mod pace;
mod protocol;
mod read_buffer;
mod shared;
mod socket;
mod state;
#[cfg(feature = "tls")]
mod tls;
mod transport;
mod uri;

pub use error::{Error, ErrorKind};
pub use events::Events;
pub use harewire_codec as codec;
pub use options::{Options, TlsOptions};
pub use pace::{Pace, pace};
