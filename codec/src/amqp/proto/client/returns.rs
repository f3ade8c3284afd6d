//! Which publish a `basic.return` belongs to.
//!
//! A return has no number, and precedes the confirm of its publish (spec/amqp.md, "Confirms"). So it
//! is matched by content, and held until that confirm.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::fingerprint::Fingerprint;
use crate::amqp::{Message, basic};
use crate::pending::Pending;

pub(super) type Returned = Message<'static, basic::Return<'static>>;

/// The unconfirmed mandatory publishes of one channel.
#[derive(Debug, Default)]
pub(super) struct Returns {
    mandatory: Pending<Fingerprint>,
    /// Publishes are indexed only when a return arrives, so that the usual ones cost no tree
    /// operation. Each one up to this number is in `candidates` or `claimed`.
    indexed: u64,
    candidates: BTreeSet<(Fingerprint, u64)>,
    /// The publishes that a return has been assigned to.
    claimed: BTreeMap<(Fingerprint, u64), Returned>,
}

impl Returns {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.mandatory.len() == 0
    }

    pub(super) fn handle_publish(&mut self, number: u64, fingerprint: Fingerprint) {
        self.mandatory.push(number, fingerprint).expect("a channel's numbers rise");
    }

    /// Assigns a return to one publish with the same content. `message` is called if there is any.
    ///
    /// If the broker has changed the properties in a way that the fingerprint does not allow for, or
    /// the body was skipped, the return is assigned to each different publish that it could belong to. A
    /// returned message must never count as delivered.
    pub(super) fn handle_return(&mut self, print: Fingerprint, message: impl FnOnce() -> Returned) {
        for (number, &print) in self.mandatory.iter_from(self.indexed + 1) {
            self.candidates.insert((print, number));
            self.indexed = number;
        }
        let same = self.candidates.range((print, 0)..=(print, u64::MAX)).next();
        let keys: Vec<_> = match same {
            Some(&key) => [key].into(),
            None => self.guess(print),
        };
        if !keys.is_empty() {
            let message = message();
            for key in keys {
                self.candidates.remove(&key);
                self.claimed.insert(key, message.clone());
            }
        }
    }

    /// The publishes to fail for a return that matches none exactly: one of each possible content.
    fn guess(&self, print: Fingerprint) -> Vec<(Fingerprint, u64)> {
        let mut keys: Vec<_> = self.candidates.range(print.alike()).copied().collect();
        if keys.iter().any(|(other, _)| other.has_properties_of(print)) {
            keys.retain(|(other, _)| other.has_properties_of(print));
        }
        keys.dedup_by_key(|&mut (other, _)| other);
        keys
    }

    /// Whether a return like this one is waiting for its confirm.
    pub(super) fn holds(&self, print: Fingerprint) -> bool {
        self.claimed.range(print.alike()).next().is_some()
    }

    /// Forgets the publishes up to `last`, unless a return has to be looked for among them.
    #[inline(never)]
    pub(super) fn forget_through(&mut self, last: u64) -> bool {
        if self.mandatory.oldest().is_some_and(|oldest| oldest <= self.indexed) {
            return false;
        }
        while self.mandatory.pop_through(last).is_some() {}
        true
    }

    /// Settles one publish, and returns its message if it was returned.
    pub(super) fn settle(&mut self, number: u64, ack: bool) -> Option<Returned> {
        let print = self.mandatory.remove(number)?;
        self.take_claim(print, number, ack)
    }

    /// Settles the oldest publishes up to `last`, and stops at one that was returned.
    pub(super) fn settle_through(&mut self, last: u64, ack: bool) -> Option<(u64, Returned)> {
        loop {
            let (number, print) = self.mandatory.pop_through(last)?;
            if let Some(message) = self.take_claim(print, number, ack) {
                return Some((number, message));
            }
        }
    }

    /// Of identical publishes, the first to be acked takes the return. Otherwise the prompt ack of
    /// the unroutable one would count as a success while no copy had been stored yet. A nacked one
    /// has failed already, so it leaves the return to another.
    fn take_claim(&mut self, print: Fingerprint, number: u64, ack: bool) -> Option<Returned> {
        let twins = (print, 0)..=(print, u64::MAX);
        if self.candidates.remove(&(print, number)) {
            let (&twin, _) = self.claimed.range(twins).next().filter(|_| ack)?;
            self.candidates.insert(twin);
            return self.claimed.remove(&twin);
        }
        let message = self.claimed.remove(&(print, number))?;
        match self.candidates.range(twins).next().copied() {
            Some(twin) if !ack => {
                self.candidates.remove(&twin);
                self.claimed.insert(twin, message);
                None
            }
            _ => Some(message),
        }
    }
}
