//! The handles that many tasks can share.

mod connection;
mod event;
mod publisher;
mod route;
mod routing;
mod sending;
mod subscription;

pub use connection::Connection;
pub use event::{Event, Received};
pub use publisher::Publisher;
pub use subscription::{Credit, Subscription};

/// The receiver of a connection's [`Event`]s. [`crate::Events`] has its methods.
pub type Events = crate::Events<Event>;
