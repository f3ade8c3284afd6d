//! The producers.
//!
//! Each kind wraps a `Handle` on a `Partition`. Sending puts messages into its `Ledger`, whose
//! `Packer` encodes them into `Block`s, and its task writes those until each has an outcome.

mod block;
mod builder;
mod deduplicating;
mod handle;
mod ledger;
mod name_check;
mod packer;
mod partition;
mod produce;
mod receipt;
mod routing;
mod settings;
mod standard;
mod sub_batch;
mod super_stream;
mod task;
#[cfg(test)]
mod tests;

pub use self::builder::ProducerBuilder;
pub use self::deduplicating::DeduplicatingProducer;
pub use self::produce::Produce;
pub use self::receipt::{Outcome, Receipt, Receipts};
pub use self::routing::Routing;
pub(crate) use self::settings::Kind;
pub use self::standard::Producer;
pub use self::sub_batch::SubBatchProducer;
pub use self::super_stream::SuperStreamProducer;
pub use harewire_recovery::ProducerCounters;
