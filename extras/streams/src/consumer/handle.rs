//! The application's side of a consumer.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::{fmt, future::poll_fn, mem, pin::Pin};

use futures_core::Stream;
use futures_util::future::{join_all, try_join_all};
use harewire_client::{Pace, pace};
use harewire_codec::stream::Scratch;
use harewire_recovery::lock;
use tokio::sync::SetOnce;
use tokio::task::JoinHandle;

use super::delivery::Delivery;
use super::inbox::{Inbox, Item, ReadyQueue};
use super::partition::{Partition, closed};
use super::progress::ConsumerCounters;
use super::record::{Chunk, Record};
use super::settings::{Settings, Source, needs_name};
use super::subscriber::Subscriber;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::{Error, Gap};

/// Reads any number of streams and partitions as one [`Stream`] of records, each partition in
/// order, with nothing skipped or repeated when nodes fail.
///
/// An error is about one partition, which [`Error::stream`] names. After
/// [`Unreadable`](crate::ErrorKind::Unreadable) and [`Expired`](crate::ErrorKind::Expired) that
/// partition goes on, and any other error is its last item. The stream ends when every partition has.
///
/// Dropping the consumer closes it in the background.
///
/// ```no_run
/// use harewire_streams::Start;
///
/// # async fn run(environment: harewire_streams::Environment) -> Result<(), harewire_streams::Error> {
/// let mut consumer = environment
///     .consumer()
///     .name("billing")
///     .single_active()
///     .super_stream("orders", Start::First)
///     .store_after(10_000)
///     .open()
///     .await?;
/// while let Some(record) = consumer.next().await {
///     let record = record?;
///     println!("{}: {:?}", record.offset(), record.payload());
///     record.mark_processed();
/// }
/// consumer.close().await?;
/// # Ok(())
/// # }
/// ```
pub struct Consumer {
    settings: Arc<Settings>,
    partitions: Arc<[Partition]>,
    stop: Arc<SetOnce<()>>,
    task: JoinHandle<Result<()>>,
    ready: Arc<Mutex<ReadyQueue>>,
    unread: Unread,
    /// The partition that `unread` is from.
    current: usize,
    /// The paused partitions, and the unread records of each.
    paused: HashSet<usize>,
    parked: HashMap<usize, Unread>,
    live: usize,
    scratch: Scratch,
    pace: Pace,
}

/// What is left of one delivery. A partition's next is taken only when this is empty.
#[derive(Default)]
struct Unread {
    /// The part that records are being taken from.
    open: Option<Chunk>,
    rest: Option<Delivery>,
}

impl Consumer {
    pub(super) async fn open(
        cluster: Arc<Cluster>,
        settings: Settings,
        sources: Vec<Source>,
    ) -> Result<Self> {
        let (settings, ready, live) = (Arc::new(settings), Arc::default(), sources.len());
        let partitions: Arc<[_]> =
            Arc::from_iter(sources.into_iter().enumerate().map(|(index, source)| Partition {
                cluster: cluster.clone(),
                settings: settings.clone(),
                inbox: Inbox::new(&source.stream, &settings, index, &ready),
                source,
                opened: SetOnce::new(),
                ownership: Default::default(),
                stored: Default::default(),
            }));
        let scratch = Scratch::new().with_limits(&cluster.dialer.seeds[0].limits);
        let stop = Arc::new(SetOnce::new());
        let task = tokio::spawn(Task(partitions.clone()).run(stop.clone()));
        let (unread, paused, parked) = Default::default();
        let consumer = Self {
            settings,
            partitions,
            stop,
            task,
            ready,
            unread,
            current: 0,
            paused,
            parked,
            live,
            scratch,
            pace: pace(),
        };
        let partitions = consumer.partitions.iter();
        try_join_all(partitions.map(|partition| async { partition.opened.wait().await.clone() }))
            .await?;
        Ok(consumer)
    }

    /// Waits for the next record, or returns `None` once every partition has ended.
    ///
    /// Safe to cancel: no record is lost.
    #[inline]
    #[expect(
        clippy::should_implement_trait,
        reason = "it is that of `StreamExt`, without the import"
    )]
    pub fn next(&mut self) -> impl Future<Output = Option<Result<Record>>> + Send {
        Next(self)
    }

    /// Waits for the next chunk, or returns the rest of one that [`next`](Self::next) has begun.
    /// This is the cheapest way to read.
    ///
    /// Safe to cancel: no record is lost.
    pub async fn next_chunk(&mut self) -> Option<Result<Chunk>> {
        poll_fn(|cx| self.poll_chunk(cx)).await
    }

    /// Returns the consumer as a [`Stream`] of chunks.
    pub fn by_chunk(&mut self) -> impl Stream<Item = Result<Chunk>> + Send + Unpin {
        futures_util::stream::poll_fn(|cx| self.poll_chunk(cx))
    }

    /// Returns the names of the streams and partitions, including those that have ended.
    pub fn streams(&self) -> impl ExactSizeIterator<Item = &str> {
        self.partitions.iter().map(Partition::stream)
    }

    /// Returns the counters of each stream and partition, in the same order.
    pub fn counters(&self) -> Vec<ConsumerCounters> {
        let partitions = self.partitions.iter();
        partitions.map(|partition| ConsumerCounters(partition.inbox.progress.clone())).collect()
    }

    /// Yields nothing more from one partition until it is [resumed](Self::resume). Its credit runs
    /// out, and the others go on.
    pub fn pause(&mut self, stream: &str) -> Result<()> {
        let index = self.index_of(stream)?;
        if self.paused.insert(index) && self.current == index {
            self.parked.entry(index).or_insert(mem::take(&mut self.unread));
        }
        Ok(())
    }

    /// Resumes a paused partition where it stopped.
    pub fn resume(&mut self, stream: &str) -> Result<()> {
        let index = self.index_of(stream)?;
        if self.paused.remove(&index) {
            self.partitions[index].inbox.requeue();
        }
        Ok(())
    }

    /// Stores the offsets that were [marked](Record::mark_processed), and waits until the broker
    /// has them. Streams that were deleted are left out.
    ///
    /// It is an error if marks cannot be stored: their partition has ended, or is still recovering
    /// after the environment's timeout, or went to another group member that is not past them.
    ///
    /// If cancelled, some offsets may still be stored.
    pub async fn store_offsets(&self) -> Result<()> {
        self.settings.name.as_ref().ok_or_else(needs_name)?;
        pace().await;
        let stores = self.partitions.iter().map(|partition| partition.store(1));
        join_all(stores).await.into_iter().collect()
    }

    /// Unsubscribes and ends the consumer's tasks. A named consumer stores its marks first, like
    /// [`store_offsets`](Self::store_offsets), and fails if it could not.
    ///
    /// A group's member [waits](crate::ConsumerBuilder::handover_timeout) for the records that it
    /// has yielded, so drop those that you will not mark.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(mut self) -> Result<()> {
        (self.unread, self.parked) = Default::default();
        self.stop.set(()).ok();
        (&mut self.task).await.unwrap_or_else(|_| Err(closed()))
    }

    fn index_of(&self, stream: &str) -> Result<usize> {
        let index = self.streams().position(|name| name == stream);
        index.ok_or_else(|| Error::invalid("this consumer does not read it").about(stream))
    }

    /// A record is made in one place only, so that it can stay in the caller's registers.
    #[inline(always)]
    fn poll_record(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Record>>> {
        ready!(Pin::new(&mut self.pace).poll(cx));
        loop {
            if let Some(record) = self.unread.open.as_mut().and_then(Chunk::pop) {
                return Poll::Ready(Some(Ok(record)));
            }
            match ready!(self.poll_open(cx)) {
                Some(Ok(())) => {}
                Some(Err(error)) => return Poll::Ready(Some(Err(error))),
                None => return Poll::Ready(None),
            }
        }
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Chunk>>> {
        ready!(Pin::new(&mut self.pace).poll(cx));
        loop {
            if let Some(chunk) = self.unread.open.take().filter(Chunk::try_yield) {
                return Poll::Ready(Some(Ok(chunk)));
            }
            match ready!(self.poll_open(cx)) {
                Some(Ok(())) => {}
                Some(Err(error)) => return Poll::Ready(Some(Err(error))),
                None => return Poll::Ready(None),
            }
        }
    }

    /// Replaces the open chunk, which has no records left.
    #[cold]
    fn poll_open(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<()>>> {
        self.unread.open = None;
        let filter = self.settings.filter.as_ref();
        loop {
            // A backlog must not starve the thread's other tasks, the connections among them.
            let budget = ready!(tokio::task::coop::poll_proceed(cx));
            if let Some(rest) = self.unread.rest.as_mut().filter(|rest| !rest.is_empty()) {
                budget.made_progress();
                let Some(part) = rest.read(filter, &mut self.scratch) else {
                    ready!(Pin::new(&mut self.pace).poll(cx));
                    continue;
                };
                return Poll::Ready(Some(part.map(|chunk| self.unread.open = Some(chunk))));
            }
            self.unread.rest = None;
            if self.live == 0 {
                return Poll::Ready(None);
            }
            let Some(index) = lock(&self.ready).next(cx.waker()) else { return Poll::Pending };
            budget.made_progress();
            if self.paused.contains(&index) {
                continue;
            }
            self.current = index;
            let partition = &self.partitions[index];
            if let Some(unread) = self.parked.remove(&index) {
                self.unread = unread;
                partition.inbox.requeue();
                return Poll::Ready(Some(Ok(())));
            }
            match partition.inbox.take() {
                Some(Item::Chunk { deliver, floor, origin }) => {
                    self.unread.rest = Some(Delivery::new(&deliver, floor, origin, filter));
                }
                Some(Item::Gap(offsets)) => {
                    let (gap, stream) = (Gap::Expired { offsets }, partition.stream());
                    match &self.settings.on_gap {
                        Some(listener) => listener(stream, &gap),
                        None => return Poll::Ready(Some(Err(Error::expired(gap).about(stream)))),
                    }
                }
                Some(Item::End(cause)) => {
                    self.live -= 1;
                    if let Some(cause) = cause {
                        return Poll::Ready(Some(Err(cause)));
                    }
                }
                None => {}
            }
        }
    }
}

/// Keeps every partition subscribed. Dropping it ends them all, which covers a runtime that shuts
/// down.
struct Task(Arc<[Partition]>);

impl Task {
    /// Runs until `stop` is set, and returns whether the last marks were stored.
    async fn run(self, stop: Arc<SetOnce<()>>) -> Result<()> {
        let runs = self.0.iter().map(|partition| Subscriber::new(partition).run(&stop));
        join_all(runs).await.into_iter().collect()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.iter().for_each(|partition| partition.end(closed()));
    }
}

/// With an `async fn` or `poll_fn` in its place, each record costs a call that is not inlined.
struct Next<'c>(&'c mut Consumer);

impl Future for Next<'_> {
    type Output = Option<Result<Record>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.get_mut().0.poll_record(cx)
    }
}

impl Stream for Consumer {
    type Item = Result<Record>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_record(cx)
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.stop.set(()).ok();
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let streams = Vec::from_iter(self.streams());
        f.debug_struct("Consumer").field("streams", &streams).finish_non_exhaustive()
    }
}
