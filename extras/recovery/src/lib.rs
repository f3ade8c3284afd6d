//! The receipts, counters, tokens and backoff that `harewire-queues` and `harewire-streams` share.
//!
//! Applications depend on one of those crates, which re-export what they need from this one.

#![forbid(unsafe_code)]

mod backoff;
mod counters;
mod receipt;
mod sync;
mod token;

pub use backoff::{Backoff, is_denied, retry};
pub use counters::ProducerCounters;
pub use receipt::{Outcome, Receipt, Receipts, Settlement};
pub use sync::{bounded, lock, sleep_until};
pub use token::{Token, TokenProvider, Tokens};
