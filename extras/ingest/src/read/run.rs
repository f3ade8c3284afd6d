//! What the consumers of one run share.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use tokio::sync::watch;

use super::outcome::{Notice, Summary};
use crate::topology::Topology;

pub(super) type Report = Box<dyn Fn(&Notice) + Send + Sync>;

pub(super) struct Run {
    pub(super) topology: Topology,
    report: Report,
    is_stopping: watch::Sender<bool>,
    /// The rows that no consumer has claimed, if there is a limit. Once it is 0, it stays 0.
    unclaimed: Option<AtomicU64>,
    is_watching_ids: AtomicBool,
    summary: Mutex<Summary>,
}

impl Run {
    pub(super) fn new(topology: Topology, max_rows: Option<u64>, report: Report) -> Self {
        Self {
            is_watching_ids: topology.is_hashed().into(),
            topology,
            report,
            is_stopping: watch::Sender::new(max_rows == Some(0)),
            unclaimed: max_rows.map(AtomicU64::new),
            summary: Mutex::default(),
        }
    }

    pub(super) fn stop(&self) {
        self.is_stopping.send_replace(true);
    }

    pub(super) async fn stopped(&self) {
        self.is_stopping.subscribe().wait_for(|&is_stopping| is_stopping).await.ok();
    }

    pub(super) fn is_stopping(&self) -> bool {
        *self.is_stopping.borrow()
    }

    /// Claims up to `rows` for a batch. Gives how many it got, and whether any are left.
    #[inline]
    pub(super) fn claim(&self, rows: usize) -> (usize, bool) {
        let Some(unclaimed) = &self.unclaimed else { return (rows, true) };
        let take = |left: u64| Some(left.saturating_sub(rows as u64));
        let before = unclaimed.fetch_update(Relaxed, Relaxed, take).unwrap_or_default();
        if before > rows as u64 {
            return (rows, true);
        }
        self.stop();
        (before as usize, false)
    }

    /// Gives back a claim on rows that will not be written, unless the limit has ended the run.
    pub(super) fn release(&self, rows: usize) -> bool {
        let give = |left| (left > 0).then(|| left + rows as u64);
        self.unclaimed.as_ref().is_none_or(|left| left.fetch_update(Relaxed, Relaxed, give).is_ok())
    }

    /// Gives the notice of a missing id, the first time that `has_id` says no.
    #[inline]
    pub(super) fn watch_id(&self, has_id: impl FnOnce() -> bool) {
        let is_watching = &self.is_watching_ids;
        if is_watching.load(Relaxed) && !has_id() && is_watching.swap(false, Relaxed) {
            self.notify(&Notice::MissingMessageId);
        }
    }

    pub(super) fn notify(&self, notice: &Notice) {
        let table = &self.topology.settings.table;
        match notice {
            Notice::Recovered => tracing::info!(table, "{notice}"),
            _ => tracing::warn!(table, "{notice}"),
        }
        (self.report)(notice);
    }

    pub(super) fn count(&self, add: impl FnOnce(&mut Summary)) {
        add(&mut self.summary.lock().unwrap_or_else(PoisonError::into_inner));
    }

    pub(super) fn summary(&self) -> Summary {
        *self.summary.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
