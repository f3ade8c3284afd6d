//! Messages that were gathered together, kept in wire form until each is settled.

use std::ops::Range;

use harewire_codec::stream::{
    self, FilterValue, Frame, Frames, PublishBuilder, PublishEntry, ResponseCode, Side,
};
use harewire_codec::{EncodeError, Output};
use harewire_recovery::Settlement;
use tokio::time::Instant;

use super::receipt::Outcome;

pub(super) struct Block {
    /// Publish frames. Keeping them means that a resend has the same ids and sub-entries.
    pub(super) wire: Vec<u8>,
    pub(super) entries: Vec<Entry>,
    /// What its compressed sub-entries hold beyond their size in `wire`.
    pub(super) saved: usize,
    pub(super) was_written: bool,
    pub(super) settlement: Settlement<Outcome>,
    /// When its first message came.
    pub(super) opened: Instant,
    /// Every entry before this one is settled.
    settled: usize,
    failures: Vec<(Range<usize>, Outcome)>,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) id: u64,
    /// The number of messages in the block, up to and including this entry's.
    end: u32,
    is_settled: bool,
}

/// The memory of a finished block.
#[derive(Default)]
pub(super) struct Spare(Vec<u8>, Vec<Entry>);

impl Block {
    pub(super) fn new(Spare(wire, entries): Spare) -> Self {
        let (settlement, opened) = (Settlement::default(), Instant::now());
        let failures = Vec::new();
        Self {
            wire,
            entries,
            saved: 0,
            was_written: false,
            settlement,
            opened,
            settled: 0,
            failures,
        }
    }

    #[inline]
    pub(super) fn messages(&self) -> usize {
        self.entries.last().map_or(0, |entry| entry.end as usize)
    }

    /// Returns its bytes once a reader has unpacked them.
    #[inline]
    pub(super) fn unpacked_len(&self) -> usize {
        self.wire.len() + self.saved
    }

    /// Returns how many of its messages have no outcome.
    pub(super) fn unsettled(&self) -> usize {
        let starts = [0].into_iter().chain(self.entries.iter().map(|entry| entry.end));
        let open = self.entries.iter().zip(starts).filter(|(entry, _)| !entry.is_settled);
        open.map(|(entry, start)| (entry.end - start) as usize).sum()
    }

    /// Records an entry that was added to `wire`.
    #[inline]
    pub(super) fn push_entry(&mut self, id: u64, messages: usize) {
        let end = (self.messages() + messages) as u32;
        self.entries.push(Entry { id, end, is_settled: false });
    }

    /// Records entries of one message each, with these ids.
    pub(super) fn push_entries(&mut self, ids: Range<u64>) {
        let ends = self.messages() as u32 + 1..;
        self.entries.extend(ids.zip(ends).map(|(id, end)| Entry { id, end, is_settled: false }));
    }

    pub(super) fn is_settled(&self) -> bool {
        self.settled == self.entries.len()
    }

    /// Confirms the oldest open entry if it has this id, as it nearly always does.
    #[inline]
    pub(super) fn confirm_next(&mut self, id: u64) -> bool {
        let Some(entry) = self.entries.get_mut(self.settled).filter(|entry| entry.id == id) else {
            return false;
        };
        entry.is_settled = true;
        self.advance();
        true
    }

    /// Only an entry's first outcome counts.
    pub(super) fn settle(&mut self, index: usize, outcome: Outcome) {
        let entry = &mut self.entries[index];
        if !std::mem::replace(&mut entry.is_settled, true) && outcome != Outcome::Confirmed {
            let end = entry.end as usize;
            let start = index.checked_sub(1).map_or(0, |before| self.entries[before].end as usize);
            self.failures.push((start..end, outcome));
        }
        self.advance();
    }

    pub(super) fn settle_rest(&mut self, outcome: Outcome) {
        while !self.is_settled() {
            self.settle(self.settled, outcome);
        }
    }

    #[inline]
    fn advance(&mut self) {
        while self.entries.get(self.settled).is_some_and(|entry| entry.is_settled) {
            self.settled += 1;
        }
    }

    /// Writes the entries that are not settled, in order.
    pub(super) fn write(&mut self, out: &mut PublishBuilder<'_, impl Output>) {
        let (mut index, mut oversized) = (0, Vec::new());
        for frame in Frames::new(&self.wire, Side::Client) {
            let Ok(Frame::Publish(publish)) = frame else { continue };
            for entry in publish.entries().flatten() {
                // It fails only if this node's frames are smaller than the first one's were.
                if !self.entries[index].is_settled && push(out, entry).is_err() {
                    oversized.push(index);
                }
                index += 1;
            }
        }
        for index in oversized {
            self.settle(index, Outcome::Refused(ResponseCode::FRAME_TOO_LARGE));
        }
    }

    /// Returns the messages that were not confirmed, in order.
    pub(super) fn failures(&mut self) -> &[(Range<usize>, Outcome)] {
        self.failures.sort_unstable_by_key(|(messages, _)| messages.start);
        &self.failures
    }

    /// Returns the id of the last entry that ends within the first `messages`.
    pub(super) fn id_before(&self, messages: usize) -> Option<u64> {
        let count = self.entries.partition_point(|entry| entry.end as usize <= messages);
        self.entries[..count].last().map(|entry| entry.id)
    }

    /// Settles the receipts, and returns the block's memory for reuse.
    pub(super) fn finish(mut self) -> Spare {
        self.failures();
        self.settlement.settle(self.failures);
        self.wire.clear();
        self.entries.clear();
        Spare(self.wire, self.entries)
    }
}

/// Adds an entry with the fastest method for its kind.
#[inline]
fn push(
    out: &mut PublishBuilder<'_, impl Output>,
    entry: PublishEntry<'_>,
) -> Result<(), EncodeError> {
    let id = entry.publishing_id;
    match (entry.filter_value, entry.entry) {
        (FilterValue::Absent, stream::Entry::Simple(message)) => out.push(id, message),
        (FilterValue::Value(value), stream::Entry::Simple(message)) => {
            out.push_filtered(id, value, message)
        }
        _ => out.push_entry(entry),
    }
}
