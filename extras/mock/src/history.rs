//! The bounded log of AMQP 0-9-1 publishes.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::store::Message;

/// The log's limits, which keep a long test from growing the broker without end.
const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct History {
    pub(crate) entries: VecDeque<Entry>,
    /// The number of entries that the limits have pushed out.
    pub(crate) dropped: u64,
    bytes: usize,
}

pub(crate) struct Entry {
    pub(crate) message: Arc<Message>,
    /// The name of each queue that the message was routed to, and whether that queue took it.
    pub(crate) queues: Vec<(Arc<str>, bool)>,
}

impl History {
    /// Adds an entry. The newest one is kept whatever its size.
    pub(crate) fn push(&mut self, entry: Entry) {
        self.bytes += entry.size();
        while (self.entries.len() >= MAX_ENTRIES || self.bytes > MAX_BYTES)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.size();
            self.dropped += 1;
        }
        self.entries.push_back(entry);
    }
}

impl Entry {
    fn size(&self) -> usize {
        self.message.size() + size_of_val(&self.queues[..])
    }
}
