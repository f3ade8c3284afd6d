//! The state of channels, consumers, publishers and subscriptions.

mod channel;
mod consumer;
mod deadlines;
mod endpoint;
mod prefetch;

pub(crate) use channel::{Channel, Delivery, Mode, Outcome, Publication, Transaction};
pub(crate) use consumer::{Consumer, Reader};
pub(crate) use deadlines::Deadline;
pub(crate) use endpoint::{Activation, Group, MAX_REFERENCE, Publisher, Subscription};
