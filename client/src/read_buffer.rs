//! The memory that a connection reads into, and that its events share.

use std::collections::VecDeque;
use std::task::{Context, Poll};
use std::{io, mem, pin::Pin};

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::inbox::Allocation;
use crate::transport::Transport;

/// The usual allocation and the most that is read at once, which fits a core's own cache.
const READ_SIZE: usize = 128 * 1024;
/// A message above this size is read up to its end and little further, so that the next one does
/// not have to be moved.
const LARGE: usize = 32 * 1024;
/// What is read beyond a large message, to learn the size of the next.
const LOOKAHEAD: usize = 1024;
/// The most that is allocated on the broker's word alone. Beyond it memory follows what arrived.
const TRUSTED: usize = 2 << 20;
/// How many allocations are kept for when their events have been dropped, and how large.
const RETIRED: usize = 3;
const RETIRED_SIZE: usize = 4 << 20;

pub(crate) struct ReadBuffer {
    bytes: BytesMut,
    allocation: Allocation,
    /// The length of the unfinished message at the start of `bytes` when it was last lent.
    kept: usize,
    retired: VecDeque<(Bytes, usize)>,
}

impl ReadBuffer {
    /// Starts with what arrived behind the login.
    pub(crate) fn new(input: &[u8]) -> Self {
        let allocation = Allocation { serial: 0, capacity: input.len() };
        Self { bytes: input.into(), allocation, kept: 0, retired: VecDeque::new() }
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn allocation(&self) -> Allocation {
        self.allocation
    }

    /// Reads once. The message at the start will be at least `wanted` bytes long.
    pub(crate) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        transport: &mut Transport,
        wanted: usize,
    ) -> Poll<io::Result<usize>> {
        let len = self.bytes.len();
        let most = if wanted > LARGE {
            // The envelopes of further body frames are not in `wanted`.
            let whole = wanted.max(len).saturating_add(wanted / 256 + LOOKAHEAD);
            let spare = self.bytes.capacity() - len;
            // Growing fourfold keeps the copying linear, also if `wanted` only ever creeps up.
            if spare < (whole - len).min(LARGE) || len <= LARGE && whole.min(TRUSTED) > len + spare
            {
                let least = if len > LARGE { len + len / 4 } else { 0 };
                self.make_room(whole.max(least).min(TRUSTED.max(4 * len)));
            }
            // Some transports clear all that they are offered, at every read.
            (whole - len).clamp(if len > wanted { LARGE } else { 0 }, 2 * READ_SIZE)
        } else {
            // Starting again at the front keeps to the memory that is in the cache.
            let has_restarted =
                self.bytes.try_reclaim(self.allocation.capacity.saturating_sub(len));
            if !has_restarted && self.bytes.capacity() - len < READ_SIZE / 8
                || !(READ_SIZE..=RETIRED_SIZE).contains(&self.allocation.capacity)
            {
                self.make_room(READ_SIZE);
            }
            READ_SIZE
        };
        tokio_util::io::poll_read_buf(Pin::new(transport), cx, &mut (&mut self.bytes).limit(most))
    }

    /// Lends what has been read to `take`, which gives the length that it used.
    pub(crate) fn lend<E>(
        &mut self,
        take: impl FnOnce(&Bytes) -> Result<usize, E>,
    ) -> Result<usize, E> {
        // Shared bytes cannot be added to, so the rest has to be copied once an event holds some.
        // Copying a large message after each read would be quadratic: for that one the whole
        // allocation is lent, and comes back as it was while no event has been made.
        let is_large = self.kept > LARGE;
        let lent = if is_large { mem::take(&mut self.bytes) } else { self.bytes.split() }.freeze();
        let used = take(&lent)?;
        self.kept = lent.len() - used;
        if is_large {
            match lent.try_into_mut() {
                Ok(bytes) => {
                    self.bytes = bytes;
                    self.bytes.advance(used);
                }
                Err(lent) => self.move_out(lent, used, self.kept + READ_SIZE / 8),
            }
        } else if self.kept <= self.bytes.capacity() {
            self.bytes.extend_from_slice(&lent[used..]);
        } else {
            self.move_out(lent, used, self.kept + READ_SIZE / 8);
        }
        Ok(used)
    }

    /// Gives back the allocations that are only kept for reuse.
    pub(crate) fn shrink(&mut self) {
        self.retired.clear();
    }

    /// Makes the capacity at least `capacity`, what has been read included.
    fn make_room(&mut self, capacity: usize) {
        let fits = (capacity..=RETIRED_SIZE.max(capacity)).contains(&self.allocation.capacity);
        if !(fits && self.bytes.try_reclaim(capacity - self.bytes.len())) {
            let old = mem::take(&mut self.bytes).freeze();
            self.move_out(old, 0, capacity);
        }
    }

    /// Goes on in another allocation of at least `capacity`, with what is in `old` from `used` on.
    fn move_out(&mut self, old: Bytes, used: usize, capacity: usize) {
        let least = capacity.max(READ_SIZE);
        let fits = |(bytes, capacity): &(Bytes, usize)| {
            bytes.is_unique() && (least..=2 * least).contains(capacity)
        };
        let reused = self.retired.iter().rposition(fits).and_then(|index| {
            let (bytes, capacity) = self.retired.remove(index)?;
            let mut bytes = bytes.try_into_mut().ok()?;
            bytes.clear();
            bytes.try_reclaim(capacity).then_some(bytes)
        });
        self.bytes = reused.unwrap_or_else(|| BytesMut::with_capacity(least));
        self.bytes.extend_from_slice(&old[used..]);

        let next =
            Allocation { serial: self.allocation.serial + 1, capacity: self.bytes.capacity() };
        let Allocation { capacity, .. } = mem::replace(&mut self.allocation, next);
        if (READ_SIZE..=RETIRED_SIZE).contains(&capacity) {
            if self.retired.len() == RETIRED {
                self.retired.pop_front();
            }
            self.retired.push_back((old, capacity));
        }
    }
}
