//! Which unread deliveries can be returned to their queue without an error from the broker.

use crate::amqp::{Negotiated, Value};

/// The tag of a cancel that only marks a place in the broker's answers. No consumer has it.
pub(super) const FENCE_TAG: &str = "harewire-fence";

/// The deliveries that the caller has settled with `multiple` or `basic.recover`. Settling one of
/// them again would close the channel with 406 (spec/amqp.md, "Confirms").
#[derive(Debug, Default)]
pub(super) struct Covered {
    /// The highest covered tag. It is `u64::MAX` while the end of an "all" is not known yet.
    through: u64,
    /// What `through` returns to if the transaction is rolled back.
    committed: u64,
    /// How many answers are due that mark the end of an "all".
    fences: u32,
}

impl Covered {
    pub(super) fn contains(&self, delivery_tag: u64) -> bool {
        delivery_tag <= self.through
    }

    #[inline]
    pub(super) fn extend_to(&mut self, delivery_tag: u64) {
        self.through = self.through.max(delivery_tag);
    }

    /// Covers all that the broker has sent, which includes deliveries that have yet to arrive. They
    /// end at the answer to a request that is sent with or behind the method. One that
    /// the broker sends between the two also counts as covered: it returns to its queue when the
    /// channel ends, whereas a wrong nack would end the channel.
    pub(super) fn extend_to_fence(&mut self) {
        self.through = u64::MAX;
        self.fences = self.fences.saturating_add(1);
    }

    /// Takes such an answer. Returns false if none was due.
    pub(super) fn handle_fence(&mut self) -> bool {
        let is_due = self.fences > 0;
        self.fences -= u32::from(is_due);
        is_due
    }

    /// The first delivery behind the last fence shows where "all" ended.
    pub(super) fn handle_delivery(&mut self, delivery_tag: u64) {
        if self.fences == 0 && self.through == u64::MAX {
            self.through = delivery_tag.saturating_sub(1);
        }
    }

    pub(super) fn handle_commit(&mut self) {
        self.committed = self.through;
    }

    pub(super) fn handle_rollback(&mut self) {
        self.through = self.through.min(self.committed);
    }
}

/// Whether the broker is known to accept a nack for a stream queue's delivery. RabbitMQ 3.10.8
/// closes the connection (spec/amqp.md, "Stream queues").
pub(super) fn accepts_stream_nacks(negotiated: &Negotiated) -> bool {
    let properties = negotiated.server_properties.view();
    let text = |key| properties.get(key).ok().flatten().as_ref().and_then(Value::as_str);
    let mut version = text("version").unwrap_or_default().split('.').map(|n| n.parse::<u32>().ok());
    text("product") == Some("RabbitMQ")
        && (version.next().flatten(), version.next().flatten()) >= (Some(3), Some(13))
}
