//! Protocol state: the two connections, and the rules for credit, ids and confirms.

mod client;
mod close;
mod confirm_tracker;
mod credit;
mod negotiation;
mod partition;
mod publishing_ids;
mod server;

pub use client::{ClientConnection, ClientEvent, ClientOptions};
pub use close::{CloseReason, ConnectionError};
pub use confirm_tracker::ConfirmTracker;
pub use credit::CreditWindow;
pub use negotiation::{HandshakeError, HandshakeOptions, Negotiated};
pub use partition::{partition_for, routing_hash};
pub use publishing_ids::PublishingIds;
pub use server::{ServerConnection, ServerEvent, ServerOptions};
