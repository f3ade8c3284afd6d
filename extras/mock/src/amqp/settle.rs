//! Acknowledging, rejecting and requeueing deliveries.

use std::collections::BTreeMap;

use harewire_codec::amqp::basic;

use crate::clients::{Delivery, Mode, Outcome};
use crate::error::{Error, Result};
use crate::ids::{ChannelId, ConsumerId, QueueId};
use crate::state::{State, Task};
use crate::store::Cause;

impl State {
    pub(super) fn set_prefetch(&mut self, id: ChannelId, qos: basic::Qos) -> Result<()> {
        if qos.prefetch_size != 0 {
            return Err(Error::not_implemented(format!(
                "prefetch_size!=0 ({})",
                qos.prefetch_size
            )));
        }
        // If global prefetch is denied, RabbitMQ silently applies the limit to each consumer
        // instead.
        let is_global = qos.global && !self.options.denies_deprecated();
        let channel = self.channel(id);
        if !is_global {
            channel.prefetch = qos.prefetch_count;
        }
        // A limit for each consumer also lifts the channel's.
        let limit = if is_global { qos.prefetch_count } else { 0 };
        channel.global_prefetch.set(limit, channel.unacked.len());
        self.tasks.push_back(Task::ShareGlobalPrefetch(id));
        Ok(())
    }

    pub(super) fn settle(
        &mut self,
        id: ChannelId,
        tag: u64,
        multiple: bool,
        outcome: Outcome,
    ) -> Result<()> {
        let channel = self.channel(id);
        let unacked = &mut channel.unacked;
        let settled: BTreeMap<_, _> = if multiple && tag == 0 {
            std::mem::take(unacked)
        } else if !unacked.contains_key(&tag) {
            return Err(Error::precondition(format!("unknown delivery tag {tag}")));
        } else if multiple {
            let later = unacked.split_off(&(tag + 1));
            std::mem::replace(unacked, later)
        } else {
            unacked.remove_entry(&tag).into_iter().collect()
        };
        if let Mode::Transactional(transaction) = &mut channel.mode {
            transaction
                .outcomes
                .extend(settled.into_iter().map(|(tag, held)| (tag, held, outcome)));
        } else {
            settled
                .into_iter()
                .for_each(|(tag, delivery)| self.apply_outcome(id, tag, delivery, outcome));
        }
        self.watch_deadline(id);
        Ok(())
    }

    pub(super) fn settle_all(&mut self, id: ChannelId, outcome: Outcome) {
        for (tag, delivery) in std::mem::take(&mut self.channel(id).unacked) {
            self.apply_outcome(id, tag, delivery, outcome);
        }
    }

    pub(super) fn apply_outcome(
        &mut self,
        id: ChannelId,
        tag: u64,
        delivery: Delivery,
        outcome: Outcome,
    ) {
        let Delivery { queue, holder, was_fetched, timed_out, item } = delivery;
        let channel = self.channel(id);
        channel.deadlines.remove(tag);
        if !was_fetched && channel.global_prefetch.is_on() {
            channel.global_prefetch.release();
            self.tasks.push_back(Task::ShareGlobalPrefetch(id));
        }
        if timed_out {
            return self.settle_late(holder);
        }
        self.release_delivery(holder, queue);
        let Some(mut item) = item else { return };
        self.dirty.insert(queue);
        if outcome.is_failure(self.options.version) {
            item.count_failure(self.options.version);
        }
        match outcome {
            Outcome::Ack => {}
            Outcome::Requeue | Outcome::Reject | Outcome::Abandon => {
                self.requeue(queue, item, outcome);
            }
            Outcome::NackDiscard | Outcome::RejectDiscard => {
                self.dead_letter(queue, &item.message, Cause::Rejected, item.failures);
            }
        }
    }

    /// Decrements the number of deliveries that a consumer or a `basic.get` has in flight.
    pub(super) fn release_delivery(&mut self, holder: ConsumerId, queue: QueueId) {
        let Some(queue) = self.queues.get_mut(&queue) else { return };
        if let Some(consumer) = self.consumers.get_mut(&holder) {
            let was_full = consumer.is_full();
            consumer.in_flight -= 1;
            // A classic queue's consumer keeps its place unless it was passed over while it was full.
            let loses_place = queue.quorum.is_some() || !queue.ready.contains(&consumer.rank);
            if was_full && loses_place && !queue.is_stream() {
                self.send_to_back(holder);
            } else if was_full {
                self.wake(holder);
            }
        } else if let Some(quorum) = &mut queue.quorum
            && let Some(held) = quorum.holders.get_mut(&holder)
        {
            *held -= 1;
            if *held == 0 {
                quorum.holders.remove(&holder);
                queue.last_used = self.now;
            }
        }
    }
}
