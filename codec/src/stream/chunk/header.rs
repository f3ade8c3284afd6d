//! The header of a chunk.

use super::code::ChunkType;
use crate::EncodeError;
use crate::wire::format::Format;
use crate::wire::read::{self, Parsed};
use crate::wire::write::Writer;

pub(super) const HEADER_LEN: usize = 48;
/// Magic 5 and version 0.
pub(super) const MAGIC_VERSION: u8 = 0x50;

record! {
    /// The header of a [`Chunk`](crate::stream::Chunk).
    ChunkHeader "the chunk's" {
        pub(super) magic_version: u8 = MAGIC_VERSION,
        pub(super) chunk_type: ChunkType,
        pub(super) num_entries: u16,
        pub(super) num_records: u32,
        pub(super) timestamp: i64,
        pub(super) epoch: u64 = 1,
        pub(super) first_offset: u64,
        pub(super) crc: u32,
        pub(super) data_length: u32,
        pub(super) trailer_length: u32,
        pub(super) bloom_size: u8,
        pub(super) reserved: u32 as U24,
    }
}

impl ChunkHeader {
    /// Creates the header of a chunk of messages in epoch 1. A
    /// [`ChunkBuf`](crate::stream::ChunkBuf) fills in the counts and CRC.
    pub fn new(first_offset: u64, timestamp: i64) -> Self {
        Self { first_offset, timestamp, ..Self::default() }
    }

    /// Sets the chunk's type.
    #[must_use]
    pub const fn with_chunk_type(self, chunk_type: ChunkType) -> Self {
        Self { chunk_type, ..self }
    }

    /// Sets the leader's term.
    #[must_use]
    pub const fn with_epoch(self, epoch: u64) -> Self {
        Self { epoch, ..self }
    }

    /// Announces a trailer that is not sent, as brokers do.
    #[must_use]
    pub const fn with_trailer_length(self, trailer_length: u32) -> Self {
        Self { trailer_length, ..self }
    }

    /// Announces a bloom filter, which is never sent.
    #[must_use]
    pub const fn with_bloom_size(self, bloom_size: u8) -> Self {
        Self { bloom_size, ..self }
    }

    getters! {
        /// The format's magic number and version, a nibble each: 0x50.
        magic_version: u8,
        /// The chunk's type.
        chunk_type: ChunkType,
        /// The number of entries, where a batch counts as one.
        num_entries: u16,
        /// The number of records, and so of offsets that the chunk takes.
        num_records: u32,
        /// When the broker wrote it, in Unix milliseconds.
        timestamp: i64,
        /// The term of the leader that wrote it.
        epoch: u64,
        /// The offset of its first record, which is also the chunk's id.
        first_offset: u64,
        /// The CRC-32 of its data.
        crc: u32,
        /// The size of its data.
        data_length: u32,
        /// The size of its trailer on disk.
        trailer_length: u32,
        /// The size of its bloom filter on disk.
        bloom_size: u8,
    }
}

/// A number in three bytes.
pub(crate) struct U24;

impl<'a> Format<'a, u32> for U24 {
    #[inline(always)]
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, u32> {
        read::map(read::array(input, what), |[a, b, c]| u32::from_be_bytes([0, a, b, c]))
    }

    fn size(_: &u32, _: &'static str) -> Result<usize, EncodeError> {
        Ok(3)
    }

    fn write(value: &u32, out: &mut Writer<'_>) {
        let [_, bytes @ ..] = value.to_be_bytes();
        out.array(bytes);
    }
}
