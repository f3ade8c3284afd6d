//! The handles that many tasks can share.

mod channel;
mod confirmation;
mod connection;
mod consumer;
mod event;
mod message;
mod restore;
mod route;
mod routing;
mod sending;

pub use channel::Channel;
pub use confirmation::Confirmation;
pub use connection::Connection;
pub use consumer::Consumer;
pub use event::Event;
pub use harewire_codec::amqp::Confirm;
pub use message::{Delivery, Message, Received};
pub use restore::Restored;

/// The receiver of a connection's [`Event`]s. [`crate::Events`] has its methods.
pub type Events = crate::Events<Event>;
