//! Taking a partition over in a group, and giving it up.

use std::time::Duration;

use harewire_codec::stream::OffsetSpec;

use super::partition::Partition;
use super::position::Position;
use super::record::Tenure;
use crate::error::Result;
use crate::link::Lease;
use crate::sync::lock;

/// A broker ends the connection if an update goes unanswered for twice this.
const LONGEST_HANDOVER: Duration = Duration::from_secs(30);

impl Partition {
    /// Gives the start to answer the broker with.
    pub(super) async fn step_up(&self, lease: &Lease) -> Result<OffsetSpec> {
        let (inbox, offset) = (&self.inbox, self.stored_offset(lease).await?);
        // Our own older marks must not take the group back.
        *inbox.stored.lock().await = offset.map_or(0, |offset| offset.saturating_add(1));
        let mut state = lock(&inbox.state);
        state.discard();
        (state.is_active, state.orphaned) = (true, 0);
        Ok(state.position.as_mut().map_or(OffsetSpec::First, |position| {
            offset.into_iter().for_each(|offset| position.handle_stored(offset));
            position.begin()
        }))
    }

    /// Stores the marks, and goes back to `origin` for the next turn.
    pub(super) async fn step_down(&self, origin: Option<Position>) -> OffsetSpec {
        let inbox = &self.inbox;
        let (may_store, processed) = {
            let mut state = lock(&inbox.state);
            let may_store = state.may_store();
            state.revoke();
            state.position = origin;
            (may_store, state.processed())
        };
        // The next owner starts only after our answer, and from what is stored by then.
        let store = async {
            let mut stored = inbox.stored.lock().await;
            self.store_up_to(processed, &mut stored).await
        };
        let limit = self.cluster.timeout.min(LONGEST_HANDOVER);
        let is_stored = may_store && matches!(tokio::time::timeout(limit, store).await, Ok(Ok(())));
        if may_store && !is_stored {
            tracing::warn!(stream = &*inbox.stream, "handing over without storing the offset");
        }
        // Only now, so that a close in the meantime sees the marks and waits.
        let mut state = lock(&inbox.state);
        state.tenure = Tenure::new(&inbox.stream);
        state.orphaned = if is_stored { 0 } else { processed };
        OffsetSpec::None
    }
}
