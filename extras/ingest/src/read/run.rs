//! What the consumers of one run share.

use std::error::Error as StdError;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};

use tokio::sync::watch;

use crate::outcome::{Notice, Report};
use crate::topology::Topology;

type Judge = Box<dyn Fn(&(dyn StdError + Send + Sync + 'static)) -> bool + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Reading,
    /// Every row up to the limit has been claimed.
    Full,
    Stopping,
}

pub(super) struct Run {
    pub(super) topology: Arc<Topology>,
    pub(super) shards: usize,
    pub(super) report: Report,
    pub(super) ends_when_empty: bool,
    /// Says whether a sink's error is the fault of the rows, and not of the sink.
    pub(super) blames_rows: Option<Judge>,
    pub(super) keeps_origins: bool,
    /// The rows that no consumer has claimed, if there is a limit. Once it is 0, it stays 0.
    pub(super) unclaimed: Option<AtomicU64>,
    stage: watch::Sender<Stage>,
    missing_id: Once,
}

impl Run {
    pub(super) fn new(topology: Topology, shards: usize) -> Self {
        Self {
            topology: Arc::new(topology),
            shards,
            report: Box::new(|_| {}),
            ends_when_empty: false,
            blames_rows: None,
            keeps_origins: true,
            unclaimed: None,
            stage: watch::Sender::new(Stage::Reading),
            missing_id: Once::new(),
        }
    }

    pub(super) fn advance(&self, to: Stage) {
        self.stage.send_modify(|stage| *stage = to.max(*stage));
    }

    pub(super) async fn reached(&self, wanted: Stage) {
        self.stage.subscribe().wait_for(|&stage| stage >= wanted).await.ok();
    }

    pub(super) fn is_stopping(&self) -> bool {
        *self.stage.borrow() == Stage::Stopping
    }

    /// Claims up to `rows` for a batch. Returns how many it got, and whether any are left.
    #[inline]
    pub(super) fn claim(&self, rows: usize) -> (usize, bool) {
        let Some(unclaimed) = &self.unclaimed else { return (rows, true) };
        let take = |left: u64| Some(left.saturating_sub(rows as u64));
        let before = unclaimed.fetch_update(Relaxed, Relaxed, take).unwrap_or_default();
        if before > rows as u64 {
            return (rows, true);
        }
        self.advance(Stage::Full);
        (before as usize, false)
    }

    /// Releases a claim on rows that will not be written. Returns `false` if the limit has been reached.
    pub(super) fn release(&self, rows: usize) -> bool {
        let give = |left| (left > 0).then(|| left + rows as u64);
        self.unclaimed.as_ref().is_none_or(|left| left.fetch_update(Relaxed, Relaxed, give).is_ok())
    }

    /// Reports a missing id, the first time that `has_id` returns `false`.
    #[inline]
    pub(super) fn watch_id(&self, has_id: impl FnOnce() -> bool) {
        if self.topology.is_hashed() && !self.missing_id.is_completed() && !has_id() {
            self.missing_id.call_once_force(|_| self.notify(&Notice::MissingMessageId));
        }
    }

    pub(super) fn notify(&self, notice: &Notice) {
        notice.report(&self.topology.settings.table, &self.report);
    }
}
