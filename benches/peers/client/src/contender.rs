//! One client under measurement.

use futures_util::future::BoxFuture;

use crate::job::{Job, Protocol, Result};

pub(crate) struct Contender {
    pub(crate) name: &'static str,
    pub(crate) protocols: &'static [Protocol],
    /// Connects, does the job and closes. A publisher returns once the broker has confirmed every
    /// message, and a consumer once its [`Tally`](crate::job::Tally) is complete.
    pub(crate) run: fn(Job) -> BoxFuture<'static, Result>,
}
