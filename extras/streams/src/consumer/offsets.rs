//! Storing the offsets that the application has marked.

use harewire_codec::stream::ResponseCode;
use tokio::time::Instant;

use super::partition::Partition;
use crate::Error;
use crate::error::{Result, unless};
use crate::link::Lease;
use crate::queries::offset_query;
use crate::sync::{Backoff, lock};

impl Partition {
    /// Asks the node that the partition is about to be read from.
    pub(super) async fn stored_offset(&self, lease: &Lease) -> Result<Option<u64>> {
        let (name, stream) = (self.settings.name.as_deref(), &*self.inbox.stream);
        let response = lease.call(offset_query(name.unwrap_or_default(), stream)).await;
        let response = unless(ResponseCode::NO_OFFSET, stream, response)?;
        Ok(response.map(|response| response.view().offset))
    }

    /// Stores what was marked since the last time. It waits out a recovery, after which the stream
    /// may turn out to be another one, or the partition another member's.
    pub(super) async fn store(&self) -> Result<()> {
        let Some(name) = &self.settings.name else { return Ok(()) };
        if lock(&self.inbox.state).has_ended {
            return Ok(());
        }
        let (deadline, mut backoff) = (Instant::now() + self.cluster.timeout, Backoff::default());
        loop {
            let mut stored = self.inbox.stored.lock().await;
            let (processed, may_store, is_standby, has_ended) = {
                let state = lock(&self.inbox.state);
                let is_standby = state.subscription.is_some() && !state.is_active;
                (state.processed(), state.may_store(), is_standby, state.has_ended)
            };
            if may_store || processed <= *stored {
                return self.store_up_to(processed, &mut stored).await;
            }
            if has_ended || Instant::now() >= deadline {
                if is_standby {
                    // They are another member's to repeat, which is worth saying only once.
                    *stored = processed;
                }
                let message = "its marks were not stored, as it is no longer being read";
                return Err(Error::unavailable(message).about(&self.inbox.stream));
            }
            drop(stored);
            // The member that took over may be past our marks.
            if is_standby
                && self.cluster.stored_offset(name, &self.inbox.stream).await?
                    >= Some(processed - 1)
            {
                return Ok(());
            }
            backoff.pause().await;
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

    pub(super) async fn store_periodically(&self) -> Error {
        let Some(interval) = self.settings.store_every else { return std::future::pending().await };
        loop {
            tokio::time::sleep(interval).await;
            let may_store = lock(&self.inbox.state).may_store();
            if may_store && let Err(error) = self.store().await {
                tracing::warn!(%error, "an offset was not stored, and will be tried again");
            }
        }
    }
}
