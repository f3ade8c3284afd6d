//! One stream or partition of a consumer, as the application and the controller share it.

use std::sync::Arc;

use tokio::sync::SetOnce;

use super::gap::Gap;
use super::handover::Ownership;
use super::inbox::Inbox;
use super::settings::{Settings, Source};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::{Error, ErrorKind};

pub(super) struct Partition {
    pub(super) cluster: Arc<Cluster>,
    pub(super) settings: Arc<Settings>,
    pub(super) source: Source,
    pub(super) inbox: Arc<Inbox>,
    pub(super) opened: SetOnce<Result<()>>,
    /// Locked while the partition is taken on or given up, so that the hooks alternate.
    pub(super) ownership: tokio::sync::Mutex<Ownership>,
}

impl Partition {
    /// Tells whoever waits for it that it is over. Only the first cause counts.
    pub(super) fn end(&self, cause: Error) {
        self.opened.set(Err(cause.clone())).ok();
        self.inbox.end(cause);
    }

    pub(super) fn report_gap(&self, gap: Option<Gap>) {
        let Some(gap) = gap else { return };
        tracing::warn!(stream = &*self.inbox.stream, "{gap}");
        if let Some(listener) = &self.settings.on_gap {
            listener(&self.inbox.stream, &gap);
        }
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::ClosedLocally, "the consumer was closed")
}
