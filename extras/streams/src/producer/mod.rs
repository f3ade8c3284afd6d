//! The producers.
//!
//! A `Producer` is a handle on a `Partition`. Sending puts messages into its `Ledger`, whose
//! `Packer` encodes them into `Block`s, and its task writes those until each has an outcome.

mod block;
mod builder;
mod handle;
mod ledger;
mod packer;
mod partition;
mod produce;
mod receipt;
mod routing;
mod settings;
mod super_stream;
mod task;
#[cfg(test)]
mod tests;

pub use self::builder::ProducerBuilder;
pub use self::handle::{DeduplicatingProducer, Producer, SubBatchProducer, kind};
pub use self::produce::Produce;
pub use self::receipt::{Outcome, Receipt, Receipts};
pub use self::routing::Routing;
pub(crate) use self::settings::Kind;
pub use self::super_stream::SuperStreamProducer;
pub use harewire_recovery::ProducerCounters;
