//! The Publish command, in both versions.

use core::fmt;

use crate::stream::chunk::{Entry, PublishEntries, Scratch};
use crate::stream::frame::identity::Identity;
use crate::wire::read::{self, Locate, Parsed};
use crate::wire::write::Writer;
use crate::wire::{ByteCount, Record};
use crate::{DecodeError, EncodeError, Limits};

/// Appends entries to a publisher's stream. Version 2 (from 3.13) adds a filter value to each.
///
/// Decoding returns this view. To write Publish frames, use a
/// [`PublishBuilder`](crate::stream::PublishBuilder), which respects the frame maximum.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Publish<'a> {
    version: u16,
    publisher_id: u8,
    num_entries: u32,
    entries: &'a [u8],
}

impl<'a> Publish<'a> {
    /// Creates a version 1 frame with no entries, which brokers accept and ignore.
    pub const fn empty(publisher_id: u8) -> Self {
        Self { version: 1, publisher_id, num_entries: 0, entries: &[] }
    }

    /// Replaces the publisher id, without copying the entries.
    #[must_use]
    pub const fn with_publisher_id(self, publisher_id: u8) -> Self {
        Self { publisher_id, ..self }
    }

    getters! {
        /// The command's version: 1 or 2.
        version: u16,
        /// The publisher.
        publisher_id: u8,
        /// The number of entries that the frame declares. Do not use it to size an allocation.
        num_entries: u32,
    }

    /// Returns the entries in wire form.
    pub const fn data(&self) -> &'a [u8] {
        self.entries
    }

    /// Iterates over the entries. An entry that cannot be read, or a wrong count, yields an error
    /// and ends the iteration.
    #[inline]
    pub fn entries(&self) -> PublishEntries<'a> {
        PublishEntries::new(self.entries, self.num_entries, self.version == 2)
    }

    /// Checks every entry, and every batch by decompressing it.
    pub fn validate(&self, scratch: &mut Scratch) -> Result<(), DecodeError> {
        let mut unpacked = 0;
        for entry in self.entries() {
            if let Entry::Batch(batch) = entry?.entry {
                batch.unpack(scratch, &mut unpacked).relative_to(self.entries)?;
            }
        }
        Ok(())
    }

    #[inline]
    pub(in crate::stream) fn parse_version(input: &'a [u8], version: u16) -> Parsed<'a, Self> {
        let (input, publisher_id) = read::u8(input, "publish publisher_id")?;
        let (entries, num_entries) = read::u32(input, "publish entries")?;
        Ok((&[], Self { version, publisher_id, num_entries, entries }))
    }
}

impl Identity for Publish<'_> {
    const KEY: u16 = 0x0002;
    const NAME: &'static str = "publish";

    fn wire_version(&self) -> u16 {
        self.version
    }
}

impl<'a> Record<'a> for Publish<'a> {
    fn parse_fields(input: &'a [u8]) -> Parsed<'a, Self> {
        Self::parse_version(input, 1)
    }

    fn size_fields(&self) -> Result<usize, EncodeError> {
        Ok(5 + self.entries.len())
    }

    fn write_fields(&self, out: &mut Writer<'_>) {
        out.u8(self.publisher_id);
        out.u32(self.num_entries);
        out.bytes(self.entries);
    }

    fn validate_fields(&self, limits: &Limits) -> Result<(), DecodeError> {
        self.validate(&mut Scratch::new().with_limits(limits))
    }
}

impl fmt::Debug for Publish<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publish")
            .field("version", &self.version)
            .field("publisher_id", &self.publisher_id)
            .field("num_entries", &self.num_entries)
            .field("entries", &ByteCount(self.entries.len()))
            .finish()
    }
}
