//! One partition's messages, from `send` to their outcomes. There is no I/O here.

use std::collections::VecDeque;
use std::sync::Arc;

use harewire_codec::message::Message;
use harewire_codec::stream::{BatchBuilder, PublishBuilder, PublishingIds, ResponseCode};
use harewire_codec::{Output, Payload};
use tokio::time::Instant;

use super::block::{Block, Spare};
use super::builder::{Kind, Settings};
use super::receipt::{Outcome, Receipt, Receipts};
use crate::error::Result;
use crate::{Error, ErrorKind};

/// How many finished blocks keep their memory for the next ones.
const SPARES: usize = 4;

pub(super) struct Ledger {
    settings: Arc<Settings>,
    frame_max: u32,
    ids: PublishingIds,

    /// The block that is gathering, and the sub-entry that is gathering for it.
    open: Option<Block>,
    sub_entry: BatchBuilder,
    scratch: Vec<u8>,
    spares: Vec<Spare>,

    /// Sealed blocks, oldest first. The first `written` have gone to the present publisher.
    sealed: VecDeque<Block>,
    written: usize,
    /// When the broker last answered, or was first given something to answer.
    heard: Instant,
    sealed_bytes: usize,
    /// Messages ever taken, and of those, messages that have their outcome.
    pub(super) taken: u64,
    pub(super) finished: u64,
    pub(super) last_confirmed: Option<u64>,
    /// Failures that no flush has reported: how many, and the first.
    unreported: Option<(usize, Outcome)>,

    /// Whether the timers or the sealed blocks have changed, which the task needs to know.
    pub(super) has_news: bool,
    pub(super) is_closing: bool,
    pub(super) ended: Option<Error>,
}

impl Ledger {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        let compression = match settings.kind {
            Kind::SubBatch { compression, .. } => compression,
            _ => Default::default(),
        };
        Self {
            settings,
            frame_max: 0,
            ids: PublishingIds::new(),
            open: None,
            sub_entry: BatchBuilder::new(compression),
            scratch: Vec::new(),
            spares: Vec::new(),
            sealed: VecDeque::new(),
            written: 0,
            heard: Instant::now(),
            sealed_bytes: 0,
            taken: 0,
            finished: 0,
            last_confirmed: None,
            unreported: None,
            has_news: false,
            is_closing: false,
            ended: None,
        }
    }

    /// Starts over on a new publisher, with everything that is not settled.
    pub(super) fn handle_attached(&mut self, frame_max: u32, sequence: u64) {
        if self.frame_max == 0 {
            self.frame_max = if frame_max == 0 { u32::MAX } else { frame_max };
            self.ids = PublishingIds::resume(sequence);
        }
        self.written = 0;
    }

    /// Whether `count` more messages may be taken. Any number may when none is waiting.
    #[inline]
    pub(super) fn has_room(&self, count: usize) -> Result<bool> {
        if self.is_closing || self.ended.is_some() {
            return Err(self.ended.clone().unwrap_or_else(closed));
        }
        let waiting = self.waiting();
        Ok(waiting == 0
            || waiting + count <= self.settings.max_unconfirmed
                && self.sealed_bytes < self.settings.max_unconfirmed_bytes)
    }

    #[inline]
    pub(super) fn waiting(&self) -> usize {
        (self.taken - self.finished) as usize
    }

    /// Takes one message, under the caller's id or the next one.
    #[inline]
    pub(super) fn push(&mut self, id: Option<u64>, message: &impl Payload) -> Result<Receipt> {
        let index = self.add(id, message)?;
        let receipt = Receipt::new(self.block().verdict.clone(), index);
        if index + 1 >= self.settings.batch_size || self.is_block_full() {
            self.seal();
        }
        Ok(receipt)
    }

    /// Takes messages and seals them. One that can never fit is refused alone.
    pub(super) fn push_all(&mut self, mut messages: &[impl Payload]) -> Receipts {
        let mut receipts = Receipts::default();
        let is_plain =
            matches!(self.settings.kind, Kind::Standard) && self.settings.filter.is_none();
        while let Some(first) = messages.first() {
            let added = match is_plain {
                true => self.add_run(messages),
                false => self.add(None, first).map_or(0..0, |index| index..index + 1),
            };
            messages = &messages[added.len().max(1)..];
            if added.is_empty() {
                let code = ResponseCode::FRAME_TOO_LARGE;
                self.unreported.get_or_insert((0, Outcome::Refused(code))).0 += 1;
                receipts.push_refused(code);
            } else {
                receipts.push(&self.block().verdict, added);
            }
            if self.is_block_full() {
                self.seal();
            }
        }
        self.seal();
        receipts
    }

    /// Adds plain messages, up to one that does not fit, and gives their places in the open block.
    fn add_run(&mut self, messages: &[impl Payload]) -> std::ops::Range<usize> {
        /// Few enough that the block's size is looked at now and then.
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
        block.note_run(first..id);
        let end = block.messages();
        if id > first {
            self.ids.claim(id - 1).ok();
        }
        self.taken += id - first;
        start..end
    }

    /// Gives the message's place in the open block. After an error, no id has been used.
    #[inline]
    fn add(&mut self, id: Option<u64>, message: &impl Payload) -> Result<usize> {
        if let Kind::SubBatch { size, .. } = self.settings.kind {
            return self.add_to_sub_entry(size.into(), message);
        }
        let mut ids = self.ids.clone();
        let id = id.map_or(Ok(0), |id| ids.claim(id).map(|()| id));
        let id = id.and_then(|id| if id == 0 { ids.next_id() } else { Ok(id) });
        let id = id.map_err(Error::invalid)?;
        self.block();
        let Some(block) = &mut self.open else { unreachable!("a block was just opened") };
        let mut frames = PublishBuilder::new(&mut block.wire, 0, self.frame_max);
        match &self.settings.filter {
            None => frames.push(id, message)?,
            Some(filter) => {
                let record = encode(&mut self.scratch, message)?;
                let value = filter(Message::new(record)).unwrap_or_default();
                frames.push_filtered(id, value, record)?;
            }
        }
        drop(frames);
        block.note(id, 1);
        (self.ids, self.taken) = (ids, self.taken + 1);
        Ok(block.messages() - 1)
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
        (self.scratch, self.taken) = (scratch, self.taken + 1);
        Ok(index)
    }

    /// It fails only for a sub-entry of one message that is too large, which is then dropped.
    fn close_sub_entry(&mut self) -> Result<()> {
        let Some(block) = self.open.as_mut().filter(|_| !self.sub_entry.is_empty()) else {
            return Ok(());
        };
        let id = self.ids.next_id().map_err(Error::invalid)?;
        let most = harewire_codec::Limits::default().decompressed_batch_size;
        let closed = if self.sub_entry.uncompressed_length() > most {
            Err(Error::invalid(format!("a message is over the {most} bytes that readers unpack")))
        } else {
            let mut frames = PublishBuilder::new(&mut block.wire, 0, self.frame_max);
            self.sub_entry
                .finish()
                .and_then(|batch| frames.push_batch(id, batch))
                .map_err(Error::from)
        };
        if closed.is_ok() {
            block.note(id, self.sub_entry.len());
        }
        self.sub_entry.clear();
        closed
    }

    #[inline]
    fn block(&mut self) -> &mut Block {
        self.open.get_or_insert_with(|| {
            self.has_news = true;
            Block::new(self.spares.pop().unwrap_or_default())
        })
    }

    #[inline]
    fn is_block_full(&self) -> bool {
        let bytes = self.open.as_ref().map_or(0, |block| block.wire.len());
        bytes + self.sub_entry.uncompressed_length() >= self.settings.batch_bytes
    }

    /// Stops gathering, so that what there is gets written.
    pub(super) fn seal(&mut self) {
        if let Err(error) = self.close_sub_entry() {
            return self.end(error);
        }
        if let Some(block) = self.open.take().filter(|block| !block.entries.is_empty()) {
            self.sealed_bytes += block.wire.len();
            self.sealed.push_back(block);
            self.has_news = true;
        }
    }

    /// Seals, unless answers are on their way that will make room.
    pub(super) fn handle_blocked(&mut self) {
        if self.sealed.is_empty() {
            self.seal();
        }
    }

    pub(super) fn has_unwritten(&self) -> bool {
        self.written < self.sealed.len()
    }

    /// Writes the next block.
    pub(super) fn write(&mut self, out: &mut PublishBuilder<'_, impl Output>) {
        if let Some(block) = self.sealed.get_mut(self.written) {
            block.write(out);
            if self.written == 0 {
                self.heard = Instant::now();
            }
            self.written += 1;
        }
    }

    /// Since when the broker has owed an answer and given none.
    pub(super) fn silent_since(&self) -> Option<Instant> {
        (self.written > 0).then_some(self.heard)
    }

    /// Takes answers in any order. Repeats and unknown ids mean nothing.
    #[inline]
    pub(super) fn handle_answers(&mut self, answers: impl Iterator<Item = (u64, Outcome)>) {
        let mut at = 0;
        for (id, outcome) in answers {
            if outcome == Outcome::Confirmed
                && self.sealed.get_mut(at).is_some_and(|block| block.confirm_next(id))
            {
                continue;
            }
            at = self.sealed.partition_point(|block| block.entries[0].id <= id).saturating_sub(1);
            if let Some(block) = self.sealed.get_mut(at)
                && let Ok(index) = block.entries.binary_search_by_key(&id, |entry| entry.id)
            {
                block.settle(index, outcome);
            }
        }
        self.heard = Instant::now();
        self.finish_settled();
    }

    /// Seals and expires what is due, and says when to call again.
    pub(super) fn handle_time(&mut self, now: Instant) -> Option<Instant> {
        let (linger, limit) = (self.settings.linger, self.settings.confirm_timeout);
        if self.open.as_ref().is_some_and(|block| block.opened + linger <= now) {
            self.seal();
        }
        for block in self.sealed.iter_mut().take_while(|block| block.opened + limit <= now) {
            block.settle_rest(Outcome::Unknown);
        }
        self.finish_settled();
        let expiry = self.sealed.front().map(|block| block.opened + limit);
        self.open.iter().map(|block| block.opened + linger).chain(expiry).min()
    }

    /// Settles everything, and refuses more.
    pub(super) fn end(&mut self, cause: Error) {
        let outcome = match cause.response_code() {
            Some(code) if cause.kind() == ErrorKind::StreamDeleted => Outcome::Refused(code),
            _ => Outcome::Unknown,
        };
        self.ended.get_or_insert(cause);
        self.seal();
        self.sealed.iter_mut().for_each(|block| block.settle_rest(outcome));
        self.finish_settled();
        (self.finished, self.has_news) = (self.taken, true);
    }

    fn finish_settled(&mut self) {
        let is_named = matches!(self.settings.kind, Kind::Named(_));
        let mut has_gap = false;
        while self.sealed.front().is_some_and(Block::is_settled)
            && let Some(mut block) = self.sealed.pop_front()
        {
            let messages = block.messages();
            let mut confirmed = messages;
            for (failed, outcome) in block.failures().iter().rev() {
                if is_named || failed.end == confirmed {
                    confirmed = failed.start;
                }
                self.unreported.get_or_insert((0, *outcome)).0 += failed.len();
            }
            if !has_gap {
                self.last_confirmed = block.id_before(confirmed).or(self.last_confirmed);
            }
            // A later id would make the broker discard the missing one for ever.
            if is_named && confirmed < messages && !std::mem::replace(&mut has_gap, true) {
                let why = "a message was not confirmed, and going on would leave a gap";
                self.ended.get_or_insert(Error::new(ErrorKind::Unconfirmed, why));
                self.seal();
                self.sealed.iter_mut().for_each(|block| block.settle_rest(Outcome::Unknown));
                self.has_news = true;
            }
            self.finished += messages as u64;
            self.sealed_bytes -= block.wire.len();
            self.written = self.written.saturating_sub(1);
            let is_small = block.wire.capacity() / 4 <= self.settings.batch_bytes;
            let spare = block.finish();
            if is_small && self.spares.len() < SPARES {
                self.spares.push(spare);
            }
        }
        self.has_news |= self.is_closing && self.waiting() == 0;
    }

    /// Reports the failures since the last report.
    pub(super) fn take_failures(&mut self) -> Result<()> {
        let Some((count, outcome)) = self.unreported.take() else { return Ok(()) };
        let why = match (&self.ended, outcome) {
            (Some(cause), _) if cause.kind() == ErrorKind::StreamDeleted => {
                return Err(cause.clone());
            }
            (_, Outcome::Refused(code)) => format!("refused with {code}"),
            (Some(cause), _) if cause.stream().is_some() => cause.to_string(),
            _ => format!("no answer within {:?}", self.settings.confirm_timeout),
        };
        let noun = if count == 1 { "message was" } else { "messages were" };
        Err(Error::new(ErrorKind::Unconfirmed, format!("{count} {noun} not confirmed: {why}")))
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the producer was closed")
}

/// The bytes of a message.
fn encode<'s>(scratch: &'s mut Vec<u8>, message: &impl Payload) -> Result<&'s [u8]> {
    scratch.clear();
    message.encode(scratch)?;
    Ok(scratch)
}
