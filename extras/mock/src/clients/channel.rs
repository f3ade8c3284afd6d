//! An AMQP 0-9-1 channel, with the deliveries and the transaction that it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use harewire_codec::BString;

use super::prefetch::GlobalPrefetch;
use crate::clock::Millis;
use crate::fault::Fault;
use crate::ids::{ConsumerId, QueueId};
use crate::store::{Item, Message, Ticket};

#[derive(Default)]
pub(crate) struct Channel {
    pub(crate) consumers: BTreeMap<BString, ConsumerId>,
    /// The tag and the address of the consumer of direct replies.
    pub(crate) replies: Option<(BString, BString)>,
    /// What an empty queue name stands for.
    pub(crate) last_queue: Option<BString>,
    pub(crate) prefetch: u16,
    pub(crate) global_prefetch: GlobalPrefetch,
    pub(crate) last_delivery: u64,
    pub(crate) unacked: BTreeMap<u64, Delivery>,
    /// When each delivery that has a timeout runs out of it, with the timeout.
    pub(crate) deadlines: BTreeMap<u64, (Millis, Millis)>,
    pub(crate) timer: Option<Millis>,
    /// For each quorum queue with `reject-publish` that it has published to.
    pub(crate) tickets: BTreeMap<QueueId, Ticket>,
    pub(crate) mode: Mode,
}

impl Channel {
    /// The number of a queue's messages that are not settled yet.
    pub(crate) fn holds_from(&self, queue: QueueId) -> usize {
        let uncommitted = match &self.mode {
            Mode::Transactional(transaction) => &transaction.verdicts[..],
            _ => &[],
        };
        let held = self.unacked.values().chain(uncommitted.iter().map(|(_, delivery, _)| delivery));
        held.filter(|delivery| delivery.queue == queue).count()
    }

    /// Like RabbitMQ, it watches only the oldest delivery.
    pub(crate) fn deadline(&self) -> Option<(Millis, Millis)> {
        let oldest = self.unacked.first_key_value()?.0;
        self.deadlines.range(oldest..).next().map(|(_, &deadline)| deadline)
    }

    /// Forgets the open transaction. What it had settled is unacknowledged again.
    pub(crate) fn roll_back(&mut self) -> Result<(), Fault> {
        let verdicts = self.take_transaction()?.verdicts;
        self.unacked.extend(verdicts.into_iter().map(|(tag, delivery, _)| (tag, delivery)));
        Ok(())
    }

    pub(crate) fn take_transaction(&mut self) -> Result<Transaction, Fault> {
        match &mut self.mode {
            Mode::Transactional(transaction) => Ok(std::mem::take(transaction)),
            _ => Err(Fault::precondition("channel is not transactional")),
        }
    }
}

#[derive(Default)]
pub(crate) enum Mode {
    #[default]
    Plain,
    Confirming,
    Transactional(Transaction),
}

#[derive(Default)]
pub(crate) struct Transaction {
    pub(crate) publications: Vec<Publication>,
    pub(crate) verdicts: Vec<(u64, Delivery, Verdict)>,
}

/// A message with the queues that it was routed to. A transaction holds it until the commit.
pub(crate) struct Publication {
    pub(crate) message: Arc<Message>,
    pub(crate) queues: BTreeSet<QueueId>,
    pub(crate) mandatory: bool,
}

/// A delivery that awaits its verdict.
pub(crate) struct Delivery {
    pub(crate) queue: QueueId,
    /// Its consumer. Each `basic.get` has an id of its own.
    pub(crate) holder: ConsumerId,
    pub(crate) was_fetched: bool,
    /// `None` from a stream, where every verdict only frees prefetch.
    pub(crate) item: Option<Item>,
}

#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Ack,
    Requeue,
    /// Its channel has closed.
    Abandon,
    Discard,
}

impl Verdict {
    pub(crate) fn refusal(requeue: bool) -> Self {
        if requeue { Self::Requeue } else { Self::Discard }
    }
}
