//! The messages that are ready in a classic or a quorum queue, in the order of each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::arguments::{Arguments, QueueType};
use super::item::Item;
use super::message::Message;
use crate::clock::Millis;
use crate::version::Version;

/// A quorum queue of RabbitMQ 4.2 has two priorities, and the high one starts here.
const HIGH_PRIORITY: u8 = 5;

/// A quorum queue of RabbitMQ 4.3 has strict priorities up to this.
const MAX_PRIORITY: u8 = 31;

/// The priority of a message that has none, in a quorum queue.
const DEFAULT_PRIORITY: u8 = 4;

#[derive(Clone)]
pub(crate) struct Backlog {
    order: Order,
    /// The messages that have come back. They go before the others of their priority in a classic
    /// queue, and before all others in a quorum queue.
    returned: BTreeMap<Place, Item>,
    /// The other messages, by priority. No level is empty.
    levels: BTreeMap<Reverse<u8>, VecDeque<Item>>,
    /// How many messages have left `levels`.
    taken: u64,
    len: u64,
    bytes: u64,
    last_sequence: u64,
}

/// A priority and a sequence number. The lowest place is delivered first.
type Place = (Reverse<u8>, u64);

#[derive(Clone, Copy)]
enum Order {
    Classic {
        max_priority: u8,
    },
    /// A quorum queue of RabbitMQ 4.2.
    TwoPriorities,
    /// A quorum queue of RabbitMQ 4.3.
    Strict,
}

impl Backlog {
    pub(super) fn new(arguments: &Arguments) -> Self {
        Self::empty(match arguments.kind {
            QueueType::Quorum if arguments.version >= Version::V4_3 => Order::Strict,
            QueueType::Quorum => Order::TwoPriorities,
            _ => Order::Classic { max_priority: arguments.max_priority },
        })
    }

    fn empty(order: Order) -> Self {
        let (returned, levels) = Default::default();
        Self { order, returned, levels, taken: 0, len: 0, bytes: 0, last_sequence: 0 }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The size that `x-max-length-bytes` is compared with.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn push(&mut self, message: Arc<Message>, expires: Option<Millis>) {
        let requested = || message.fields().priority;
        let priority = match self.order {
            Order::Classic { max_priority: 0 } => 0,
            Order::Classic { max_priority } => requested().unwrap_or(0).min(max_priority),
            Order::TwoPriorities => (requested() >= Some(HIGH_PRIORITY)).into(),
            Order::Strict => requested().unwrap_or(DEFAULT_PRIORITY).min(MAX_PRIORITY),
        };
        let in_quorum_queue = !matches!(self.order, Order::Classic { .. });
        let (returns, failures, sequence) = (0, 0, 0);
        let item =
            Item { message, returns, failures, in_quorum_queue, expires, sequence, priority };
        self.append(item);
    }

    /// Puts a message that has come back behind all others, whatever its priority.
    pub(crate) fn return_to_back(&mut self, item: Item) {
        self.append(Item { priority: 0, ..item });
    }

    /// Puts a message that has come back before those that never left. A classic queue restores its
    /// old place, and a quorum queue keeps the order of return.
    pub(crate) fn return_to_front(&mut self, mut item: Item) {
        let sequence = self.count(&item);
        if item.in_quorum_queue {
            (item.priority, item.sequence) = (u8::MAX, sequence);
        }
        self.returned.insert((Reverse(item.priority), item.sequence), item);
    }

    fn append(&mut self, mut item: Item) {
        item.sequence = self.count(&item);
        self.levels.entry(Reverse(item.priority)).or_default().push_back(item);
    }

    /// Adds a message to the totals, and returns the next sequence number.
    fn count(&mut self, item: &Item) -> u64 {
        self.len += 1;
        self.bytes += self.size_of(item);
        self.last_sequence += 1;
        self.last_sequence
    }

    /// Only the quorum queues of RabbitMQ 4.3 count the properties.
    fn size_of(&self, item: &Item) -> u64 {
        match self.order {
            Order::Strict => item.message.size() as u64,
            _ => item.message.body.len() as u64,
        }
    }

    /// The message that is delivered next.
    pub(crate) fn head(&self) -> Option<&Item> {
        let mut heads = self.levels.values().map(|level| &level[0]);
        let fresh = match self.order {
            // Every third delivery takes the older head, so that normal messages do not starve.
            Order::TwoPriorities if self.taken % 3 == 2 => heads.min_by_key(|item| item.sequence),
            _ => heads.next(),
        };
        let returned = self.returned.values().next();
        returned.into_iter().chain(fresh).min_by_key(|item| Reverse(item.priority))
    }

    pub(crate) fn pop(&mut self) -> Option<Item> {
        let (priority, sequence) =
            self.head().map(|item| (Reverse(item.priority), item.sequence))?;
        let item = self.returned.remove(&(priority, sequence)).or_else(|| {
            self.taken += 1;
            match self.levels.get_mut(&priority)? {
                level if level.len() > 1 => level.pop_front(),
                _ => self.levels.remove(&priority)?.pop_front(),
            }
        })?;
        self.len -= 1;
        self.bytes -= self.size_of(&item);
        Some(item)
    }

    /// Copies of the messages, in the order of delivery.
    pub(crate) fn items(&self) -> impl Iterator<Item = Item> {
        let mut copy = self.clone();
        std::iter::from_fn(move || copy.pop())
    }

    /// Discards the messages that a classic queue does not write to disk.
    pub(crate) fn discard_transient(&mut self) {
        let mut old = std::mem::replace(self, Self::empty(self.order));
        let items = std::iter::from_fn(|| old.pop());
        items.filter(|item| item.message.is_persistent()).for_each(|item| self.append(item));
    }

    /// Discards every message, and returns how many there were.
    pub(crate) fn clear(&mut self) -> u64 {
        let empty = Self { last_sequence: self.last_sequence, ..Self::empty(self.order) };
        std::mem::replace(self, empty).len
    }
}
