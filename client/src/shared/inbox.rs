//! Unread events, in a queue for each receiver and under one budget.

use std::collections::{BTreeMap, VecDeque};
use std::task::{Poll, Waker};

use super::routes::Key;
use crate::Error;

/// From this size on, a copy costs more than keeping a partly filled block for a moment.
const LARGE: usize = 32 * 1024;
/// Neighbours below this size are merged, so that a trickle of messages is not mostly overhead.
const SMALL: usize = 4 * 1024;

/// An event, or a run of them, that can wait in an [`Inbox`].
pub(crate) trait Item: Sized {
    /// What [`Events`](crate::Events) returns.
    type Event;

    /// Whether the connection's receiver takes over what another leaves unread.
    const IS_INHERITED: bool;

    /// Takes the next event from `item`, which becomes `None` with its last.
    fn take_event(item: &mut Option<Self>) -> Option<Self::Event>;

    /// The last item of a queue.
    fn last(cause: Error) -> Self;

    /// The bytes of frames that it holds.
    fn size(&self) -> usize;

    /// Releases the receive buffer by copying out of it.
    fn detach(&mut self);

    /// Appends a copy of `next`, and returns false if the two cannot be one item.
    fn merge(&mut self, _next: &Self) -> bool {
        false
    }
}

pub(crate) struct Entry<T> {
    pub(crate) item: T,
    /// The error that a receiver has seen once it has taken the item.
    pub(crate) error: Option<Error>,
    /// Its share of the budget, or 0 until the read that it came from is [sealed](Inbox::seal).
    charge: usize,
}

pub(crate) struct Inbox<T> {
    queues: BTreeMap<Key, Queue<T>>,
    /// The queues with items that share the block which is being read.
    unsealed: Vec<Key>,
    size: usize,
    budget: usize,
    /// Set once our close has been sent.
    pub(super) is_closing: bool,
    pub(super) has_overflowed: bool,
}

struct Queue<T> {
    entries: VecDeque<Entry<T>>,
    first_unsealed: Option<usize>,
    receiver: Option<Waker>,
    is_finished: bool,
}

impl<T: Item> Inbox<T> {
    pub(super) fn new(budget: usize) -> Self {
        Self {
            queues: [(Key::MAIN, Queue::new())].into(),
            unsealed: Vec::new(),
            size: 0,
            budget,
            is_closing: false,
            has_overflowed: false,
        }
    }

    pub(super) fn add_queue(&mut self, key: Key) {
        self.queues.insert(key, Queue::new());
    }

    /// Returns `key` if that queue takes events, and otherwise the connection's own.
    #[inline]
    pub(crate) fn or_main(&self, key: Key) -> Key {
        if self.queues.get(&key).is_some_and(|queue| !queue.is_finished) { key } else { Key::MAIN }
    }

    /// Returns the queue's unread entries, behind the item that its receiver had begun.
    pub(crate) fn remove_queue(&mut self, key: Key, begun: Option<T>) -> VecDeque<Entry<T>> {
        let mut entries = self.queues.remove(&key).map(|queue| queue.entries).unwrap_or_default();
        self.size -= entries.iter().map(|entry| entry.charge).sum::<usize>();
        if let Some(item) = begun {
            entries.push_front(Entry { item, error: None, charge: 0 });
        }
        entries
    }

    /// Queues an item that does not share the receive buffer. It is discarded if the receiver is gone.
    pub(crate) fn push(&mut self, key: Key, item: T, error: Option<Error>) {
        if !self.overflows() {
            self.add(key, item, error);
        }
    }

    /// Queues what another receiver has left unread.
    pub(crate) fn inherit(&mut self, key: Key, Entry { mut item, error, .. }: Entry<T>) {
        item.detach();
        self.push(key, item, error);
    }

    /// Queues what shares the block that is being read, and returns the queue's last item. `add` can
    /// extend the last item from this read, or return a new one.
    #[inline]
    pub(crate) fn push_shared(
        &mut self,
        key: Key,
        add: impl FnOnce(Option<&mut T>) -> Option<T>,
    ) -> Option<&mut T> {
        if self.overflows() {
            return None;
        }
        let queue = self.queues.get_mut(&key).filter(|queue| !queue.is_finished)?;
        let last = queue.entries.back_mut().filter(|last| last.charge == 0);
        if let Some(item) = add(last.map(|last| &mut last.item)) {
            if queue.first_unsealed.is_none() {
                queue.first_unsealed = Some(queue.entries.len());
                self.unsealed.push(key);
            }
            queue.entries.push_back(Entry { item, error: None, charge: 0 });
        }
        queue.entries.back_mut().map(|entry| &mut entry.item)
    }

    /// Ends a queue with its last item.
    pub(crate) fn finish(&mut self, key: Key, last: T, cause: &Error) {
        self.add(key, last, Some(cause.clone()));
        self.queues.entry(key).and_modify(|queue| queue.is_finished = true);
    }

    pub(super) fn finish_all(&mut self, cause: &Error) {
        for key in Vec::from_iter(self.queues.keys().copied()) {
            self.finish(key, T::last(cause.clone()), cause);
        }
    }

    /// Charges for the items of one read into a block of `block_len`, and wakes their receivers.
    ///
    /// One unread byte keeps the whole block alive. So a receiver's items keep it only if they nearly
    /// fill it, or if they are large and the receivers are keeping up. Otherwise they are copied out.
    pub(super) fn seal(&mut self, block_len: usize) {
        while let Some(key) = self.unsealed.pop() {
            let Some(queue) = self.queues.get_mut(&key) else { continue };
            let (Some(first), entries) = (queue.first_unsealed.take(), &mut queue.entries) else {
                continue;
            };
            let unsealed = entries.range(first..).filter(|entry| entry.charge == 0);
            let size: usize = unsealed.map(|entry| entry.item.size()).sum();
            let keeps_block = size >= block_len - block_len / 8
                || size >= LARGE.max(block_len / 4) && self.size + block_len < self.budget / 8;
            if !keeps_block && size < SMALL && queue.merge_into_previous(first) {
                self.size += size;
            }
            let mut spare = if keeps_block { block_len.saturating_sub(size) } else { 0 };
            for entry in queue.entries.range_mut(first..).rev().filter(|entry| entry.charge == 0) {
                if !keeps_block {
                    entry.item.detach();
                }
                entry.charge =
                    size_of::<Entry<T>>() + entry.item.size() + std::mem::take(&mut spare);
                self.size += entry.charge;
            }
            queue.wake();
        }
    }

    /// Takes the oldest item, or `None` after the last. Until there is one, `waker` is kept.
    pub(super) fn pop(&mut self, key: Key, waker: Option<&Waker>) -> Poll<Option<T>> {
        let Some(queue) = self.queues.get_mut(&key) else { return Poll::Ready(None) };
        let Some(Entry { item, error, charge }) = queue.entries.pop_front() else {
            if queue.is_finished {
                return Poll::Ready(None);
            }
            queue.receiver = waker.cloned().or(queue.receiver.take());
            return Poll::Pending;
        };
        if queue.entries.capacity() > 4 * queue.entries.len().max(4) {
            queue.entries.shrink_to(2 * queue.entries.len().max(2));
        }
        self.size -= charge;
        drop(error.as_ref().map(Error::seen));
        Poll::Ready(Some(item))
    }

    /// Whether reading has to pause.
    pub(super) fn is_full(&self) -> bool {
        self.size > self.budget && !self.is_closing
    }

    /// Reading cannot pause while a close waits for its answer, so events are dropped instead. Once
    /// one has been, so are all after it: a confirm must not be seen without the return before it.
    fn overflows(&mut self) -> bool {
        self.has_overflowed |= self.is_closing && self.size > self.budget;
        self.has_overflowed
    }

    fn add(&mut self, key: Key, item: T, error: Option<Error>) {
        if let Some(queue) = self.queues.get_mut(&key).filter(|queue| !queue.is_finished) {
            let charge = size_of::<Entry<T>>() + item.size();
            self.size += charge;
            queue.entries.push_back(Entry { item, error, charge });
            queue.wake();
        }
    }
}

impl<T: Item> Queue<T> {
    fn new() -> Self {
        Self { entries: VecDeque::new(), first_unsealed: None, receiver: None, is_finished: false }
    }

    fn wake(&mut self) {
        self.receiver.take().into_iter().for_each(Waker::wake);
    }

    /// Merges the last entry, if it is at `index`, into a small one before it.
    fn merge_into_previous(&mut self, index: usize) -> bool {
        if index == 0 || index + 1 != self.entries.len() {
            return false;
        }
        let mut pair = self.entries.range_mut(index - 1..);
        let (Some(previous), Some(last)) = (pair.next(), pair.next()) else { return false };
        let is_merged = previous.charge < SMALL && previous.item.merge(&last.item);
        if is_merged {
            previous.charge += last.item.size();
            self.entries.pop_back();
        }
        is_merged
    }
}
