//! Where a partition stands in its stream, across subscriptions. There is no I/O here.

use std::time::SystemTime;

use harewire_codec::stream::{ChunkHeader, OffsetSpec};

use super::gap::Gap;
use super::group_start::GroupStart;
use super::start::Start;
use crate::error::Result;
use crate::identity::{Anchor, Doubts, Likeness};
use crate::{Error, StreamStats};

/// A start that means the same whenever it is used.
#[derive(Clone, Copy, Debug)]
enum Origin {
    /// The position's floor.
    Floor,
    /// The chunks after the one with this id.
    After(u64),
    /// The last chunk of records, as long as it is not after the one with this id.
    Last(u64),
    Time(i64),
    /// Before 3.11 a broker cannot say where a stream ends. Its own idea of the start serves once,
    /// and our clock after that.
    Blind(OffsetSpec, i64),
}

/// Each new subscription begins with the anchor, to check that the stream is still the same.
#[derive(Clone, Debug)]
pub(super) struct Position {
    origin: Origin,
    /// Records below this are unwanted, or have gone to the application.
    floor: u64,
    /// What the floor was before the chunk that the application was given last.
    previous_floor: Option<u64>,
    /// Offsets below this are not missed if they expire: they have been reported, or never wanted.
    forgone: u64,
    anchor: Option<Anchor>,
    /// The highest chunk id that is known to have been committed.
    highest: Option<u64>,
    awaits_anchor: bool,
    anchor_is_kept: bool,
    doubts: Doubts,
}

impl Position {
    /// `stats` is `None` if the broker has none.
    pub(super) fn new(start: &Start, stats: Option<StreamStats>) -> Result<Self> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let highest = stats.and_then(|stats| stats.committed_chunk_id);
        let (origin, floor) = match (start, stats, highest) {
            (Start::Stored { fallback }, ..) => return Self::new(fallback, stats),
            (Start::First, ..) => (Origin::Floor, 0),
            (Start::Offset(offset), ..) => (Origin::Floor, *offset),
            (Start::TimestampMillis(time), ..) => (Origin::Time(*time), 0),
            (Start::Next, None, _) => (Origin::Blind(OffsetSpec::Next, now), 0),
            (Start::Last, None, _) => (Origin::Blind(OffsetSpec::Last, now), 0),
            (Start::Next, _, Some(id)) => (Origin::After(id), 0),
            (Start::Last, _, Some(id)) => (Origin::Last(id), 0),
            (_, Some(StreamStats { last_chunk_id: None, .. }), None) => (Origin::Floor, 0),
            _ => return Err(Error::unavailable("its end is not committed yet")),
        };
        Ok(Self {
            origin,
            floor,
            previous_floor: None,
            forgone: if *start == Start::First { u64::MAX } else { 0 },
            anchor: None,
            highest,
            awaits_anchor: false,
            anchor_is_kept: false,
            doubts: Doubts::default(),
        })
    }

    /// Like [`new`](Self::new), and after `stored` if the start asks for that.
    pub(super) fn resuming(
        start: &Start,
        stored: Option<u64>,
        stats: Option<StreamStats>,
    ) -> Result<Self> {
        let mut position = Self::new(start, stats)?;
        if let (Start::Stored { .. }, Some(offset)) = (start, stored) {
            position.handle_stored(offset);
        }
        Ok(position)
    }

    /// The start as the other members of a group can use it. `last` is the last chunk of records.
    pub(super) fn for_group(&self, stats: StreamStats, last: Option<Anchor>) -> GroupStart {
        match self.origin {
            Origin::Floor if self.forgone == u64::MAX => {
                GroupStart::Offset(stats.first_chunk_id.unwrap_or(0))
            }
            Origin::Floor => GroupStart::Offset(self.floor),
            Origin::After(id) => GroupStart::After(id),
            Origin::Last(id) => GroupStart::Offset(last.map_or(id, |last| last.id.min(id))),
            Origin::Time(time) | Origin::Blind(_, time) => GroupStart::TimestampMillis(time),
        }
    }

    pub(super) fn handle_group_start(&mut self, start: GroupStart) {
        self.forgone = 0;
        (self.origin, self.floor) = match start {
            GroupStart::Offset(offset) => (Origin::Floor, offset),
            GroupStart::After(id) => (Origin::After(id), 0),
            GroupStart::TimestampMillis(time) => (Origin::Time(time), 0),
        };
    }

    /// Finds, once, what was due next and has expired.
    pub(super) fn find_gap(&mut self, stats: StreamStats) -> Option<Gap> {
        let due = match self.origin {
            Origin::Floor => self.floor,
            Origin::After(id) => self.floor.max(id.saturating_add(1)),
            Origin::Last(id) => id,
            Origin::Time(_) | Origin::Blind(..) => return None,
        };
        let offsets = due.max(self.forgone)..stats.first_chunk_id?;
        self.forgone = self.forgone.max(offsets.end);
        (!offsets.is_empty()).then_some(Gap::Expired { offsets })
    }

    /// Moves on to after a stored offset, unless the application has been given more than that.
    pub(super) fn handle_stored(&mut self, offset: u64) {
        if self.anchor.is_none() || offset >= self.floor {
            (self.origin, self.floor, self.anchor) =
                (Origin::Floor, offset.saturating_add(1), None);
            (self.previous_floor, self.forgone) = (None, 0);
        }
    }

    /// Checks that a member has what was seen before. A replica may only be behind.
    pub(super) fn handle_stats(&mut self, stats: StreamStats, is_leader: bool) -> Result<()> {
        self.anchor_is_kept = self.anchor.is_some_and(|anchor| anchor.is_kept(stats));
        match (stats.last_chunk_id < self.highest, is_leader) {
            (true, true) => Err(self.doubts.raise()),
            (true, false) => Err(Error::unavailable("the replica is behind")),
            (false, _) => Ok(()),
        }
    }

    /// Whether the subscription has yet to show that the stream is the one that was read before.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.awaits_anchor && self.anchor_is_kept
    }

    /// Notes that a witness has shown the stream to be the same.
    pub(super) fn handle_verified(&mut self) {
        self.doubts = Doubts::default();
    }

    /// Whether a plain subscription is sure to be sent a chunk, if the stream has a message.
    pub(super) fn expects_a_chunk(&self) -> bool {
        self.anchor.is_some()
            || matches!((self.origin, self.floor), (Origin::Floor, 0) | (Origin::Last(_), _))
    }

    /// Where a new subscription starts.
    pub(super) fn begin(&mut self) -> OffsetSpec {
        self.awaits_anchor = self.anchor.is_some();
        match (self.anchor, self.origin) {
            (Some(anchor), _) => OffsetSpec::Offset(anchor.id),
            (None, Origin::Floor) if self.floor == 0 => OffsetSpec::First,
            // One record early, so that there is a chunk to anchor on at the end of a quiet stream.
            (None, Origin::Floor) => OffsetSpec::Offset(self.floor - 1),
            (None, Origin::After(id)) => OffsetSpec::Offset(id),
            (None, Origin::Last(_)) => OffsetSpec::Last,
            (None, Origin::Time(time)) => OffsetSpec::TimestampMillis(time),
            (None, Origin::Blind(spec, since)) => {
                self.origin = Origin::Blind(OffsetSpec::TimestampMillis(since), since);
                spec
            }
        }
    }

    pub(super) fn handle_chunk(&mut self, chunk: ChunkHeader) -> Result<Disposition> {
        let this = Anchor::from(chunk);
        if let Some(anchor) = self.anchor.filter(|_| self.awaits_anchor) {
            match anchor.compare(this)? {
                Likeness::Earlier => return Ok(Disposition::Skip),
                Likeness::Later if self.anchor_is_kept => return Err(self.doubts.raise()),
                Likeness::Same | Likeness::Later => {}
            }
            self.awaits_anchor = false;
        }
        (self.doubts, self.highest) = (Doubts::default(), self.highest.max(Some(this.id)));
        match self.origin {
            Origin::After(id) if this.id <= id => self.floor = end(chunk),
            Origin::Time(time) if this.timestamp < time => self.floor = end(chunk),
            Origin::Last(id) if this.id > id => {
                (self.origin, self.floor) = (Origin::Floor, id);
                return Ok(Disposition::Resubscribe);
            }
            _ => self.origin = Origin::Floor,
        }
        if end(chunk) <= self.floor {
            self.anchor = Some(this);
            return Ok(Disposition::Skip);
        }
        self.anchor.get_or_insert(this);
        Ok(Disposition::Keep)
    }

    /// Notes that a chunk goes to the application, and gives the first offset that is wanted.
    pub(super) fn hand_over(&mut self, chunk: ChunkHeader) -> u64 {
        self.anchor = Some(chunk.into());
        let floor = self.floor;
        (self.floor, self.previous_floor, self.forgone) = (floor.max(end(chunk)), Some(floor), 0);
        floor
    }

    /// Takes back what was not yielded of the last chunk, which is the part from `yielded` on.
    pub(super) fn take_back(&mut self, yielded: u64) {
        if let Some((floor, anchor)) = self.previous_floor.take().zip(self.anchor) {
            self.floor = self.floor.min(floor.max(anchor.id).max(yielded));
        }
    }
}

/// What to do with a chunk that has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Disposition {
    Keep,
    Skip,
    /// The subscription began too late.
    Resubscribe,
}

fn end(chunk: ChunkHeader) -> u64 {
    chunk.first_offset().saturating_add(chunk.num_records().into())
}

#[cfg(test)]
mod tests {
    use harewire_codec::stream::ChunkBuf;

    use super::*;
    use crate::ErrorKind;
    use crate::identity::Witness;

    /// A chunk of ten records.
    fn chunk(id: u64, timestamp: i64) -> ChunkHeader {
        let mut chunk = ChunkBuf::new(ChunkHeader::new(id, timestamp));
        (0..10).for_each(|_| chunk.push("x").unwrap());
        chunk.view().header()
    }

    fn stats(first: u64, last: u64) -> StreamStats {
        StreamStats {
            first_chunk_id: Some(first),
            committed_chunk_id: Some(last),
            last_chunk_id: Some(last),
        }
    }

    fn having_read(id: u64, timestamp: i64) -> Position {
        let mut position = Position::new(&Start::First, None).unwrap();
        position.handle_chunk(chunk(id, timestamp)).unwrap();
        position.hand_over(chunk(id, timestamp));
        assert_eq!(position.begin(), OffsetSpec::Offset(id));
        position
    }

    #[test]
    fn a_replica_that_is_behind_is_waited_for() {
        let mut position = having_read(20, 500);
        assert!(position.handle_stats(stats(0, 10), false).unwrap_err().is_transient());
        let found = [chunk(10, 400), chunk(20, 500), chunk(30, 600)]
            .map(|chunk| position.handle_chunk(chunk).unwrap());
        assert_eq!(found, [Disposition::Skip, Disposition::Skip, Disposition::Keep]);
    }

    #[test]
    fn another_stream_of_the_same_name_is_told_apart() {
        for other in [chunk(0, 900), chunk(15, 900), chunk(20, 900)] {
            let error = having_read(20, 500).handle_chunk(other).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::StreamDeleted);
        }
    }

    #[test]
    fn retention_is_not_mistaken_for_deletion() {
        let mut position = having_read(20, 500);
        position.handle_stats(stats(0, 90), true).unwrap();
        assert!(position.handle_chunk(chunk(50, 900)).unwrap_err().is_transient());
        position.handle_stats(stats(50, 90), true).unwrap();
        position.begin();
        assert_eq!(position.handle_chunk(chunk(50, 900)).unwrap(), Disposition::Keep);
    }

    #[test]
    fn a_witness_waits_for_a_node_and_gives_way_to_retention() {
        let (mut witness, anchor) = (Witness::default(), Some(chunk(20, 500).into()));
        assert_eq!(witness.begin(StreamStats::default()), None);
        assert_eq!(witness.begin(stats(0, 20)), Some(OffsetSpec::Last));
        assert!(!witness.handle_probe(anchor, stats(0, 20)).unwrap());
        for _ in 0..10 {
            assert_eq!(witness.begin(stats(0, 10)), Some(OffsetSpec::Offset(20)));
            assert!(witness.handle_probe(None, stats(0, 10)).unwrap_err().is_transient());
        }
        assert!(witness.handle_probe(anchor, stats(0, 20)).unwrap());
        let kinds = [(); 4].map(|()| witness.handle_probe(None, stats(0, 20)).unwrap_err().kind());
        assert_eq!(kinds[2..], [ErrorKind::Unavailable, ErrorKind::StreamDeleted]);
        assert_eq!(witness.begin(stats(30, 90)), Some(OffsetSpec::Last));
    }

    #[test]
    fn what_has_expired_is_found_once_and_only_if_it_was_due() {
        let mut first = Position::new(&Start::First, Some(stats(50, 90))).unwrap();
        assert_eq!(first.find_gap(stats(50, 90)), None);
        let mut position = having_read(20, 500);
        assert_eq!(position.find_gap(stats(30, 90)), None);
        assert_eq!(position.find_gap(stats(50, 90)), Some(Gap::Expired { offsets: 30..50 }));
        assert_eq!(position.find_gap(stats(50, 90)), None);
        assert_eq!(position.find_gap(stats(60, 90)), Some(Gap::Expired { offsets: 50..60 }));
    }

    #[test]
    fn last_goes_back_to_where_the_stream_ended_at_first() {
        let mut position = Position::new(&Start::Last, Some(stats(0, 20))).unwrap();
        assert_eq!(position.begin(), OffsetSpec::Last);
        assert_eq!(position.handle_chunk(chunk(40, 1)).unwrap(), Disposition::Resubscribe);
        assert_eq!(position.begin(), OffsetSpec::Offset(19));
        assert_eq!(position.handle_chunk(chunk(10, 1)).unwrap(), Disposition::Skip);
        assert_eq!(position.handle_chunk(chunk(20, 1)).unwrap(), Disposition::Keep);
    }
}
