//! Storing the offsets that the application has marked.

use harewire_codec::stream::ResponseCode;
use harewire_recovery::{Backoff, lock, sleep_until};
use tokio::time::Instant;

use super::partition::Partition;
use crate::Error;
use crate::error::{Result, none_if_refused};
use crate::queries::offset_query;
use crate::shared_connection::Lease;

impl Partition {
    /// Asks the node that the partition is about to be read from.
    pub(super) async fn stored_offset(&self, lease: &Lease) -> Result<Option<u64>> {
        let Some(name) = &self.settings.name else { return Ok(None) };
        self.stored_under(name, lease).await
    }

    pub(super) async fn stored_under(&self, name: &str, lease: &Lease) -> Result<Option<u64>> {
        let response = lease.call(offset_query(name, &self.inbox.stream)).await;
        let response = none_if_refused(ResponseCode::NO_OFFSET, &self.inbox.stream, response)?;
        Ok(response.map(|response| response.view().offset))
    }

    /// Stores what was marked since the last time. It waits out a recovery, after which the stream
    /// may turn out to be another one, or the partition another member's.
    pub(super) async fn store(&self) -> Result<()> {
        let (Some(name), inbox) = (&self.settings.name, &self.inbox) else { return Ok(()) };
        if lock(&inbox.state).was_deleted {
            return Ok(());
        }
        let (deadline, mut backoff) = (Instant::now() + self.cluster.timeout, Backoff::new());
        loop {
            let mut stored = inbox.stored.lock().await;
            let (processed, may_store, is_standby, is_over) = {
                let state = lock(&inbox.state);
                let is_standby = state.subscription.is_some() && !state.is_active;
                let is_over = state.has_ended || state.was_handed_over;
                (inbox.tally.processed(), state.may_store(), is_standby, is_over)
            };
            if may_store || processed <= *stored {
                return self.store_up_to(processed, &mut stored).await;
            }
            drop(stored);
            // The member that took over may be past our marks.
            if is_standby
                && self.cluster.stored_offset(name, &inbox.stream).await? >= Some(processed - 1)
            {
                return Ok(());
            }
            if is_over || Instant::now() >= deadline {
                let mut stored = inbox.stored.lock().await;
                if lock(&inbox.state).may_store() {
                    continue;
                }
                if is_over || is_standby {
                    // They are somebody else's to repeat, which is worth saying only once.
                    *stored = processed.max(*stored);
                }
                let message = format!(
                    "its marks up to offset {} were not stored, as it is no longer being read",
                    processed - 1
                );
                return Err(Error::unavailable(message).about(&inbox.stream));
            }
            backoff.wait().await;
        }
    }

    pub(super) async fn store_up_to(&self, processed: u64, stored: &mut u64) -> Result<()> {
        if let Some(name) = &self.settings.name
            && processed > *stored
        {
            self.cluster.store_offset(name, &self.inbox.stream, processed - 1).await?;
            *stored = processed;
        }
        Ok(())
    }

    /// Stores when a time has passed or a count is reached. It never returns.
    pub(super) async fn keep_storing(&self) -> Error {
        let (settings, tally) = (&self.settings, &self.inbox.tally);
        loop {
            tokio::select! {
                () = sleep_until(settings.store_every.map(|interval| Instant::now() + interval)) => {}
                () = tally.count_reached.notified() => {}
            }
            let processed = tally.processed();
            if let Some(count) = settings.store_after.filter(|_| processed > 0) {
                tally.set_due(processed.saturating_add(count));
            }
            let may_store = lock(&self.inbox.state).may_store();
            if may_store && let Err(error) = self.store().await {
                tracing::warn!(%error, "an offset was not stored, and will be tried again");
            }
        }
    }
}
