//! Connections over the RabbitMQ Stream protocol.
//!
//! A [`Connection`] sends: [`call`](Connection::call) for a request and its response,
//! [`publish`](Connection::publish) for messages, and [`send`](Connection::send) for the rest, such
//! as credit. Everything else that the broker says is an [`Event`]. Publisher ids, subscription ids
//! and credit are the caller's to manage, except that [`subscribe`](Connection::subscribe) gives a
//! [`Subscription`] with an id, credit and events of its own.
//!
//! ```no_run
//! use harewire_client::codec::message::{Data, Message};
//! use harewire_client::codec::stream::{OffsetSpec, Scratch, command};
//! use harewire_client::stream::{Connection, Event};
//!
//! # async fn run() -> Result<(), harewire_client::Error> {
//! let options = "rabbitmq-stream://localhost".parse()?;
//! let stream = "orders".into();
//!
//! let (publisher, _) = Connection::connect(&options).await?;
//! publisher.call(command::DeclarePublisher { publisher_id: 0, stream, ..Default::default() }).await?;
//! publisher.publish(0, |frames| frames.push(1, Data(b"hello"))).await??;
//!
//! let (consumer, mut events) = Connection::connect(&options).await?;
//! consumer.call(command::Subscribe::new(0, stream, OffsetSpec::First, 10)).await?;
//! let mut scratch = Scratch::new();
//! while let Some(event) = events.next().await {
//!     let delivery = match event {
//!         Event::Delivery(delivery) => delivery,
//!         Event::MetadataUpdate(_) => break,
//!         Event::Closed(cause) => return Err(cause),
//!         _ => continue,
//!     };
//!     let mut records = delivery.view().chunk().records(&mut scratch)?;
//!     while let Some(record) = records.next_record().transpose() {
//!         match record {
//!             Ok(record) => println!("{:?}", Message::from_bytes(record.data).payload()),
//!             Err(error) => eprintln!("skipping a batch: {error}"),
//!         }
//!     }
//!     consumer.send(command::Credit { subscription_id: 0, credit: 1 }).await?;
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A broker that is short of credit for publishers stops reading the whole connection without a
//! word, so publish and consume on separate connections.

mod cause;
mod connection;
mod event;
mod options;
mod routing;
mod session;
mod subscription;

pub use connection::Connection;
pub use event::{Event, Received};
pub use subscription::Subscription;

/// How to connect over the Stream protocol. It parses from a `rabbitmq-stream://` or
/// `rabbitmq-stream+tls://` URI.
///
/// [`crate::Options`] describes the fields and the URIs.
pub type Options = crate::Options<harewire_codec::stream::HandshakeOptions>;
/// The receiver of a connection's [`Event`]s. [`crate::Events`] has its methods.
pub type Events = crate::Events<Event>;
