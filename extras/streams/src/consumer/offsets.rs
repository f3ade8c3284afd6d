//! Storing the offsets that the application has marked.

use std::time::Duration;

use harewire_recovery::{Backoff, lock};
use tokio::time::{Instant, timeout};

use super::kept_start::KeptStart;
use super::partition::{Partition, Stored};
use crate::Error;
use crate::error::Result;

const STORE_EVERY: Duration = Duration::from_secs(5);
/// How many offsets a filter must pass over before that alone is stored by time. Each store takes
/// up an offset itself, so without a minimum an idle consumer would never stop storing.
const MIN_FILTERED: u64 = 1000;

impl Partition {
    /// Stores what was marked since the last time, or that `min_filtered` offsets were filtered
    /// out. It waits for a recovery to finish, after which the stream may have been replaced, or
    /// another member may have the partition.
    pub(super) async fn store(&self, min_filtered: u64) -> Result<()> {
        let (Some(name), inbox) = (&self.settings.name, &self.inbox) else { return Ok(()) };
        if lock(&inbox.state).was_deleted {
            return Ok(());
        }
        let (deadline, mut backoff) = (Instant::now() + self.cluster.timeout, Backoff::new());
        loop {
            let mut stored = self.stored.lock().await;
            let (processed, is_active, is_standby, is_over) = {
                let state = lock(&inbox.state);
                let is_standby = state.credit.is_some() && !state.is_active;
                let is_over = state.has_ended || state.was_handed_over;
                (inbox.progress.processed(), state.is_active, is_standby, is_over)
            };
            if is_active {
                return self.store_now(&mut stored, min_filtered).await;
            } else if processed <= stored.processed {
                return Ok(());
            }
            drop(stored);
            // The member that took over may be past our marks.
            if is_standby
                && self.cluster.stored_offset(name, self.stream()).await? >= Some(processed - 1)
            {
                return Ok(());
            }
            if is_over || Instant::now() >= deadline {
                let mut stored = self.stored.lock().await;
                if lock(&inbox.state).is_active {
                    continue;
                }
                if is_over || is_standby {
                    // Another member will repeat them, which is reported only once.
                    stored.processed = processed.max(stored.processed);
                }
                let message = format!(
                    "its marks up to offset {} were not stored, as it is no longer being read",
                    processed - 1
                );
                return Err(Error::unavailable(message).about(self.stream()));
            }
            backoff.wait().await;
        }
    }

    /// Stores the marks. The kept start follows them, since retention drops a stored offset.
    pub(super) async fn store_now(&self, stored: &mut Stored, min_filtered: u64) -> Result<()> {
        let (Some(name), stream) = (&self.settings.name, self.stream()) else { return Ok(()) };
        let processed = self.inbox.progress.processed();
        let (is_new, due) = (processed > stored.processed, processed.max(self.inbox.filtered_to()));
        if !is_new && (due == processed || due < stored.kept_start.saturating_add(min_filtered)) {
            return Ok(());
        }
        let (side_name, start) = (KeptStart::name(name), KeptStart::Offset(due).encode());
        let keep = self.cluster.retry(|| self.cluster.store_once(&side_name, stream, start, None));
        let store = async {
            let store = self.cluster.store_offset(name, stream, processed.saturating_sub(1));
            if is_new { store.await } else { Ok(()) }
        };
        tokio::try_join!(keep, store).map_err(|error| error.about(stream))?;
        *stored = Stored { processed: processed.max(stored.processed), kept_start: due };
        Ok(())
    }

    /// Stores when a time has passed or a count is reached. It never returns.
    pub(super) async fn keep_storing(&self) -> Error {
        let interval = self.settings.store_every.unwrap_or(STORE_EVERY);
        while self.settings.name.is_some() {
            timeout(interval, self.inbox.progress.count_reached.notified()).await.ok();
            let is_active = lock(&self.inbox.state).is_active;
            if is_active && let Err(error) = self.store(MIN_FILTERED).await {
                tracing::warn!(%error, "an offset was not stored, and will be tried again");
            }
        }
        std::future::pending().await
    }
}
