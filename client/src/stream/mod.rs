//! Connections over the RabbitMQ Stream protocol.
//!
//! A [`Link`] or a [`blocking::Link`] has one owner, who uses the codec's connection directly. A
//! [`Connection`] is shared by many tasks.
//!
//! It sends: [`call`](Connection::call) for a request and its response,
//! [`publish`](Connection::publish) for messages, and [`send`](Connection::send) for the rest, such
//! as credit. Everything else that the broker sends is an [`Event`]. A [`Subscription`] and a
//! [`Publisher`] each have an id and events of their own. Without them, ids and credit are the
//! caller's to manage, as here:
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
//! A broker that is short of credit for publishers stops reading the whole connection without
//! notice, so publish and consume on separate connections.

mod protocol;

#[cfg(feature = "tokio")]
mod handles;

#[cfg(feature = "tokio")]
pub use handles::*;

/// How to connect over the Stream protocol. It parses from a `rabbitmq-stream://` or
/// `rabbitmq-stream+tls://` URI.
///
/// [`crate::Options`] describes the fields.
pub type Options = crate::Options<harewire_codec::stream::HandshakeOptions>;

/// A connection with one owner, on tokio. [`crate::Link`] has its methods.
#[cfg(feature = "tokio")]
pub type Link = crate::Link<harewire_codec::stream::ClientConnection>;

/// The connection for synchronous programs.
pub mod blocking {
    /// A blocking connection with one owner. [`crate::blocking::Link`] has its methods.
    pub type Link = crate::blocking::Link<harewire_codec::stream::ClientConnection>;
}
