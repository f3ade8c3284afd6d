//! How messages and queues come and go, whichever protocol causes it.

mod dead_letters;
mod delivery;
mod queueing;
mod removal;
mod scheduling;

pub(crate) use delivery::deliver;
