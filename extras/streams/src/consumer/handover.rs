//! Acquiring and releasing a partition.

use std::{mem, time::Duration};

use harewire_recovery::lock;
use tokio::time::{Instant, sleep, timeout};

use super::hooks::{self, Assigned, Revoked};
use super::partition::{Ownership, Partition, Stored};
use super::position::Position;
use super::progress::Assignment;
use super::resume::Resume;
use crate::error::Result;
use crate::node::Node;
use crate::{Error, Start};

/// A broker ends the connection if an update goes unanswered for a minute. These two leave room.
pub(super) const MAX_HANDOVER: Duration = Duration::from_secs(40);
const MAX_STORE: Duration = Duration::from_secs(15);
/// Marks are too frequent to wake a task, so a handover looks for them this often.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

impl Partition {
    /// Sets the position: once outside a group, and in a group for each assignment.
    pub(super) async fn acquire(&self, resume: &Resume<'_>, own: &Position) -> Result<()> {
        let (inbox, settings) = (&self.inbox, &self.settings);
        let stored_offset = resume.stored_offset().await?;
        let mut position = resume.resume(stored_offset, own).await?;
        let ownership = &mut *self.ownership.lock().await;
        // An earlier attempt may have failed after the hook.
        self.log_failure(self.release(ownership, true).await);
        let mut chosen = None;
        if let Some(hook) = settings.on_assigned.as_ref().filter(|_| !ownership.is_leaving) {
            let assigned = Assigned { stream: self.stream().into(), stored_offset };
            let deadline = Instant::now() + settings.handover_timeout;
            chosen =
                hooks::call("on_assigned", hook, assigned, deadline).await?.map_err(|why| {
                    Error::unavailable(format_args!("its on_assigned hook failed: {why}"))
                })?;
        }
        ownership.is_assigned = !ownership.is_leaving;
        chosen.take_if(|start| matches!(start, Start::Stored { .. }) && stored_offset.is_some());
        if let Some(start) = &chosen {
            position = resume.resolve(start).await?;
            inbox.progress.forget_marks_to(u64::MAX);
        }

        // Our older marks must not move the group's offset back, unless the application chose a
        // start.
        let processed = stored_offset.filter(|_| chosen.is_none()).map(|it| it.saturating_add(1));
        *self.stored.lock().await = Stored { processed: processed.unwrap_or(0), kept_start: 0 };
        let state = &mut *lock(&inbox.state);
        // A member that lost only its connection goes on after what it has yielded.
        if chosen.is_some() || state.position.as_ref().is_none_or(|it| it.floor < position.floor) {
            position.is_oldest &= !settings.is_group || chosen.is_some();
            (state.position, state.unfinished) = (Some(position), 0);
        }
        if settings.is_group && !ownership.is_leaving {
            state.assignment = Some(Assignment::new(state.unfinished));
        }
        Ok(())
    }

    /// Waits for the records that the application holds, and stores its marks. The next member
    /// starts only after our answer, and from what is stored by then.
    pub(super) async fn step_down(&self, node: &Node) {
        let (inbox, ownership) = (&self.inbox, &mut *self.ownership.lock().await);
        self.log_failure(self.release(ownership, false).await);
        if node.is_usable() {
            let store = async {
                let mut stored = self.stored.lock().await;
                self.store_now(&mut stored, 1).await?;
                // They must not undo an offset that somebody sets before our next assignment.
                inbox.progress.forget_marks_to(stored.processed);
                Ok(())
            };
            let stored = timeout(self.cluster.timeout.min(MAX_STORE), store).await;
            let late =
                || Err(Error::unavailable("it was handed over before its marks were stored"));
            self.log_failure(stored.unwrap_or_else(|_| late()));
        }
        let mut state = lock(&inbox.state);
        state.was_handed_over = true;
        state.rewind();
    }

    /// Releases a group's partition whose subscription has gone.
    pub(super) async fn handle_lost(&self) {
        self.log_failure(self.release(&mut *self.ownership.lock().await, true).await);
    }

    /// Releases the partition for good. Its marks can still be stored.
    pub(super) async fn leave(&self) -> Result<()> {
        let ownership = &mut *self.ownership.lock().await;
        ownership.is_leaving = true;
        let is_lost = lock(&self.inbox.state).has_ended;
        self.release(ownership, is_lost).await.map_err(|error| error.about(self.stream()))
    }

    /// Stops yielding, and lets the application finish the records that it has.
    async fn release(&self, ownership: &mut Ownership, is_lost: bool) -> Result<()> {
        let (inbox, settings) = (&self.inbox, &self.settings);
        let unfinished = lock(&inbox.state).revoke();
        let has_hooks = settings.on_assigned.is_some() || settings.on_revoked.is_some();
        // After a loss nobody is waiting for our marks, and only the hooks need the work done.
        if !mem::take(&mut ownership.is_assigned) || is_lost && !has_hooks {
            return Ok(());
        }
        let (begun, limit) = (Instant::now(), settings.handover_timeout);
        let is_settled = || inbox.progress.is_settled(unfinished);
        let mut called = Ok(());
        if let Some(hook) = &settings.on_revoked {
            // An application that gathers records finishes them only in the hook. Once it polls
            // again, it has added the last one to its batch.
            let polls = inbox.wake_reader();
            let is_between = || ownership.is_leaving || is_settled() || inbox.polls() > polls;
            wait_for(is_between, begun + limit / 2).await;
            let revoked = Revoked { stream: self.stream().into(), is_lost };
            called = hooks::call("on_revoked", hook, revoked, begun + limit).await;
        }
        if !wait_for(is_settled, begun + limit).await {
            tracing::warn!(stream = self.stream(), "abandoning records that are not finished");
        }
        // The hooks tell the application that the partition has gone, so it may have discarded the
        // records that it had. Going on after them would lose those.
        if is_lost && settings.is_group {
            lock(&inbox.state).rewind();
        }
        called
    }

    fn log_failure(&self, result: Result<()>) {
        if let Err(error) = result {
            tracing::warn!(stream = self.stream(), %error, "a handover was not orderly");
        }
    }
}

/// Returns whether the condition came to hold in time.
async fn wait_for(condition: impl Fn() -> bool, deadline: Instant) -> bool {
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        sleep(POLL_INTERVAL).await;
    }
    true
}
