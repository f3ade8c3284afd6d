//! Dead-lettering.

use std::sync::Arc;

use crate::clock::Millis;
use crate::ids::QueueId;
use crate::state::State;
use crate::store::{Cause, DeadLetter, Message, Outbox, Queue};

/// RabbitMQ's `dead_letter_worker_consumer_prefetch`: this many stuck letters hold up the rest.
const MAX_STUCK: usize = 32;

/// RabbitMQ's `dead_letter_worker_publisher_confirm_timeout`.
const RETRY_INTERVAL: Millis = 180_000;

impl State {
    pub(crate) fn dead_letter(
        &mut self,
        id: QueueId,
        message: &Message,
        cause: Cause,
        failures: u16,
    ) {
        let Some(Queue { name, arguments, .. }) = self.queues.get(&id) else { return };
        let Some(exchange) = &arguments.dead_letter_exchange else { return };
        if cause != Cause::Rejected && !message.count_death() {
            return;
        }
        let (key, is_kept) = (arguments.dead_letter_key.as_ref(), arguments.at_least_once);
        let Ok(letter) = message.dead_letter(name, cause, failures, self.now, exchange, key) else {
            return;
        };
        let letter = Arc::new(letter);
        match self.outbox(id).filter(|_| is_kept) {
            Some(outbox) => outbox.push(letter),
            None => {
                let targets = self.targets(&letter);
                self.dead_letters
                    .extend(targets.into_iter().map(|target| (target, letter.clone())));
            }
        }
    }

    fn targets(&self, letter: &Message) -> Vec<QueueId> {
        let routed = self.route(letter).into_iter();
        routed.filter(|target| !letter.would_cycle(&self.queues[target].name)).collect()
    }

    fn outbox(&mut self, id: QueueId) -> Option<&mut Outbox> {
        Some(&mut self.queues.get_mut(&id)?.quorum.as_mut()?.outbox)
    }

    /// Offers the letters that a quorum queue keeps to their targets, and returns when to try again.
    pub(crate) fn forward_letters(&mut self, id: QueueId) -> Option<Millis> {
        let now = self.now;
        let outbox = self.outbox(id)?;
        let is_retry = outbox.retry_at.take_if(|due| *due <= now).is_some();
        while is_retry && let Some(letter) = outbox.stuck.pop() {
            outbox.untried.push_front(letter);
        }
        while let outbox = self.outbox(id)?
            && outbox.stuck.len() < MAX_STUCK
            && let Some(mut letter) = outbox.untried.pop_front()
        {
            if self.forward(&mut letter) {
                self.outbox(id)?.bytes -= letter.message.body.len() as u64;
                continue;
            }
            // Without this, advancing the clock by years would retry once for every three minutes.
            let earliest = if is_retry { self.clock.now() } else { now };
            let outbox = self.outbox(id)?;
            outbox.stuck.push(letter);
            outbox.retry_at.get_or_insert(earliest.max(now + RETRY_INTERVAL));
        }
        self.outbox(id)?.retry_at
    }

    /// Returns whether the dead letter has at least one target, and all its targets have accepted
    /// it.
    fn forward(&mut self, letter: &mut DeadLetter) -> bool {
        let mut is_refused = false;
        for target in self.targets(&letter.message) {
            if letter.taken_by.contains(&target) {
                continue;
            }
            let is_full = self.queues[&target].has_gate() && self.queues[&target].overflows(0, 0);
            if !is_full && self.enqueue(target, &letter.message).unwrap_or(false) {
                letter.taken_by.insert(target);
            } else {
                is_refused = true;
            }
        }
        !is_refused && !letter.taken_by.is_empty()
    }
}
