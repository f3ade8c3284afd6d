//! One stream or partition of a consumer, as the application and the controller share it.

use std::sync::Arc;

use super::inbox::Inbox;
use super::settings::{Settings, Source};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::sync::Latch;
use crate::{Error, ErrorKind};

pub(super) struct Partition {
    pub(super) cluster: Arc<Cluster>,
    pub(super) settings: Arc<Settings>,
    pub(super) source: Source,
    pub(super) inbox: Arc<Inbox>,
    pub(super) opened: Latch<Result<()>>,
}

impl Partition {
    /// Tells whoever waits for it that it is over. Only the first cause counts.
    pub(super) fn end(&self, cause: Error) {
        self.opened.set(Err(cause.clone()));
        self.inbox.end(cause);
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::ClosedLocally, "the consumer was closed")
}
