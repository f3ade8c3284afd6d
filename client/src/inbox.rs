//! Unread events, in a queue for each receiver and under one budget.

use std::collections::VecDeque;
use std::mem;
use std::task::Waker;

use crate::Error;

/// Events cross to their receiver, and out of the budget, in batches of up to about this size.
const BATCH_SIZE: usize = 256 * 1024;

/// An event that can wait in an [`Inbox`].
pub(crate) trait Queued: Sized {
    /// The last event of a queue.
    fn last(cause: Error) -> Self;

    /// The bytes of frames that it holds.
    fn size(&self) -> usize;

    /// Lets go of the read buffer, by copying what it holds of it.
    fn detach(&mut self);
}

/// A receiver's queue. It is valid until that receiver has been dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueId(usize);

impl QueueId {
    /// The connection's own `Events`.
    pub(crate) const MAIN: Self = Self(0);
}

/// The allocation that is being read into, all of which any event from it keeps alive.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Allocation {
    pub(crate) serial: u64,
    pub(crate) capacity: usize,
}

pub(crate) struct Inbox<E> {
    queues: Vec<Option<Queue<E>>>,
    free: Vec<QueueId>,
    size: usize,
    budget: usize,
    /// Set once our close has been written.
    is_closing: bool,
    has_overflowed: bool,
    allocation: Allocation,
    /// The capacity of the allocations that were left behind since the last compaction.
    unexamined: usize,
}

struct Queue<E> {
    batches: VecDeque<Batch<E>>,
    /// The receiver's last batch, whose memory serves for the next.
    spare: VecDeque<E>,
    receiver: Option<Waker>,
    is_finished: bool,
}

struct Batch<E> {
    events: VecDeque<E>,
    size: usize,
    /// What its events keep alive, until that has been counted or let go.
    pins: Option<Allocation>,
}

impl<E> Queue<E> {
    #[inline(never)]
    fn begin_batch(&mut self, pins: Option<Allocation>) {
        self.batches.push_back(Batch { events: mem::take(&mut self.spare), size: 0, pins });
        self.receiver.take().into_iter().for_each(Waker::wake);
    }
}

impl<E> Batch<E> {
    fn is_sparse_in(&self, capacity: usize) -> bool {
        self.size < capacity / 4 * 3
    }
}

impl<E: Queued> Inbox<E> {
    pub(crate) fn new(budget: usize) -> Self {
        let mut inbox = Self {
            queues: Vec::new(),
            free: Vec::new(),
            size: 0,
            budget,
            is_closing: false,
            has_overflowed: false,
            allocation: Allocation::default(),
            unexamined: 0,
        };
        inbox.add_queue();
        inbox
    }

    pub(crate) fn add_queue(&mut self) -> QueueId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.queues.push(None);
            QueueId(self.queues.len() - 1)
        });
        let (batches, spare) = Default::default();
        self.queues[id.0] = Some(Queue { batches, spare, receiver: None, is_finished: false });
        id
    }

    /// Removes a queue, and moves its events behind `unread`.
    pub(crate) fn remove_queue(&mut self, id: QueueId, unread: &mut Vec<E>) {
        for batch in self.queues[id.0].take().into_iter().flat_map(|queue| queue.batches) {
            self.size -= batch.size;
            unread.extend(batch.events);
        }
        // The main queue's id is never another's, so that what is routed to it is discarded.
        if id != QueueId::MAIN {
            self.free.push(id);
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, id: QueueId, event: E) {
        if let Some(events) = self.place(id, event.size()) {
            events.push_back(event);
        }
    }

    /// Charges for an event of this [`size`](Queued::size) and gives the batch to append it to,
    /// unless it is to be discarded. An event that is made only then is copied only once.
    #[inline(always)]
    pub(crate) fn place(&mut self, id: QueueId, size: usize) -> Option<&mut VecDeque<E>> {
        // Reading cannot pause while a close waits for its answer. Once one event has been lost to
        // that, so are all after it: a confirm must not be seen without the return before it.
        self.has_overflowed |= self.is_closing && self.size > self.budget;
        if self.has_overflowed { None } else { self.charge(id, size) }
    }

    /// Ends a queue with its last event.
    pub(crate) fn finish(&mut self, id: QueueId, last: E) {
        if let Some(events) = self.charge(id, last.size()) {
            events.push_back(last);
        }
        if let Some(queue) = &mut self.queues[id.0] {
            queue.is_finished = true;
        }
    }

    /// Ends every queue that has not ended.
    pub(crate) fn finish_all(&mut self, cause: &Error) {
        (0..self.queues.len()).for_each(|id| self.finish(QueueId(id), E::last(cause.clone())));
    }

    #[inline(always)]
    fn charge(&mut self, id: QueueId, size: usize) -> Option<&mut VecDeque<E>> {
        let queue = self.queues[id.0].as_mut().filter(|queue| !queue.is_finished)?;
        let (size, pins) = (size + size_of::<E>(), Some(self.allocation));
        self.size += size;
        if !queue.batches.back().is_some_and(|last| last.pins == pins && last.size < BATCH_SIZE) {
            queue.begin_batch(pins);
        }
        let batch = queue.batches.back_mut()?;
        batch.size += size;
        Some(&mut batch.events)
    }

    /// Trades an empty `batch` for the oldest, and says whether nothing will follow it. If there is
    /// none, `waker` is woken when there is.
    pub(crate) fn take(
        &mut self,
        id: QueueId,
        batch: &mut VecDeque<E>,
        waker: Option<&Waker>,
    ) -> bool {
        let receivers = self.queues.len() - self.free.len();
        let Some(queue) = &mut self.queues[id.0] else { return true };
        if let Some(mut oldest) = queue.batches.pop_front() {
            // A batch cannot be reached once it has left, and each receiver may sit on one.
            if let Some(Allocation { capacity, .. }) = oldest.pins
                && receivers * capacity > self.budget / 4
                && oldest.is_sparse_in(capacity)
            {
                oldest.events.iter_mut().for_each(E::detach);
            }
            self.size -= oldest.size;
            queue.spare = mem::replace(batch, oldest.events);
        } else if let Some(waker) = waker {
            queue.receiver = Some(waker.clone());
        }
        queue.is_finished && queue.batches.is_empty()
    }

    /// Notes which allocation the next events come from.
    ///
    /// One unread byte can keep a whole allocation alive. So after an eighth of the budget has been
    /// read, events that are still here are copied out of those that they fill poorly, and are
    /// charged for the others in full. A receiver that keeps up pays for neither.
    pub(crate) fn set_allocation(&mut self, allocation: Allocation) {
        if allocation == self.allocation {
            return;
        }
        self.unexamined += mem::replace(&mut self.allocation, allocation).capacity;
        if self.unexamined < self.budget / 8 {
            return;
        }
        self.unexamined = 0;
        for queue in self.queues.iter_mut().flatten() {
            for batch in queue.batches.iter_mut().rev() {
                let Some(Allocation { capacity, .. }) = batch.pins.take() else { break };
                if batch.is_sparse_in(capacity) {
                    batch.events.iter_mut().for_each(E::detach);
                } else if batch.size < capacity {
                    self.size += capacity - mem::replace(&mut batch.size, capacity);
                }
                batch.events.shrink_to_fit();
            }
        }
    }

    pub(crate) fn begin_close(&mut self) {
        self.is_closing = true;
    }

    pub(crate) fn has_overflowed(&self) -> bool {
        self.has_overflowed
    }

    /// Whether reading has to pause.
    pub(crate) fn is_full(&self) -> bool {
        self.size > self.budget && !self.is_closing
    }
}
