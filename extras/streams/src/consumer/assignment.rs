//! Keeping one partition subscribed, on whichever member of its stream answers.

use harewire_codec::stream::{CreditWindow, OffsetSpec, command};
use harewire_recovery::{lock, sleep_until};
use tokio::sync::SetOnce;

use super::gap::Gap;
use super::group_start::GroupStart;
use super::inbox::Subscription;
use super::partition::{Partition, closed};
use super::position::Position;
use super::vacancy::Vacancy;
use crate::cluster::Placement;
use crate::error::Result;
use crate::identity::Witness;
use crate::recovery::Recovery;
use crate::shared_connection::{Lease, Role, decline};
use crate::{Address, Error, ErrorKind, PartitionState, Start, StreamStats};

/// The controller's work for one partition. Each goes at its own pace.
pub(super) struct Assignment<'c> {
    partition: &'c Partition,
    recovery: Recovery,
    placement: Placement,
    lease: Option<Lease>,
    /// Whether the next lease is on a connection of its own.
    is_isolated: bool,
    /// The start that the group has agreed on.
    group_start: Option<GroupStart>,
    /// Whether the consumer was opened with no offset to resume from, though it asked for one.
    lacks_offset: bool,
    witness: Witness,
    vacancy: Option<Vacancy>,
}

impl<'c> Assignment<'c> {
    pub(super) fn new(partition: &'c Partition) -> Self {
        let Partition { cluster, settings, inbox, .. } = partition;
        let recovery = Recovery::new(cluster, inbox.stream.clone(), settings.listener.clone());
        let (placement, lease, group_start, witness) = Default::default();
        let (is_isolated, lacks_offset, vacancy) = (false, false, Vacancy::new(partition));
        Self {
            partition,
            recovery,
            placement,
            lease,
            is_isolated,
            group_start,
            lacks_offset,
            witness,
            vacancy,
        }
    }

    /// Runs until `stop` is set, and says whether the last marks were stored.
    pub(super) async fn run(mut self, stop: &SetOnce<()>) -> Result<()> {
        let partition @ Partition { cluster, settings, inbox, .. } = self.partition;
        // The partition is served while it closes, so that a recovery or a handover can finish.
        let mut close = std::pin::pin!(async {
            stop.wait().await;
            let left = partition.leave().await;
            if settings.stores() { partition.store().await.and(left) } else { left }
        });
        let (cause, result) = tokio::select! {
            cause = self.keep_subscribed() => (cause, None),
            never = partition.keep_storing() => (never, None),
            result = &mut close => (closed().about(&inbox.stream), Some(result)),
        };
        self.recovery.report(&PartitionState::Ended { cause: cause.clone() });
        partition.end(cause);
        if let Some(lease) = self.detach() {
            lease.release(cluster.timeout).await;
        }
        match result {
            Some(result) => result,
            None => close.await,
        }
    }

    async fn keep_subscribed(&mut self) -> Error {
        loop {
            let served = self.serve().await;
            let was_shared = self.detach().is_some() && !self.is_isolated;
            if self.partition.settings.is_group {
                self.partition.lose().await;
            }
            // A frame that cannot be read ends the connection, whichever partition it was for.
            // Alone on another, only that partition meets it again.
            self.is_isolated = was_shared && served.as_ref().is_err_and(Error::is_bad_frame);
            let served = if self.is_isolated { served.map_err(Error::unavailable) } else { served };
            if let Err(error) = served
                && let Err(cause) = self.recovery.handle_failure(error).await
            {
                return cause;
            }
        }
    }

    /// Takes the lease out of use, with no update left unanswered.
    fn detach(&mut self) -> Option<Lease> {
        let lease = self.lease.take()?;
        lease.stop_events();
        self.vacancy.iter_mut().for_each(Vacancy::forget);
        let mut state = lock(&self.partition.inbox.state);
        (state.subscription, state.is_active) = (None, false);
        // In a group, another member may be reading by now.
        state.revoke();
        state.updates.drain(..).for_each(|update| decline(lease.connection(), update));
        Some(lease)
    }

    /// Subscribes on some member and stays until that fails, or has to be done over.
    async fn serve(&mut self) -> Result<()> {
        let (cluster, inbox) = (&self.partition.cluster, &self.partition.inbox);
        cluster.locate(&inbox.stream, &mut self.placement).await?;
        let Placement { leader, replicas, is_stale } = &self.placement;
        let members: Vec<_> = leader.iter().chain(replicas).collect();
        // The leader comes first, and each failure moves on to the next member.
        let index = self.recovery.failures().checked_rem(members.len());
        let node = members[index.ok_or_else(|| Error::unavailable("it has no member"))?].clone();
        let is_leader = !is_stale && leader.as_ref() == Some(&node);

        let lease =
            cluster.lease(Role::Consume, &node, &inbox.stream, inbox.clone(), self.is_isolated);
        self.lease = Some(lease.await?);
        let stats = self.stats().await?;
        self.find_position(stats, is_leader).await?;
        if let Some(stats) = stats {
            self.probe(stats).await?;
            if self.partition.settings.is_group {
                self.agree_on_start(stats).await?;
            } else {
                let gap = lock(&inbox.state).position.as_mut().and_then(|at| at.find_gap(stats));
                self.partition.report_gap(gap);
            }
        }
        self.subscribe().await?;
        let state = match self.partition.settings.is_group {
            true => PartitionState::Standby { node: node.clone() },
            false => PartitionState::Active { node: node.clone() },
        };
        if !self.recovery.is_opening() {
            inbox.tally.handle_recovered();
        }
        self.recovery.handle_attached(&state);
        self.partition.opened.set(Ok(())).ok();

        loop {
            tokio::select! {
                () = inbox.attention.notified() => {}
                error = self.lease().broken() => return Err(error),
                () = sleep_until(self.vacancy.as_ref().and_then(Vacancy::deadline)) => {
                    if let (Some(vacancy), Some(lease)) = (&mut self.vacancy, &self.lease)
                        && vacancy.is_unfilled(self.partition, lease).await?
                        && lock(&inbox.state).updates.is_empty()
                    {
                        tracing::warn!(stream = &*inbox.stream, "nobody took over; joining again");
                        return Ok(());
                    }
                }
            }
            while let Some(update) = { lock(&inbox.state).updates.front().copied() } {
                self.answer(update, &node).await?;
            }
            if lock(&inbox.state).must_resubscribe {
                return Ok(());
            }
        }
    }

    fn lease(&self) -> &Lease {
        self.lease.as_ref().expect("a lease is taken first")
    }

    /// `None` if the broker is too old to have them.
    async fn stats(&self) -> Result<Option<StreamStats>> {
        match self.lease().stats(&self.partition.inbox.stream).await? {
            // Groups came with the same release, and an older broker would ignore the request.
            None if self.partition.settings.is_group => {
                Err(Error::new(ErrorKind::Unsupported, "groups need RabbitMQ 3.11"))
            }
            stats => Ok(stats),
        }
    }

    /// Fixes the start the first time, and later checks that the member has what was read.
    async fn find_position(&mut self, stats: Option<StreamStats>, is_leader: bool) -> Result<()> {
        let partition @ Partition { settings, inbox, source, .. } = self.partition;
        if let Some(position) = &mut lock(&inbox.state).position {
            return stats.map_or(Ok(()), |stats| position.handle_stats(stats, is_leader));
        }
        // This may have to wait for a commit, so it comes before the application is asked.
        let mut position = Position::new(&source.start, stats)?;
        let resumes = settings.is_group || matches!(source.start, Start::Stored { .. });
        let mut stored = None;
        if resumes || settings.on_assigned.is_some() {
            stored = partition.stored_offset(self.lease()).await?;
        }
        let chosen = if settings.is_group { None } else { partition.take_on(stored).await? };
        match (chosen, stored) {
            (Some(start), _) => {
                // The hook is not asked twice: with no committed end, the broker's own idea serves.
                position = Position::resuming(&start, stored, stats)
                    .or_else(|_| Position::resuming(&start, stored, None))?;
            }
            (None, Some(offset)) if resumes => position.handle_stored(offset),
            (None, _) => self.lacks_offset = resumes,
        }
        lock(&inbox.state).position = Some(position);
        if let Some(stats) = stats.filter(|_| !settings.is_group) {
            self.report_lack_of_offset(stats);
        }
        Ok(())
    }

    fn report_lack_of_offset(&mut self, stats: StreamStats) {
        let is_lacking = std::mem::take(&mut self.lacks_offset);
        let first_kept = stats.first_chunk_id.filter(|&first| is_lacking && first > 0);
        self.partition.report_gap(first_kept.map(|first_kept| Gap::NoStoredOffset { first_kept }));
    }

    /// Takes the group's start, or gives it ours. This is done on each subscription, because a
    /// failover can lose what was stored just before it.
    ///
    /// Two members may both find none. Each looked at the stream's end before it asked, and so
    /// before the other had opened, which makes either's start early enough for both.
    async fn agree_on_start(&mut self, stats: StreamStats) -> Result<()> {
        let partition @ Partition { cluster, settings, inbox, source, .. } = self.partition;
        let Some(mut position) = lock(&inbox.state).position.clone() else { return Ok(()) };
        let name = GroupStart::name(settings.name.as_deref().unwrap_or_default());
        let mut agreed = partition.stored_under(&name, self.lease()).await?;
        let own =
            self.group_start.unwrap_or_else(|| position.for_group(stats, self.witness.anchor()));
        if agreed.is_none() {
            match cluster.store_once(&name, &inbox.stream, own.encode(), |_| true).await {
                Ok(stored) => agreed = Some(stored),
                // Older brokers let only writers store. Such a group can still read everything.
                Err(error) if source.start.is_fixed() => tracing::warn!(%error, "no start stored"),
                Err(error) => return Err(error),
            }
            self.report_lack_of_offset(stats);
        }
        if self.group_start.is_none() {
            let start = agreed.and_then(GroupStart::decode).unwrap_or(own);
            if !matches!(source.start, Start::Offset(_)) {
                position.handle_group_start(start);
            }
            let mut state = lock(&inbox.state);
            (state.position, state.group_origin) = (Some(position.clone()), Some(position));
            self.group_start = Some(start);
        }
        Ok(())
    }

    /// Checks that the stream is still the same, where the subscription itself might not show it.
    async fn probe(&mut self, stats: StreamStats) -> Result<()> {
        let Partition { cluster, settings, inbox, .. } = self.partition;
        let is_plain = !settings.is_group && settings.filter.is_none();
        if is_plain && lock(&inbox.state).position.as_ref().is_some_and(Position::expects_a_chunk) {
            return Ok(());
        }
        let Some(start) = self.witness.begin(stats) else { return Ok(()) };
        let lease = self.lease();
        lock(&inbox.state).probed = None;
        lease.probe(&inbox.stream, start, cluster.timeout).await?;
        let state = &mut *lock(&inbox.state);
        if self.witness.handle_probe(state.probed, stats)?
            && let Some(position) = &mut state.position
        {
            position.handle_verified();
        }
        Ok(())
    }

    async fn subscribe(&self) -> Result<()> {
        let (settings, inbox, lease) =
            (&self.partition.settings, &self.partition.inbox, self.lease());
        let (properties, window) =
            (settings.properties(&self.partition.source)?, CreditWindow::new(settings.credit));
        let credit = window.initial();
        // A failover can lose an offset that was stored just before it. A group asks on stepping up.
        if !settings.is_group
            && let Ok(mut stored) = inbox.stored.try_lock()
        {
            *stored = 0;
        }
        let start = {
            let mut state = lock(&inbox.state);
            state.discard();
            (state.must_resubscribe, state.is_active) = (false, !settings.is_group);
            let (connection, id) = (lease.connection().clone(), lease.id);
            state.subscription = Some(Subscription { connection, id, window });
            state.position.as_mut().map_or(OffsetSpec::First, Position::begin)
        };
        let request = command::Subscribe::new(lease.id, &*inbox.stream, start, credit);
        lease.call(request.with_properties(properties.view())).await.map(drop)
    }

    /// Takes the partition over in a group, or gives it up. The broker is answered in any case.
    async fn answer(&mut self, update: command::ConsumerUpdate, node: &Address) -> Result<()> {
        let start = match update.active {
            true => self.step_up().await,
            false => self.step_down().await.map(|()| OffsetSpec::None),
        };
        let answer = update.respond(start.clone().unwrap_or_default());
        self.lease().connection().try_send(answer)?;
        lock(&self.partition.inbox.state).updates.pop_front();
        start?;
        self.recovery.report(&match update.active {
            true => PartitionState::Active { node: node.clone() },
            false => PartitionState::Standby { node: node.clone() },
        });
        Ok(())
    }

    async fn step_up(&mut self) -> Result<OffsetSpec> {
        if let (Some(vacancy), Some(lease)) = (&mut self.vacancy, &self.lease) {
            vacancy.fill(self.partition, lease).await?;
        }
        self.partition.step_up(self.lease()).await
    }

    async fn step_down(&mut self) -> Result<()> {
        // The broker says it again for each member that comes or goes meanwhile.
        if !lock(&self.partition.inbox.state).is_active {
            return Ok(());
        }
        self.partition.step_down(self.lease()).await;
        match (&mut self.vacancy, &self.lease) {
            (Some(vacancy), Some(lease)) => vacancy.post(self.partition, lease),
            _ => Ok(()),
        }
    }
}
