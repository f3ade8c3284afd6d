//! One partition's messages, from `send` to their outcomes. There is no I/O here.

use std::collections::VecDeque;
use std::sync::Arc;

use harewire_codec::stream::{PublishBuilder, ResponseCode};
use harewire_codec::{Output, Payload};
use harewire_recovery::ProducerCounters;
use tokio::time::Instant;

use super::block::Block;
use super::packer::Packer;
use super::receipt::{Outcome, Receipt, Receipts};
use super::settings::Settings;
use crate::error::Result;
use crate::{Error, ErrorKind};

/// Writing pauses while this many bytes, counted unpacked, are with the broker and unconfirmed. A
/// broker that falls behind may put them all in one chunk, and readers bound the size of a chunk.
const WRITE_WINDOW: usize = 64 << 20;

pub(super) struct Ledger {
    settings: Arc<Settings>,
    packer: Packer,

    /// Sealed blocks, oldest first. The first `written` have gone to the present publisher.
    sealed: VecDeque<Block>,
    written: usize,
    /// The unpacked size of those.
    written_bytes: usize,
    /// When the broker last answered, or was first sent something to answer.
    last_activity: Instant,
    sealed_bytes: usize,
    /// Messages ever taken, and of those, messages that have their outcome.
    pub(super) taken: u64,
    pub(super) finished: u64,
    pub(super) last_confirmed: Option<u64>,
    /// [`counters`](Self::counters) adds what follows from `taken` and `finished`, so `sent` has only
    /// the messages that were refused without being taken.
    counters: ProducerCounters,
    /// Failures that no flush has reported: how many, and the first.
    unreported: Option<(usize, Outcome)>,

    /// Whether the timers or the sealed blocks have changed, which the task needs to know.
    pub(super) must_wake_task: bool,
    pub(super) is_closing: bool,
    pub(super) ended: Option<Error>,
}

impl Ledger {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            packer: Packer::new(settings.clone()),
            settings,
            sealed: VecDeque::new(),
            written: 0,
            written_bytes: 0,
            last_activity: Instant::now(),
            sealed_bytes: 0,
            taken: 0,
            finished: 0,
            last_confirmed: None,
            counters: ProducerCounters::default(),
            unreported: None,
            must_wake_task: false,
            is_closing: false,
            ended: None,
        }
    }

    /// Prepares to resend every unsettled message on a new publisher.
    pub(super) fn handle_attached(&mut self, frame_max: u32, sequence: u64) {
        self.counters.recoveries += u64::from(self.packer.has_attached());
        self.packer.handle_attached(frame_max, sequence);
        (self.written, self.written_bytes) = (0, 0);
    }

    /// Fails if the name's `sequence` shows that the broker discards this producer's messages.
    pub(super) fn check_sequence(&self, sequence: u64) -> Result<()> {
        if self.packer.is_superseded(sequence, self.taken) {
            let why = "another producer has used this producer's name with `send`, so the broker \
                       discards this one's messages";
            return Err(Error::new(ErrorKind::Superseded, why));
        }
        Ok(())
    }

    pub(super) fn counters(&self) -> ProducerCounters {
        let mut counters = self.counters;
        counters.sent += self.taken;
        counters.in_flight = self.taken - self.finished;
        counters.unknown =
            counters.sent - counters.in_flight - counters.confirmed - counters.refused;
        counters
    }

    /// Returns whether `count` more messages may be taken. Any number may when none is waiting.
    ///
    /// The producer's own ids wait for the outcomes of the caller's. Once one of its own is the name's
    /// sequence, that no longer shows whether the caller's were discarded.
    #[inline]
    pub(super) fn has_room(&self, count: usize, has_ids: bool) -> Result<bool> {
        if self.is_closing || self.ended.is_some() {
            return Err(self.ended.clone().unwrap_or_else(closed));
        }
        let waiting = self.waiting();
        Ok(waiting == 0
            || waiting + count <= self.settings.max_unconfirmed
                && self.sealed_bytes < self.settings.max_unconfirmed_bytes
                && (has_ids || !self.packer.is_below_own_range()))
    }

    #[inline]
    pub(super) fn waiting(&self) -> usize {
        (self.taken - self.finished) as usize
    }

    /// Takes one message, under the caller's id or the next one.
    #[inline]
    pub(super) fn push(&mut self, id: Option<u64>, message: &impl Payload) -> Result<Receipt> {
        // A new block starts the linger's timer.
        self.must_wake_task |= self.packer.opened().is_none();
        let index = self.packer.add(id, message)?;
        self.taken += 1;
        let receipt = self.packer.block().settlement.receipt(index);
        if index + 1 >= self.settings.batch_size || self.packer.is_full() {
            self.seal();
        }
        Ok(receipt)
    }

    /// Takes messages and seals them. One that can never fit is refused alone.
    pub(super) fn push_all(&mut self, mut messages: &[impl Payload]) -> Receipts {
        let mut receipts = Receipts::default();
        while !messages.is_empty() {
            let added = self.packer.add_some(messages);
            self.taken += added.len() as u64;
            messages = &messages[added.len().max(1)..];
            if added.is_empty() {
                let code = ResponseCode::FRAME_TOO_LARGE;
                self.unreported.get_or_insert((0, Outcome::Refused(code))).0 += 1;
                self.counters.sent += 1;
                self.counters.refused += 1;
                receipts.push_one(Outcome::Refused(code).into());
            } else {
                receipts.push(&self.packer.block().settlement, added);
            }
            if self.packer.is_full() {
                self.seal();
            }
        }
        self.seal();
        receipts
    }

    /// Takes messages under the caller's ids and seals them. It takes all or none, since the ids
    /// after one that was left out would make the broker discard it for ever.
    pub(super) fn push_all_with_ids(
        &mut self,
        messages: &[(u64, impl Payload)],
    ) -> Result<Receipts> {
        self.packer.check(messages)?;
        let mut receipts = Receipts::default();
        for (id, message) in messages {
            let index = self.packer.add(Some(*id), message)?;
            self.taken += 1;
            receipts.push(&self.packer.block().settlement, index..index + 1);
            if self.packer.is_full() {
                self.seal();
            }
        }
        self.seal();
        Ok(receipts)
    }

    /// Ends the open block, so that it can be written.
    pub(super) fn seal(&mut self) {
        match self.packer.take() {
            Ok(Some(block)) => {
                self.sealed_bytes += block.wire.len();
                self.sealed.push_back(block);
                self.must_wake_task = true;
            }
            Ok(None) => {}
            Err(error) => self.end(error),
        }
    }

    /// Seals, unless answers are on their way that will make room.
    pub(super) fn handle_blocked(&mut self) {
        if self.sealed.is_empty() {
            self.seal();
        }
    }

    /// Returns whether there is a block that may be written now.
    pub(super) fn has_unwritten(&self) -> bool {
        self.written < self.sealed.len() && self.written_bytes < WRITE_WINDOW
    }

    /// Writes the next block.
    pub(super) fn write(&mut self, out: &mut PublishBuilder<'_, impl Output>) {
        if let Some(block) = self.sealed.get_mut(self.written) {
            if std::mem::replace(&mut block.was_written, true) {
                self.counters.resent += block.unsettled() as u64;
            }
            block.write(out);
            self.written_bytes += block.unpacked_len();
            if self.written == 0 {
                self.last_activity = Instant::now();
            }
            self.written += 1;
        }
    }

    /// Returns the time of the last activity, if a confirm is outstanding.
    pub(super) fn silent_since(&self) -> Option<Instant> {
        (self.written > 0).then_some(self.last_activity)
    }

    /// Applies the broker's answers, in any order. Repeated and unknown ids are ignored.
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
        self.last_activity = Instant::now();
        self.finish_settled();
    }

    /// Seals and expires what is due, and returns when to call again.
    pub(super) fn handle_time(&mut self, now: Instant) -> Option<Instant> {
        let (linger, limit) = (self.settings.linger, self.settings.confirm_timeout);
        if self.packer.opened().is_some_and(|opened| opened + linger <= now) {
            self.seal();
        }
        for block in self.sealed.iter_mut().take_while(|block| block.opened + limit <= now) {
            block.settle_rest(Outcome::Unknown);
        }
        self.finish_settled();
        let expiry = self.sealed.front().map(|block| block.opened + limit);
        self.packer.opened().map(|opened| opened + linger).into_iter().chain(expiry).min()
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
        (self.finished, self.must_wake_task) = (self.taken, true);
    }

    fn finish_settled(&mut self) {
        let is_named = self.settings.is_named();
        let mut has_gap = false;
        while self.sealed.front().is_some_and(Block::is_settled)
            && let Some(mut block) = self.sealed.pop_front()
        {
            let messages = block.messages();
            let mut confirmed = messages;
            self.counters.confirmed += messages as u64;
            for (failed, outcome) in block.failures().iter().rev() {
                if is_named || failed.end == confirmed {
                    confirmed = failed.start;
                }
                self.unreported.get_or_insert((0, *outcome)).0 += failed.len();
                self.counters.confirmed -= failed.len() as u64;
                if matches!(outcome, Outcome::Refused(_)) {
                    self.counters.refused += failed.len() as u64;
                }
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
                self.must_wake_task = true;
            }
            self.finished += messages as u64;
            self.sealed_bytes -= block.wire.len();
            if self.written > 0 {
                self.must_wake_task |= self.written_bytes >= WRITE_WINDOW;
                self.written -= 1;
                self.written_bytes -= block.unpacked_len();
            }
            self.packer.recycle(block);
        }
        self.must_wake_task |= self.is_closing && self.waiting() == 0;
    }

    /// Reports the failures since the last report.
    pub(super) fn take_failures(&mut self) -> Result<()> {
        let Some((count, outcome)) = self.unreported.take() else { return Ok(()) };
        let why = match (&self.ended, outcome) {
            (Some(cause), _)
                if matches!(cause.kind(), ErrorKind::StreamDeleted | ErrorKind::Superseded) =>
            {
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
    Error::new(ErrorKind::ClosedLocally, "the producer was closed")
}
