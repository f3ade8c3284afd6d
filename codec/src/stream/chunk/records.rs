//! The cursor over a chunk's messages.

use core::{fmt, mem, ops::Range};

use super::batch::{Batch, BatchRecords};
use super::code::Compression;
use super::compression::Scratch;
use super::entry::Entry;
use super::header::ChunkHeader;
use super::prefix::wrong_count;
use crate::DecodeError;
use crate::wire::ByteCount;
use crate::wire::read::Locate;

/// One message of a stream.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Record<'a> {
    /// Its position in the stream. Offsets increase, and may have gaps between chunks.
    pub offset: u64,
    /// Its bytes, which are usually a [`Message`](crate::message::Message).
    pub data: &'a [u8],
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("offset", &self.offset)
            .field("data", &ByteCount(self.data.len()))
            .finish()
    }
}

/// A cursor over the messages of a [`Chunk`](crate::stream::Chunk), with batches unpacked.
///
/// It is not an `Iterator`, because a record from a compressed batch lives in the scratch buffer
/// only until the next batch is reached.
pub struct Records<'a, 's> {
    /// Where length-prefixed records are read from directly: the chunk's entries, or the inside of
    /// an uncompressed batch. It is empty while a compressed batch is read.
    rest: &'a [u8],
    offset: u64,
    /// The entries after the batch being read.
    parked: Option<&'a [u8]>,
    /// The part of the scratch buffer that is still to be read.
    unread: Range<usize>,
    scratch: &'s mut Scratch,
    data: &'a [u8],
    header: ChunkHeader,
    start: u64,
    batches: u64,
    batched_records: u64,
    unpacked: usize,
    ended: bool,
}

impl<'a, 's> Records<'a, 's> {
    #[inline(always)]
    pub(super) fn new(
        header: ChunkHeader,
        data: &'a [u8],
        start: u64,
        scratch: &'s mut Scratch,
    ) -> Self {
        let mut records = Self {
            rest: data,
            offset: header.first_offset(),
            parked: None,
            unread: 0..0,
            scratch,
            data,
            header,
            start,
            batches: 0,
            batched_records: 0,
            unpacked: 0,
            ended: false,
        };
        // The broker delivers whole chunks, and leaves it to the client to discard what lies below
        // its offset (spec/stream.md, "Offsets").
        if start > records.offset {
            records.skip_entries();
        }
        records
    }

    /// Returns the next message, or `None` at the end of the chunk.
    ///
    /// A batch that cannot be read produces one error, and the next call continues with the
    /// following entry. Any other error ends the chunk.
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, DecodeError> {
        // A batch's marker makes the length negative, so it takes the other path.
        if let Some((&len, rest)) = self.rest.split_first_chunk()
            && let Ok(len) = usize::try_from(i32::from_be_bytes(len))
            && let Some((data, rest)) = rest.split_at_checked(len)
        {
            self.rest = rest;
            return Ok(Some(Record { offset: self.take_offset(), data }));
        }
        self.next_slowly()
    }

    /// Returns the offset that the next record will have, if there is one.
    #[inline]
    pub fn next_offset(&self) -> u64 {
        self.offset
    }

    #[inline(always)]
    fn take_offset(&mut self) -> u64 {
        let offset = self.offset;
        self.offset = offset.wrapping_add(1);
        offset
    }

    #[inline(never)]
    fn next_slowly(&mut self) -> Result<Option<Record<'_>>, DecodeError> {
        while self.unread.is_empty() {
            if self.rest.is_empty() {
                self.rest = self.parked.take().unwrap_or_default();
            }
            if self.rest.is_empty() {
                return self.finish().map(|()| None);
            }
            let parsed = Entry::parse(mem::take(&mut self.rest)).relative_to(self.data);
            self.ended = parsed.is_err();
            match parsed? {
                (rest, Entry::Simple(data)) => {
                    self.rest = rest;
                    return Ok(Some(Record { offset: self.take_offset(), data }));
                }
                (rest, Entry::Batch(batch)) => {
                    self.parked = Some(rest);
                    self.open(batch)?;
                }
            }
        }
        let offset = self.take_offset();
        let mut records = BatchRecords(&self.scratch.contents()[self.unread.clone()]);
        let data = records.next().unwrap_or_default();
        self.unread.start = self.unread.end - records.0.len();
        Ok(Some(Record { offset, data }))
    }

    /// Points the cursor into `batch`, or past it if it cannot be read.
    fn open(&mut self, batch: Batch<'a>) -> Result<(), DecodeError> {
        // The broker gave the batch as many offsets as it claims records, so they are passed
        // whether it can be read or not (spec/stream.md, "Offsets").
        let first = self.offset;
        self.pass(batch);
        let mut records =
            BatchRecords(batch.unpack(self.scratch, &mut self.unpacked).relative_to(self.data)?);
        let len = records.0.len();
        let unwanted =
            mem::take(&mut self.start).saturating_sub(first).min(batch.num_records.into());
        records.by_ref().take(unwanted as usize).for_each(drop);
        let wanted = len - records.0.len()..len;
        if batch.compression == Compression::NONE {
            self.rest = &batch.stored[wanted];
        } else {
            self.unread = wanted;
        }
        self.offset = first.wrapping_add(unwanted);
        Ok(())
    }

    fn pass(&mut self, batch: Batch<'_>) {
        self.batches += 1;
        self.batched_records += u64::from(batch.num_records);
        self.offset = self.offset.wrapping_add(batch.num_records.into());
    }

    /// Steps over the entries that lie wholly below the start. One that cannot be read is left
    /// for `next_record` to report.
    #[inline(never)]
    fn skip_entries(&mut self) {
        while let Ok((rest, entry)) = Entry::parse(self.rest)
            && self.offset < self.start
            && self.start - self.offset >= entry.num_records().into()
        {
            self.rest = rest;
            match entry {
                Entry::Simple(_) => self.offset += 1,
                Entry::Batch(batch) => self.pass(batch),
            }
        }
    }

    /// Checks the header's counts against what was read, once. The CRC does not cover the counts,
    /// and offsets are computed from them (spec/stream.md, "Entries and chunks").
    fn finish(&mut self) -> Result<(), DecodeError> {
        if mem::replace(&mut self.ended, true) {
            return Ok(());
        }
        let records = self.offset.wrapping_sub(self.header.first_offset());
        let entries = records - self.batched_records + self.batches;
        for (what, declared, actual) in [
            ("the entry count", self.header.num_entries().into(), entries),
            ("the record count", self.header.num_records(), records),
        ] {
            if actual != u64::from(declared) {
                return wrong_count(what, declared, actual, self.data).relative_to(self.data);
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Records<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").field("next_offset", &self.offset).finish_non_exhaustive()
    }
}
