//! One client under measurement.

use futures_util::future::BoxFuture;

use crate::job::{Job, Result};
use crate::row::Row;

/// Our client with its default options. Its other forms add `-` and a suffix.
pub(crate) const HAREWIRE: &str = "harewire";
/// Our blocking link, which the L rows call `harewire`.
pub(crate) const LINK: &str = "harewire-link";
/// Our recovering publisher and consumer, which the Q rows call `harewire`.
pub(crate) const QUEUES: &str = "harewire-queues";
pub(crate) const FLOOR: &str = "floor";

pub(crate) struct Contender {
    pub(crate) name: &'static str,
    pub(crate) takes: fn(Row) -> bool,
    /// Connects, does the job and closes. A publisher returns once the broker has taken every
    /// message, and a consumer once its [`Tally`](crate::job::Tally) is complete.
    pub(crate) run: fn(Job) -> BoxFuture<'static, Result>,
}
