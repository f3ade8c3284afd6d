//! One partition of a producer, and the task that keeps it attached to the stream's leader.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use harewire_client::stream::Event;
use harewire_codec::Payload;
use harewire_codec::stream::{ResponseCode, command};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::builder::{Kind, Settings};
use super::ledger::{Ledger, closed};
use super::receipt::{Outcome, Receipt, Receipts};
use crate::cluster::{Cluster, Placement};
use crate::error::Result;
use crate::event::Recovery;
use crate::link::{Lease, Role, Tenant};
use crate::sync::{Latch, lock, until};
use crate::{Address, Error, ErrorKind, PartitionState};

/// The application's hold on a partition. Dropping it closes the partition in the background.
pub(crate) struct Handle(pub(super) Arc<Partition>);

pub(super) struct Partition {
    pub(super) stream: Arc<str>,
    cluster: Arc<Cluster>,
    settings: Arc<Settings>,
    ledger: Mutex<Ledger>,
    /// Wake the task's two halves.
    for_writer: Notify,
    for_timer: Notify,
    /// Signals that messages got their outcomes.
    progressed: Notify,
    /// Senders that wait for room take this in turn. While there are any, others join them.
    line: tokio::sync::Mutex<()>,
    in_line: AtomicUsize,
    opened: Latch<Result<()>>,
    stopped: Latch<()>,
}

impl Handle {
    pub(super) async fn open(
        cluster: &Arc<Cluster>,
        settings: &Arc<Settings>,
        stream: &str,
    ) -> Result<Self> {
        let handle = Self(Arc::new(Partition {
            stream: stream.into(),
            cluster: cluster.clone(),
            settings: settings.clone(),
            ledger: Mutex::new(Ledger::new(settings.clone())),
            for_writer: Notify::new(),
            for_timer: Notify::new(),
            progressed: Notify::new(),
            line: tokio::sync::Mutex::new(()),
            in_line: AtomicUsize::new(0),
            opened: Latch::new(),
            stopped: Latch::new(),
        }));
        tokio::spawn(Task(handle.0.clone()).run());
        handle.0.opened.wait().await.clone()?;
        Ok(handle)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.begin_close();
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.stream.fmt(f)
    }
}

impl Partition {
    #[inline]
    pub(super) async fn send(&self, id: Option<u64>, message: impl Payload) -> Result<Receipt> {
        self.with_room(1, move |ledger| ledger.push(id, &message)).await
    }

    pub(super) async fn send_batch(&self, messages: &[impl Payload]) -> Result<Receipts> {
        self.with_room(messages.len(), |ledger| Ok(ledger.push_all(messages))).await
    }

    /// Room is given in order of arrival, so that small sends cannot keep a batch out.
    #[inline]
    async fn with_room<T>(
        &self,
        count: usize,
        mut take: impl FnMut(&mut Ledger) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = move |ledger: &mut Ledger| match ledger.has_room(count) {
            Ok(true) => Some(take(ledger)),
            Ok(false) => {
                ledger.handle_blocked();
                None
            }
            Err(error) => Some(Err(error)),
        };
        if self.in_line.load(Relaxed) == 0
            && let Some(result) = self.change(&mut attempt)
        {
            return result.map_err(|error| error.about(&self.stream));
        }
        let _counted = Counted::new(&self.in_line);
        let _first = self.line.lock().await;
        self.when(attempt).await
    }

    pub(super) async fn flush(&self) -> Result<()> {
        let target = self.change(|ledger| {
            ledger.seal();
            ledger.taken
        });
        self.when(|ledger| (ledger.finished >= target).then(|| ledger.take_failures())).await
    }

    pub(super) async fn close(&self) -> Result<()> {
        self.begin_close();
        self.stopped.wait().await;
        self.flush().await
    }

    fn begin_close(&self) {
        self.change(|ledger| {
            ledger.seal();
            (ledger.is_closing, ledger.has_news) = (true, true);
        });
    }

    pub(super) fn unconfirmed(&self) -> usize {
        lock(&self.ledger).waiting()
    }

    pub(super) fn last_confirmed_id(&self) -> Option<u64> {
        lock(&self.ledger).last_confirmed
    }

    pub(super) async fn broker_sequence(&self) -> Result<u64> {
        let response = self.cluster.ask(self.sequence_query()).await;
        Ok(response.map_err(|error| error.about(&self.stream))?.view().sequence)
    }

    fn sequence_query(&self) -> command::QueryPublisherSequence<'_> {
        let name = if let Kind::Named(name) = &self.settings.kind { name.as_str() } else { "" };
        let (reference, stream) = (name.into(), (&*self.stream).into());
        command::QueryPublisherSequence { correlation_id: 0, reference, stream }
    }

    /// Makes `attempt`, and again after each progress, until it gives a result.
    #[inline]
    async fn when<T>(
        &self,
        mut attempt: impl FnMut(&mut Ledger) -> Option<Result<T>>,
    ) -> Result<T> {
        loop {
            // Progress is made under the lock and signalled after, so none is missed.
            match self.change(|ledger| attempt(ledger).ok_or_else(|| self.progressed.notified())) {
                Ok(result) => return result.map_err(|error| error.about(&self.stream)),
                Err(progressed) => progressed.await,
            }
        }
    }

    /// Changes the ledger, and wakes those whom that concerns.
    #[inline]
    fn change<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = lock(&self.ledger);
        let finished = ledger.finished;
        let result = change(&mut ledger);
        let (has_news, has_progressed) =
            (std::mem::take(&mut ledger.has_news), ledger.finished != finished);
        drop(ledger);
        if has_news {
            self.for_writer.notify_one();
            self.for_timer.notify_one();
        }
        if has_progressed {
            self.progressed.notify_waiters();
        }
        result
    }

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
                    () = until(next) => {}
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
        let mut placement = Placement::default();
        loop {
            let error = match self.attach(&mut placement).await {
                Ok((lease, node)) => {
                    let lease = held.insert(lease);
                    recovery.handle_attached(&PartitionState::Active { node });
                    self.opened.set(Ok(()));
                    tokio::select! {
                        biased;
                        error = lease.broken() => error,
                        error = self.write(lease) => error,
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

    async fn attach(self: &Arc<Self>, placement: &mut Placement) -> Result<(Lease, Address)> {
        self.cluster.locate(&self.stream, placement).await?;
        let leader =
            placement.leader.clone().ok_or_else(|| Error::unavailable("it has no leader"))?;
        let lease = self.cluster.lease(Role::Publish, &leader, &self.stream, self.clone()).await?;
        let negotiated = lease.connection().negotiated();
        if self.settings.filter.is_some() && !negotiated.supports_filtering() {
            return Err(Error::new(ErrorKind::Unsupported, "filter values need RabbitMQ 3.13"));
        }
        let query @ command::QueryPublisherSequence { reference, stream, .. } =
            self.sequence_query();
        let publisher_id = lease.id;
        lease
            .call(command::DeclarePublisher { correlation_id: 0, publisher_id, reference, stream })
            .await?;
        let mut sequence = 0;
        if !reference.is_empty() {
            sequence = lease.call(query).await?.view().sequence;
            if self.last_confirmed_id().is_some_and(|confirmed| sequence < confirmed) {
                return Err(Error::deleted(
                    "it no longer has what it confirmed, so it was replaced",
                ));
            }
        }
        self.change(|ledger| ledger.handle_attached(negotiated.frame_max, sequence));
        Ok((lease, leader))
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
                let written = lease.connection().publish(lease.id, |frames| {
                    lock(&self.ledger).write(frames);
                    Ok(())
                });
                if let Err(error) = written.await {
                    return error.into();
                }
                continue;
            }
            tokio::select! {
                () = self.for_writer.notified() => {}
                () = until(silent_since.map(|since| since + limit)) => {}
            }
        }
    }
}

/// Adds one to a count for as long as it lives.
struct Counted<'c>(&'c AtomicUsize);

impl<'c> Counted<'c> {
    fn new(count: &'c AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Tenant for Partition {
    fn handle_event(&self, event: Event) -> Result<()> {
        match event {
            Event::PublishConfirm(confirm) => {
                let ids = confirm.view().publishing_ids.iter();
                self.change(|ledger| ledger.handle_answers(ids.map(|id| (id, Outcome::Confirmed))));
            }
            Event::PublishError(refusal) => {
                let errors = refusal.view().errors;
                let gone =
                    [ResponseCode::PUBLISHER_DOES_NOT_EXIST, ResponseCode::STREAM_NOT_AVAILABLE];
                if errors.iter().any(|error| gone.contains(&error.code)) {
                    return Err(Error::unavailable("the broker dropped its publisher"));
                }
                let refused = errors.iter().map(|e| (e.publishing_id, Outcome::Refused(e.code)));
                self.change(|ledger| ledger.handle_answers(refused));
            }
            _ => {}
        }
        Ok(())
    }
}

/// However the task ends, its runtime's shutdown included, nobody is left waiting.
struct Task(Arc<Partition>);

impl Task {
    async fn run(self) {
        let partition = &self.0;
        let listener = partition.settings.listener.clone();
        let mut recovery = Recovery::new(&partition.cluster, partition.stream.clone(), listener);
        let mut lease = None;
        let cause = tokio::select! {
            cause = partition.keep_time() => cause,
            cause = partition.keep_writing(&mut lease, &mut recovery) => cause,
        };
        recovery.report(&PartitionState::Ended { cause: cause.clone().about(&partition.stream) });
        partition.opened.set(Err(cause.clone()));
        partition.change(|ledger| ledger.end(cause));
        if let Some(lease) = lease {
            lease.release(partition.cluster.timeout).await;
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let cause = Error::new(ErrorKind::Closed, "the producer's task was stopped");
        self.0.opened.set(Err(cause.clone()));
        self.0.change(|ledger| ledger.end(cause.about(&self.0.stream)));
        self.0.stopped.set(());
    }
}
