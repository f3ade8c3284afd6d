//! Taking a partition on, and giving it up.

use std::{mem, sync::Arc, time::Duration};

use harewire_codec::stream::OffsetSpec;
use harewire_recovery::lock;
use tokio::time::{Instant, sleep, timeout};

use super::hooks::{self, Assigned, Revoked};
use super::partition::Partition;
use super::position::Position;
use crate::error::Result;
use crate::shared_connection::Lease;
use crate::{Error, Start};

/// A broker ends the connection if an update goes unanswered for a minute. These two leave room.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(40);
const LONGEST_STORE: Duration = Duration::from_secs(15);
/// Marks are too frequent to wake anybody, so a handover looks for them this often.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// What the application has been told of a partition.
#[derive(Default)]
pub(super) struct Ownership {
    /// Whether the partition was taken on, and has not been given up since.
    is_assigned: bool,
    /// The consumer is closing, and takes nothing on.
    is_leaving: bool,
}

impl Partition {
    /// Takes on a partition outside a group, and gives the start that the application chose.
    pub(super) async fn take_on(&self, stored_offset: Option<u64>) -> Result<Option<Start>> {
        self.assign(&mut *self.ownership.lock().await, stored_offset).await
    }

    /// Takes the partition over in a group, and gives the start to answer the broker with.
    pub(super) async fn step_up(&self, lease: &Lease) -> Result<OffsetSpec> {
        let inbox = &self.inbox;
        let (offset, stats) = (self.stored_offset(lease).await?, lease.stats(&inbox.stream).await?);
        let ownership = &mut *self.ownership.lock().await;
        // A broker may activate a member again without having told it to stop.
        self.warn_of(self.wind_down(ownership, true).await);
        let chosen = self.assign(ownership, offset).await?;
        // The broker works out a relative start when it gets the answer, which is soon enough.
        let chosen = chosen.map(|start| Position::resuming(&start, offset, None)).transpose()?;

        // Our own older marks must not take the group back, unless the application does.
        let stored = offset.filter(|_| chosen.is_none());
        *inbox.stored.lock().await = stored.map_or(0, |offset| offset.saturating_add(1));
        let mut state = lock(&inbox.state);
        if chosen.is_some() {
            inbox.tally.forget_marks_to(u64::MAX);
            (state.position, state.unfinished) = (chosen, 0);
        }
        if !ownership.is_leaving {
            state.tenure = Some(Arc::default());
        }
        (state.is_active, state.was_handed_over, state.is_counting) = (true, false, false);
        let Some(position) = &mut state.position else { return Ok(OffsetSpec::First) };
        stored.into_iter().for_each(|offset| position.handle_stored(offset));
        let (gap, start) = (stats.and_then(|stats| position.find_gap(stats)), position.begin());
        drop(state);
        self.report_gap(gap);
        Ok(start)
    }

    /// Waits for the work in hand, stores its marks, and goes back to the group's start.
    /// The next member starts only after our answer, and from what is stored by then.
    pub(super) async fn step_down(&self, lease: &Lease) {
        let (inbox, ownership) = (&self.inbox, &mut *self.ownership.lock().await);
        self.warn_of(self.wind_down(ownership, false).await);
        if lock(&inbox.state).may_store() && !lease.is_broken() {
            let store = async {
                let mut stored = inbox.stored.lock().await;
                self.store_up_to(inbox.tally.processed(), &mut stored).await?;
                // They must not undo an offset that somebody sets before our next tenure.
                inbox.tally.forget_marks_to(*stored);
                Ok(())
            };
            let stored = timeout(self.cluster.timeout.min(LONGEST_STORE), store).await;
            let late =
                || Err(Error::unavailable("it was handed over before its marks were stored"));
            self.warn_of(stored.unwrap_or_else(|_| late()));
        }
        let mut state = lock(&inbox.state);
        state.was_handed_over = true;
        state.rewind();
    }

    /// Gives up a group's partition whose subscription has gone.
    pub(super) async fn lose(&self) {
        self.warn_of(self.wind_down(&mut *self.ownership.lock().await, true).await);
    }

    /// Gives the partition up for good. Its marks can still be stored.
    pub(super) async fn leave(&self) -> Result<()> {
        let ownership = &mut *self.ownership.lock().await;
        ownership.is_leaving = true;
        let is_lost = lock(&self.inbox.state).has_ended;
        self.wind_down(ownership, is_lost).await.map_err(|error| error.about(&self.inbox.stream))
    }

    async fn assign(
        &self,
        ownership: &mut Ownership,
        stored_offset: Option<u64>,
    ) -> Result<Option<Start>> {
        let mut chosen = None;
        if let Some(hook) = self.settings.on_assigned.as_ref().filter(|_| !ownership.is_leaving) {
            let assigned = Assigned { stream: self.inbox.stream.to_string(), stored_offset };
            let deadline = Instant::now() + self.settings.handover_timeout;
            chosen =
                hooks::call("on_assigned", hook, assigned, deadline).await?.map_err(|why| {
                    Error::unavailable(format_args!("its on_assigned hook failed: {why}"))
                })?;
        }
        ownership.is_assigned = !ownership.is_leaving;
        Ok(chosen)
    }

    /// Yields no more, and lets the application finish with what it has.
    async fn wind_down(&self, ownership: &mut Ownership, is_lost: bool) -> Result<()> {
        let (inbox, settings) = (&self.inbox, &self.settings);
        let unfinished = lock(&inbox.state).revoke();
        let has_hooks = settings.on_assigned.is_some() || settings.on_revoked.is_some();
        // After a loss nobody is waiting for our marks, and only the hooks need the work done.
        if !mem::take(&mut ownership.is_assigned) || is_lost && !has_hooks {
            return Ok(());
        }
        let (begun, limit) = (Instant::now(), settings.handover_timeout);
        let mut called = Ok(());
        if let Some(hook) = &settings.on_revoked {
            // An application that gathers records finishes them only in the hook. Once it asks for
            // more, it has at least put the last one with the others.
            let visits = inbox.prompt();
            let is_between_records = || {
                ownership.is_leaving
                    || inbox.tally.is_settled(unfinished)
                    || inbox.visits() > visits
            };
            wait_for(is_between_records, begun + limit / 2).await;
            let revoked = Revoked { stream: inbox.stream.to_string(), is_lost };
            called = hooks::call("on_revoked", hook, revoked, begun + limit).await;
        }
        if !wait_for(|| inbox.tally.is_settled(unfinished), begun + limit).await {
            tracing::warn!(stream = &*inbox.stream, "giving up records that are not finished");
        }
        // The hooks tell the application that the partition has gone, so it may have discarded the
        // records that it had. Going on after them would lose those.
        if is_lost && settings.is_group {
            lock(&inbox.state).rewind();
        }
        called
    }

    fn warn_of(&self, result: Result<()>) {
        if let Err(error) = result {
            tracing::warn!(stream = &*self.inbox.stream, %error, "a handover was not orderly");
        }
    }
}

/// Says whether the condition came to hold in time.
async fn wait_for(condition: impl Fn() -> bool, deadline: Instant) -> bool {
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        sleep(POLL_INTERVAL).await;
    }
    true
}
