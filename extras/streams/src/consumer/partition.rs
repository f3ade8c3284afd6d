//! One stream or partition of a consumer, as the application and the consumer's task share it.

use std::sync::Arc;

use tokio::sync::{Mutex, SetOnce};

use super::inbox::Inbox;
use super::settings::{Settings, Source};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::{Error, ErrorKind};

pub(super) struct Partition {
    pub(super) cluster: Arc<Cluster>,
    pub(super) settings: Arc<Settings>,
    pub(super) source: Source,
    pub(super) inbox: Inbox,
    pub(super) opened: SetOnce<Result<()>>,
    /// Locked while the partition is acquired or released, so that the hooks alternate.
    pub(super) ownership: Mutex<Ownership>,
    /// Locked while storing, so that stores keep their order.
    pub(super) stored: Mutex<Stored>,
}

/// What the application has been told of a partition.
#[derive(Default)]
pub(super) struct Ownership {
    /// Whether the partition was acquired, and has not been released since.
    pub(super) is_assigned: bool,
    /// The consumer is closing, and acquires no partition.
    pub(super) is_leaving: bool,
}

/// What the broker is known to have, each as the offset after a record, or 0.
#[derive(Default)]
pub(super) struct Stored {
    pub(super) processed: u64,
    pub(super) kept_start: u64,
}

impl Partition {
    pub(super) fn stream(&self) -> &str {
        &self.source.stream
    }

    /// Tells whoever waits for the partition that it has ended. Only the first cause counts.
    pub(super) fn end(&self, cause: Error) {
        let cause = cause.about(self.stream());
        self.opened.set(Err(cause.clone())).ok();
        self.inbox.end(cause);
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::ClosedLocally, "the consumer was closed")
}
