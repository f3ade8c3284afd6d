//! Numbering messages and encoding them into the block that is gathering. There is no I/O here.

use std::hash::{BuildHasher, RandomState};
use std::{ops::Range, sync::Arc};

use harewire_codec::Payload;
use harewire_codec::message::Message;
use harewire_codec::stream::{BatchBuilder, PublishBuilder, PublishingIds};
use tokio::time::Instant;

use super::block::{Block, Spare};
use super::settings::{Kind, Settings};
use crate::Error;
use crate::error::Result;
use crate::filter::Extractor;

/// How many finished blocks keep their memory for the next ones.
const SPARES: usize = 4;
/// A block ends at this unpacked size, however well it is compressed, since the write window
/// counts whole blocks.
const FULL_BLOCK: usize = 16 << 20;
/// The ids that a named producer picks itself lie above this, and so above those of applications.
const FIRST_RANGE: u64 = 1 << 62;

pub(super) struct Packer {
    settings: Arc<Settings>,
    frame_max: u32,
    ids: PublishingIds,
    /// The id after which the producer's own numbering starts.
    base: u64,

    /// The block that is gathering, and the sub-entry that is gathering for it.
    open: Option<Block>,
    sub_entry: BatchBuilder,
    scratch: Vec<u8>,
    spares: Vec<Spare>,
}

impl Packer {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        let compression = match settings.kind {
            Kind::SubBatch { compression, .. } => compression,
            _ => Default::default(),
        };
        Self {
            settings,
            frame_max: 0,
            ids: PublishingIds::new(),
            base: 0,
            open: None,
            sub_entry: BatchBuilder::new(compression),
            scratch: Vec::new(),
            spares: Vec::new(),
        }
    }

    pub(super) fn has_attached(&self) -> bool {
        self.frame_max != 0
    }

    /// Only the first attachment counts: later ones must find the same ids and frames.
    pub(super) fn handle_attached(&mut self, frame_max: u32, sequence: u64) {
        if !self.has_attached() {
            self.frame_max = if frame_max == 0 { u32::MAX } else { frame_max };
            if self.settings.is_named() {
                // The jump is far more than an earlier producer can have in flight. It is random so
                // that two producers which find the same sequence get different ranges.
                let jump = (1 << 32) + (RandomState::new().hash_one(()) >> 28);
                self.base = sequence.max(FIRST_RANGE).saturating_add(jump);
            }
            self.ids = PublishingIds::resume(self.base);
        }
    }

    /// Returns whether the name's `sequence` lies in a higher range than the ids of the `taken`
    /// messages. Within the applications' range, a higher sequence only means that another producer
    /// of the same input is ahead.
    pub(super) fn is_superseded(&self, sequence: u64, taken: u64) -> bool {
        let last = self.ids.last().unwrap_or(0);
        let is_own_range = last > self.base && last - self.base <= taken;
        if is_own_range { sequence > last } else { last < FIRST_RANGE && sequence >= FIRST_RANGE }
    }

    /// Returns whether the last id was the caller's, and the producer's own would start a new
    /// range.
    #[inline]
    pub(super) fn is_below_own_range(&self) -> bool {
        self.ids.last().is_some_and(|last| last < self.base)
    }

    /// Returns when the open block was begun, if there is one.
    #[inline]
    pub(super) fn opened(&self) -> Option<Instant> {
        self.open.as_ref().map(|block| block.opened)
    }

    /// Adds at least the first of `messages`, if that fits, and returns their places in the open block.
    pub(super) fn add_some(&mut self, messages: &[impl Payload]) -> Range<usize> {
        if matches!(self.settings.kind, Kind::Standard) && self.settings.filter.is_none() {
            return self.add_run(messages);
        }
        let added = messages.first().and_then(|first| self.add(None, first).ok());
        added.map_or(0..0, |index| index..index + 1)
    }

    /// Adds plain messages, up to one that does not fit, and returns their places in the open block.
    fn add_run(&mut self, messages: &[impl Payload]) -> Range<usize> {
        /// The caller checks the block's size after this many messages.
        const RUN: usize = 64;
        let (frame_max, first) = (self.frame_max, self.ids.last().unwrap_or(0) + 1);
        let (block, mut id) = (self.block(), first);
        let mut frames = PublishBuilder::new(&mut block.wire, 0, frame_max);
        for message in messages.iter().take(RUN) {
            if frames.push(id, message).is_err() {
                break;
            }
            id += 1;
        }
        drop(frames);
        let start = block.messages();
        block.push_entries(first..id);
        let end = block.messages();
        if id > first {
            self.ids.claim(id - 1).ok();
        }
        start..end
    }

    /// Returns the message's place in the open block. After an error, no id has been used.
    #[inline]
    pub(super) fn add(&mut self, id: Option<u64>, message: &impl Payload) -> Result<usize> {
        if let Kind::SubBatch { size, .. } = self.settings.kind {
            return self.add_to_sub_entry(size.into(), message);
        }
        let mut ids = self.ids.clone();
        let id = match id {
            Some(id) => ids.claim(id).map(|()| id),
            None => ids.next_id(),
        };
        let id = id.map_err(Error::invalid)?;
        self.block();
        let Some(block) = &mut self.open else { unreachable!("a block was just opened") };
        let frames = PublishBuilder::new(&mut block.wire, 0, self.frame_max);
        push(frames, id, message, &self.settings.filter, &mut self.scratch)?;
        block.push_entry(id, 1);
        self.ids = ids;
        Ok(block.messages() - 1)
    }

    /// Returns the error that [`add`](Self::add) would for any of these, and adds none.
    pub(super) fn check(&mut self, messages: &[(u64, impl Payload)]) -> Result<()> {
        /// More than a frame's and an entry's own fields.
        const OVERHEAD: usize = 64;
        let mut ids = self.ids.clone();
        for (id, message) in messages {
            ids.claim(*id).map_err(Error::invalid)?;
            let len = message.payload_len()?;
            if self.settings.filter.is_some() || len + OVERHEAD > self.frame_max as usize {
                let mut wire = Vec::new();
                let frames = PublishBuilder::new(&mut wire, 0, self.frame_max);
                push(frames, *id, message, &self.settings.filter, &mut self.scratch)?;
            }
        }
        Ok(())
    }

    fn add_to_sub_entry(&mut self, size: usize, message: &impl Payload) -> Result<usize> {
        // Up to here a sub-entry fits in a frame even if compressing makes it larger, and is well
        // within what readers will unpack.
        let safe = (self.frame_max as usize / 8 * 7).saturating_sub(256).min(16 << 20);
        let mut scratch = std::mem::take(&mut self.scratch);
        let record = encode(&mut scratch, message)?;
        if self.sub_entry.uncompressed_length() + 4 + record.len() > safe {
            self.close_sub_entry()?;
        }
        let index = self.block().messages() + self.sub_entry.len();
        self.sub_entry.push(record)?;
        if self.sub_entry.len() >= size || self.sub_entry.uncompressed_length() > safe {
            self.close_sub_entry()?;
        }
        self.scratch = scratch;
        Ok(index)
    }

    /// It fails only for a sub-entry of one message that is too large, which is then dropped.
    fn close_sub_entry(&mut self) -> Result<()> {
        let Some(block) = self.open.as_mut().filter(|_| !self.sub_entry.is_empty()) else {
            return Ok(());
        };
        let id = self.ids.next_id().map_err(Error::invalid)?;
        let most = harewire_codec::Limits::default().decompressed_batch_size;
        let (unpacked, start) = (self.sub_entry.uncompressed_length(), block.wire.len());
        let closed = if unpacked > most {
            Err(Error::invalid(format!("a message is over the {most} bytes that readers unpack")))
        } else {
            let mut frames = PublishBuilder::new(&mut block.wire, 0, self.frame_max);
            self.sub_entry
                .finish()
                .and_then(|batch| frames.push_batch(id, batch))
                .map_err(Error::from)
        };
        if closed.is_ok() {
            block.push_entry(id, self.sub_entry.len());
            block.saved += unpacked.saturating_sub(block.wire.len() - start);
        }
        self.sub_entry.clear();
        closed
    }

    #[inline]
    pub(super) fn block(&mut self) -> &mut Block {
        self.open.get_or_insert_with(|| Block::new(self.spares.pop().unwrap_or_default()))
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        let Some(block) = &self.open else { return false };
        let bytes = block.wire.len() + self.sub_entry.uncompressed_length();
        bytes >= self.settings.batch_bytes || bytes + block.saved >= FULL_BLOCK
    }

    /// Ends the open block, and returns it unless it is empty. After an error it is still open.
    pub(super) fn take(&mut self) -> Result<Option<Block>> {
        self.close_sub_entry()?;
        Ok(self.open.take().filter(|block| !block.entries.is_empty()))
    }

    /// Finishes a settled block, and keeps its memory unless a large message has made it grow.
    pub(super) fn recycle(&mut self, block: Block) {
        let is_small = block.wire.capacity() / 4 <= self.settings.batch_bytes;
        let spare = block.finish();
        if is_small && self.spares.len() < SPARES {
            self.spares.push(spare);
        }
    }
}

/// Adds a message to `frames`, with the filter value that `filter` finds in it.
#[inline]
fn push(
    mut frames: PublishBuilder<'_, Vec<u8>>,
    id: u64,
    message: &impl Payload,
    filter: &Option<Extractor>,
    scratch: &mut Vec<u8>,
) -> Result<()> {
    let Some(filter) = filter else { return Ok(frames.push(id, message)?) };
    let record = encode(scratch, message)?;
    Ok(frames.push_filtered(id, &*filter(Message::from_bytes(record)), record)?)
}

/// Returns the bytes of a message.
fn encode<'s>(scratch: &'s mut Vec<u8>, message: &impl Payload) -> Result<&'s [u8]> {
    scratch.clear();
    message.encode_payload(scratch)?;
    Ok(scratch)
}
