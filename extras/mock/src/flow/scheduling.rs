//! Choosing the consumer for a message, at a cost that does not grow with their number.
//!
//! A consumer that cannot take a delivery is removed from its queue's `ready` set. It is put back
//! by a settlement, by room in the channel's prefetch, or when its connection's output drains.

use crate::connection::Connection;
use crate::ids::{ChannelId, ConsumerId, QueueId};
use crate::state::{State, Task};
use crate::store::Queue;

impl State {
    /// The consumer of a classic or quorum queue whose turn it is, among those that have room.
    pub(super) fn next_consumer(&mut self, id: QueueId) -> Option<ConsumerId> {
        loop {
            let queue = &self.queues[&id];
            let is_single = queue.arguments.single_active_consumer;
            let next =
                if is_single { self.active_consumer(queue)? } else { queue.ready.first()?.id };
            let (consumer, shares_prefetch) = (&self.consumers[&next], queue.quorum.is_none());
            let (channel, rank) = (consumer.channel, consumer.rank);
            if self.has_room(next) {
                let global = &mut self.channel(channel).global_prefetch;
                if !shares_prefetch || global.has_room() {
                    return Some(next);
                }
                global.wait(id, rank);
            }
            self.queue_mut(id).ready.remove(&rank);
            if is_single {
                return None;
            }
        }
    }

    /// The single active consumer. It keeps its role until one of higher priority joins or it times
    /// out, and the next one takes over only when it has settled everything else.
    fn active_consumer(&self, queue: &Queue) -> Option<ConsumerId> {
        let best = queue.consumers.iter().find(|rank| self.consumers[&rank.id].timed_out == 0)?;
        match queue.last_served.and_then(|last| self.consumers.get(&last)) {
            Some(last) if last.timed_out == 0 && last.rank.priority == best.priority => {
                Some(last.rank.id)
            }
            last => last.is_none_or(|last| last.in_flight == 0).then_some(best.id),
        }
    }

    /// Whether its own prefetch and its connection let a consumer have a delivery.
    pub(crate) fn has_room(&mut self, id: ConsumerId) -> bool {
        self.consumers.get(&id).is_some_and(|consumer| {
            !consumer.is_full()
                && consumer.timed_out == 0
                && self
                    .connections
                    .get_mut(&consumer.channel.connection)
                    .is_some_and(Connection::takes_deliveries)
        })
    }

    pub(crate) fn send_to_back(&mut self, id: ConsumerId) {
        let position = self.next_id();
        let Some(consumer) = self.consumers.get_mut(&id) else { return };
        let (queue, channel, old) = (consumer.queue, consumer.channel, consumer.rank);
        consumer.rank.position = position;
        let new = consumer.rank;
        self.channel(channel).global_prefetch.stop_waiting(queue, old);
        let ready = &mut self.queue_mut(queue).ready;
        ready.remove(&old);
        ready.insert(new);
    }

    /// Marks a consumer as ready, because it may have room again.
    pub(crate) fn wake(&mut self, id: ConsumerId) {
        let Some(consumer) = self.consumers.get(&id) else { return };
        let (queue, rank) = (consumer.queue, consumer.rank);
        if consumer.reader.is_some() {
            return self.tasks.push_back(Task::Replay(id));
        }
        self.queue_mut(queue).ready.insert(rank);
        self.dirty.insert(queue);
    }

    /// Shares the room in a channel's prefetch among the waiting queues, one message at a time.
    pub(crate) fn share_global_prefetch(&mut self, id: ChannelId) {
        while let Some(channel) = self.channels.get_mut(&id)
            && let Some((queue, rank)) = channel.global_prefetch.next_waiting()
        {
            self.wake(rank.id);
            self.prepare_head(queue);
            if self.deliver_head(queue, false) && self.queues[&queue].message_count() > 0 {
                let rank = self.consumers[&rank.id].rank;
                self.channel(id).global_prefetch.wait(queue, rank);
            }
        }
    }
}
