//! Keeping one partition subscribed, on whichever member of its stream answers.

use harewire_codec::stream::{CreditWindow, OffsetSpec, command};

use super::identity::Witness;
use super::inbox::Subscription;
use super::partition::{Partition, closed};
use super::position::Position;
use crate::cluster::Placement;
use crate::error::Result;
use crate::link::{Lease, Role, decline};
use crate::recovery::Recovery;
use crate::sync::{Latch, lock};
use crate::{Address, Error, ErrorKind, PartitionState, Start, StreamStats};

/// The controller's work for one partition. Each goes at its own pace.
pub(super) struct Assignment<'c> {
    partition: &'c Partition,
    recovery: Recovery,
    placement: Placement,
    lease: Option<Lease>,
    /// Whether the next lease is on a connection of its own.
    is_isolated: bool,
    /// The position that the start came to when the consumer was opened.
    origin: Option<Position>,
    witness: Witness,
}

impl<'c> Assignment<'c> {
    pub(super) fn new(partition: &'c Partition) -> Self {
        let Partition { cluster, settings, inbox, .. } = partition;
        let recovery = Recovery::new(cluster, inbox.stream.clone(), settings.listener.clone());
        let (placement, lease, origin, witness) = Default::default();
        Self { partition, recovery, placement, lease, is_isolated: false, origin, witness }
    }

    /// Runs until the partition ends or `stop` is set, and says whether its last marks were stored.
    pub(super) async fn run(mut self, stop: &Latch<()>) -> Result<()> {
        let partition @ Partition { cluster, settings, inbox, .. } = self.partition;
        let stores = settings.is_group || settings.store_every.is_some();
        // The partition is served until this is done, so a recovery or a handover can finish.
        let close = async {
            stop.wait().await;
            if stores { partition.store().await } else { Ok(()) }
        };
        let (cause, stored) = tokio::select! {
            cause = self.keep_subscribed() => (cause, None),
            never = partition.store_periodically() => (never, None),
            stored = close => (closed().about(&inbox.stream), Some(stored)),
        };
        let stored = match stored {
            Some(stored) => stored,
            None if stores && stop.get().is_some() => {
                let stored = *inbox.stored.lock().await;
                if lock(&inbox.state).processed() > stored { Err(cause.clone()) } else { Ok(()) }
            }
            None => Ok(()),
        };
        self.recovery.report(&PartitionState::Ended { cause: cause.clone() });
        partition.end(cause);
        if let Some(lease) = self.detach() {
            lease.release(cluster.timeout).await;
        }
        stored
    }

    async fn keep_subscribed(&mut self) -> Error {
        loop {
            let served = self.serve().await;
            let was_shared = self.detach().is_some() && !self.is_isolated;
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
        let mut state = lock(&self.partition.inbox.state);
        (state.subscription, state.is_active) = (None, false);
        if self.partition.settings.is_group {
            // Another member may be reading these by now.
            state.discard();
        }
        state.updates.drain(..).for_each(|update| decline(lease.connection(), update));
        Some(lease)
    }

    /// Subscribes on some member and stays until that fails, or has to be done over.
    async fn serve(&mut self) -> Result<()> {
        let (cluster, inbox) = (&self.partition.cluster, &self.partition.inbox);
        cluster.locate(&inbox.stream, &mut self.placement).await?;
        let Placement { leader, replicas, is_stale } = &self.placement;
        let members: Vec<_> = leader.iter().chain(replicas).collect();
        let turn = self.recovery.failures().checked_rem(members.len());
        let node = members[turn.ok_or_else(|| Error::unavailable("it has no member"))?].clone();
        let is_leader = !is_stale && leader.as_ref() == Some(&node);

        let lease =
            cluster.lease(Role::Consume, &node, &inbox.stream, inbox.clone(), self.is_isolated);
        self.lease = Some(lease.await?);
        let stats = self.stats().await?;
        self.find_position(stats, is_leader).await?;
        if let Some(stats) = stats {
            self.probe(stats).await?;
        }
        self.subscribe().await?;
        let state = match self.partition.settings.is_group {
            true => PartitionState::Standby { node: node.clone() },
            false => PartitionState::Active { node: node.clone() },
        };
        self.recovery.handle_attached(&state);
        self.partition.opened.set(Ok(()));

        loop {
            tokio::select! {
                () = inbox.attention.notified() => {}
                error = self.lease().broken() => return Err(error),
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
        let stream = (&*self.partition.inbox.stream).into();
        match self.lease().call(command::StreamStats { correlation_id: 0, stream }).await {
            Ok(response) => Ok(Some(StreamStats::new(response.view().stats))),
            Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
            // Groups came with the same release, and an older broker would ignore the request.
            Err(_) if self.partition.settings.is_group => {
                Err(Error::new(ErrorKind::Unsupported, "groups need RabbitMQ 3.11"))
            }
            Err(_) => Ok(None),
        }
    }

    /// Fixes the start the first time, and later checks that the member has what was read.
    async fn find_position(&mut self, stats: Option<StreamStats>, is_leader: bool) -> Result<()> {
        let Partition { inbox, source, .. } = self.partition;
        if let Some(position) = &mut lock(&inbox.state).position {
            return stats.map_or(Ok(()), |stats| position.handle_stats(stats, is_leader));
        }
        let mut position = Position::new(&source.start, stats)?;
        if matches!(source.start, Start::Stored { .. })
            && let Some(offset) = self.partition.stored_offset(self.lease()).await?
        {
            position.handle_stored(offset);
        }
        self.origin = Some(position.clone());
        lock(&inbox.state).position = Some(position);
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
        lease.call(command::Subscribe::new(lease.id, &*inbox.stream, start, 1)).await?;
        // A broker sends what it has for a new subscription before it reads the next request.
        lease.unsubscribe(cluster.timeout).await?;
        let state = &mut *lock(&inbox.state);
        if self.witness.handle_probe(state.probed, stats)?
            && let Some(position) = &mut state.position
        {
            position.handle_vouched();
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
            true => self.partition.step_up(self.lease()).await,
            false => Ok(self.partition.step_down(self.origin.clone()).await),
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
}
