//! Consuming across recoveries.

mod attachment;
mod batch;
mod builder;
mod delivery;
mod handle;
mod position;
mod settle;

pub use batch::Batch;
pub use builder::ConsumerBuilder;
pub use delivery::Delivery;
pub use handle::{Consumer, ConsumerCounters};
