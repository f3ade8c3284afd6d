//! The chunks of a stream, grouped into segments as RabbitMQ's files are.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use harewire_codec::stream::{Chunk, ChunkBuf, ChunkHeader, ChunkType, Entry, OffsetSpec};
use harewire_codec::{BString, EncodeError};

use super::arguments::Arguments;
use crate::clock::Millis;

// The sizes on disk, by which RabbitMQ rolls segments and applies `max-length-bytes`.
const SEGMENT_HEADER: u64 = 8;
const CHUNK_HEADER: u64 = 48;
const BLOOM_SIZE: u8 = 16;
const DEFAULT_SEGMENT_SIZE: u64 = 500_000_000;
const SEGMENT_CHUNKS: usize = 256_000;

/// RabbitMQ looks at the age of segments when one is closed, and hourly after that.
const REVIEW_INTERVAL: Millis = 3_600_000;

// The kinds of tracking record.
const SEQUENCE: u8 = 0;
const OFFSET: u8 = 1;

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) available: bool,
    /// The highest publishing id of each named publisher.
    pub(crate) sequences: BTreeMap<BString, u64>,
    pub(crate) offsets: BTreeMap<BString, u64>,
    chunks: VecDeque<Stored>,
    closed: VecDeque<Segment>,
    closed_bytes: u64,
    open: Segment,
    next_offset: u64,
    reviewed: Millis,
    segment_size: u64,
    max_bytes: Option<u64>,
    max_age: Option<Millis>,
}

#[derive(Clone, Copy, Default)]
struct Segment {
    chunks: usize,
    /// Its size without its header.
    bytes: u64,
    last_write: Millis,
}

impl Segment {
    fn size(self) -> u64 {
        SEGMENT_HEADER + self.bytes
    }
}

pub(crate) struct Stored {
    chunk: ChunkBuf,
    /// The filter values of its entries, where an empty one means none. It is empty itself if no
    /// entry has one.
    filter_values: Box<[BString]>,
}

/// The chunks that a reader wants. With no values it wants all.
#[derive(Default)]
pub(crate) struct Filter {
    pub(crate) values: BTreeSet<BString>,
    pub(crate) match_unfiltered: bool,
    /// Whether it also wants tracking chunks.
    pub(crate) has_tracking: bool,
}

impl Log {
    pub(super) fn new(arguments: &Arguments) -> Self {
        Self {
            available: true,
            segment_size: arguments.segment_size.unwrap_or(DEFAULT_SEGMENT_SIZE),
            max_bytes: arguments.max_bytes,
            max_age: arguments.max_age,
            ..Self::default()
        }
    }

    /// The number of offsets that are kept.
    pub(super) fn len(&self) -> u64 {
        self.next_offset - self.first_chunk_id().unwrap_or(self.next_offset)
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = &Stored> {
        self.chunks.iter()
    }

    pub(crate) fn first_chunk_id(&self) -> Option<u64> {
        self.chunks.front().map(Stored::id)
    }

    pub(crate) fn last_chunk_id(&self) -> Option<u64> {
        self.chunks.back().map(Stored::id)
    }

    pub(crate) fn last_offset(&self) -> Option<u64> {
        self.next_offset.checked_sub(1)
    }

    /// The offset at which a reader starts. One that lies ahead is the end.
    pub(crate) fn resolve(&self, spec: OffsetSpec) -> u64 {
        let chunk = match spec {
            OffsetSpec::First => self.chunks.front(),
            OffsetSpec::Last => self.chunks.iter().rfind(|stored| stored.has_messages()),
            OffsetSpec::Offset(offset) => return offset.min(self.next_offset),
            OffsetSpec::TimestampMillis(time) => {
                self.chunks.get(self.chunks.partition_point(|stored| stored.time() < time))
            }
            _ => None,
        };
        chunk.map_or(self.next_offset, Stored::id)
    }

    /// The id of the chunk that a reader would get first, or the next offset if there is none yet.
    pub(crate) fn first_chunk_for(&self, spec: OffsetSpec) -> u64 {
        let start = self.resolve(spec);
        let index = self.chunks.partition_point(|stored| stored.end() <= start);
        self.chunks.get(index).map_or(start, Stored::id)
    }

    /// The next chunk that reaches `cursor` and passes `filter`. Moves past it.
    pub(crate) fn read(&self, cursor: &mut u64, filter: &Filter) -> Option<&Stored> {
        let start = self.chunks.partition_point(|stored| stored.end() <= *cursor);
        self.chunks.range(start..).find(|stored| {
            *cursor = stored.end();
            (stored.has_messages() || filter.has_tracking) && stored.passes(filter)
        })
    }

    /// Writes one chunk of entries with their filter values, and a named publisher's last id.
    pub(crate) fn append(
        &mut self,
        now: Millis,
        sequence: Option<(&BString, u64)>,
        entries: &[(Entry<'_>, &[u8])],
    ) -> Result<(), EncodeError> {
        let rolled = self.roll(now)?;
        let mut values: BTreeSet<_> = entries.iter().map(|&(_, value)| value).collect();
        let mut header = ChunkHeader::new(self.next_offset, now);
        if values.iter().all(|value| value.is_empty()) {
            values.clear();
        } else {
            header = header.with_bloom_size(BLOOM_SIZE);
        }
        if let Some((name, id)) = sequence {
            header = header.with_trailer_length(tracking(SEQUENCE, name, id).len() as u32);
        }
        let mut chunk = ChunkBuf::new(header);
        entries.iter().try_for_each(|&(entry, _)| chunk.push_entry(entry))?;
        self.push(Stored { chunk, filter_values: values.into_iter().map(Into::into).collect() });
        self.sequences.extend(sequence.map(|(name, id)| (name.clone(), id)));
        if rolled {
            self.retain(now);
        }
        Ok(())
    }

    /// Like RabbitMQ, writes a tracking chunk, which leaves a gap in the offsets of messages.
    pub(crate) fn store_offset(
        &mut self,
        now: Millis,
        name: &[u8],
        offset: u64,
    ) -> Result<(), EncodeError> {
        let rolled = self.roll(now)?;
        self.push_tracking(now, ChunkType::TRACKING_DELTA, &tracking(OFFSET, name, offset))?;
        self.offsets.insert(name.into(), offset);
        if rolled {
            self.retain(now);
        }
        Ok(())
    }

    /// Deletes the closed segments that are too old or too many.
    pub(crate) fn retain(&mut self, now: Millis) {
        self.reviewed = now;
        while let Some(&oldest) = self.closed.front()
            && (self.max_bytes.is_some_and(|max| self.closed_bytes + self.open.size() > max)
                || self.max_age.is_some_and(|age| now - oldest.last_write > age))
        {
            self.closed.pop_front();
            self.closed_bytes -= oldest.size();
            self.chunks.drain(..oldest.chunks);
        }
    }

    /// The first of the hourly reviews that will find a segment too old.
    pub(crate) fn next_review(&self) -> Option<Millis> {
        let too_old = self.closed.front()?.last_write.checked_add(self.max_age?)?;
        let reviews = (too_old - self.reviewed).max(0) / REVIEW_INTERVAL + 1;
        self.reviewed.checked_add(reviews.checked_mul(REVIEW_INTERVAL)?)
    }

    /// Closes the open segment if it is full. The next starts with a snapshot of any tracking.
    fn roll(&mut self, now: Millis) -> Result<bool, EncodeError> {
        let is_full = self.open.size() >= self.segment_size || self.open.chunks >= SEGMENT_CHUNKS;
        if !is_full || self.open.chunks == 0 {
            return Ok(false);
        }
        self.closed_bytes += self.open.size();
        self.closed.push_back(std::mem::take(&mut self.open));
        if !(self.sequences.is_empty() && self.offsets.is_empty()) {
            let first = self.first_chunk_id().unwrap_or(0);
            self.offsets.retain(|_, offset| *offset >= first);
            let sequences = self.sequences.iter().map(|(name, &id)| tracking(SEQUENCE, name, id));
            let offsets = self.offsets.iter().map(|(name, &at)| tracking(OFFSET, name, at));
            let snapshot: Vec<u8> = sequences.chain(offsets).flatten().collect();
            self.push_tracking(now, ChunkType::TRACKING_SNAPSHOT, &snapshot)?;
        }
        Ok(true)
    }

    fn push_tracking(
        &mut self,
        now: Millis,
        kind: ChunkType,
        data: &[u8],
    ) -> Result<(), EncodeError> {
        let mut chunk =
            ChunkBuf::new(ChunkHeader::new(self.next_offset, now).with_chunk_type(kind));
        chunk.push(data)?;
        self.push(Stored { chunk, filter_values: Box::default() });
        Ok(())
    }

    fn push(&mut self, stored: Stored) {
        let header = stored.view().header();
        let sizes = [header.bloom_size().into(), header.data_length(), header.trailer_length()];
        self.open.bytes += CHUNK_HEADER + sizes.into_iter().map(u64::from).sum::<u64>();
        self.open.chunks += 1;
        self.open.last_write = stored.time();
        self.next_offset = stored.end();
        self.chunks.push_back(stored);
    }
}

impl Stored {
    pub(crate) fn view(&self) -> Chunk<'_> {
        self.chunk.view()
    }

    pub(crate) fn time(&self) -> Millis {
        self.view().header().timestamp()
    }

    pub(crate) fn has_messages(&self) -> bool {
        self.view().header().chunk_type() == ChunkType::USER
    }

    /// Each entry with the offset of its first record.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (u64, Entry<'_>)> {
        let entries = self.view().entries().into_iter().flatten().flatten();
        entries.scan(self.id(), |next, entry| {
            Some((std::mem::replace(next, *next + u64::from(entry.num_records())), entry))
        })
    }

    fn id(&self) -> u64 {
        self.view().header().first_offset()
    }

    fn end(&self) -> u64 {
        self.id() + u64::from(self.view().header().num_records())
    }

    fn passes(&self, filter: &Filter) -> bool {
        let wanted = |value: &BString| match value.is_empty() {
            true => filter.match_unfiltered,
            false => filter.values.contains(value),
        };
        filter.values.is_empty()
            || self.filter_values.is_empty() && filter.match_unfiltered
            || self.filter_values.iter().any(wanted)
    }
}

fn tracking(kind: u8, name: &[u8], value: u64) -> Vec<u8> {
    [&[kind, name.len() as u8], name, &value.to_be_bytes()].concat()
}
