//! The messages that are ready in a classic queue.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::message::Message;
use crate::clock::Millis;

/// A message's stay in one queue.
pub(crate) struct Item {
    pub(crate) message: Arc<Message>,
    pub(crate) redelivered: bool,
    pub(super) expires: Option<Millis>,
    sequence: u64,
    priority: u8,
}

pub(crate) struct Backlog {
    /// One for each priority, the lowest first.
    levels: Vec<Level>,
    len: u64,
    bytes: u64,
    last_sequence: u64,
}

/// Every message that has come back is older than every one that never left.
#[derive(Default)]
struct Level {
    returned: BTreeMap<u64, Item>,
    fresh: VecDeque<Item>,
}

impl Backlog {
    pub(super) fn new(max_priority: u8) -> Self {
        let levels = (0..=max_priority).map(|_| Level::default()).collect();
        Self { levels, len: 0, bytes: 0, last_sequence: 0 }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The size of the bodies.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Gives a message its place in the order, without adding it.
    pub(crate) fn admit(&mut self, message: Arc<Message>, expires: Option<Millis>) -> Item {
        self.last_sequence += 1;
        let priority = match (self.levels.len() - 1) as u8 {
            0 => 0,
            highest => message.fields().priority.unwrap_or(0).min(highest),
        };
        Item { message, redelivered: false, expires, sequence: self.last_sequence, priority }
    }

    /// Adds a new message at the end, or a redelivered one where it was.
    pub(crate) fn push(&mut self, item: Item) {
        self.len += 1;
        self.bytes += item.message.body.len() as u64;
        let level = &mut self.levels[usize::from(item.priority)];
        if item.redelivered {
            level.returned.insert(item.sequence, item);
        } else {
            level.fresh.push_back(item);
        }
    }

    pub(crate) fn pop(&mut self) -> Option<Item> {
        let item = self.levels.iter_mut().rev().find_map(|level| {
            level.returned.pop_first().map(|(_, item)| item).or_else(|| level.fresh.pop_front())
        })?;
        self.len -= 1;
        self.bytes -= item.message.body.len() as u64;
        Some(item)
    }

    /// The messages in the order of delivery.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Item> {
        self.levels.iter().rev().flat_map(|level| level.returned.values().chain(&level.fresh))
    }

    /// Discards every message, and says how many there were.
    pub(crate) fn clear(&mut self) -> u64 {
        self.levels.fill_with(Level::default);
        self.bytes = 0;
        std::mem::take(&mut self.len)
    }
}
