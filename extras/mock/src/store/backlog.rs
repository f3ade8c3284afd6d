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

/// One of RabbitMQ 4.3 has strict priorities up to this.
const MAX_PRIORITY: u8 = 31;

/// The priority of a message that has none, in a quorum queue.
const DEFAULT_PRIORITY: u8 = 4;

pub(crate) struct Backlog {
    order: Order,
    len: u64,
    bytes: u64,
    last_sequence: u64,
}

enum Order {
    /// One level for each priority, the lowest first.
    Classic(Vec<Level>),
    /// A quorum queue of RabbitMQ 4.2.
    Quorum(QuorumOrder),
    /// A quorum queue of RabbitMQ 4.3. Returned messages come first, in the order of their return,
    /// and then the others by priority. No level is empty.
    Strict { returned: VecDeque<Item>, levels: BTreeMap<Reverse<u8>, VecDeque<Item>> },
}

/// Every message that has come back is older than every one that never left.
#[derive(Default)]
struct Level {
    returned: BTreeMap<u64, Item>,
    fresh: VecDeque<Item>,
}

#[derive(Default)]
struct QuorumOrder {
    /// These come first, in the order of their return.
    returned: VecDeque<Item>,
    high: VecDeque<Item>,
    normal: VecDeque<Item>,
    /// How many messages have left `high` and `normal`.
    taken: u64,
}

impl Backlog {
    pub(super) fn new(arguments: &Arguments) -> Self {
        let order = match arguments.kind {
            QueueType::Quorum if arguments.version >= Version::V4_3 => {
                Order::Strict { returned: VecDeque::new(), levels: BTreeMap::new() }
            }
            QueueType::Quorum => Order::Quorum(QuorumOrder::default()),
            _ => Order::Classic((0..=arguments.max_priority).map(|_| Level::default()).collect()),
        };
        Self { order, len: 0, bytes: 0, last_sequence: 0 }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The size that `x-max-length-bytes` is compared with.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn push(&mut self, message: Arc<Message>, expires: Option<Millis>) {
        let (highest, in_quorum_queue) = match &self.order {
            Order::Classic(levels) => ((levels.len() - 1) as u8, false),
            Order::Quorum(_) => (HIGH_PRIORITY, true),
            Order::Strict { .. } => (MAX_PRIORITY, true),
        };
        let default = if in_quorum_queue { DEFAULT_PRIORITY } else { 0 };
        let priority = match highest {
            0 => 0,
            _ => message.fields().priority.unwrap_or(default).min(highest),
        };
        let (returns, failures, sequence) = (0, 0, 0);
        self.append(Item {
            message,
            returns,
            failures,
            in_quorum_queue,
            expires,
            sequence,
            priority,
        });
    }

    /// Puts a message that has come back behind all others, whatever its priority.
    pub(crate) fn return_to_back(&mut self, item: Item) {
        self.append(Item { priority: 0, ..item });
    }

    /// Puts a message that has come back before those that never left.
    pub(crate) fn return_to_front(&mut self, item: Item) {
        self.count(&item);
        match &mut self.order {
            Order::Classic(levels) => {
                levels[usize::from(item.priority)].returned.insert(item.sequence, item);
            }
            Order::Quorum(quorum) => quorum.returned.push_back(item),
            Order::Strict { returned, .. } => returned.push_back(item),
        }
    }

    fn append(&mut self, mut item: Item) {
        self.count(&item);
        self.last_sequence += 1;
        item.sequence = self.last_sequence;
        match &mut self.order {
            Order::Classic(levels) => levels[usize::from(item.priority)].fresh.push_back(item),
            Order::Quorum(quorum) if item.priority == HIGH_PRIORITY => quorum.high.push_back(item),
            Order::Quorum(quorum) => quorum.normal.push_back(item),
            Order::Strict { levels, .. } => {
                levels.entry(Reverse(item.priority)).or_default().push_back(item);
            }
        }
    }

    fn count(&mut self, item: &Item) {
        self.len += 1;
        self.bytes += self.size_of(item);
    }

    /// Only the quorum queues of RabbitMQ 4.3 count the properties.
    fn size_of(&self, item: &Item) -> u64 {
        match self.order {
            Order::Strict { .. } => item.message.size() as u64,
            _ => item.message.body.len() as u64,
        }
    }

    pub(crate) fn pop(&mut self) -> Option<Item> {
        let item = match &mut self.order {
            Order::Classic(levels) => levels.iter_mut().rev().find_map(|level| {
                level.returned.pop_first().map(|(_, item)| item).or_else(|| level.fresh.pop_front())
            }),
            Order::Quorum(quorum) => quorum.pop(),
            Order::Strict { returned, levels } => returned.pop_front().or_else(|| {
                let mut level = levels.first_entry()?;
                match level.get().len() {
                    1 => level.remove().pop_front(),
                    _ => level.get_mut().pop_front(),
                }
            }),
        }?;
        self.len -= 1;
        self.bytes -= self.size_of(&item);
        Some(item)
    }

    /// The messages in the order of delivery.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Item> {
        let (levels, quorum, strict) = match &self.order {
            Order::Classic(levels) => (&levels[..], None, None),
            Order::Quorum(quorum) => (&[][..], Some(quorum), None),
            Order::Strict { returned, levels } => {
                (&[][..], None, Some(returned.iter().chain(levels.values().flatten())))
            }
        };
        let classic = levels.iter().rev().flat_map(|l| l.returned.values().chain(&l.fresh));
        classic
            .chain(quorum.into_iter().flat_map(QuorumOrder::iter))
            .chain(strict.into_iter().flatten())
    }

    /// Discards the messages that a classic queue does not write to disk.
    pub(crate) fn discard_transient(&mut self) {
        let Order::Classic(levels) = &mut self.order else { return };
        for level in levels {
            level.returned.retain(|_, item| item.message.is_persistent());
            level.fresh.retain(|item| item.message.is_persistent());
        }
        self.len = self.iter().count() as u64;
        self.bytes = self.iter().map(|item| self.size_of(item)).sum();
    }

    /// Discards every message, and says how many there were.
    pub(crate) fn clear(&mut self) -> u64 {
        match &mut self.order {
            Order::Classic(levels) => levels.fill_with(Level::default),
            Order::Quorum(quorum) => *quorum = QuorumOrder::default(),
            Order::Strict { returned, levels } => (*returned, *levels) = Default::default(),
        }
        self.bytes = 0;
        std::mem::take(&mut self.len)
    }
}

impl QuorumOrder {
    fn pop(&mut self) -> Option<Item> {
        if let Some(item) = self.returned.pop_front() {
            return Some(item);
        }
        let is_high = high_is_next(self.high.front(), self.normal.front(), self.taken);
        let item = if is_high { self.high.pop_front() } else { self.normal.pop_front() }?;
        self.taken += 1;
        Some(item)
    }

    fn iter(&self) -> impl Iterator<Item = &Item> {
        let (mut high, mut normal) = (self.high.iter().peekable(), self.normal.iter().peekable());
        let fresh = (self.taken..).map_while(move |taken| {
            match high_is_next(high.peek().copied(), normal.peek().copied(), taken) {
                true => high.next(),
                false => normal.next(),
            }
        });
        self.returned.iter().chain(fresh)
    }
}

/// Every third delivery goes to the older of the two, so that normal messages do not starve.
fn high_is_next(high: Option<&Item>, normal: Option<&Item>, taken: u64) -> bool {
    high.is_some_and(|high| taken % 3 != 2 || normal.is_none_or(|n| high.sequence < n.sequence))
}
