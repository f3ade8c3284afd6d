//! A message's stay in one classic or quorum queue.

use std::sync::Arc;

use super::message::Message;
use crate::clock::Millis;

pub(crate) struct Item {
    pub(crate) message: Arc<Message>,
    /// How often it has come back from a client.
    pub(crate) returns: u32,
    /// How often a quorum queue saw it discarded, or lost with its channel.
    pub(crate) failures: u16,
    pub(super) in_quorum_queue: bool,
    pub(super) expires: Option<Millis>,
    pub(super) sequence: u64,
    pub(super) priority: u8,
}

impl Item {
    pub(crate) fn count_failure(&mut self) {
        self.failures = self.failures.saturating_add(self.in_quorum_queue.into());
    }

    /// The message as a client gets it, and whether it is flagged as redelivered.
    pub(crate) fn delivered(&self) -> (Arc<Message>, bool) {
        // Until its first return, a dead letter shows its failures in earlier quorum queues.
        let count = match self.returns {
            0 if self.in_quorum_queue => self.message.failures(),
            returns => returns,
        };
        let counted = (self.in_quorum_queue && count > 0)
            .then(|| self.message.with_delivery_count(count).ok())
            .flatten();
        (counted.map_or_else(|| self.message.clone(), Arc::new), count > 0)
    }
}
