//! Exchanges, queues and logs, which both protocols share.

mod arguments;
mod backlog;
mod convert;
mod exchange;
mod log;
mod matching;
mod message;
mod queue;

pub(crate) use arguments::{Arguments, interval};
pub(crate) use backlog::Item;
pub(crate) use convert::from_record;
pub(crate) use exchange::{Binding, Destination, Exchange, Exchanges, Kind};
pub(crate) use log::{Filter, Log};
pub(crate) use message::{Cause, Message};
pub(crate) use queue::{Queue, QueueId, Storage};
