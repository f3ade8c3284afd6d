//! The lock around the state, and the loop that runs pending work and timers.
//!
//! A change that may allow deliveries marks its queue as dirty. [`State::run_pending`] then serves
//! the dirty queues, without recursion, before the lock is released.

use std::sync::Arc;
use std::time::Duration;

use harewire_codec::Protocol;
use parking_lot::{FairMutex, FairMutexGuard};

use crate::connection::Phase;
use crate::ids::{ChannelId, ConnectionId, Endpoint, QueueId};
use crate::state::{State, Task, Timer};
use crate::store::Storage;

/// The lock is fair, or the broker's busy thread would take it again before a test's thread woke up.
#[derive(Clone)]
pub(crate) struct Shared(Arc<FairMutex<State>>);

impl Shared {
    pub(crate) fn new(state: State) -> Self {
        Self(Arc::new(FairMutex::new(state)))
    }

    /// Takes the lock and fires the timers that are due.
    pub(crate) fn lock(&self) -> FairMutexGuard<'_, State> {
        let mut state = self.0.lock();
        state.catch_up();
        state
    }
}

impl State {
    pub(crate) fn run_pending(&mut self) {
        loop {
            if let Some(task) = self.tasks.pop_front() {
                match task {
                    Task::Cancel(channel, tag) => self.send_cancel(channel, &tag),
                    Task::MetadataUpdate(id, stream) => self.send_metadata_update(id, &stream),
                    Task::ShareGlobalPrefetch(channel) => self.share_global_prefetch(channel),
                    Task::Replay(consumer) => self.replay(consumer),
                    Task::Feed(subscription) => self.feed(subscription),
                }
            } else if let Some((queue, message)) = self.dead_letters.pop_front() {
                // As in RabbitMQ, a dead letter that its target cannot take is lost.
                let _ = self.enqueue(queue, &message);
            } else if let Some(queue) = self.dirty.pop_first() {
                self.serve(queue);
            } else {
                return;
            }
        }
    }

    /// Does all that is due in a queue: expiry, delivery and trimming.
    fn serve(&mut self, id: QueueId) {
        let now = self.now;
        let Some(queue) = self.queues.get_mut(&id) else { return };
        if queue.expiry().is_some_and(|end| end <= now) {
            return self.delete_queue(id);
        }
        if let Storage::Stream(log) = &mut queue.storage {
            if log.next_review().is_some_and(|due| due <= now) {
                log.retain(now);
            }
            let due = log.next_review();
            self.tasks.extend(queue.consumers.iter().map(|rank| Task::Replay(rank.id)));
            self.tasks.extend(queue.subscriptions.iter().copied().map(Task::Feed));
            return self.set_timer(Timer::Queue(id), due);
        }
        self.prepare_head(id);
        while self.deliver_head(id, false) {}
        self.drop_head(id);
        let retry = self.forward_letters(id);
        let queue = self.queue_mut(id);
        queue.review_gate();
        let due = [queue.head_expiry(), queue.expiry(), retry].into_iter().flatten().min();
        self.set_timer(Timer::Queue(id), due);
    }

    pub(crate) fn advance(&mut self, span: Duration) {
        self.clock.skip(span);
        self.catch_up();
        self.timers_changed.notify_one();
    }

    /// Fires each timer with the clock at its deadline, so one long advance equals many short ones.
    fn catch_up(&mut self) {
        let present = self.clock.now();
        while let Some(&(due, timer)) = self.timers.first().filter(|(due, _)| *due <= present) {
            self.now = self.now.max(due);
            self.set_timer(timer, None);
            match timer {
                Timer::Queue(id) => drop(self.dirty.insert(id)),
                Timer::Channel(id) => self.enforce_deadlines(id),
            }
            self.run_pending();
        }
        self.now = present;
    }

    /// Resumes the deliveries that a connection's backlog had held up.
    pub(crate) fn resume_deliveries(&mut self, id: ConnectionId) {
        let tags = self.channels.range(ChannelId::all(id)).flat_map(|(_, open)| &open.consumers);
        for consumer in tags.map(|(_, &consumer)| consumer).collect::<Vec<_>>() {
            self.wake(consumer);
        }
        self.tasks
            .extend(self.subscriptions.range(Endpoint::all(id)).map(|(&at, _)| Task::Feed(at)));
        self.run_pending();
    }

    /// Advances a connection to a closing phase, and frees its resources.
    pub(crate) fn disconnect(&mut self, id: ConnectionId, phase: Phase) {
        let connection = self.connection(id);
        connection.enter(phase);
        match connection.protocol() {
            Protocol::Amqp => self.release_amqp(id),
            Protocol::Stream => self.release_stream(id),
        }
    }
}
