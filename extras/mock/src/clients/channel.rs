//! An AMQP 0-9-1 channel, with the deliveries and the transaction that it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use harewire_codec::BString;

use super::deadlines::{Deadline, Deadlines};
use super::prefetch::GlobalPrefetch;
use crate::clock::Millis;
use crate::error::{Error, Result};
use crate::ids::{ConsumerId, QueueId};
use crate::store::{Item, Message};
use crate::version::Version;

#[derive(Default)]
pub(crate) struct Channel {
    pub(crate) consumers: BTreeMap<BString, ConsumerId>,
    /// The tag and the address of the consumer of direct replies.
    pub(crate) replies: Option<(BString, BString)>,
    /// The last queue declared, to which an empty queue name refers.
    pub(crate) last_queue: Option<BString>,
    pub(crate) prefetch: u16,
    pub(crate) global_prefetch: GlobalPrefetch,
    pub(crate) last_delivery: u64,
    pub(crate) unacked: BTreeMap<u64, Delivery>,
    pub(crate) deadlines: Deadlines,
    pub(crate) timer: Option<Millis>,
    /// For each quorum queue with `reject-publish`, its count of overflows at the first publish.
    pub(crate) first_overflows: BTreeMap<QueueId, u64>,
    pub(crate) mode: Mode,
}

impl Channel {
    /// The number of a queue's messages that are not settled yet.
    pub(crate) fn holds_from(&self, queue: QueueId) -> usize {
        let uncommitted = match &self.mode {
            Mode::Transactional(transaction) => &transaction.outcomes[..],
            _ => &[],
        };
        let held = self.unacked.values().chain(uncommitted.iter().map(|(_, delivery, _)| delivery));
        held.filter(|delivery| delivery.queue == queue && !delivery.timed_out).count()
    }

    /// Finds a delivery that is unacknowledged, or settled in the open transaction.
    pub(crate) fn delivery_mut(&mut self, tag: u64) -> Option<&mut Delivery> {
        self.unacked.get_mut(&tag).or_else(|| {
            let Mode::Transactional(transaction) = &mut self.mode else { return None };
            transaction.outcomes.iter_mut().find(|outcome| outcome.0 == tag).map(|v| &mut v.1)
        })
    }

    /// The next deadline that counts. RabbitMQ 4.2 watches only the oldest delivery.
    pub(crate) fn deadline(&self, version: Version) -> Option<Deadline> {
        match version {
            Version::V4_2 => self.deadlines.first_from(*self.unacked.first_key_value()?.0),
            Version::V4_3 => self.deadlines.earliest(),
        }
    }

    /// Forgets the open transaction. What it had settled is unacknowledged again.
    pub(crate) fn roll_back(&mut self) -> Result<()> {
        let outcomes = self.take_transaction()?.outcomes;
        self.unacked.extend(outcomes.into_iter().map(|(tag, delivery, _)| (tag, delivery)));
        Ok(())
    }

    pub(crate) fn take_transaction(&mut self) -> Result<Transaction> {
        match &mut self.mode {
            Mode::Transactional(transaction) => Ok(std::mem::take(transaction)),
            _ => Err(Error::precondition("channel is not transactional")),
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
    pub(crate) outcomes: Vec<(u64, Delivery, Outcome)>,
}

/// A message with the queues that it was routed to. A transaction holds it until the commit.
pub(crate) struct Publication {
    pub(crate) message: Arc<Message>,
    pub(crate) queues: BTreeSet<QueueId>,
    pub(crate) mandatory: bool,
}

/// A delivery that awaits its settlement.
pub(crate) struct Delivery {
    pub(crate) queue: QueueId,
    /// Its consumer. Each `basic.get` has an id of its own.
    pub(crate) holder: ConsumerId,
    pub(crate) was_fetched: bool,
    /// Whether the queue has taken the message back after a consumer timeout.
    pub(crate) timed_out: bool,
    /// `None` after a timeout, and for a stream, where settling only frees prefetch.
    pub(crate) item: Option<Item>,
}

/// How a delivery is settled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Ack,
    /// `basic.nack` with `requeue`, `basic.recover`, or a consumer timeout.
    Requeue,
    /// `basic.reject` with `requeue`, which RabbitMQ 4.3 counts as a failed delivery.
    Reject,
    /// Its channel has closed.
    Abandon,
    /// `basic.nack` without `requeue`, which RabbitMQ 4.3 does not count as a failed delivery.
    NackDiscard,
    /// `basic.reject` without `requeue`.
    RejectDiscard,
}

impl Outcome {
    pub(crate) fn is_failure(self, version: Version) -> bool {
        match self {
            Self::Ack | Self::Requeue => false,
            Self::Reject => version >= Version::V4_3,
            Self::NackDiscard => version < Version::V4_3,
            Self::Abandon | Self::RejectDiscard => true,
        }
    }
}
