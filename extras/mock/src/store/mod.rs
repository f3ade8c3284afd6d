//! Exchanges, queues and logs, which both protocols share.

mod arguments;
mod backlog;
mod binding;
mod convert;
mod exchange;
mod log;
mod matching;
mod message;
mod queue;

pub(crate) use arguments::{Arguments, Overflow, interval};
pub(crate) use backlog::{Backlog, Item};
pub(crate) use binding::{Binding, Destination};
pub(crate) use convert::{from_record, to_record};
pub(crate) use exchange::{Exchange, Exchanges, Kind};
pub(crate) use log::{Filter, Log};
pub(crate) use message::{Cause, Message};
pub(crate) use queue::{Queue, Storage, clean_name};
