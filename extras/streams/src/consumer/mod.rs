//! The consumer.
//!
//! The `Controller` runs an `Assignment` for each `Partition`, which keeps it subscribed. Chunks go
//! from the broker's connection to the partition's `Inbox`, where the `Consumer` takes them.

mod assignment;
mod builder;
mod controller;
mod delivery;
mod gap;
mod group_start;
mod handle;
mod handover;
mod hooks;
mod inbox;
mod offsets;
mod partition;
mod position;
mod record;
mod settings;
mod start;
mod tally;
mod vacancy;

pub use self::builder::ConsumerBuilder;
pub use self::gap::Gap;
pub use self::handle::Consumer;
pub use self::hooks::{Assigned, Revoked};
pub use self::record::{Chunk, Record};
pub use self::start::Start;
pub use self::tally::ConsumerCounters;
