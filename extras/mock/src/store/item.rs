//! A message in one classic or quorum queue, with that queue's counts for it.

use std::sync::Arc;

use super::message::Message;
use crate::clock::Millis;
use crate::version::Version;

#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) message: Arc<Message>,
    /// How often it has come back from a client, for any reason.
    pub(crate) returns: u32,
    /// How many of its deliveries from this queue have failed. A dead letter carries these along.
    pub(crate) failures: u16,
    pub(super) in_quorum_queue: bool,
    pub(super) expires: Option<Millis>,
    pub(super) sequence: u64,
    pub(super) priority: u8,
}

impl Item {
    /// Classic queues count failures only from RabbitMQ 4.3 on.
    pub(crate) fn count_failure(&mut self, version: Version) {
        if self.in_quorum_queue || version >= Version::V4_3 {
            self.failures = self.failures.saturating_add(1);
        }
    }

    /// The header `x-delivery-count`.
    fn delivery_count(&self, version: Version) -> u32 {
        match version {
            Version::V4_2 if self.returns > 0 => self.returns,
            _ => self.message.failures().saturating_add(self.failures.into()),
        }
    }

    /// Whether a message that has just come back is above a quorum queue's delivery limit.
    pub(crate) fn exceeds(&self, limit: u64, version: Version) -> bool {
        u64::from(self.delivery_count(version)) > limit
    }

    /// Returns the message as a client gets it, and its `redelivered` flag.
    pub(crate) fn delivered(&self, version: Version) -> (Arc<Message>, bool) {
        let is_counted = self.in_quorum_queue || version >= Version::V4_3;
        // Until its first return, a dead letter shows its failures in earlier queues.
        let acquired = match self.returns {
            0 if is_counted => self.message.failures(),
            returns => returns,
        };
        if !self.in_quorum_queue || acquired == 0 {
            return (self.message.clone(), acquired > 0);
        }
        let counts = [
            ("x-acquired-count", if version >= Version::V4_3 { acquired } else { 0 }),
            ("x-delivery-count", self.delivery_count(version)),
        ];
        let counted = self.message.with_counts(counts.into_iter().filter(|&(_, n)| n > 0));
        (counted.map_or_else(|_| self.message.clone(), Arc::new), true)
    }
}
