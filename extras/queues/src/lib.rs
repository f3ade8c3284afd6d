//! An AMQP 0-9-1 publisher and consumer that survive a failing cluster.
//!
//! Start with a [`Session`], which declares queues and opens a [`Publisher`] or a [`Consumer`].
//!
//! ```no_run
//! use harewire_queues::codec::amqp::Table;
//! use harewire_queues::{Message, Session};
//!
//! # async fn run() -> Result<(), harewire_queues::Error> {
//! let session = Session::connect("amqp://localhost").await?;
//! session.declare_queue("orders", Table::EMPTY).await?;
//!
//! let publisher = session.publisher().open().await?;
//! publisher.send(Message::new("", "orders", "two coffees")).await?;
//! publisher.close().await?; // Fails unless every message was confirmed.
//!
//! let mut consumer = session.consumer().queue("orders").open().await?;
//! while let Some(order) = consumer.next().await.transpose()? {
//!     println!("{:?}", order.body());
//!     // An error means that the channel was lost, and the order will be delivered again.
//!     order.ack().await.ok();
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The feature `tls` is on by default.

#![forbid(unsafe_code)]

mod consumer;
mod error;
mod outcome;
mod publisher;
mod session;
mod state;

pub use consumer::{Batch, Consumer, ConsumerBuilder, ConsumerCounters, Delivery};
pub use error::{Error, ErrorKind};
pub use harewire_client as client;
pub use harewire_codec as codec;
pub use harewire_recovery::{ProducerCounters, Token};
pub use outcome::{Outcome, Receipt, Refusal};
pub use publisher::{Message, Publisher, PublisherBuilder};
pub use session::{Session, SessionBuilder};
pub use state::State;
