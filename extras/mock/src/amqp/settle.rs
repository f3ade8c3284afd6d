//! Acknowledging, rejecting and requeueing deliveries.

use std::collections::BTreeMap;

use harewire_codec::amqp::basic;

use crate::clients::{Delivery, Mode, Verdict};
use crate::fault::Fault;
use crate::ids::ChannelId;
use crate::state::State;
use crate::store::Cause;

impl State {
    pub(super) fn set_prefetch(&mut self, id: ChannelId, qos: basic::Qos) -> Result<(), Fault> {
        if qos.prefetch_size != 0 {
            return Err(Fault::not_implemented(format!(
                "prefetch_size!=0 ({})",
                qos.prefetch_size
            )));
        }
        let channel = self.channel(id);
        if qos.global {
            channel.global_prefetch = qos.prefetch_count;
        } else {
            // In RabbitMQ a limit for each consumer also lifts the channel's.
            (channel.prefetch, channel.global_prefetch) = (qos.prefetch_count, 0);
        }
        self.wake_consumers(id);
        Ok(())
    }

    pub(super) fn judge(
        &mut self,
        id: ChannelId,
        tag: u64,
        multiple: bool,
        verdict: Verdict,
    ) -> Result<(), Fault> {
        let channel = self.channel(id);
        let unacked = &mut channel.unacked;
        let judged: BTreeMap<_, _> = if multiple && tag == 0 {
            std::mem::take(unacked)
        } else if !unacked.contains_key(&tag) {
            return Err(Fault::precondition(format!("unknown delivery tag {tag}")));
        } else if multiple {
            let later = unacked.split_off(&(tag + 1));
            std::mem::replace(unacked, later)
        } else {
            unacked.remove_entry(&tag).into_iter().collect()
        };
        if let Mode::Transactional(transaction) = &mut channel.mode {
            transaction.verdicts.extend(judged.into_iter().map(|(tag, held)| (tag, held, verdict)));
        } else {
            judged.into_values().for_each(|delivery| self.apply(id, delivery, verdict));
        }
        Ok(())
    }

    pub(super) fn requeue_all(&mut self, id: ChannelId) {
        for delivery in std::mem::take(&mut self.channel(id).unacked).into_values() {
            self.apply(id, delivery, Verdict::Requeue);
        }
    }

    pub(super) fn apply(&mut self, id: ChannelId, delivery: Delivery, verdict: Verdict) {
        self.dirty.insert(delivery.queue);
        if let Some(consumer) = delivery.consumer {
            if let Some(consumer) = self.consumers.get_mut(&consumer) {
                consumer.in_flight -= 1;
            }
            let channel = self.channel(id);
            channel.in_flight -= 1;
            if channel.global_prefetch > 0 {
                self.wake_consumers(id);
            }
        }
        match (delivery.item, verdict) {
            (None, _) | (_, Verdict::Ack) => {}
            (Some(item), Verdict::Discard) => {
                self.dead_letter(delivery.queue, &item.message, Cause::Rejected);
            }
            (Some(mut item), Verdict::Requeue) => {
                item.redelivered = true;
                if let Some(backlog) = self.backlog_mut(delivery.queue) {
                    backlog.push(item);
                }
            }
        }
    }

    fn wake_consumers(&mut self, id: ChannelId) {
        let consumers = self.channels[&id].consumers.values();
        self.dirty.extend(consumers.map(|consumer| self.consumers[consumer].queue));
    }
}
