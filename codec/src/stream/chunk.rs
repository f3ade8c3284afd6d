//! Chunks, the unit in which a stream is stored and delivered.

use alloc::vec::Vec;
use core::fmt;

use super::header::{HEADER_LEN, MAGIC_VERSION};
use super::prefix::{append_message, message_len};
use super::{ChunkHeader, ChunkType, Entries, Entry, Records, Scratch};
use crate::wire::read::{self, Locate, Step, fail};
use crate::wire::write::{Writer, fit};
use crate::wire::{ByteCount, Record};
use crate::{DecodeError, DecodeErrorKind as Kind, EncodeError, Payload};

/// A run of entries that the broker wrote together, read on demand.
///
/// An error from reading it belongs to this chunk, or to one batch in it, and not to the
/// connection. Its offset counts from the start of [`data`](Self::data).
///
/// ```
/// use harewire_codec::message::{Data, Message};
/// use harewire_codec::stream::{ChunkBuf, ChunkHeader, Scratch};
///
/// let mut built = ChunkBuf::new(ChunkHeader::new(40, 0));
/// built.push(Data(b"old"))?;
/// built.push(Data(b"new"))?;
///
/// // A subscription at offset 41 gets the whole chunk that holds it.
/// let (chunk, mut scratch) = (built.view(), Scratch::new());
/// let mut records = chunk.records_from(41, &mut scratch)?;
/// while let Some(record) = records.next_record()? {
///     assert_eq!(record.offset, 41);
///     assert_eq!(Message::from_bytes(record.data).payload(), &b"new"[..]);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Chunk<'a> {
    header: ChunkHeader,
    data: &'a [u8],
    trailer: &'a [u8],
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

    /// Checks the CRC and gives a cursor over the messages, each with its offset.
    ///
    /// Batches are decompressed into `scratch` as they are reached. A tracking chunk has no
    /// messages.
    #[inline(always)]
    pub fn records<'s>(&self, scratch: &'s mut Scratch) -> Result<Records<'a, 's>, DecodeError> {
        self.records_from(0, scratch)
    }

    /// Like [`records`](Self::records), without those below `offset`. A batch that lies wholly
    /// below it is not decompressed.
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

    /// Checks the CRC and gives the entries as they are stored, whatever the chunk's type.
    /// One that cannot be read, or a false count, is the last item.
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
            return fail(
                Kind::ChecksumMismatch { declared, actual },
                "the chunk's data",
                self.data,
            )
            .relative_to(self.data);
        }
        Ok(())
    }

    /// The header announces a bloom filter and a trailer as they are on disk. The filter is never
    /// sent, and the trailer either whole or not at all (spec/stream.md, "Entries and chunks").
    #[inline(always)]
    pub(super) fn parse(input: &'a [u8]) -> Step<Self> {
        let (input, header) = read::take(input, HEADER_LEN, "the chunk header")?;
        let header = ChunkHeader::parse_fields(header)?.1;
        let (trailer, data) = read::take(input, header.data_length as usize, "the chunk's data")?;
        if !trailer.is_empty() && trailer.len() != header.trailer_length as usize {
            let kind = Kind::mismatch(header.trailer_length as usize, trailer.len());
            return fail(kind, "the chunk's trailer", trailer);
        }
        Ok(Self { header, data, trailer })
    }

    pub(super) fn size(&self) -> usize {
        HEADER_LEN + self.data.len() + self.trailer.len()
    }

    pub(super) fn write(&self, out: &mut Writer<'_>) {
        self.header.write_fields(out);
        out.bytes(self.data);
        out.bytes(self.trailer);
    }
}

impl fmt::Debug for Chunk<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chunk")
            .field("header", &self.header)
            .field("data", &ByteCount(self.data.len()))
            .field("trailer", &ByteCount(self.trailer.len()))
            .finish()
    }
}

/// An owned [`Chunk`], and the way to build one. Its counts and CRC follow what is added, so
/// lending it costs nothing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ChunkBuf {
    header: ChunkHeader,
    data: Vec<u8>,
    trailer: Vec<u8>,
}

impl ChunkBuf {
    /// Starts with no entries, whatever `header` counts.
    pub fn new(header: ChunkHeader) -> Self {
        let mut chunk = Self { header, data: Vec::new(), trailer: Vec::new() };
        chunk.reset(header);
        chunk
    }

    /// Like [`new`](Self::new), and keeps the memory.
    pub fn reset(&mut self, header: ChunkHeader) {
        let empty =
            ChunkHeader { num_entries: 0, num_records: 0, crc: 0, data_length: 0, ..header };
        self.header = ChunkHeader { magic_version: MAGIC_VERSION, ..empty };
        self.data.clear();
        self.trailer.clear();
    }

    /// Appends one message. Fails if there are 65,535 entries already.
    ///
    /// Bytes and strings are written as they are, which other clients and protocols cannot read.
    /// Wrap a body in [`Data`](crate::message::Data).
    pub fn push(&mut self, message: impl Payload) -> Result<(), EncodeError> {
        let len = message_len(&message)?;
        self.append(4 + len, 1, |data| append_message(data, &message, len))
    }

    /// Appends a message or a batch as it was published. Fails if there are 65,535 entries already.
    pub fn push_entry(&mut self, entry: Entry<'_>) -> Result<(), EncodeError> {
        self.append(entry.size()?, entry.num_records(), |data| entry.append_to(data))
    }

    /// Sets a trailer that is sent with the chunk.
    pub fn set_trailer(&mut self, trailer: &[u8]) -> Result<(), EncodeError> {
        self.header.trailer_length = fit(trailer.len(), u32::MAX, "a chunk's trailer")? as u32;
        self.trailer.clear();
        self.trailer.extend_from_slice(trailer);
        Ok(())
    }

    /// Lends the chunk for reading or sending.
    #[inline]
    pub fn view(&self) -> Chunk<'_> {
        Chunk { header: self.header, data: &self.data, trailer: &self.trailer }
    }

    fn append(
        &mut self,
        len: usize,
        records: u16,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), EncodeError> {
        let (header, start) = (&mut self.header, self.data.len());
        let entries =
            fit(usize::from(header.num_entries) + 1, u16::MAX.into(), "a chunk's entry count")?;
        header.data_length = fit(start + len, u32::MAX, "a chunk's data")? as u32;
        header.num_entries = entries as u16;
        header.num_records = header.num_records.wrapping_add(records.into());
        write(&mut self.data);
        let mut crc = crc32fast::Hasher::new_with_initial(header.crc);
        crc.update(&self.data[start..]);
        header.crc = crc.finalize();
        Ok(())
    }
}

impl From<Chunk<'_>> for ChunkBuf {
    fn from(chunk: Chunk<'_>) -> Self {
        Self { header: chunk.header, data: chunk.data.into(), trailer: chunk.trailer.into() }
    }
}

impl fmt::Debug for ChunkBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
