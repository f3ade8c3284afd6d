//! The consumer.
//!
//! One task runs an `Assignment` for each `Partition`, which keeps it subscribed and puts its chunks
//! into its `Inbox`. The `Consumer` takes them from there.

mod assignment;
mod builder;
mod delivery;
mod handle;
mod handover;
mod hooks;
mod inbox;
mod kept_start;
mod offsets;
mod partition;
mod position;
mod progress;
mod record;
mod resume;
mod settings;
mod start;
mod vacancy;

pub use self::builder::ConsumerBuilder;
pub use self::handle::Consumer;
pub use self::hooks::{Assigned, Revoked};
pub use self::progress::ConsumerCounters;
pub use self::record::{Chunk, Record};
pub use self::start::Start;
