//! Building a chunk.

use alloc::vec::Vec;
use core::fmt;

use super::entry::Entry;
use super::header::{ChunkHeader, MAGIC_VERSION};
use super::prefix::{append_message, message_len};
use super::view::Chunk;
use crate::wire::write::fit;
use crate::{EncodeError, Payload};

/// An owned [`Chunk`], which is also its builder. Its counts and CRC are updated as entries are
/// added, so viewing it is free.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ChunkBuf {
    header: ChunkHeader,
    data: Vec<u8>,
    trailer: Vec<u8>,
    start: u64,
}

impl ChunkBuf {
    /// Creates an empty chunk. The counts and the CRC in `header` are ignored.
    pub fn new(header: ChunkHeader) -> Self {
        let mut chunk = Self { header, data: Vec::new(), trailer: Vec::new(), start: 0 };
        chunk.reset(header);
        chunk
    }

    /// Empties the chunk and replaces its header, keeping the allocated memory.
    pub fn reset(&mut self, header: ChunkHeader) {
        let empty =
            ChunkHeader { num_entries: 0, num_records: 0, crc: 0, data_length: 0, ..header };
        self.header = ChunkHeader { magic_version: MAGIC_VERSION, ..empty };
        self.start = 0;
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

    /// Returns a view for reading or sending.
    #[inline]
    pub fn view(&self) -> Chunk<'_> {
        Chunk { header: self.header, data: &self.data, trailer: &self.trailer, start: self.start }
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
        let Chunk { header, data, trailer, start } = chunk;
        Self { header, data: data.into(), trailer: trailer.into(), start }
    }
}

impl fmt::Debug for ChunkBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
