//! Connections over the RabbitMQ Stream protocol.
//!
//! A [`Connection`] sends: [`call`](Connection::call) for a request and its response,
//! [`publish`](Connection::publish) for messages, and [`send`](Connection::send) for the rest, such
//! as credit. Everything else that the broker says is an [`Event`]. Publisher ids, subscription ids
//! and credit are the caller's to manage.
//!
//! ```no_run
//! use harewire_client::codec::message::{Data, Message};
//! use harewire_client::codec::stream::{OffsetSpec, Scratch, command};
//! use harewire_client::stream::{Connection, Event};
//!
//! # async fn run() -> Result<(), harewire_client::Error> {
//! let (connection, mut events) = Connection::connect(&"rabbitmq-stream://localhost".parse()?).await?;
//! let stream = "orders".into();
//! connection.call(command::Create { stream, ..Default::default() }).await?;
//! connection.call(command::DeclarePublisher { publisher_id: 0, stream, ..Default::default() }).await?;
//! connection.publish(0, |frames| frames.push(1, Data(b"hello"))).await?;
//!
//! connection.call(command::Subscribe::new(0, stream, OffsetSpec::First, 10)).await?;
//! let mut scratch = Scratch::new();
//! while let Some(event) = events.next().await {
//!     let Event::Deliver(deliver) = event else { continue };
//!     let mut records = deliver.view().chunk().records(&mut scratch)?;
//!     while let Some(record) = records.next_record()? {
//!         println!("{}: {:?}", record.offset, Message::new(record.data).payload());
//!     }
//!     connection.send(command::Credit { subscription_id: 0, credit: 1 }).await?;
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A broker that is short of credit for publishers stops reading the whole connection without a
//! word, so publish and consume on separate connections.

mod connection;
mod event;
mod greeting;
mod session;

pub use connection::Connection;
pub use event::{Event, Received};

/// How to connect over the Stream protocol. It parses from a `rabbitmq-stream://` or
/// `rabbitmq-stream+tls://` URI.
pub type Options = crate::Options<harewire_codec::stream::HandshakeOptions>;
/// The receiver of a connection's [`Event`]s.
pub type Events = crate::Events<Event>;
