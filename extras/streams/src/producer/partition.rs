//! One partition of a producer: what senders, the broker's answers and its task share.

use std::sync::{Arc, Mutex};

use futures_util::future::poll_immediate;
use harewire_client::pace;
use harewire_codec::message::Publishable;
use harewire_codec::stream::command;
use harewire_recovery::lock;
use tokio::sync::{Notify, Semaphore, SetOnce};
use tokio::task::coop::unconstrained;

use super::ProducerCounters;
use super::ledger::Ledger;
use super::produce::needs_deduplication;
use super::receipt::{Receipt, Receipts};
use super::settings::{Kind, Settings};
use crate::Error;
use crate::cluster::Cluster;
use crate::error::Result;

pub(crate) struct Partition {
    pub(super) stream: Arc<str>,
    pub(super) cluster: Arc<Cluster>,
    pub(super) settings: Arc<Settings>,
    pub(super) ledger: Mutex<Ledger>,
    /// These wake the task's writer and its timers.
    pub(super) for_writer: Notify,
    pub(super) for_timer: Notify,
    /// Signals that messages got their outcomes.
    progressed: Notify,
    /// Senders that wait for room take its one permit in turn. While it is taken, others join them.
    queue: Semaphore,
    pub(super) opened: SetOnce<Result<()>>,
    pub(super) stopped: SetOnce<()>,
}

impl Partition {
    pub(super) fn new(cluster: &Arc<Cluster>, settings: &Arc<Settings>, stream: &str) -> Arc<Self> {
        Arc::new(Self {
            stream: stream.into(),
            cluster: cluster.clone(),
            settings: settings.clone(),
            ledger: Mutex::new(Ledger::new(settings.clone())),
            for_writer: Notify::new(),
            for_timer: Notify::new(),
            progressed: Notify::new(),
            queue: Semaphore::new(1),
            opened: SetOnce::new(),
            stopped: SetOnce::new(),
        })
    }

    #[inline]
    pub(super) async fn send(&self, id: Option<u64>, message: impl Publishable) -> Result<Receipt> {
        self.check(id, &message)?;
        self.with_room(1, id.is_some(), move |ledger| ledger.push(id, &message)).await
    }

    pub(super) async fn send_batch_with_ids(
        &self,
        messages: &[(u64, impl Publishable)],
    ) -> Result<Receipts> {
        if !self.settings.is_named() {
            return Err(needs_deduplication());
        }
        messages.iter().try_for_each(|(id, message)| self.check(Some(*id), message))?;
        self.with_room(messages.len(), true, |ledger| ledger.push_all_with_ids(messages)).await
    }

    pub(super) async fn send_batch(&self, messages: &[impl Publishable]) -> Result<Receipts> {
        messages.iter().try_for_each(|message| self.check(None, message))?;
        self.with_room(messages.len(), false, |ledger| Ok(ledger.push_all(messages))).await
    }

    #[inline]
    fn check(&self, id: Option<u64>, message: &impl Publishable) -> Result<()> {
        match id {
            // Through `Produce`, the types do not rule this out.
            Some(_) if !self.settings.is_named() => Err(needs_deduplication()),
            // A broker's sequence of 0 means that it has nothing, so 0 cannot be told from no id.
            Some(0) => Err(Error::invalid("publishing ids start at 1")),
            _ => message.check().map_err(|why| Error::invalid(why).about(&self.stream)),
        }
    }

    /// Senders are admitted in order of arrival, so that small sends cannot keep a batch out.
    #[inline]
    async fn with_room<T>(
        &self,
        count: usize,
        has_ids: bool,
        mut take: impl FnMut(&mut Ledger) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = move |ledger: &mut Ledger| match ledger.has_room(count, has_ids) {
            Ok(true) => Some(take(ledger)),
            Ok(false) => {
                ledger.handle_blocked();
                None
            }
            Err(error) => Some(Err(error)),
        };
        let mut paced = pace();
        let must_yield = poll_immediate(&mut paced).await.is_none();
        if !must_yield
            && self.queue.available_permits() > 0
            && let Some(result) = self.change(&mut attempt)
        {
            return result.map_err(|error| error.about(&self.stream));
        }
        // A sender takes its place before it yields for any reason, or a later one could pass it.
        let _first = unconstrained(self.queue.acquire()).await;
        if must_yield {
            tokio::task::yield_now().await;
            paced.await;
        }
        self.retry_on_progress(attempt).await
    }

    pub(super) async fn flush(&self) -> Result<()> {
        let target = self.change(|ledger| {
            ledger.seal();
            ledger.taken
        });
        pace().await;
        self.retry_on_progress(|ledger| (ledger.finished >= target).then(|| ledger.take_failures()))
            .await
    }

    pub(super) async fn close(&self) -> Result<()> {
        self.begin_close();
        self.stopped.wait().await;
        self.flush().await
    }

    pub(super) fn begin_close(&self) {
        self.change(|ledger| {
            ledger.seal();
            (ledger.is_closing, ledger.must_wake_task) = (true, true);
        });
    }

    pub(super) fn counters(&self) -> ProducerCounters {
        lock(&self.ledger).counters()
    }

    pub(super) async fn first_confirm(&self) {
        self.retry_on_progress(|ledger| ledger.last_confirmed.map(Ok)).await.ok();
    }

    pub(super) fn last_confirmed_id(&self) -> Option<u64> {
        lock(&self.ledger).last_confirmed
    }

    pub(super) fn sequence_query(&self) -> command::QueryPublisherSequence<'_> {
        let name = if let Kind::Named(name) = &self.settings.kind { name.as_str() } else { "" };
        let (reference, stream) = (name.into(), (&*self.stream).into());
        command::QueryPublisherSequence { correlation_id: 0, reference, stream }
    }

    /// Makes `attempt`, and again after each progress, until it returns a result.
    #[inline]
    async fn retry_on_progress<T>(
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

    /// Changes the ledger, and wakes the tasks that wait for the change.
    #[inline]
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = lock(&self.ledger);
        let finished = ledger.finished;
        let result = change(&mut ledger);
        let (must_wake_task, has_progressed) =
            (std::mem::take(&mut ledger.must_wake_task), ledger.finished != finished);
        drop(ledger);
        if must_wake_task {
            self.for_writer.notify_one();
            self.for_timer.notify_one();
        }
        if has_progressed {
            self.progressed.notify_waiters();
        }
        result
    }
}
