//! The consumer.
//!
//! The `Controller` runs an `Assignment` for each `Partition`, which keeps it subscribed. Chunks go
//! from the broker's connection to the partition's `Inbox`, where the `Consumer` takes them.

mod assignment;
mod builder;
mod controller;
mod group;
mod handle;
mod identity;
mod inbox;
mod offsets;
mod partition;
mod position;
mod record;
mod settings;
mod start;

pub use self::builder::ConsumerBuilder;
pub use self::handle::Consumer;
pub use self::record::{Chunk, Record};
pub use self::start::Start;
