//! The task that hands a consumer's partitions to brokers, takes them back, and stores offsets.

use std::sync::Arc;

use futures_util::future::join_all;
use harewire_codec::stream::{CreditWindow, MapBuf, OffsetSpec, ResponseCode, command};
use tokio::time::Instant;

use super::builder::{Settings, Source};
use super::inbox::{Inbox, Subscription};
use super::position::Position;
use super::record::Tenure;
use crate::cluster::Placement;
use crate::environment::unless;
use crate::error::Result;
use crate::event::Recovery;
use crate::link::{Lease, Role, decline};
use crate::sync::{Backoff, Latch, lock};
use crate::{Address, Environment, Error, ErrorKind, PartitionState, Start, StreamStats};

pub(super) struct Controller {
    pub(super) environment: Environment,
    pub(super) settings: Settings,
    pub(super) partitions: Vec<Partition>,
    pub(super) stop: Latch<()>,
}

pub(super) struct Partition {
    pub(super) source: Source,
    pub(super) inbox: Arc<Inbox>,
    pub(super) opened: Latch<Result<()>>,
}

impl Controller {
    /// Runs until it is told to stop, and says whether the last offsets were stored.
    pub(super) async fn run(self: Arc<Self>) -> Result<()> {
        let _guard = EndAll(&self);
        let partitions = self.partitions.iter().map(|partition| {
            let (stream, listener) =
                (partition.inbox.stream.clone(), self.settings.listener.clone());
            let recovery = Recovery::new(&self.environment.0, stream, listener);
            let (placement, lease, origin) = Default::default();
            let (controller, is_isolated) = (&*self, false);
            Assignment { controller, partition, recovery, placement, lease, is_isolated, origin }
                .run()
        });
        join_all(partitions).await.into_iter().collect()
    }

    /// Stores what was marked since the last time. It waits out a recovery, after which the stream
    /// may turn out to be another one, or the partition another member's.
    pub(super) async fn store(&self, inbox: &Inbox) -> Result<()> {
        let Some(name) = &self.settings.name else { return Ok(()) };
        if lock(&inbox.state).has_ended {
            return Ok(());
        }
        let (deadline, mut backoff) =
            (Instant::now() + self.environment.0.timeout, Backoff::default());
        loop {
            let mut stored = inbox.stored.lock().await;
            let (processed, may_store, is_standby, has_ended) = {
                let state = lock(&inbox.state);
                let is_standby = state.subscription.is_some() && !state.is_active;
                (state.processed(), state.may_store(), is_standby, state.has_ended)
            };
            if may_store || processed <= *stored {
                return self.store_up_to(inbox, processed, &mut stored).await;
            }
            if has_ended || Instant::now() >= deadline {
                if is_standby {
                    // They are another member's to repeat, which is worth saying only once.
                    *stored = processed;
                }
                let message = "its marks were not stored, as it is no longer being read";
                return Err(Error::unavailable(message).about(&inbox.stream));
            }
            drop(stored);
            // The member that took over may be past our marks.
            if is_standby
                && self.environment.stored_offset(name, &inbox.stream).await? >= Some(processed - 1)
            {
                return Ok(());
            }
            backoff.pause().await;
        }
    }

    async fn store_up_to(&self, inbox: &Inbox, processed: u64, stored: &mut u64) -> Result<()> {
        if let Some(name) = &self.settings.name
            && processed > *stored
        {
            self.environment.store_offset(name, &inbox.stream, processed - 1).await?;
            *stored = processed;
        }
        Ok(())
    }

    async fn store_periodically(&self, inbox: &Inbox) -> Error {
        let Some(interval) = self.settings.store_every else { return std::future::pending().await };
        loop {
            tokio::time::sleep(interval).await;
            let may_store = lock(&inbox.state).may_store();
            if may_store && let Err(error) = self.store(inbox).await {
                tracing::warn!(%error, "an offset was not stored, and will be tried again");
            }
        }
    }
}

/// However the task ends, its runtime's shutdown included, nobody is left waiting.
struct EndAll<'c>(&'c Controller);

impl Drop for EndAll<'_> {
    fn drop(&mut self) {
        for partition in &self.0.partitions {
            let cause = closed().about(&partition.inbox.stream);
            partition.opened.set(Err(cause.clone()));
            partition.inbox.end(cause);
        }
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the consumer was closed")
}

/// The controller's work for one partition. Each goes at its own pace.
struct Assignment<'c> {
    controller: &'c Controller,
    partition: &'c Partition,
    recovery: Recovery,
    placement: Placement,
    lease: Option<Lease>,
    /// Whether the next lease is on a connection of its own.
    is_isolated: bool,
    /// The position that the start came to when the consumer was opened.
    origin: Option<Position>,
}

impl Assignment<'_> {
    async fn run(mut self) -> Result<()> {
        let (controller, inbox) = (self.controller, &self.partition.inbox);
        let stores = controller.settings.is_group || controller.settings.store_every.is_some();
        // The partition is served until this is done, so a recovery or a handover can finish.
        let close = async {
            controller.stop.wait().await;
            if stores { controller.store(inbox).await } else { Ok(()) }
        };
        let (cause, stored) = tokio::select! {
            cause = self.keep_subscribed() => (cause, None),
            never = controller.store_periodically(inbox) => (never, None),
            stored = close => (closed().about(&inbox.stream), Some(stored)),
        };
        let stored = match stored {
            Some(stored) => stored,
            None if stores && controller.stop.get().is_some() => {
                let stored = *inbox.stored.lock().await;
                if lock(&inbox.state).processed() > stored { Err(cause.clone()) } else { Ok(()) }
            }
            None => Ok(()),
        };
        self.recovery.report(&PartitionState::Ended { cause: cause.clone() });
        self.partition.opened.set(Err(cause.clone()));
        inbox.end(cause);
        if let Some(lease) = self.detach() {
            lease.release(controller.environment.0.timeout).await;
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
        if self.controller.settings.is_group {
            // Another member may be reading these by now.
            state.discard();
        }
        state.updates.drain(..).for_each(|update| decline(lease.connection(), update));
        Some(lease)
    }

    /// Subscribes on some member and stays until that fails, or has to be done over.
    async fn serve(&mut self) -> Result<()> {
        let (cluster, inbox) = (&self.controller.environment.0, &self.partition.inbox);
        cluster.locate(&inbox.stream, &mut self.placement).await?;
        let Placement { leader, replicas, is_stale } = &self.placement;
        let members: Vec<_> = leader.iter().chain(replicas).collect();
        let turn = self.recovery.failures().checked_rem(members.len());
        let node = members[turn.ok_or_else(|| Error::unavailable("it has no member"))?].clone();
        let is_leader = !is_stale && leader.as_ref() == Some(&node);

        self.lease = Some(match self.is_isolated {
            true => cluster.lease_alone(Role::Consume, &node, &inbox.stream, inbox.clone()).await?,
            false => cluster.lease(Role::Consume, &node, &inbox.stream, inbox.clone()).await?,
        });
        self.find_position(is_leader).await?;
        self.subscribe().await?;
        let state = match self.controller.settings.is_group {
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

    /// Fixes the start the first time, and later checks that the stream is still the same.
    async fn find_position(&mut self, is_leader: bool) -> Result<()> {
        let Partition { inbox, source, .. } = self.partition;
        let request = command::StreamStats { correlation_id: 0, stream: (&*inbox.stream).into() };
        let stats = match self.lease().call(request).await {
            Ok(response) => Some(StreamStats::new(response.view().stats)),
            Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
            // Groups came with the same release, and an older broker would ignore the request.
            Err(_) if self.controller.settings.is_group => {
                return Err(Error::new(ErrorKind::Unsupported, "groups need RabbitMQ 3.11"));
            }
            Err(_) => None,
        };
        if let Some(position) = &mut lock(&inbox.state).position {
            return stats.map_or(Ok(()), |stats| position.handle_stats(stats, is_leader));
        }
        let mut position = Position::new(&source.start, stats)?;
        if matches!(source.start, Start::Stored { .. })
            && let Some(offset) = self.stored_offset().await?
        {
            position.handle_stored(offset);
        }
        self.origin = Some(position.clone());
        lock(&inbox.state).position = Some(position);
        Ok(())
    }

    async fn stored_offset(&self) -> Result<Option<u64>> {
        let name = self.controller.settings.name.as_deref().unwrap_or_default();
        let stream = &*self.partition.inbox.stream;
        let request = command::QueryOffset {
            correlation_id: 0,
            reference: name.into(),
            stream: stream.into(),
        };
        let response = unless(ResponseCode::NO_OFFSET, stream, self.lease().call(request).await)?;
        Ok(response.map(|response| response.view().offset))
    }

    async fn subscribe(&self) -> Result<()> {
        let (settings, inbox, lease) =
            (&self.controller.settings, &self.partition.inbox, self.lease());
        let (properties, window) = (self.properties()?, CreditWindow::new(settings.credit));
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

    fn properties(&self) -> Result<MapBuf> {
        let (settings, mut properties) = (&self.controller.settings, MapBuf::new());
        if let Some(name) = &settings.name {
            properties.push(("name", name))?;
        }
        if settings.is_group {
            properties.push(("single-active-consumer", "true"))?;
            if let Some(super_stream) = &self.partition.source.super_stream {
                properties.push(("super-stream", super_stream))?;
            }
        }
        if let Some(filter) = &settings.filter {
            for (index, value) in filter.values.iter().enumerate() {
                properties.push((&format!("filter.{index}"), value))?;
            }
            properties.push(("match-unfiltered", &filter.match_unfiltered.to_string()))?;
        }
        Ok(properties)
    }

    /// Takes the partition over in a group, or gives it up. The broker is answered in any case.
    async fn answer(&mut self, update: command::ConsumerUpdate, node: &Address) -> Result<()> {
        let start = if update.active { self.step_up().await } else { Ok(self.step_down().await) };
        let (correlation_id, offset) = (update.correlation_id, start.clone().unwrap_or_default());
        let answer =
            command::ConsumerUpdateResponse { correlation_id, offset, ..Default::default() };
        self.lease().connection().try_send(answer)?;
        lock(&self.partition.inbox.state).updates.pop_front();
        start?;
        self.recovery.report(&match update.active {
            true => PartitionState::Active { node: node.clone() },
            false => PartitionState::Standby { node: node.clone() },
        });
        Ok(())
    }

    async fn step_up(&self) -> Result<OffsetSpec> {
        let (inbox, offset) = (&self.partition.inbox, self.stored_offset().await?);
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

    async fn step_down(&self) -> OffsetSpec {
        let inbox = &self.partition.inbox;
        let (may_store, processed) = {
            let mut state = lock(&inbox.state);
            let may_store = state.may_store();
            state.revoke();
            state.position = self.origin.clone();
            (may_store, state.processed())
        };
        // The next owner starts only after our answer, and from what is stored by then.
        let store = async {
            let mut stored = inbox.stored.lock().await;
            self.controller.store_up_to(inbox, processed, &mut stored).await
        };
        let limit = self.controller.environment.0.timeout.min(std::time::Duration::from_secs(30));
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
