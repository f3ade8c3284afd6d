//! Where chunks wait between the consumer's task and the application.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::{mem, ops::Range, task::Waker};

use harewire_client::stream::Credit;
use harewire_codec::stream::ChunkType;
use harewire_recovery::lock;
use tokio::sync::{Notify, SetOnce};

use super::delivery::Deliver;
use super::position::Position;
use super::progress::{Assignment, Progress};
use super::record::Origin;
use super::settings::Settings;
use crate::{Error, ErrorKind};

/// The partitions that may have something for the application. They take turns, a chunk at a time.
#[derive(Default)]
pub(super) struct ReadyQueue {
    queue: VecDeque<usize>,
    waker: Option<Waker>,
    /// How often the application has polled the queue.
    polls: u64,
}

impl ReadyQueue {
    pub(super) fn next(&mut self, waker: &Waker) -> Option<usize> {
        self.polls += 1;
        let next = self.queue.pop_front();
        self.waker = next.is_none().then(|| waker.clone());
        next
    }
}

/// One partition's chunks. Credit bounds their number.
pub(super) struct Inbox {
    pub(super) progress: Arc<Progress>,
    pub(super) state: Mutex<State>,
    /// Signals that `owed` has grown.
    pub(super) credit_owed: Notify,
    /// Set once the application has been told that the partition has no more.
    pub(super) finished: SetOnce<()>,
    is_filtered: bool,
    index: usize,
    ready: Arc<Mutex<ReadyQueue>>,
}

#[derive(Default)]
pub(super) struct State {
    /// `None` until the partition is acquired, and in a group again after it was released.
    pub(super) position: Option<Position>,
    /// The offsets of the last chunk to read, if the consumer stops there.
    pub(super) last_chunk: Option<Range<u64>>,
    /// In a group, the current or the last assignment.
    pub(super) assignment: Option<Arc<Assignment>>,
    /// The end of what earlier assignments yielded and no handover has waited for, or 0.
    pub(super) unfinished: u64,
    /// `Some` while there is a subscription.
    pub(super) credit: Option<Credit>,
    /// With a filter, the credit that the task has yet to return.
    pub(super) owed: u16,
    /// Whether chunks are expected and offsets are ours to store.
    pub(super) is_active: bool,
    /// Whether the last assignment ended in a handover, so that another member has the partition.
    pub(super) was_handed_over: bool,
    pub(super) has_ended: bool,
    pub(super) was_deleted: bool,
    chunks: VecDeque<Deliver>,
    gap: Option<Range<u64>>,
    /// Why it ended, until the application has been told.
    end_cause: Option<Error>,
    /// Whether the last chunk that was taken may have records that are not yielded yet.
    has_unread: bool,
    is_queued: bool,
}

pub(super) enum Item {
    Chunk { deliver: Deliver, floor: u64, origin: Origin },
    Gap(Range<u64>),
    End(Option<Error>),
}

impl Inbox {
    pub(super) fn new(
        stream: &str,
        settings: &Settings,
        index: usize,
        ready: &Arc<Mutex<ReadyQueue>>,
    ) -> Self {
        let (state, credit_owed, finished) = Default::default();
        let progress = Progress::new(stream, settings.store_after);
        let (is_filtered, ready) = (settings.filter.is_some(), ready.clone());
        Self { progress, state, credit_owed, finished, is_filtered, index, ready }
    }

    pub(super) fn push(&self, deliver: Deliver) {
        let state = &mut *lock(&self.state);
        state.chunks.push_back(deliver);
        if !state.is_active
            || state.assignment.as_ref().is_some_and(|assignment| assignment.is_revoked())
        {
            return state.discard();
        }
        self.enqueue(state);
    }

    /// Notes that a filtered subscription has nothing more to send up to the chunk `id`.
    pub(super) fn handle_scanned(&self, id: u64) {
        let state = &mut *lock(&self.state);
        let is_idle = state.is_active && state.chunks.is_empty() && state.owed == 0;
        if let Some(position) = state.position.as_mut().filter(|_| is_idle && state.gap.is_none()) {
            state.gap = position.reach(id.saturating_add(1), true);
            if let Some(last) = state.last_chunk.as_ref().filter(|last| last.start <= id) {
                position.floor = position.floor.max(last.end);
            }
            self.enqueue(state);
        }
    }

    /// Takes the next item. The application has used up the previous one.
    pub(super) fn take(&self) -> Option<Item> {
        let state = &mut *lock(&self.state);
        (state.is_queued, state.has_unread) = (false, false);
        if self.finished.initialized() {
            return None;
        }
        let item = self.next_item(state)?;
        match item {
            Item::End(_) => drop(self.finished.set(())),
            _ => self.enqueue(state),
        }
        Some(item)
    }

    fn next_item(&self, state: &mut State) -> Option<Item> {
        let end = state.last_chunk.as_ref().map(|last| last.end);
        while let Some(position) = &mut state.position {
            let header = state.chunks.front().map(|deliver| deliver.view().chunk().header());
            let is_past_end = |offset| end.is_some_and(|end| offset >= end);
            if let Some(gap) = state.gap.take() {
                return Some(Item::Gap(gap));
            } else if is_past_end(position.floor) {
                return Some(Item::End(None));
            }
            let Some(header) = header else { break };
            if let Some(gap) = position.reach_chunk(header, self.is_filtered) {
                return Some(Item::Gap(gap));
            } else if is_past_end(header.first_offset()) {
                return Some(Item::End(None));
            }
            let (floor, deliver) = (position.pass(header), state.chunks.pop_front()?);
            match &state.credit {
                Some(credit) if !self.is_filtered => credit.grant(1),
                _ => {
                    state.owed = state.owed.saturating_add(1);
                    self.credit_owed.notify_one();
                }
            }
            if let Some(floor) = floor.filter(|_| header.chunk_type() == ChunkType::USER) {
                self.progress.start_counting(floor);
                state.has_unread = true;
                let (progress, assignment) = (self.progress.clone(), state.assignment.clone());
                let (timestamp, first_offset) = (header.timestamp(), header.first_offset());
                let origin = Origin { progress, assignment, timestamp, first_offset };
                return Some(Item::Chunk { deliver, floor, origin });
            }
        }
        state.end_cause.take().map(|cause| Item::End(Some(cause)))
    }

    /// With a filter, the offset below which every wanted record has been marked, or else 0.
    pub(super) fn filtered_to(&self) -> u64 {
        let state = lock(&self.state);
        let is_idle = self.is_filtered && state.is_active && !state.has_unread;
        let is_marked =
            self.progress.processed() >= self.progress.yielded(state.assignment.as_deref());
        let position = state.position.as_ref().filter(|position| position.not_before.is_none());
        position.filter(|_| is_idle && is_marked && state.gap.is_none()).map_or(0, Position::due)
    }

    /// Wakes the application if it is waiting, and returns the count of its polls before that.
    pub(super) fn wake_reader(&self) -> u64 {
        let mut ready = lock(&self.ready);
        let (polls, waker) = (ready.polls, ready.waker.take());
        drop(ready);
        waker.into_iter().for_each(Waker::wake);
        polls
    }

    pub(super) fn polls(&self) -> u64 {
        lock(&self.ready).polls
    }

    /// Queues a partition again that was passed over while it was paused.
    pub(super) fn requeue(&self) {
        let state = &mut *lock(&self.state);
        state.is_queued = false;
        self.enqueue(state);
    }

    pub(super) fn end(&self, cause: Error) {
        let state = &mut *lock(&self.state);
        (state.credit, state.is_active) = (None, false);
        if !mem::replace(&mut state.has_ended, true) {
            state.was_deleted = cause.kind() == ErrorKind::StreamDeleted;
            state.end_cause = Some(cause);
            self.enqueue(state);
        }
    }

    pub(super) fn enqueue(&self, state: &mut State) {
        if !mem::replace(&mut state.is_queued, true) {
            lock(&self.ready).queue.push_back(self.index);
            self.wake_reader();
        }
    }
}

impl State {
    /// Drops the chunks that are waiting. They lie after the position, so they will come again.
    pub(super) fn discard(&mut self) {
        let chunks = mem::take(&mut self.chunks).len() as u16 + mem::take(&mut self.owed);
        self.credit.iter().filter(|_| chunks > 0).for_each(|credit| credit.grant(chunks));
    }

    /// Stops yielding a group's records, even in the middle of a chunk, and returns the end of those
    /// that the application may be working on.
    pub(super) fn revoke(&mut self) -> u64 {
        if let Some(assignment) =
            self.assignment.as_ref().filter(|assignment| !assignment.is_revoked())
        {
            self.unfinished = assignment.revoke();
            self.position.iter_mut().for_each(|position| position.take_back(self.unfinished));
            self.discard();
        }
        self.unfinished
    }

    /// Forgets what was yielded, so that a group's next assignment starts from what is stored.
    pub(super) fn rewind(&mut self) {
        (self.position, self.gap, self.unfinished, self.is_active) = (None, None, 0, false);
    }
}
