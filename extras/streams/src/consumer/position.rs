//! A partition's position in its stream, across subscriptions. There is no I/O here.

use std::{mem, ops::Range};

use harewire_codec::stream::ChunkHeader;

use super::kept_start::KeptStart;

#[derive(Clone, Debug, Default)]
pub(super) struct Position {
    /// Records below this are unwanted, or have gone to the application.
    pub(super) floor: u64,
    /// A start that lay in the future. Chunks that are written before it are skipped.
    pub(super) not_before: Option<i64>,
    /// Offsets below this are not missed if they expire: they were reported or filtered out.
    pub(super) skipped_to: u64,
    /// The start is the oldest chunk, even if retention moves on while the consumer opens.
    pub(super) is_oldest: bool,
    /// With a filter, the first offset that was kept when retention last overtook the subscription.
    pub(super) expired: u64,
    /// The first wanted offset of the chunk that the application received last.
    chunk_floor: Option<u64>,
}

impl Position {
    pub(super) fn at(floor: u64) -> Self {
        Self { floor, ..Self::default() }
    }

    /// Returns the position of a start by `time`. `end` is where the stream ended before the broker
    /// was asked for that time, and `found` is the chunk that it then sent.
    ///
    /// Asked for a time after its last chunk, a broker then looks up the end, and skips what was
    /// written in between. So a chunk from `end` on may not be the first that is due.
    pub(super) fn at_time(time: i64, found: Option<ChunkHeader>, end: u64, now: i64) -> Self {
        match found.filter(|chunk| chunk.timestamp() >= time).map(|chunk| chunk.first_offset()) {
            Some(offset) if offset <= end => Self::at(offset),
            None if time <= now => Self::at(end),
            _ => Self { not_before: Some(time), ..Self::at(end) },
        }
    }

    pub(super) fn to_kept(&self) -> KeptStart {
        self.not_before.map_or(KeptStart::Offset(self.floor), KeptStart::TimestampMillis)
    }

    /// Returns the first offset that would be missed if it expired.
    pub(super) fn due(&self) -> u64 {
        self.floor.max(self.skipped_to)
    }

    /// Records that the broker has reached `offset`, and returns what expired on the way, once.
    ///
    /// Without a filter the broker sends every chunk, so any jump is a gap. With one, a jump is a gap
    /// only where retention is known to have overtaken the subscription.
    pub(super) fn reach(&mut self, offset: u64, is_filtered: bool) -> Option<Range<u64>> {
        let gap = self.due()..if is_filtered { self.expired } else { offset };
        let is_wanted = !mem::take(&mut self.is_oldest) || is_filtered;
        // The broker can still read the segment that it had open, so the gap may turn out smaller.
        if offset < gap.end {
            return None;
        }
        self.skipped_to = self.skipped_to.max(offset);
        (is_wanted && !gap.is_empty()).then_some(gap)
    }

    /// Like [`reach`](Self::reach), for a chunk. If the chunk is older than the start, so were the
    /// expired records, and there is no gap.
    pub(super) fn reach_chunk(
        &mut self,
        chunk: ChunkHeader,
        is_filtered: bool,
    ) -> Option<Range<u64>> {
        let is_wanted = self.not_before.is_none_or(|time| time <= chunk.timestamp());
        self.reach(chunk.first_offset(), is_filtered).filter(|_| is_wanted)
    }

    /// Moves past a chunk, and returns its first wanted offset if it has one.
    pub(super) fn pass(&mut self, chunk: ChunkHeader) -> Option<u64> {
        let offsets = offsets(chunk);
        let floor = self.floor.max(offsets.start);
        (self.floor, self.chunk_floor) = (self.floor.max(offsets.end), Some(floor));
        self.not_before.take_if(|time| *time <= chunk.timestamp());
        (self.not_before.is_none() && floor < offsets.end).then_some(floor)
    }

    /// Takes back what was not yielded of the last chunk, which is the part from `yielded` on.
    pub(super) fn take_back(&mut self, yielded: u64) {
        if let Some(floor) = self.chunk_floor.take() {
            self.floor = self.floor.min(floor.max(yielded));
        }
    }
}

pub(super) fn offsets(chunk: ChunkHeader) -> Range<u64> {
    chunk.first_offset()..chunk.first_offset().saturating_add(chunk.num_records().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_is_a_gap_once_and_only_if_it_was_due() {
        assert_eq!(Position { is_oldest: true, ..Position::at(0) }.reach(50, false), None);
        let mut position = Position::at(30);
        let gaps = [20, 30, 50, 50, 60].map(|offset| position.reach(offset, false));
        assert_eq!(gaps, [None, None, Some(30..50), None, Some(50..60)]);
    }

    #[test]
    fn what_expired_before_a_start_in_the_future_is_no_gap() {
        let mut position = Position { not_before: Some(500), ..Position::at(30) };
        assert_eq!(position.reach_chunk(ChunkHeader::new(50, 499), false), None);
        assert_eq!(position.reach_chunk(ChunkHeader::new(80, 500), false), Some(50..80));
    }

    #[test]
    fn what_is_written_while_a_time_is_looked_up_is_not_skipped() {
        let mut position = Position::at_time(500, Some(ChunkHeader::new(50, 502)), 30, 503);
        assert_eq!((position.floor, position.not_before), (30, Some(500)));
        position.pass(ChunkHeader::new(40, 501));
        assert_eq!((position.floor, position.not_before), (40, None));
        assert_eq!(Position::at_time(500, Some(ChunkHeader::new(20, 502)), 30, 503).floor, 20);
    }

    #[test]
    fn with_a_filter_only_what_expired_unread_is_a_gap() {
        let mut position = Position::at(30);
        assert_eq!(position.reach(50, true), None);
        position.expired = 80;
        let gaps = [60, 90, 99].map(|offset| position.reach(offset, true));
        assert_eq!(gaps, [None, Some(50..80), None]);
    }
}
