//! Connections over AMQP 0-9-1.
//!
//! A [`Channel`] sends: [`call`](Channel::call) for a request and its reply,
//! [`publish`](Channel::publish) for a message, and [`send`](Channel::send) for the rest, such as
//! acknowledgements. Everything else that the broker says, on any channel, is an [`Event`].
//!
//! Confirms, transactions and `basic.get` are all just calls:
//!
//! ```no_run
//! use harewire_client::amqp::{Connection, Event};
//! use harewire_client::codec::amqp::{ConfirmTracker, Properties, basic, confirm};
//!
//! # async fn run() -> Result<(), harewire_client::Error> {
//! let (connection, mut events) = Connection::connect(&"amqp://localhost".parse()?).await?;
//! let channel = connection.open_channel().await?;
//! channel.call(confirm::Select::default()).await?;
//!
//! let mut unconfirmed = ConfirmTracker::new();
//! let publish = basic::Publish { routing_key: "jobs".into(), ..Default::default() };
//! let number = channel.publish(publish, Properties::EMPTY, b"hello").await?;
//! unconfirmed.handle_publish(number.expect("the channel is in confirm mode"), "hello")?;
//!
//! while !unconfirmed.is_empty() {
//!     match events.next().await {
//!         Some(Event::Confirm(confirm)) => {
//!             for (_, body) in unconfirmed.handle_confirm(confirm.delivery_tag, confirm.multiple) {
//!                 println!("{body}: accepted = {}", confirm.ack);
//!             }
//!         }
//!         Some(Event::ChannelClosed { cause, .. } | Event::Closed(cause)) => return Err(cause),
//!         _ => {}
//!     }
//! }
//! # Ok(())
//! # }
//! ```

mod channel;
mod connection;
mod event;
mod greeting;
mod inbound;
mod lane;
mod session;

pub use channel::Channel;
pub use connection::Connection;
pub use event::{Confirm, Delivery, Event, Message, Received};

/// How to connect over AMQP 0-9-1. It parses from an `amqp://` or `amqps://` URI.
///
/// [`crate::Options`] describes the fields and the URIs.
pub type Options = crate::Options<harewire_codec::amqp::HandshakeOptions>;
/// The receiver of a connection's [`Event`]s. [`crate::Events`] has its methods.
pub type Events = crate::Events<Event>;
