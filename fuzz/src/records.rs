//! Reading a chunk's records twice, by its cursor and entry by entry.

use harewire_codec::stream::{Batch, BatchRecords, Chunk, ChunkBuf, ChunkType, Compression};
use harewire_codec::stream::{Entry, Record, Records, Scratch};

use crate::{limits, report, show};

/// Walks the entries and opens each batch by itself. The chunk's cursor must give the same records
/// and errors from the offset `start` on. Says whether everything could be read.
pub(crate) fn walk(chunk: Chunk<'_>, start: u64) -> bool {
    let (header, mut scratch) = (chunk.header(), Scratch::new().with_limits(&limits()));
    let (entries, cursor) = match (chunk.entries(), chunk.records_from(start, &mut scratch)) {
        (Ok(entries), Ok(cursor)) => (entries, cursor),
        (Err(a), Err(b)) if a == b => return false,
        other => panic!("entries and records disagree: {other:?}"),
    };
    let mut cursor = Expect { cursor, is_empty: header.chunk_type() != ChunkType::USER };
    let (mut batches, mut rebuilt) = (Batches::new(), ChunkBuf::new(header));
    let (mut count, mut sound) = (0, true);

    for entry in entries.clone() {
        let Ok(entry) = entry else { return cursor.end_with_error() };
        show(&entry);
        rebuilt.push_entry(entry).expect("a short input has few entries");
        let first = header.first_offset().wrapping_add(count);
        count += u64::from(entry.num_records());
        match entry {
            _ if first < start && start - first >= entry.num_records().into() => {}
            Entry::Simple(data) => cursor.record(Record { offset: first, data }),
            Entry::Batch(batch) => match batches.open(batch) {
                Some(records) => records
                    .zip(0..)
                    .map(|(data, index)| Record { offset: first.wrapping_add(index), data })
                    .filter(|record| record.offset >= start)
                    .for_each(|record| cursor.record(record)),
                None => {
                    cursor.error();
                    sound = false;
                }
            },
        }
    }
    assert!(rebuilt.view().entries().unwrap().eq(entries));
    if count != u64::from(header.num_records()) {
        return cursor.end_with_error();
    }
    cursor.end();
    sound
}

/// A cursor that is held to what the walk finds. A tracking chunk's must give nothing.
struct Expect<'a, 's> {
    cursor: Records<'a, 's>,
    is_empty: bool,
}

impl Expect<'_, '_> {
    fn record(&mut self, record: Record<'_>) {
        assert_eq!(self.cursor.next_record(), Ok((!self.is_empty).then_some(record)));
    }

    fn error(&mut self) {
        match self.cursor.next_record() {
            Err(error) if !self.is_empty => report(&error),
            Ok(None) if self.is_empty => {}
            other => panic!("the cursor gave {other:?} for a fault"),
        }
    }

    fn end(&mut self) {
        assert_eq!(self.cursor.next_record(), Ok(None));
        assert_eq!(self.cursor.next_record(), Ok(None));
    }

    fn end_with_error(&mut self) -> bool {
        self.error();
        self.end();
        false
    }
}

/// Opens the batches of one frame, and keeps its own account of the limit on their sum.
pub(crate) struct Batches {
    scratch: Scratch,
    unpacked: usize,
}

impl Batches {
    pub(crate) fn new() -> Self {
        Self { scratch: Scratch::new().with_limits(&limits()), unpacked: 0 }
    }

    /// The records, which must be as many and as long as the batch declares.
    pub(crate) fn open<'s>(&'s mut self, batch: Batch<'s>) -> Option<BatchRecords<'s>> {
        let declared = batch.uncompressed_length as usize;
        if batch.compression != Compression::NONE {
            if declared > limits().decompressed_batch_size
                || self.unpacked + declared > limits().decompressed_chunk_size
            {
                return None;
            }
            self.unpacked += declared;
        }
        let records = batch.records(&mut self.scratch).ok()?;
        assert_eq!(records.clone().count(), usize::from(batch.num_records));
        assert_eq!(records.clone().map(|record| 4 + record.len()).sum::<usize>(), declared);
        Some(records)
    }
}
