//! The task that hands a consumer's partitions to brokers, takes them back, and stores offsets.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use futures_util::future::join_all;
use harewire_codec::stream::{CreditWindow, MapBuf, OffsetSpec, ResponseCode, command};

use super::builder::{Settings, Source};
use super::inbox::{Inbox, Subscription};
use super::position::Position;
use super::record::Tenure;
use crate::cluster::Placement;
use crate::environment::unless;
use crate::error::Result;
use crate::event::Recovery;
use crate::link::{Lease, Role};
use crate::sync::{Latch, lock};
use crate::{Address, Environment, Error, ErrorKind, PartitionState, Start, Stats};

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
            Assignment { controller: &self, partition, recovery, placement, lease, origin }.run()
        });
        join_all(partitions).await.into_iter().collect()
    }

    /// Stores what was marked since the last time. In a group, only the active member may.
    pub(super) async fn store(&self, inbox: &Inbox) -> Result<()> {
        let mut stored = inbox.stored.lock().await;
        let processed = {
            let state = lock(&inbox.state);
            let is_ours = !state.has_ended && (state.is_active || !self.settings.is_group);
            if is_ours { state.tenure.processed.load(Relaxed) } else { 0 }
        };
        self.store_up_to(inbox, processed, &mut stored).await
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

    /// It waits out a recovery, after which the stream may turn out to be another one.
    async fn store_periodically(&self, inbox: &Inbox) -> Error {
        let Some(interval) = self.settings.store_every else { return std::future::pending().await };
        loop {
            tokio::time::sleep(interval).await;
            let is_active = lock(&inbox.state).is_active;
            if is_active && let Err(error) = self.store(inbox).await {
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
    /// The position that the start came to when the consumer was opened.
    origin: Option<Position>,
}

impl Assignment<'_> {
    async fn run(mut self) -> Result<()> {
        let (controller, inbox) = (self.controller, &self.partition.inbox);
        let cause = tokio::select! {
            cause = self.keep_subscribed() => cause,
            never = controller.store_periodically(inbox) => never,
            () = controller.stop.wait() => closed().about(&inbox.stream),
        };
        let Settings { store_every, is_group, .. } = controller.settings;
        let stores = cause.kind() == ErrorKind::Closed && (is_group || store_every.is_some());
        let stored = if stores { controller.store(inbox).await } else { Ok(()) };
        self.recovery.report(&PartitionState::Ended(cause.clone()));
        self.partition.opened.set(Err(cause.clone()));
        inbox.end(cause);
        if let Some(lease) = self.lease {
            lease.release(controller.environment.0.timeout).await;
        }
        stored
    }

    async fn keep_subscribed(&mut self) -> Error {
        loop {
            let served = self.serve().await;
            {
                let mut state = lock(&self.partition.inbox.state);
                (state.subscription, state.is_active) = (None, false);
            }
            self.lease = None;
            if let Err(error) = served
                && let Err(cause) = self.recovery.handle_failure(error).await
            {
                return cause;
            }
        }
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

        self.lease = Some(cluster.lease(Role::Consume, &node, &inbox.stream, inbox.clone()).await?);
        self.find_position(is_leader).await?;
        self.subscribe().await?;
        let state = match self.controller.settings.is_group {
            true => PartitionState::Standby,
            false => PartitionState::Active(node.clone()),
        };
        self.recovery.handle_attached(&state);
        self.partition.opened.set(Ok(()));

        loop {
            tokio::select! {
                () = inbox.attention.notified() => {}
                error = self.lease().broken() => return Err(error),
            }
            while let Some(update) = { lock(&inbox.state).updates.pop_front() } {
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
            Ok(response) => Some(Stats::new(response.view().stats)),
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
        if matches!(source.start, Start::Stored(_))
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
        // A failover can lose an offset that was stored just before it.
        if let Ok(mut stored) = inbox.stored.try_lock() {
            *stored = 0;
        }
        let start = {
            let mut state = lock(&inbox.state);
            state.discard();
            state.updates.clear();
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
        start?;
        self.recovery.report(&match update.active {
            true => PartitionState::Active(node.clone()),
            false => PartitionState::Standby,
        });
        Ok(())
    }

    async fn step_up(&self) -> Result<OffsetSpec> {
        let (inbox, offset) = (&self.partition.inbox, self.stored_offset().await?);
        // Our own older marks must not take the group back.
        *inbox.stored.lock().await = offset.map_or(0, |offset| offset.saturating_add(1));
        let mut state = lock(&inbox.state);
        state.discard();
        state.is_active = true;
        Ok(state.position.as_mut().map_or(OffsetSpec::First, |position| {
            offset.into_iter().for_each(|offset| position.handle_stored(offset));
            position.begin()
        }))
    }

    async fn step_down(&self) -> OffsetSpec {
        let inbox = &self.partition.inbox;
        let (was_active, tenure) = {
            let mut state = lock(&inbox.state);
            let was_active = state.is_active;
            state.revoke();
            state.position = self.origin.clone();
            (was_active, std::mem::replace(&mut state.tenure, Tenure::new(&inbox.stream)))
        };
        // The next owner starts only after our answer, and from what is stored by then.
        let store = async {
            let mut stored = inbox.stored.lock().await;
            let processed = if was_active { tenure.processed.load(Relaxed) } else { 0 };
            self.controller.store_up_to(inbox, processed, &mut stored).await
        };
        let limit = self.controller.environment.0.timeout.min(std::time::Duration::from_secs(30));
        if !matches!(tokio::time::timeout(limit, store).await, Ok(Ok(()))) {
            tracing::warn!(stream = &*inbox.stream, "handing over without storing the offset");
        }
        OffsetSpec::None
    }
}
