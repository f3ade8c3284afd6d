//! The task that keeps a partition attached to its stream's leader, and runs its timers.

use std::sync::Arc;

use harewire_client::stream::{Event, Events, Publisher};
use harewire_codec::stream::{ResponseCode, command};
use harewire_recovery::{lock, sleep_until};
use tokio::time::Instant;

use super::ledger::closed;
use super::partition::Partition;
use super::receipt::Outcome;
use crate::cluster::{Placement, Role};
use crate::error::Result;
use crate::identity::{Identity, replaced};
use crate::node::Node;
use crate::recovery::Recovery;
use crate::{Error, ErrorKind, PartitionState};

/// How many producers' names a stream keeps when it starts a segment.
const NAMES_KEPT: u64 = 255;

/// A partition's task. Dropping it wakes every waiter, which covers a runtime that shuts down.
pub(super) struct Task(pub(super) Arc<Partition>);

impl Task {
    pub(super) async fn run(self) {
        let partition = &self.0;
        let listener = partition.settings.listener.clone();
        let mut recovery = Recovery::new(&partition.cluster, &partition.stream, listener);
        let mut attached = None;
        let cause = tokio::select! {
            cause = partition.run_timers() => cause,
            cause = partition.keep_writing(&mut attached, &mut recovery) => cause,
        };
        recovery.report(&PartitionState::Ended { cause: cause.clone().about(&partition.stream) });
        partition.opened.set(Err(cause.clone())).ok();
        partition.change(|ledger| ledger.end(cause));
        if let Some((node, publisher, _)) = attached.filter(|(node, ..)| node.is_usable()) {
            // Every message has its outcome by now.
            publisher.close().await.ok();
            node.release().await;
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let cause = Error::new(ErrorKind::ClosedLocally, "the producer's task was stopped");
        self.0.opened.set(Err(cause.clone())).ok();
        self.0.change(|ledger| ledger.end(cause.about(&self.0.stream)));
        self.0.stopped.set(()).ok();
    }
}

type Attached = (Arc<Node>, Publisher, Events);

impl Partition {
    /// Seals and expires on time, whatever the connection does. It returns when nothing is left to
    /// do, with the reason.
    async fn run_timers(&self) -> Error {
        loop {
            let next =
                self.change(|ledger| match (ledger.handle_time(Instant::now()), &ledger.ended) {
                    (_, Some(cause)) => Err(cause.clone()),
                    _ if ledger.is_closing && ledger.waiting() == 0 => Err(closed()),
                    (next, None) => Ok(next),
                });
            match next {
                Ok(next) => tokio::select! {
                    () = self.for_timer.notified() => {}
                    () = sleep_until(next) => {}
                },
                Err(cause) => return cause,
            }
        }
    }

    /// Attaches and writes, again after each failure, until one is final.
    async fn keep_writing(&self, held: &mut Option<Attached>, recovery: &mut Recovery) -> Error {
        let (mut placement, mut identity) = (Placement::default(), Identity::default());
        loop {
            let error = match self.attach(&mut placement, &mut identity).await {
                Ok(attached) => {
                    let (node, publisher, events) = held.insert(attached);
                    recovery
                        .handle_attached(&PartitionState::Active { node: node.address.clone() });
                    self.opened.set(Ok(())).ok();
                    tokio::select! {
                        biased;
                        Err(error) = self.read(node, events) => error,
                        error = node.retired() => error,
                        error = self.write(publisher) => error,
                        never = self.fetch_anchor(node, &mut identity) => never,
                    }
                }
                Err(error) => error,
            };
            *held = None;
            if let Err(cause) = recovery.handle_failure(error).await {
                return cause;
            }
        }
    }

    async fn attach(&self, placement: &mut Placement, identity: &mut Identity) -> Result<Attached> {
        self.cluster.locate(&self.stream, placement).await?;
        let leader =
            placement.leader.as_ref().ok_or_else(|| Error::unavailable("it has no leader"))?;
        let node = self.cluster.node(Role::Publish, leader, false).await?;
        let negotiated = node.connection.negotiated();
        // An older broker hangs up on the frame that carries them.
        if self.settings.filter.is_some() && !negotiated.supports_filtering() {
            return Err(Error::new(ErrorKind::Unsupported, "filter values need RabbitMQ 3.13"));
        }
        let query @ command::QueryPublisherSequence { reference, stream, .. } =
            self.sequence_query();
        let declare = command::DeclarePublisher { reference, stream, ..Default::default() };
        let declared = node.request(node.connection.publisher(declare)).await;
        let (publisher, events) = declared.map_err(|error| self.explain(error))?;
        let mut sequence = 0;
        if self.settings.is_named() {
            sequence = node.call(query).await?.view().sequence;
            match self.last_confirmed_id() {
                Some(_) if sequence == 0 => self.check_forgotten(&node, identity).await?,
                // A quorum had what was confirmed, so no failover can have lost it.
                Some(confirmed) if sequence < confirmed => return Err(replaced()),
                _ => {}
            }
        }
        self.change(|ledger| ledger.handle_attached(negotiated.frame_max, sequence));
        Ok((node, publisher, events))
    }

    /// Adds the likely temporary causes to the error of a refused publisher, for which the broker
    /// has one code.
    fn explain(&self, error: Error) -> Error {
        match (error.response_code(), self.settings.is_named()) {
            (Some(ResponseCode::PRECONDITION_FAILED), false) => {
                error.transient("it probably has a disk alarm")
            }
            (Some(ResponseCode::PRECONDITION_FAILED), true) => error.transient(
                "it probably has a disk alarm, or this environment has another producer of this name",
            ),
            _ => error,
        }
    }

    /// Fetches a chunk for `check_forgotten` once something is confirmed. It never returns, and
    /// after a failure the next attachment tries again.
    async fn fetch_anchor(&self, leader: &Node, identity: &mut Identity) -> Error {
        if self.settings.is_named() && identity.anchor.is_none() {
            self.first_confirm().await;
            if let Ok(node) = self.cluster.node(Role::Consume, &leader.address, false).await {
                identity.fetch_anchor(&node, &self.stream).await.ok();
            }
        }
        std::future::pending().await
    }

    /// Tells a stream that has forgotten the name from one that was replaced. Neither has a sequence.
    async fn check_forgotten(&self, leader: &Node, identity: &mut Identity) -> Result<()> {
        let stats = leader.stats(&self.stream).await?;
        // Each name that pushed ours out took an offset, in a segment before the last one.
        if stats.is_some_and(|stats| stats.last_chunk_id < Some(NAMES_KEPT)) {
            return Err(replaced());
        } else if identity.anchor.is_none() {
            let why = "it no longer knows this producer's name: it was replaced, or 255 other \
                       names have been used since";
            return Err(Error::new(ErrorKind::Unconfirmed, why));
        }
        let node = self.cluster.node(Role::Consume, &leader.address, false).await?;
        identity.verify(&node, &self.stream, stats, true).await?;
        tracing::warn!(
            stream = &*self.stream,
            "the broker has forgotten this producer's name, so what is resent is not deduplicated"
        );
        Ok(())
    }

    /// Passes the broker's answers to the ledger, until the publisher fails.
    async fn read(&self, node: &Node, events: &mut Events) -> Result<()> {
        let mut arrived = Vec::new();
        loop {
            arrived.push(events.next().await.ok_or_else(dropped)?);
            arrived.extend(std::iter::from_fn(|| events.try_next()));
            // The broker also confirms what it discards. It has discarded none of these for another
            // producer's sake if, after confirming them, it still has no id from a higher range.
            if self.settings.is_named() && !matches!(arrived[0], Event::Closed(_)) {
                let sequence = node.call(self.sequence_query()).await?.view().sequence;
                lock(&self.ledger).check_sequence(sequence)?;
            }
            arrived.drain(..).try_for_each(|event| self.handle_event(event))?;
        }
    }

    fn handle_event(&self, event: Event) -> Result<()> {
        match event {
            Event::Confirm(confirm) => {
                let ids = confirm.view().publishing_ids.iter();
                self.change(|ledger| ledger.handle_answers(ids.map(|id| (id, Outcome::Confirmed))));
            }
            Event::PublishError(refusal) => {
                let errors = refusal.view().errors;
                // These refuse the publisher, not the messages, which the next one will send again.
                let gone =
                    [ResponseCode::PUBLISHER_DOES_NOT_EXIST, ResponseCode::STREAM_NOT_AVAILABLE];
                if errors.iter().any(|error| gone.contains(&error.response_code)) {
                    return Err(dropped());
                }
                let refused =
                    errors.iter().map(|e| (e.publishing_id, Outcome::Refused(e.response_code)));
                self.change(|ledger| ledger.handle_answers(refused));
            }
            Event::Closed(cause) => return Err(cause.into()),
            _ => {}
        }
        Ok(())
    }

    /// Writes blocks as they are sealed, until the connection fails or the broker stops answering.
    async fn write(&self, publisher: &Publisher) -> Error {
        let limit = self.cluster.timeout;
        loop {
            let (has_unwritten, silent_since) =
                self.change(|ledger| (ledger.has_unwritten(), ledger.silent_since()));
            if silent_since.is_some_and(|since| since.elapsed() >= limit) {
                return Error::new(ErrorKind::TimedOut, format!("no confirm came for {limit:?}"));
            }
            if has_unwritten {
                let written = publisher.publish(|frames| lock(&self.ledger).write(frames));
                if let Err(error) = written.await {
                    return error.into();
                }
                continue;
            }
            tokio::select! {
                () = self.for_writer.notified() => {}
                () = sleep_until(silent_since.map(|since| since + limit)) => {}
            }
        }
    }
}

fn dropped() -> Error {
    Error::unavailable("the broker dropped its publisher")
}
