//! What a quorum queue keeps beside its ready messages.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::message::Message;
use crate::clock::Millis;
use crate::ids::{ConsumerId, QueueId};

#[derive(Default)]
pub(crate) struct Quorum {
    pub(crate) gate: Gate,
    pub(crate) outbox: Outbox,
    /// The unsettled deliveries of each `basic.get` and each cancelled consumer. RabbitMQ counts
    /// these holders as consumers.
    pub(crate) holders: BTreeMap<ConsumerId, usize>,
}

/// Which publishers `reject-publish` refuses: those that the queue knew when it was last above its
/// limit, until it is down to four fifths of that.
#[derive(Default)]
pub(crate) struct Gate {
    /// How often the queue was found above its limit. A publisher records this at its first publish.
    pub(crate) overflows: u64,
    pub(super) is_shut: bool,
}

impl Gate {
    pub(crate) fn admits(&self, overflows_at_first_publish: u64) -> bool {
        !self.is_shut || overflows_at_first_publish == self.overflows
    }
}

/// The dead letters that `at-least-once` keeps. They count towards the length limits.
#[derive(Default)]
pub(crate) struct Outbox {
    pub(crate) untried: VecDeque<DeadLetter>,
    /// Those that had no route, or were refused.
    pub(crate) stuck: Vec<DeadLetter>,
    pub(crate) retry_at: Option<Millis>,
    /// The size of the bodies.
    pub(crate) bytes: u64,
}

pub(crate) struct DeadLetter {
    pub(crate) message: Arc<Message>,
    pub(crate) taken_by: BTreeSet<QueueId>,
}

impl Outbox {
    pub(crate) fn push(&mut self, message: Arc<Message>) {
        self.bytes += message.body.len() as u64;
        self.untried.push_back(DeadLetter { message, taken_by: BTreeSet::new() });
    }

    pub(crate) fn len(&self) -> u64 {
        (self.untried.len() + self.stuck.len()) as u64
    }
}
