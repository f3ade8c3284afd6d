//! The Deliver command, in both versions.

use nom::{Parser, combinator::cond};

use crate::stream::chunk::{Chunk, Scratch};
use crate::stream::frame::identity::Identity;
use crate::wire::Record;
use crate::wire::read::{self, Parsed, named};
use crate::wire::write::Writer;
use crate::{DecodeError, EncodeError, Limits};

/// Delivers one chunk to a subscription, which uses one credit (server).
///
/// A chunk is never split, so this frame can be far above the agreed frame maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Deliver<'a> {
    subscription_id: u8,
    committed_chunk_id: Option<u64>,
    chunk: Chunk<'a>,
}

impl<'a> Deliver<'a> {
    /// Creates a version 1 frame.
    pub const fn new(subscription_id: u8, chunk: Chunk<'a>) -> Self {
        Self { subscription_id, committed_chunk_id: None, chunk }
    }

    /// Converts the frame to version 2. Send that only to a client that has asked for it.
    #[must_use]
    pub const fn with_committed_chunk_id(self, id: u64) -> Self {
        Self { committed_chunk_id: Some(id), ..self }
    }

    /// Replaces the subscription id.
    #[must_use]
    pub const fn with_subscription_id(self, subscription_id: u8) -> Self {
        Self { subscription_id, ..self }
    }

    /// Applies [`Chunk::starting_at`] to the chunk.
    #[inline]
    pub(crate) const fn starting_at(self, offset: u64) -> Self {
        Self { chunk: self.chunk.starting_at(offset), ..self }
    }

    getters! {
        /// The subscription.
        subscription_id: u8,
        /// In version 2, the first offset of the stream's last committed chunk. That can be a
        /// tracking chunk, which is never delivered.
        committed_chunk_id: Option<u64>,
        /// The chunk.
        chunk: Chunk<'a>,
    }

    #[inline(always)]
    pub(in crate::stream) fn parse_version(input: &'a [u8], version: u16) -> Parsed<'a, Self> {
        let (input, (subscription_id, committed_chunk_id)) = (
            named(read::u8, "deliver subscription_id"),
            cond(version == 2, named(read::u64, "deliver committed_chunk_id")),
        )
            .parse(input)?;
        Ok((&[], Self { subscription_id, committed_chunk_id, chunk: Chunk::parse(input)? }))
    }
}

impl Identity for Deliver<'_> {
    const KEY: u16 = 0x0008;
    const NAME: &'static str = "deliver";

    #[inline]
    fn wire_version(&self) -> u16 {
        if self.committed_chunk_id.is_some() { 2 } else { 1 }
    }
}

impl<'a> Record<'a> for Deliver<'a> {
    fn parse_fields(input: &'a [u8]) -> Parsed<'a, Self> {
        Self::parse_version(input, 1)
    }

    #[inline]
    fn size_fields(&self) -> Result<usize, EncodeError> {
        Ok(1 + self.committed_chunk_id.map_or(0, |_| 8) + self.chunk.encoded_len())
    }

    #[inline]
    fn write_fields(&self, out: &mut Writer<'_>) {
        out.u8(self.subscription_id);
        if let Some(id) = self.committed_chunk_id {
            out.u64(id);
        }
        self.chunk.write(out);
    }

    fn validate_fields(&self, limits: &Limits) -> Result<(), DecodeError> {
        self.chunk.validate(&mut Scratch::new().with_limits(limits))
    }
}
