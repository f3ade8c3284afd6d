//! The application's side of a consumer.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::{fmt, future::poll_fn, mem, pin::Pin};

use futures_core::Stream;
use futures_util::future::{join_all, try_join_all};
use harewire_codec::stream::Scratch;
use tokio::task::JoinHandle;

use super::controller::Controller;
use super::inbox::{Inbox, Item, Turns};
use super::partition::{Partition, closed};
use super::record::{self, Chunk, Record};
use super::settings::{Settings, Source, needs_name};
use crate::Error;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::sync::{Latch, lock};

/// Reads any number of streams and partitions as one [`Stream`] of records, each partition in
/// order, with nothing skipped or repeated when nodes fail.
///
/// An error is about one partition, which [`Error::stream`] names. After
/// [`Unreadable`](crate::ErrorKind::Unreadable) that partition goes on, and any other error is its
/// last item. The stream ends when every partition has.
///
/// Dropping the consumer closes it in the background.
pub struct Consumer {
    settings: Arc<Settings>,
    controller: Arc<Controller>,
    task: JoinHandle<Result<()>>,
    turns: Arc<Mutex<Turns>>,
    /// The chunk that records are being taken from. It comes before `in_hand`.
    open: Option<Chunk>,
    /// What is left of the delivery in hand, and its partition.
    in_hand: VecDeque<Result<Chunk>>,
    current: usize,
    /// The paused partitions, each with what was in hand.
    paused: HashMap<usize, VecDeque<Result<Chunk>>>,
    resumed: Vec<(usize, VecDeque<Result<Chunk>>)>,
    live: usize,
    scratch: Scratch,
}

impl Consumer {
    pub(super) async fn open(
        cluster: Arc<Cluster>,
        settings: Settings,
        sources: Vec<Source>,
    ) -> Result<Self> {
        let (settings, turns, live) = (Arc::new(settings), Arc::default(), sources.len());
        let partitions =
            Vec::from_iter(sources.into_iter().enumerate().map(|(index, source)| Partition {
                cluster: cluster.clone(),
                settings: settings.clone(),
                inbox: Inbox::new(&source.stream, index, &turns),
                source,
                opened: Latch::new(),
            }));
        let scratch = Scratch::new().with_limits(&cluster.seeds[0].limits);
        let controller = Arc::new(Controller { partitions, stop: Latch::new() });
        let task = tokio::spawn(controller.clone().run());
        let (open, in_hand, paused, resumed) = Default::default();
        let consumer = Self {
            settings,
            controller,
            task,
            turns,
            open,
            in_hand,
            current: 0,
            paused,
            resumed,
            live,
            scratch,
        };
        let partitions = consumer.controller.partitions.iter();
        try_join_all(partitions.map(|partition| async { partition.opened.wait().await.clone() }))
            .await?;
        Ok(consumer)
    }

    /// The next record, or `None` once every partition has ended.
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

    /// The next chunk, or what [`next`](Self::next) has left of one. This is the cheapest way to
    /// read.
    ///
    /// Safe to cancel: no record is lost.
    pub async fn next_chunk(&mut self) -> Option<Result<Chunk>> {
        poll_fn(|cx| self.poll_chunk(cx)).await
    }

    /// The consumer as a [`Stream`] of chunks.
    pub fn by_chunk(&mut self) -> impl Stream<Item = Result<Chunk>> + Send + Unpin {
        futures_util::stream::poll_fn(|cx| self.poll_chunk(cx))
    }

    /// The names of the streams and partitions, including those that have ended.
    pub fn streams(&self) -> impl ExactSizeIterator<Item = &str> {
        self.controller.partitions.iter().map(|partition| &*partition.inbox.stream)
    }

    /// Yields nothing more from one partition until it is [resumed](Self::resume). Its credit runs
    /// out, and the others go on.
    pub fn pause(&mut self, stream: &str) -> Result<()> {
        let index = self.index_of(stream)?;
        let held = self.paused.entry(index).or_default();
        if self.current == index {
            held.extend(self.open.take().map(Ok));
            held.append(&mut self.in_hand);
        }
        for (_, mut rest) in self.resumed.extract_if(.., |(resumed, _)| *resumed == index) {
            held.append(&mut rest);
        }
        Ok(())
    }

    /// Goes on with a partition where it was paused.
    pub fn resume(&mut self, stream: &str) -> Result<()> {
        let index = self.index_of(stream)?;
        if let Some(held) = self.paused.remove(&index) {
            self.resumed.push((index, held));
            self.controller.partitions[index].inbox.requeue();
        }
        Ok(())
    }

    /// Stores the offsets that were [marked](Record::mark_processed), and waits until the broker
    /// has them. Partitions that have ended, or that are another group member's, are left out.
    ///
    /// A partition that is recovering is waited for, up to the environment's timeout. It is an
    /// error if its marks cannot be stored by then.
    ///
    /// If cancelled, some offsets may still be stored.
    pub async fn store_offsets(&self) -> Result<()> {
        self.settings.name.as_ref().ok_or_else(needs_name)?;
        let stores = self.controller.partitions.iter().map(Partition::store);
        join_all(stores).await.into_iter().collect()
    }

    /// Unsubscribes and ends the consumer's tasks. With periodic storage or in a group it stores
    /// the marked offsets first, like [`store_offsets`](Self::store_offsets), and fails if it could
    /// not.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(mut self) -> Result<()> {
        self.controller.stop.set(());
        (&mut self.task).await.unwrap_or_else(|_| Err(closed()))
    }

    fn index_of(&self, stream: &str) -> Result<usize> {
        let index = self.streams().position(|name| name == stream);
        index.ok_or_else(|| Error::invalid("this consumer does not read it").about(stream))
    }

    /// A record is made in one place only, so that it can stay in the caller's registers.
    #[inline(always)]
    fn poll_record(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Record>>> {
        loop {
            if let Some(record) = self.open.as_mut().and_then(Chunk::pop) {
                return Poll::Ready(Some(Ok(record)));
            }
            match ready!(self.poll_open(cx)) {
                Some(Ok(())) => {}
                Some(Err(error)) => return Poll::Ready(Some(Err(error))),
                None => return Poll::Ready(None),
            }
        }
    }

    #[cold]
    fn poll_open(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<()>>> {
        self.poll_chunk(cx).map_ok(|chunk| self.open = Some(chunk))
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Chunk>>> {
        loop {
            match self.open.take().map(Ok).or_else(|| self.in_hand.pop_front()) {
                Some(Ok(chunk)) if chunk.is_spent() => continue,
                Some(item) => return Poll::Ready(Some(item)),
                None => {}
            }
            if let Some((index, mut held)) = self.resumed.pop() {
                self.current = index;
                mem::swap(&mut self.in_hand, &mut held);
                continue;
            }
            if self.live == 0 {
                return Poll::Ready(None);
            }
            // A backlog must not starve the thread's other tasks, the connections among them.
            let budget = ready!(tokio::task::coop::poll_proceed(cx));
            let Some(index) = lock(&self.turns).next(cx.waker()) else { return Poll::Pending };
            budget.made_progress();
            if self.paused.contains_key(&index) {
                continue;
            }
            self.current = index;
            match self.controller.partitions[index].inbox.take() {
                Some(Item::Chunk { deliver, floor, tenure }) => {
                    let filter = self.settings.filter.as_ref();
                    let (scratch, out) = (&mut self.scratch, &mut self.in_hand);
                    record::unpack(&deliver, floor, &tenure, filter, scratch, out);
                }
                Some(Item::End(cause)) => {
                    self.live -= 1;
                    return Poll::Ready(Some(Err(cause)));
                }
                None => {}
            }
        }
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
        self.controller.stop.set(());
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let streams = Vec::from_iter(self.streams());
        f.debug_struct("Consumer").field("streams", &streams).finish_non_exhaustive()
    }
}
