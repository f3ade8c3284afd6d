//! How messages and queues come and go, whichever protocol causes it.

mod delivery;
mod queueing;
mod removal;

pub(crate) use delivery::{content, deliver};
