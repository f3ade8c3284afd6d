//! Chunks, the unit in which a stream is stored and delivered.

use core::fmt;

use super::code::ChunkType;
use super::compression::Scratch;
use super::entry::Entries;
use super::header::{ChunkHeader, HEADER_LEN, MAGIC_VERSION};
use super::records::Records;
use crate::wire::read::{self, Locate, Step, fail};
use crate::wire::write::Writer;
use crate::wire::{ByteCount, Record};
use crate::{DecodeError, DecodeErrorKind as Kind, Output};

/// A sequence of entries that the broker wrote together, read on demand.
///
/// An error from reading it affects only this chunk, or one batch in it, and not the connection.
/// The error's offset counts from the start of [`data`](Self::data).
///
/// The [module's documentation](crate::stream) has an example.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Chunk<'a> {
    pub(super) header: ChunkHeader,
    pub(super) data: &'a [u8],
    pub(super) trailer: &'a [u8],
    /// Where `records` starts, or 0 if that is the first record.
    pub(super) start: u64,
}

impl<'a> Chunk<'a> {
    getters! {
        /// The header.
        header: ChunkHeader,
        /// The entries in wire form, unchecked.
        data: &'a [u8],
        /// The tracking records after the entries, which are sent only to a subscription with
        /// `chunk_selector=all`.
        trailer: &'a [u8],
    }

    /// Reads the bytes that [`encode`](Self::encode) wrote, which must be exactly one chunk. The CRC
    /// and the entries are checked when they are read.
    ///
    /// ```
    /// use harewire_codec::stream::{Chunk, ChunkBuf, ChunkHeader};
    ///
    /// let mut built = ChunkBuf::new(ChunkHeader::new(40, 0));
    /// built.push(harewire_codec::message::Data(b"stored"))?;
    /// let mut file = Vec::new();
    /// built.view().encode(&mut file);
    /// assert_eq!(Chunk::decode(&file)?, built.view());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn decode(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        Self::parse(bytes).relative_to(bytes)
    }

    /// Appends the header, the data and any trailer to `out`, as a Deliver frame carries them.
    /// The offset at which a subscription starts is not part of that.
    pub fn encode(&self, out: &mut impl Output) {
        self.header.write_fields(&mut out.grow(HEADER_LEN));
        out.add(self.data);
        out.add(self.trailer);
    }

    /// Returns the number of bytes that [`encode`](Self::encode) appends.
    pub fn encoded_len(&self) -> usize {
        HEADER_LEN + self.data.len() + self.trailer.len()
    }

    /// Makes [`records`](Self::records) skip those below `offset`.
    #[inline]
    pub(crate) const fn starting_at(self, offset: u64) -> Self {
        Self { start: if offset > self.header.first_offset { offset } else { 0 }, ..self }
    }

    /// Checks the CRC and returns a cursor over the messages, each with its offset.
    ///
    /// Brokers deliver whole chunks, so a subscription's first chunk can begin before the offset
    /// that it asked for. If the chunk came from a connection, those records are skipped.
    ///
    /// Batches are decompressed into `scratch` as they are reached. A tracking chunk has no
    /// messages.
    #[inline(always)]
    pub fn records<'s>(&self, scratch: &'s mut Scratch) -> Result<Records<'a, 's>, DecodeError> {
        self.records_from(self.start, scratch)
    }

    /// Like [`records`](Self::records), from `offset` instead of the subscription's start. A batch
    /// that lies wholly below it is not decompressed.
    #[inline(always)]
    pub fn records_from<'s>(
        &self,
        offset: u64,
        scratch: &'s mut Scratch,
    ) -> Result<Records<'a, 's>, DecodeError> {
        self.verify()?;
        // The entries of a tracking chunk are the broker's own bookkeeping
        // (spec/stream.md, "Entries and chunks").
        Ok(match self.header.chunk_type {
            ChunkType::USER => Records::new(self.header, self.data, offset, scratch),
            _ => Records::new(ChunkHeader::default(), &[], 0, scratch),
        })
    }

    /// Checks the CRC and iterates over the entries as they are stored, whatever the chunk's type.
    /// An entry that cannot be read, or a wrong count, yields an error and ends the iteration.
    #[inline]
    pub fn entries(&self) -> Result<Entries<'a>, DecodeError> {
        self.verify()?;
        Ok(Entries::new(self.data, self.header.num_entries))
    }

    /// Checks the CRC, the counts, every entry, and every batch by decompressing it.
    pub fn validate(&self, scratch: &mut Scratch) -> Result<(), DecodeError> {
        self.verify()?;
        let mut records = Records::new(self.header, self.data, 0, scratch);
        while records.next_record()?.is_some() {}
        Ok(())
    }

    #[inline(always)]
    fn verify(&self) -> Result<(), DecodeError> {
        let ChunkHeader { magic_version, crc: declared, .. } = self.header;
        // Another version could lay its entries out in any way
        // (spec/stream.md, "Entries and chunks").
        if magic_version != MAGIC_VERSION {
            return fail(Kind::Unexpected(magic_version.into()), "the chunk's format", self.data)
                .relative_to(self.data);
        }
        // The CRC was taken when the chunk was stored, so it also finds damage on the broker's disk
        // (spec/stream.md, "Entries and chunks").
        let actual = crc32fast::hash(self.data);
        if actual != declared {
            let kind = Kind::ChecksumMismatch { declared, actual };
            return fail(kind, "the chunk's data", self.data).relative_to(self.data);
        }
        Ok(())
    }

    /// The header announces a bloom filter and a trailer as they are on disk. The filter is never
    /// sent, and the trailer either whole or not at all (spec/stream.md, "Entries and chunks").
    #[inline(always)]
    pub(crate) fn parse(input: &'a [u8]) -> Step<Self> {
        let (input, header) = read::take(input, HEADER_LEN, "the chunk header")?;
        let header = ChunkHeader::parse_fields(header)?.1;
        let (trailer, data) = read::take(input, header.data_length as usize, "the chunk's data")?;
        if !trailer.is_empty() && trailer.len() != header.trailer_length as usize {
            let kind = Kind::mismatch(header.trailer_length as usize, trailer.len());
            return fail(kind, "the chunk's trailer", trailer);
        }
        Ok(Self { header, data, trailer, start: 0 })
    }

    pub(crate) fn write(&self, out: &mut Writer<'_>) {
        self.header.write_fields(out);
        out.bytes(self.data);
        out.bytes(self.trailer);
    }
}

impl fmt::Debug for Chunk<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chunk")
            .field("header", &self.header)
            .field("start", &self.start)
            .field("data", &ByteCount(self.data.len()))
            .field("trailer", &ByteCount(self.trailer.len()))
            .finish()
    }
}
