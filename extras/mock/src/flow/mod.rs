//! Queueing, delivery and deletion, which both protocols share.

mod dead_letters;
mod delivery;
mod queueing;
mod removal;
mod scheduling;

pub(crate) use delivery::deliver;
