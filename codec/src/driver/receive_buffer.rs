//! The bytes that have been read and not yet handled.

use alloc::collections::VecDeque;
use core::{fmt, mem, ops::Range};

use bytes::{Bytes, BytesMut};

/// The first read size, and the largest, which still fits a core's own cache.
const MIN_READ: usize = 4 * 1024;
const MAX_READ: usize = 128 * 1024;
/// A message above this size is read up to its end and little further, so that the next one does
/// not have to be moved.
const LARGE: usize = 32 * 1024;
/// What is read beyond a large message, to learn the size of the next.
const LOOKAHEAD: usize = 1024;
/// The most that is allocated for a size that the peer has only claimed.
const TRUSTED: usize = 2 << 20;
/// How many shared blocks are kept for reuse, and the largest block that is kept while empty.
const RETIRED: usize = 3;
const MAX_KEPT: usize = 4 << 20;
/// After this many reads in a row that use under a quarter of the block, it is released.
const QUIET_READS: u8 = 16;
/// The size of a heartbeat in both protocols. One that arrives alone shows an idle connection.
const HEARTBEAT: usize = 8;

/// The bytes that have been read from a socket and not yet handled.
///
/// Read into its [`room`](Self::room) and [`commit`](Self::commit), then [`lend`](Self::lend) the
/// input to the connection. Unfinished input stays for the next round.
///
/// Its size adapts to the traffic. It starts at 4 KiB, grows to 128 KiB while reads fill it, and
/// holds a larger message in one piece. It shrinks again after a single large message, after a run
/// of small reads, when a heartbeat arrives alone, and on [`shrink`](Self::shrink).
///
/// ```
/// use harewire_codec::amqp::{Frame, Frames};
/// use harewire_codec::ReceiveBuffer;
///
/// let (mut buffer, mut frames) = (ReceiveBuffer::new(), 0);
/// // A heartbeat arrives in two reads.
/// for mut socket in [&[8, 0, 0][..], &[0, 0, 0, 0, 0xce]] {
///     buffer.read_from(&mut socket, 0)?;
///     let mut whole = Frames::new(buffer.unread());
///     frames += whole.by_ref().filter(|frame| *frame == Ok(Frame::HEARTBEAT)).count();
///     buffer.consume(whole.consumed());
/// }
/// assert_eq!((frames, buffer.unread().len()), (1, 0));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Default)]
pub struct ReceiveBuffer {
    /// Initialised over its whole length, so that any kind of read can fill it.
    block: BytesMut,
    start: usize,
    end: usize,
    /// The end of the last read's room. A read that reaches it raises the read size.
    full_at: Option<usize>,
    read_size: usize,
    quiet_reads: u8,
    /// Whether a large message has come since the traffic was last quiet.
    has_had_large: bool,
    /// Blocks that kept messages still referred to when they were last used.
    retired: VecDeque<Bytes>,
}

impl ReceiveBuffer {
    /// Creates an empty buffer, which allocates at the first read.
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns the input that has not been consumed.
    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.block[self.start..self.end]
    }

    /// Returns space for one read, never empty. `wanted` is the minimum length that the unread input
    /// must reach, as [`input_wanted`](crate::Connection::input_wanted) returns it, or 0.
    pub fn room(&mut self, wanted: usize) -> &mut [u8] {
        let room = self.make_room(wanted);
        &mut self.block[room]
    }

    /// Adds the first `len` bytes of the room to the input.
    ///
    /// # Panics
    ///
    /// If the buffer has no such room.
    pub fn commit(&mut self, len: usize) {
        assert!(len <= self.block.len() - self.end, "cannot commit {len} bytes beyond the room");
        self.end += len;
        if self.full_at.take() == Some(self.end) {
            self.read_size = (self.read_size * 4).min(MAX_READ);
        }
        let is_quiet = self.end - self.start < self.block.len() / 4;
        self.quiet_reads = if is_quiet { self.quiet_reads.saturating_add(1) } else { 0 };
        if len == HEARTBEAT && self.end - self.start == len {
            (self.quiet_reads, self.read_size) = (QUIET_READS, MIN_READ);
        }
    }

    /// Reads once, and returns the length, which is 0 at the end. It needs the `std` feature.
    #[cfg(feature = "std")]
    pub fn read_from(
        &mut self,
        reader: &mut (impl std::io::Read + ?Sized),
        wanted: usize,
    ) -> std::io::Result<usize> {
        reader.read(self.room(wanted)).inspect(|&len| self.commit(len))
    }

    /// Appends bytes that were read elsewhere.
    pub fn extend_from_slice(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = self.room(self.unread().len() + bytes.len());
            let (now, later) = bytes.split_at(bytes.len().min(room.len()));
            room[..now.len()].copy_from_slice(now);
            self.commit(now.len());
            bytes = later;
        }
    }

    /// Like [`room`](Self::room) for a read that must own its buffer, as with io_uring. Returns the
    /// buffer's memory and the range of it to read into. The buffer is empty until
    /// [`restore`](Self::restore) is called.
    pub fn take_room(&mut self, wanted: usize) -> (BytesMut, Range<usize>) {
        let room = self.make_room(wanted);
        let mut block = mem::take(&mut self.block);
        block.copy_within(self.start..self.end, 0);
        let room = room.start - self.start..room.end - self.start;
        self.full_at = self.full_at.map(|_| room.end);
        (self.start, self.end) = (0, 0);
        (block, room)
    }

    /// Takes back what [`take_room`](Self::take_room) returned, after a read of `len` bytes.
    ///
    /// # Panics
    ///
    /// If `block` is too short to hold that read.
    pub fn restore(&mut self, block: BytesMut, room: Range<usize>, len: usize) {
        assert!(room.start <= block.len(), "the room is not part of the block");
        (self.block, self.start, self.end) = (block, 0, room.start);
        self.commit(len);
    }

    /// Drops the first `len` bytes of the input.
    ///
    /// # Panics
    ///
    /// If there are fewer.
    #[inline]
    pub fn consume(&mut self, len: usize) {
        assert!(len <= self.end - self.start, "cannot consume {len} bytes beyond the input");
        self.start += len;
        if self.start == self.end && len > 0 {
            self.restart();
        }
    }

    /// Passes the unread input to `handle`, and consumes the bytes that `handle` advances past.
    #[inline]
    pub fn lend<T>(&mut self, handle: impl FnOnce(&mut &[u8]) -> T) -> T {
        let mut input = self.unread();
        let outcome = handle(&mut input);
        self.consume(self.unread().len() - input.len());
        outcome
    }

    /// Like [`lend`](Self::lend), but also passes the block that contains the input, so that messages
    /// can be [kept](crate::amqp::Message::keep) without a copy.
    ///
    /// A kept message keeps the whole block alive, and the buffer continues in another. If the
    /// messages are a small part of the block, copy them instead.
    #[inline]
    pub fn share<T>(&mut self, handle: impl FnOnce(&Bytes, &mut &[u8]) -> T) -> T {
        let (start, end) = (mem::take(&mut self.start), mem::take(&mut self.end));
        let block = mem::take(&mut self.block).freeze();
        let mut input = &block[start..end];
        let outcome = handle(&block, &mut input);
        let rest = end - input.len()..end;
        match block.try_into_mut() {
            Ok(block) => {
                (self.block, self.start, self.end) = (block, start, end);
                self.consume(rest.start - start);
            }
            Err(block) => self.retire(block, rest),
        }
        outcome
    }

    /// Releases all memory that the unread input does not need. Call it when the connection is idle.
    pub fn shrink(&mut self) {
        let (block, end) = (BytesMut::from(self.unread()), self.unread().len());
        *self = Self { block, end, ..Self::default() };
    }

    /// Returns the allocated size in bytes, including blocks that are kept for reuse.
    pub fn capacity(&self) -> usize {
        self.block.len() + self.retired.iter().map(Bytes::len).sum::<usize>()
    }

    fn make_room(&mut self, wanted: usize) -> Range<usize> {
        let (len, spare) = (self.end - self.start, self.block.len() - self.end);
        self.read_size = self.read_size.max(MIN_READ);
        if wanted.max(len) <= LARGE {
            self.read_size = self.read_size.max(wanted.max(2 * len).next_power_of_two());
            if spare < self.read_size - len {
                self.move_to_front(self.read_size);
            }
            let end = self.block.len().min(self.start + self.read_size);
            self.full_at = Some(end);
            return self.end..end;
        }

        // The envelopes of further body frames are not in `wanted`.
        let whole = match wanted > len {
            true => wanted.saturating_add(wanted / 256 + LOOKAHEAD),
            false => 2 * len,
        };
        let allowed = whole.min(TRUSTED.max(4 * len));
        // Moving is cheap while little has arrived. Later it must gain a fixed share, or a `wanted`
        // that only creeps up would make the copying quadratic.
        if len <= LARGE && allowed > len + spare {
            self.move_to_front(allowed);
        } else if spare < wanted.saturating_sub(len).clamp(1, LARGE) {
            self.move_to_front(allowed.max(len + len / 4));
        }
        self.full_at = None;
        self.end..self.end + (self.block.len() - self.end).min(whole - len)
    }

    /// Moves the input to the front of a block of at least `size`.
    fn move_to_front(&mut self, size: usize) {
        let unread = self.start..self.end;
        if self.block.len() >= size {
            self.block.copy_within(unread.clone(), 0);
        } else {
            let mut block = self.allocate(size);
            block[..unread.len()].copy_from_slice(self.unread());
            self.block = block;
        }
        (self.start, self.end) = (0, unread.len());
    }

    fn allocate(&mut self, size: usize) -> BytesMut {
        let fits = |block: &Bytes| block.is_unique() && (size..2 * size).contains(&block.len());
        let reused = self.retired.iter().rposition(fits).and_then(|at| self.retired.remove(at));
        // Splitting allocates the reference count now, instead of in each `share`.
        let fresh = || BytesMut::zeroed(size).split();
        reused.and_then(|block| block.try_into_mut().ok()).unwrap_or_else(fresh)
    }

    /// Copies the unread `rest` out of a block that kept messages still refer to.
    fn retire(&mut self, block: Bytes, rest: Range<usize>) {
        if !rest.is_empty() {
            // The next read chooses its block, so a short rest waits in one that just holds it.
            self.block = match rest.len() <= MIN_READ {
                true => BytesMut::zeroed(rest.len()),
                false => self.allocate(rest.len().max(self.read_size)),
            };
            self.end = rest.len();
            self.block[..rest.len()].copy_from_slice(&block[rest]);
        }
        if self.is_worth_keeping(block.len()) {
            if self.retired.len() == RETIRED {
                self.retired.pop_front();
            }
            self.retired.push_back(block);
        }
    }

    /// Starts again at the front of the block, which is still in the cache.
    fn restart(&mut self) {
        (self.start, self.end) = (0, 0);
        if self.quiet_reads >= QUIET_READS && self.capacity() > MIN_READ {
            *self = Self { read_size: self.read_size / 4, ..Self::default() };
        } else if !self.is_worth_keeping(self.block.len()) {
            self.block = BytesMut::new();
        }
    }

    /// A block for a large message is kept only from the second such message on.
    fn is_worth_keeping(&mut self, size: usize) -> bool {
        size <= self.read_size || mem::replace(&mut self.has_had_large, true) && size <= MAX_KEPT
    }
}

impl fmt::Debug for ReceiveBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReceiveBuffer").field("len", &self.unread().len()).finish_non_exhaustive()
    }
}
