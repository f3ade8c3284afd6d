//! Bringing the state to rest after a change, and up to the present.
//!
//! A change that may let messages move marks their queue as dirty. [`State::settle`] then does the
//! moving, in a loop and so with no recursion, before the lock is given up.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::ids::{ChannelId, ConnectionId, Endpoint, QueueId};
use crate::link::{Phase, Protocol};
use crate::state::State;
use crate::store::{Cause, Overflow, Storage};

#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<State>>);

impl Shared {
    pub(crate) fn new(state: State) -> Self {
        Self(Arc::new(Mutex::new(state)))
    }

    /// Takes the lock, and brings the state up to the present.
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        state.catch_up();
        state
    }
}

impl State {
    pub(crate) fn settle(&mut self) {
        loop {
            if let Some((queue, message)) = self.dead_letters.pop_front() {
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
        if queue.lease_end().is_some_and(|end| end <= now) {
            return self.delete_queue(id);
        }
        if let Storage::Stream(log) = &mut queue.storage {
            if log.next_review().is_some_and(|due| due <= now) {
                log.retain(now);
            }
            let (due, available) = (log.next_review(), log.available);
            self.set_timer(id, due);
            if available {
                self.serve_stream_consumers(id);
                self.serve_subscriptions(id);
            }
            return;
        }
        self.expire(id);
        while self.queues[&id].message_count() > 0
            && let Some(consumer) = self.next_consumer(id)
            && let Some(item) = self.dequeue(id)
        {
            self.deliver(consumer, item);
        }
        while self.queues[&id].arguments.overflow == Overflow::DropHead
            && self.queues[&id].overflows(0, 0)
            && let Some(item) = self.dequeue(id)
        {
            self.dead_letter(id, &item.message, Cause::Overflow);
        }
        let queue = &self.queues[&id];
        self.set_timer(id, queue.head_expiry().into_iter().chain(queue.lease_end()).min());
    }

    pub(crate) fn advance(&mut self, span: Duration) {
        self.clock.skip(span);
        self.catch_up();
        self.timers_changed.notify_one();
    }

    /// Fires each timer at its own time, so that one long step ends as many short ones would.
    fn catch_up(&mut self) {
        let present = self.clock.now();
        while let Some(&(due, queue)) = self.timers.first().filter(|(due, _)| *due <= present) {
            self.now = self.now.max(due);
            self.set_timer(queue, None);
            self.dirty.insert(queue);
            self.settle();
        }
        self.now = present;
    }

    /// Resumes the deliveries that a connection's backlog had held up.
    pub(crate) fn resume_deliveries(&mut self, id: ConnectionId) {
        let tags = self.channels.range(ChannelId::all(id)).flat_map(|(_, open)| &open.consumers);
        self.dirty.extend(tags.map(|(_, consumer)| self.consumers[consumer].queue));
        self.dirty.extend(self.subscriptions.range(Endpoint::all(id)).map(|(_, sub)| sub.queue));
        self.settle();
    }

    /// Moves a connection on from being open, and frees all that it holds.
    pub(crate) fn disconnect(&mut self, id: ConnectionId, phase: Phase) {
        let link = self.link(id);
        link.enter(phase);
        match link.protocol {
            Protocol::Amqp => self.release_amqp(id),
            Protocol::Stream => self.release_stream(id),
        }
    }
}
