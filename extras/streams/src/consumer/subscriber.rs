//! Keeping one partition subscribed, on whichever member of its stream answers.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::{mem, time::Duration};

use harewire_client::stream::{Event, Subscription};
use harewire_codec::stream::{OffsetSpec, command};
use harewire_recovery::{lock, sleep_until};
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::notice::Notice;
use super::partition::{Partition, closed};
use super::position::{Position, offsets};
use super::resume::Resume;
use crate::cluster::{Placement, Role};
use crate::error::Result;
use crate::identity::Identity;
use crate::node::Node;
use crate::recovery::Recovery;
use crate::{Address, Error, ErrorKind, PartitionState, StreamStats};

/// When a filtered subscription is asked how far it has come: after a chunk, and while it is idle.
const SCAN_AFTER: Duration = Duration::from_millis(50);
const SCAN_EVERY: Duration = Duration::from_secs(1);

/// Keeps one partition subscribed. Each partition recovers on its own.
pub(super) struct Subscriber<'p> {
    partition: &'p Partition,
    recovery: Recovery,
    placement: Placement,
    identity: Identity,
    notice: Notice<'p>,
    /// Where this consumer starts if nothing is stored under its name.
    own_start: Option<Position>,
    /// Whether the next subscription is on a connection of its own.
    is_isolated: bool,
    node: Option<Arc<Node>>,
    subscription: Option<Subscription>,
    /// The group's updates that have not been answered.
    updates: VecDeque<command::ConsumerUpdate>,
    must_resubscribe: bool,
    /// The offset up to which the subscription is known to have read.
    received: u64,
}

impl<'p> Subscriber<'p> {
    pub(super) fn new(partition: &'p Partition) -> Self {
        let Partition { cluster, settings, source, .. } = partition;
        Self {
            partition,
            recovery: Recovery::new(cluster, &source.stream, settings.listener.clone()),
            placement: Placement::default(),
            identity: Identity::default(),
            notice: Notice::new(partition),
            own_start: None,
            is_isolated: false,
            node: None,
            subscription: None,
            updates: VecDeque::new(),
            must_resubscribe: false,
            received: 0,
        }
    }

    /// Runs until `stop` is set, and returns whether the last marks were stored.
    pub(super) async fn run(mut self, stop: &SetOnce<()>) -> Result<()> {
        let partition @ Partition { settings, inbox, .. } = self.partition;
        // The partition is served while it closes, so that a recovery or a handover can finish.
        let mut close = std::pin::pin!(async {
            tokio::select! {
                _ = stop.wait() => {}
                // The other members cannot reach the end while this one is active.
                _ = inbox.finished.wait(), if settings.is_group && settings.is_until_end => {}
            }
            let left = partition.leave().await;
            partition.store(1).await.and(left)
        });
        let (cause, result) = tokio::select! {
            cause = self.keep_subscribed() => (cause, None),
            never = partition.keep_storing() => (never, None),
            result = &mut close => (closed().about(partition.stream()), Some(result)),
        };
        self.recovery.report(&PartitionState::Ended { cause: cause.clone() });
        partition.end(cause);
        if let (Some(node), subscription) = self.detach() {
            if let Some(subscription) = subscription.filter(|_| node.is_usable()) {
                subscription.cancel().await.ok();
            }
            node.release().await;
        }
        let result = if let Some(result) = result { result } else { close.await };
        if stop.initialized() {
            return result;
        }
        // It was left at its end. Marks that are made from now on cannot be stored, which is an error.
        stop.wait().await;
        result.and(partition.store(1).await)
    }

    async fn keep_subscribed(&mut self) -> Error {
        loop {
            let served = self.serve().await;
            let was_shared = self.detach().0.is_some() && !self.is_isolated;
            if self.partition.settings.is_group {
                self.partition.handle_lost().await;
            }
            // A frame that cannot be read ends the connection, whichever partition it was for. Once
            // each has a connection of its own, only that partition fails again.
            self.is_isolated = was_shared && served.as_ref().is_err_and(Error::is_bad_frame);
            let served = if self.is_isolated { served.map_err(Error::unavailable) } else { served };
            if let Err(error) = served
                && let Err(cause) = self.recovery.handle_failure(error).await
            {
                return cause;
            }
        }
    }

    fn detach(&mut self) -> (Option<Arc<Node>>, Option<Subscription>) {
        let mut state = lock(&self.partition.inbox.state);
        (state.credit, state.is_active) = (None, false);
        // In a group, another member may be reading by now.
        state.revoke();
        (self.notice.posted, self.must_resubscribe) = (None, false);
        self.updates.clear();
        (self.node.take(), self.subscription.take())
    }

    /// Subscribes on some member, and reads until that fails or has to be done again.
    async fn serve(&mut self) -> Result<()> {
        let partition @ Partition { cluster, settings, inbox, .. } = self.partition;
        cluster.locate(partition.stream(), &mut self.placement).await?;
        let node = cluster.node(Role::Consume, &self.choose_member()?, self.is_isolated).await?;
        self.node = Some(node.clone());
        let stats = self.prepare(&node).await?;
        self.subscribe(&node, stats).await?;
        if !self.recovery.is_opening() {
            inbox.progress.recoveries.fetch_add(1, Relaxed);
        }
        self.recovery.handle_attached(&state(&node, !settings.is_group));
        partition.opened.set(Ok(())).ok();

        let scan_in = |pause| settings.filter.as_ref().map(|_| Instant::now() + pause);
        let mut next_scan = scan_in(SCAN_AFTER);
        while !self.must_resubscribe {
            let Some(subscription) = &mut self.subscription else { break };
            tokio::select! {
                Some(event) = subscription.next() => self.handle_event(event?),
                error = node.retired() => return Err(error),
                () = inbox.credit_owed.notified() => {
                    self.return_credit(&node).await?;
                    next_scan = scan_in(SCAN_AFTER);
                }
                () = sleep_until(next_scan) => {
                    self.scan(&node).await?;
                    next_scan = scan_in(SCAN_EVERY);
                }
                () = sleep_until(self.notice.posted.map(|(_, deadline)| deadline)) => {
                    if self.notice.is_unanswered(&node).await? && self.drain()? {
                        tracing::warn!(stream = partition.stream(), "nobody took over; rejoining");
                        self.must_resubscribe = true;
                    }
                }
            }
            while let Some(update) = self.updates.pop_front() {
                self.answer(update, &node).await?;
            }
        }
        Ok(())
    }

    /// Prefers a random replica, to keep readers off the leader. After a failure the leader is next,
    /// because it is never behind.
    fn choose_member(&self) -> Result<Address> {
        let Placement { leader, replicas, .. } = &self.placement;
        let random = RandomState::new().hash_one(()) as usize;
        let replica = random.checked_rem(replicas.len()).map(|index| &replicas[index]);
        let member = match self.recovery.failures() % 2 {
            0 => replica.or(leader.as_ref()),
            _ => leader.as_ref().or(replica),
        };
        member.cloned().ok_or_else(|| Error::unavailable("it has no member"))
    }

    /// Checks that the stream is still the same, and fixes the start and the end the first time.
    async fn prepare(&mut self, node: &Arc<Node>) -> Result<Option<StreamStats>> {
        let partition @ Partition { settings, inbox, source, .. } = self.partition;
        let (leader, stats) = (self.placement.leader.as_ref(), node.stats(&source.stream).await?);
        // Groups came with the same release, and an older broker would ignore the request.
        if settings.is_group && stats.is_none() {
            return Err(Error::new(ErrorKind::Unsupported, "groups need RabbitMQ 3.11"));
        }
        let is_leader = !self.placement.is_stale && leader == Some(&node.address);
        self.identity.verify(node, &source.stream, stats, is_leader).await?;

        let resume = Resume { partition, node, leader };
        if settings.is_until_end && lock(&inbox.state).last_chunk.is_none() {
            let (_, last) = resume.last_chunk().await?;
            lock(&inbox.state).last_chunk = Some(last);
        }
        let own = match &mut self.own_start {
            Some(own) => own,
            own => own.insert(match resume.stored_offset().await? {
                Some(offset) => Position::at(offset.saturating_add(1)),
                None => resume.resolve(&source.start).await?,
            }),
        };
        resume.keep_start(own).await?;
        if !settings.is_group && lock(&inbox.state).position.is_none() {
            partition.acquire(&resume, own).await?;
        }

        // The first chunk of the subscription serves as the anchor, if one is sure to come.
        let floor = lock(&inbox.state).position.as_ref().map(|position| position.floor);
        let committed = stats.and_then(|stats| stats.committed_chunk_id);
        if settings.is_group || settings.filter.is_some() || floor > committed.or(Some(0)) {
            self.identity.fetch_anchor(node, &source.stream).await?;
        }
        Ok(stats)
    }

    async fn subscribe(&mut self, node: &Node, stats: Option<StreamStats>) -> Result<()> {
        let Partition { settings, inbox, source, stored, .. } = self.partition;
        // A failover can lose an offset that was stored just before it. A group asks when it starts.
        if !settings.is_group
            && let Ok(mut stored) = stored.try_lock()
        {
            stored.processed = 0;
        }
        lock(&inbox.state).discard();
        let (start, properties) = (self.start(stats), settings.properties(source)?);
        let request = command::Subscribe::new(0, &*source.stream, start, settings.credit.max(1));
        let subscribe = node.connection.subscribe(request.with_properties(properties.view()));
        let subscription = self.subscription.insert(node.request(subscribe).await?);
        let state = &mut *lock(&inbox.state);
        (state.credit, state.is_active) = (Some(subscription.manual_credit()), !settings.is_group);
        inbox.enqueue(state);
        Ok(())
    }

    /// Returns where the broker is to start reading.
    fn start(&mut self, stats: Option<StreamStats>) -> OffsetSpec {
        let mut state = lock(&self.partition.inbox.state);
        let Some(position) = &mut state.position else { return OffsetSpec::Next };
        position.is_oldest &= self.recovery.is_opening() || self.partition.settings.is_group;
        position.expired = stats.and_then(|stats| stats.first_chunk_id).unwrap_or(0);
        self.received = position.floor;
        OffsetSpec::Offset(position.floor)
    }

    fn handle_event(&mut self, event: Event) {
        let inbox = &self.partition.inbox;
        match event {
            Event::ConsumerUpdate(update) => self.updates.push_back(update),
            Event::Delivery(deliver) => {
                // A broker takes a late answer to "stop" for the answer to a "start" that it has
                // sent since, and reads from the wrong place.
                self.must_resubscribe |= !lock(&inbox.state).is_active;
                let header = deliver.view().chunk().header();
                (self.identity.anchor, self.received) = (Some(header), offsets(header).end);
                inbox.push(deliver);
            }
            _ => {}
        }
    }

    /// Handles the events that have arrived, and returns whether there were none.
    fn drain(&mut self) -> Result<bool> {
        let mut is_quiet = true;
        while let Some(event) = self.subscription.as_mut().and_then(Subscription::try_next) {
            self.handle_event(event?);
            is_quiet = false;
        }
        Ok(is_quiet)
    }

    /// Returns a filtered subscription's credit. Retention can overtake the broker only while it
    /// waits for credit, so this is when to ask. Nothing waits for the response but the next chunk.
    async fn return_credit(&mut self, node: &Node) -> Result<()> {
        self.drain()?;
        let inbox = &self.partition.inbox;
        let (stats, ()) = futures_util::future::join(node.stats(self.partition.stream()), async {
            let state = &mut *lock(&inbox.state);
            let owed = mem::take(&mut state.owed);
            state.credit.iter().filter(|_| owed > 0).for_each(|credit| credit.grant(owed));
        })
        .await;
        let first_kept = stats?.and_then(|stats| stats.first_chunk_id).unwrap_or(0);
        if let Some(position) = &mut lock(&inbox.state).position
            && first_kept > self.received
        {
            position.expired = first_kept;
        }
        Ok(())
    }

    /// Finds how far a filtered subscription has read without finding anything to send.
    async fn scan(&mut self, node: &Node) -> Result<()> {
        let (stream, inbox) = (self.partition.stream(), &self.partition.inbox);
        if lock(&inbox.state).is_active
            && let Some(StreamStats { committed_chunk_id: Some(id), .. }) =
                node.stats(stream).await?
        {
            // The broker sends what was committed at the first request before it answers a second.
            node.stats(stream).await?;
            if self.drain()? {
                inbox.handle_scanned(id);
            }
        }
        Ok(())
    }

    /// Takes the partition over in a group, or releases it. After an error the update is declined
    /// along with the subscription.
    async fn answer(&mut self, update: command::ConsumerUpdate, node: &Arc<Node>) -> Result<()> {
        let (partition, mut start) = (self.partition, OffsetSpec::None);
        match (update.active, { lock(&partition.inbox.state).is_active }) {
            _ if self.must_resubscribe => return Ok(()),
            // Chunks from the old start could not be distinguished from those of the new one.
            (true, true) => self.must_resubscribe = true,
            (true, false) => start = self.step_up(node).await?,
            (false, true) => {
                partition.step_down(node).await;
                // Chunks that came before our answer are still from the old assignment.
                self.drain()?;
                self.must_resubscribe = false;
                self.notice.post(node)?;
            }
            // The broker repeats this for each member that comes or goes meanwhile.
            (false, false) => {}
        }
        node.connection.try_send(update.respond(start))?;
        self.recovery.report(&state(node, update.active));
        Ok(())
    }

    async fn step_up(&mut self, node: &Arc<Node>) -> Result<OffsetSpec> {
        let partition = self.partition;
        self.notice.clear(node).await?;
        let resume = Resume { partition, node, leader: self.placement.leader.as_ref() };
        partition.acquire(&resume, &self.own_start.clone().unwrap_or_default()).await?;
        let start = self.start(node.stats(partition.stream()).await?);
        self.drain()?;
        let state = &mut *lock(&partition.inbox.state);
        (state.is_active, state.was_handed_over) = (!self.must_resubscribe, false);
        partition.inbox.enqueue(state);
        Ok(start)
    }
}

fn state(node: &Node, is_active: bool) -> PartitionState {
    let node = node.address.clone();
    if is_active { PartitionState::Active { node } } else { PartitionState::Standby { node } }
}
