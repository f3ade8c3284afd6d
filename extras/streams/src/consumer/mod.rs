//! The consumer.
//!
//! One task runs a `Subscriber` for each `Partition`, which keeps it subscribed and puts its chunks
//! into its `Inbox`. The `Consumer` takes them from there.

mod builder;
mod delivery;
mod handle;
mod handover;
mod hooks;
mod inbox;
mod kept_start;
mod notice;
mod offsets;
mod partition;
mod position;
mod progress;
mod record;
mod resume;
mod settings;
mod start;
mod subscriber;

pub use self::builder::ConsumerBuilder;
pub use self::handle::Consumer;
pub use self::hooks::{Assigned, Revoked};
pub use self::progress::ConsumerCounters;
pub use self::record::{Chunk, Record};
pub use self::start::Start;
