//! Exchanges, queues and logs, which both protocols share.

mod arguments;
mod backlog;
mod binding;
mod convert;
mod exchange;
mod item;
mod log;
mod matching;
mod message;
mod queue;
mod quorum;
mod topic;

pub(crate) use arguments::{Arguments, Overflow, QueueType, interval};
pub(crate) use backlog::Backlog;
pub(crate) use binding::{Binding, Destination};
pub(crate) use convert::{from_record, to_record};
pub(crate) use exchange::{Exchange, Exchanges, Kind};
pub(crate) use item::Item;
pub(crate) use log::{Filter, Log};
pub(crate) use message::{Cause, Message};
pub(crate) use queue::{Queue, Rank, Storage, clean_name};
pub(crate) use quorum::{DeadLetter, Outbox};
