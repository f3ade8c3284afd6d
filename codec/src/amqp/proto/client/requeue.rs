//! Which unread deliveries can be returned to their queue without an error from the broker.

use alloc::vec::Vec;
use core::mem;

use crate::amqp::{Negotiated, Value};

/// The tag of a cancel that only marks a place in the broker's answers. No consumer has it.
pub(super) const FENCE_TAG: &str = "harewire-fence";

/// The deliveries that the caller has settled with `multiple` or `basic.recover`. Settling one of
/// them again would close the channel with 406 (spec/amqp.md, "Confirms").
#[derive(Debug, Default)]
pub(super) struct Covered {
    through: Mark,
    /// The part of that which a rollback does not undo.
    committed: Mark,
    /// How many answers are due that mark the end of an "all".
    fences: u32,
    /// On a transactional channel, the requeues since the last commit, and whether each was sent.
    /// The caller may never have seen these deliveries, so they are sent again after a rollback.
    uncommitted: Option<Vec<(u64, bool)>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Mark {
    /// The highest covered tag. It is `u64::MAX` while the end of an "all" is not known yet.
    tag: u64,
    /// How many fences have to be answered before that end is reached.
    fences: u32,
}

impl Covered {
    /// Records that a delivery is to be requeued, and returns whether that needs a nack now.
    pub(super) fn handle_requeue(&mut self, delivery_tag: u64) -> bool {
        let needs_nack = delivery_tag > self.through.tag;
        if let Some(uncommitted) = &mut self.uncommitted
            && delivery_tag > self.committed.tag
        {
            uncommitted.push((delivery_tag, needs_nack));
        }
        needs_nack
    }

    #[inline]
    pub(super) fn extend_to(&mut self, delivery_tag: u64) {
        self.through.tag = self.through.tag.max(delivery_tag);
    }

    /// Covers all that the broker has sent, which includes deliveries that have yet to arrive. They
    /// end at the answer to a request that is sent with or behind the method. One that the broker
    /// sends between the two also counts as covered, because a wrong nack would close the channel.
    pub(super) fn extend_to_fence(&mut self) {
        self.fences = self.fences.saturating_add(1);
        self.through = Mark { tag: u64::MAX, fences: self.fences };
    }

    /// `basic.recover` is not part of a transaction. Call this after `extend_to_fence`.
    pub(super) fn handle_recover(&mut self) {
        self.committed = self.through;
        if let Some(uncommitted) = &mut self.uncommitted {
            uncommitted.retain(|&(_, was_sent)| was_sent);
        }
    }

    /// Takes the answer that ends an "all". Returns false if none was due.
    pub(super) fn handle_fence(&mut self) -> bool {
        let is_due = self.fences > 0;
        for fences in [&mut self.fences, &mut self.through.fences, &mut self.committed.fences] {
            *fences = fences.saturating_sub(1);
        }
        is_due
    }

    /// The first delivery behind its fence shows where "all" ended.
    pub(super) fn handle_delivery(&mut self, delivery_tag: u64) {
        for mark in [&mut self.through, &mut self.committed] {
            if mark.fences == 0 && mark.tag == u64::MAX {
                mark.tag = delivery_tag.saturating_sub(1);
            }
        }
    }

    pub(super) fn handle_select(&mut self) {
        if self.uncommitted.is_none() {
            (self.committed, self.uncommitted) = (self.through, Some(Vec::new()));
        }
    }

    pub(super) fn handle_commit(&mut self) {
        self.committed = self.through;
        self.uncommitted.as_mut().map(mem::take);
    }

    /// Returns the deliveries that need a nack again.
    pub(super) fn handle_rollback(&mut self) -> impl Iterator<Item = u64> {
        self.through = self.committed;
        self.uncommitted.iter_mut().flatten().map(|(delivery_tag, was_sent)| {
            *was_sent = true;
            *delivery_tag
        })
    }
}

/// What a broker does about a nack for a stream queue's delivery (spec/amqp.md, "Stream queues").
#[derive(Clone, Copy, Debug)]
pub(super) enum StreamNacks {
    Accepted,
    /// It closes the connection, as RabbitMQ 3.10.8 does.
    Refused,
    Unknown,
}

impl StreamNacks {
    pub(super) fn of(negotiated: &Negotiated) -> Self {
        let properties = negotiated.server_properties.view();
        let text = |key| properties.get(key).ok().flatten().as_ref().and_then(Value::as_str);
        let mut version = text("version").unwrap_or_default().split('.').map(|n| n.parse().ok());
        match (text("product"), version.next().flatten().zip(version.next().flatten())) {
            (Some("RabbitMQ"), Some(version)) if version >= (3_u32, 13) => Self::Accepted,
            (Some("RabbitMQ"), Some(_)) => Self::Refused,
            _ => Self::Unknown,
        }
    }
}
