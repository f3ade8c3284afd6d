//! The task that keeps a partition attached to its stream's leader, and its clocks running.

use std::sync::Arc;

use harewire_codec::stream::{ResponseCode, command};
use harewire_recovery::{lock, sleep_until};
use tokio::time::Instant;

use super::ledger::closed;
use super::name_check::NameCheck;
use super::partition::Partition;
use crate::cluster::Placement;
use crate::error::Result;
use crate::identity::replaced;
use crate::recovery::Recovery;
use crate::shared_connection::{Lease, Role};
use crate::{Address, Error, ErrorKind, PartitionState};

/// However the task ends, its runtime's shutdown included, nobody is left waiting.
pub(super) struct Task(pub(super) Arc<Partition>);

impl Task {
    pub(super) async fn run(self) {
        let partition = &self.0;
        let listener = partition.settings.listener.clone();
        let mut recovery = Recovery::new(&partition.cluster, partition.stream.clone(), listener);
        let mut lease = None;
        let cause = tokio::select! {
            cause = partition.keep_time() => cause,
            cause = partition.keep_writing(&mut lease, &mut recovery) => cause,
        };
        recovery.report(&PartitionState::Ended { cause: cause.clone().about(&partition.stream) });
        partition.opened.set(Err(cause.clone())).ok();
        partition.change(|ledger| ledger.end(cause));
        if let Some(lease) = lease {
            lease.release(partition.cluster.timeout).await;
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

impl Partition {
    /// Seals and expires on time, whatever the connection does. It returns when nothing is left to
    /// do, with the reason.
    async fn keep_time(&self) -> Error {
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

    /// Attaches and writes, again and again, until there is a reason not to.
    async fn keep_writing(
        self: &Arc<Self>,
        held: &mut Option<Lease>,
        recovery: &mut Recovery,
    ) -> Error {
        let (mut placement, mut name_check) = (Placement::default(), NameCheck::default());
        loop {
            let error = match self.attach(&mut placement, &mut name_check).await {
                Ok((lease, node)) => {
                    let lease = held.insert(lease);
                    recovery.handle_attached(&PartitionState::Active { node: node.clone() });
                    self.opened.set(Ok(())).ok();
                    tokio::select! {
                        biased;
                        error = lease.broken() => error,
                        error = self.write(lease) => error,
                        never = name_check.watch(self, &node) => never,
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

    async fn attach(
        self: &Arc<Self>,
        placement: &mut Placement,
        name_check: &mut NameCheck,
    ) -> Result<(Lease, Address)> {
        self.cluster.locate(&self.stream, placement).await?;
        let leader =
            placement.leader.clone().ok_or_else(|| Error::unavailable("it has no leader"))?;
        let lease =
            self.cluster.lease(Role::Publish, &leader, &self.stream, self.clone(), false).await?;
        let negotiated = lease.connection().negotiated();
        // An older broker hangs up on the frame that carries them.
        if self.settings.filter.is_some() && !negotiated.supports_filtering() {
            return Err(Error::new(ErrorKind::Unsupported, "filter values need RabbitMQ 3.13"));
        }
        let query @ command::QueryPublisherSequence { reference, stream, .. } =
            self.sequence_query();
        let declare = command::DeclarePublisher {
            correlation_id: 0,
            publisher_id: lease.id,
            reference,
            stream,
        };
        lease.call(declare).await.map_err(|error| self.explain(error))?;
        let mut sequence = 0;
        if !reference.is_empty() {
            sequence = lease.call(query).await?.view().sequence;
            match self.last_confirmed_id() {
                Some(_) if sequence == 0 => name_check.judge(self, &leader, &lease).await?,
                // A quorum had what was confirmed, so no failover can have lost it.
                Some(confirmed) if sequence < confirmed => return Err(replaced()),
                _ => {}
            }
        }
        self.change(|ledger| ledger.handle_attached(negotiated.frame_max, sequence));
        Ok((lease, leader))
    }

    /// Names the causes of a refused publisher that pass, which the broker gives one code.
    fn explain(&self, error: Error) -> Error {
        match (error.response_code(), self.settings.is_named()) {
            (Some(ResponseCode::PRECONDITION_FAILED), false) => {
                error.passing("it probably has a disk alarm")
            }
            (Some(ResponseCode::PRECONDITION_FAILED), true) => error.passing(
                "it probably has a disk alarm, or this environment has another producer of this name",
            ),
            _ => error,
        }
    }

    /// Writes blocks as they are sealed, until the connection fails or the broker falls silent.
    async fn write(&self, lease: &Lease) -> Error {
        let limit = self.cluster.timeout;
        loop {
            let (has_unwritten, silent_since) =
                self.change(|ledger| (ledger.has_unwritten(), ledger.silent_since()));
            if silent_since.is_some_and(|since| since.elapsed() >= limit) {
                return Error::new(ErrorKind::TimedOut, format!("no confirm came for {limit:?}"));
            }
            if has_unwritten {
                let written =
                    lease.connection().publish(lease.id, |frames| lock(&self.ledger).write(frames));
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
