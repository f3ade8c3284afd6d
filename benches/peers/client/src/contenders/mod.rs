//! The clients, a file each.

pub(crate) mod amqprs;
mod bunny;
mod harewire;
mod harewire_streams;
mod lapin;
pub(crate) mod stream_client;

use futures_util::future::BoxFuture;

use crate::Result;
use crate::job::{Job, Protocol};

/// The first of each protocol is also the unmeasured partner of every run.
pub(crate) const CONTENDERS: &[Contender] = &[
    amqprs::CONTENDER,
    bunny::CONTENDER,
    lapin::CONTENDER,
    stream_client::CONTENDER,
    harewire::CONTENDER,
    harewire::PACED,
    harewire_streams::CONTENDER,
    harewire_streams::CHUNKS,
];

pub(crate) struct Contender {
    pub(crate) name: &'static str,
    pub(crate) protocols: &'static [Protocol],
    /// Connects, does the job and closes. A publisher returns once the broker has confirmed every
    /// message, and a consumer once its [`Tally`](crate::job::Tally) is complete.
    pub(crate) run: fn(Job) -> BoxFuture<'static, Result>,
}
