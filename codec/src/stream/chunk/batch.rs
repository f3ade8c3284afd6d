//! Sub-entry batches: many records under one publishing id, perhaps compressed.

use alloc::vec::Vec;
use core::{fmt, iter::FusedIterator};

use nom::Parser;

use super::code::Compression;
use super::compression::{Scratch, compress};
use super::prefix::{BATCH_BIT, append_message, message_len, wrong_count};
use crate::wire::ByteCount;
use crate::wire::read::{self, Locate, Parsed, Step, named};
use crate::wire::write::fit;
use crate::{DecodeError, DecodeErrorKind as Kind, EncodeError, EncodeErrorKind, Output, Payload};

const WHAT: &str = "a batch";
const HEADER_LEN: usize = 11;

/// A sub-entry batch as it is stored. Brokers do not validate it, so any field may be wrong.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Batch<'a> {
    /// How `stored` is compressed.
    pub compression: Compression,
    /// The number of records, each of which takes an offset.
    pub num_records: u16,
    /// The size of the records with their length prefixes.
    pub uncompressed_length: u32,
    /// The bytes on the wire.
    pub stored: &'a [u8],
}

impl<'a> Batch<'a> {
    /// Returns the records, decompressed into `scratch` if necessary. The whole batch is checked
    /// first.
    pub fn records<'s>(&self, scratch: &'s mut Scratch) -> Result<BatchRecords<'s>, DecodeError>
    where
        'a: 's,
    {
        self.unpack(scratch, &mut 0).map(BatchRecords).relative_to(self.stored)
    }

    /// Returns the checked records in wire form. `unpacked` adds up what one frame has decompressed.
    pub(crate) fn unpack<'s>(
        &self,
        scratch: &'s mut Scratch,
        unpacked: &mut usize,
    ) -> Result<&'s [u8], DecodeError>
    where
        'a: 's,
    {
        // The broker checks nothing in a batch (spec/stream.md, "Entries and chunks"), and a false
        // count would give records the offsets of others.
        let declared = self.uncompressed_length as usize;
        let fault = |kind| DecodeError::new(kind, WHAT, self.stored);
        if self.compression == Compression::NONE {
            if self.stored.len() != declared {
                return Err(fault(Kind::mismatch(declared, self.stored.len())));
            }
            self.count(self.stored).relative_to(self.stored)?;
            return Ok(self.stored);
        }
        let records =
            scratch.decompress(self.compression, self.stored, declared, unpacked).map_err(fault)?;
        self.count(records).relative_to(records).map_err(|error| error.moved_to(self.stored))?;
        Ok(records)
    }

    fn count(&self, records: &[u8]) -> Step<()> {
        let (mut rest, mut seen) = (records, 0);
        while !rest.is_empty() {
            rest = read::bytes32(rest, "a record of a batch")?.0;
            seen += 1;
        }
        if seen != u64::from(self.num_records) {
            return wrong_count("a batch's record count", self.num_records.into(), seen, records);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn parse(input: &'a [u8]) -> Parsed<'a, Self> {
        (
            named(read::u8, WHAT),
            named(read::u16, WHAT),
            named(read::u32, WHAT),
            named(read::bytes32, WHAT),
        )
            .map(|(marker, num_records, uncompressed_length, stored)| Self {
                compression: Compression(marker >> 4 & 7),
                num_records,
                uncompressed_length,
                stored,
            })
            .parse(input)
    }

    pub(super) fn size(&self) -> Result<usize, EncodeError> {
        // The marker has three bits for the compression (spec/stream.md, "Entries and chunks").
        if self.compression.0 > 7 {
            return Err(EncodeError::new(
                EncodeErrorKind::UnknownCompression(self.compression.0),
                WHAT,
            ));
        }
        Ok(HEADER_LEN + fit(self.stored.len(), u32::MAX, WHAT)?)
    }

    pub(super) fn append_to(&self, out: &mut impl Output) {
        let mut header = out.grow(HEADER_LEN);
        header.u8(BATCH_BIT | self.compression.0 << 4);
        header.u16(self.num_records);
        header.u32(self.uncompressed_length);
        header.u32(self.stored.len() as u32);
        out.add(self.stored);
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("compression", &self.compression)
            .field("num_records", &self.num_records)
            .field("uncompressed_length", &self.uncompressed_length)
            .field("stored", &ByteCount(self.stored.len()))
            .finish()
    }
}

/// The records of a [`Batch`].
#[derive(Clone)]
pub struct BatchRecords<'a>(pub(crate) &'a [u8]);

impl<'a> Iterator for BatchRecords<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (rest, record) = read::bytes32(self.0, WHAT).ok()?;
        self.0 = rest;
        Some(record)
    }
}

impl FusedIterator for BatchRecords<'_> {}

impl fmt::Debug for BatchRecords<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BatchRecords").field(&ByteCount(self.0.len())).finish()
    }
}

/// Gathers records into a [`Batch`], and keeps its buffers for the next one.
///
/// ```
/// use harewire_codec::message::Data;
/// use harewire_codec::stream::{BatchBuilder, Compression, PublishBuilder};
///
/// let mut batch = BatchBuilder::new(Compression::NONE);
/// batch.push(Data(b"one"))?;
/// batch.push(Data(b"two"))?;
///
/// let mut wire = Vec::new();
/// PublishBuilder::new(&mut wire, 0, 1 << 20).push_batch(1, batch.finish()?)?;
/// batch.clear();
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
#[derive(Clone, Default)]
pub struct BatchBuilder {
    compression: Compression,
    len: u16,
    records: Vec<u8>,
    compressed: Vec<u8>,
}

impl BatchBuilder {
    /// Creates an empty builder.
    pub fn new(compression: Compression) -> Self {
        Self { compression, ..Self::default() }
    }

    /// Appends a record. Fails if there are 65,535 already.
    ///
    /// Bytes and strings are written as they are, which other clients and protocols cannot read.
    /// Wrap a body in [`Data`](crate::message::Data).
    #[inline]
    pub fn push(&mut self, message: impl Payload) -> Result<(), EncodeError> {
        let len = message_len(&message)?;
        fit(usize::from(self.len) + 1, u16::MAX.into(), "a batch's record count")?;
        fit(self.records.len() + 4 + len, u32::MAX, WHAT)?;
        append_message(&mut self.records, &message, len);
        self.len += 1;
        Ok(())
    }

    /// Returns the number of records.
    pub fn len(&self) -> usize {
        self.len.into()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns the size of the records with their length prefixes. Readers commonly refuse over 64
    /// MiB.
    pub fn uncompressed_length(&self) -> usize {
        self.records.len()
    }

    /// Compresses the records and returns a view of the batch. The records stay in the builder
    /// until [`clear`](Self::clear).
    pub fn finish(&mut self) -> Result<Batch<'_>, EncodeError> {
        let stored = if self.compression == Compression::NONE {
            &self.records
        } else {
            self.compressed.clear();
            compress(self.compression, &self.records, &mut self.compressed)
                .map_err(|kind| EncodeError::new(kind, WHAT))?;
            &self.compressed
        };
        let uncompressed_length = self.records.len() as u32;
        Ok(Batch {
            compression: self.compression,
            num_records: self.len,
            uncompressed_length,
            stored,
        })
    }

    /// Removes every record and keeps the memory.
    pub fn clear(&mut self) {
        self.len = 0;
        self.records.clear();
    }
}

impl fmt::Debug for BatchBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchBuilder")
            .field("compression", &self.compression)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
