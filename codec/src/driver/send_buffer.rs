//! The bytes that a connection has yet to write.

use alloc::collections::VecDeque;
use core::fmt;

use bytes::{Buf, Bytes, BytesMut};

/// The capacity that is always kept, and the most that is kept while the buffer is empty.
const MIN_KEPT: usize = 8 * 1024;
const MAX_KEPT: usize = 4 << 20;
/// A large buffer is released after this many small writes in a row.
const QUIET_WRITES: u8 = 16;

/// The bytes that a connection has yet to write, in order.
///
/// Small frames are encoded into one buffer, and large bodies that were passed as [`Bytes`] are
/// queued by reference. It is a [`Buf`]: write its [`chunk`](Buf::chunk), or all of its
/// [`chunks`](Self::chunks) with one vectored write, and [`advance`](Buf::advance) by the length
/// written. To write without holding the connection, [`swap`](core::mem::swap) it with an empty
/// one. The connection cannot see the progress of that write, so set its close timeout to
/// `Duration::MAX` and enforce your own.
///
/// Once it is empty it releases the memory that a single burst needed. It keeps up to 4 MiB while
/// large writes keep coming, until 16 small writes in a row or [`shrink`](Self::shrink).
///
/// The buffer has no size limit. The caller should stop sending, and on a server stop reading,
/// while [`len`](Self::len) is too large.
///
/// ```
/// use harewire_codec::amqp::{ClientConnection, ClientOptions};
///
/// let mut connection = ClientConnection::new(ClientOptions::default(), Default::default())?;
/// let mut socket = Vec::new();
/// connection.output().write_to(&mut socket)?;
/// assert_eq!(socket, b"AMQP\0\0\x09\x01");
/// assert!(connection.output().is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct SendBuffer {
    encoded: BytesMut,
    shared: VecDeque<Shared>,
    /// The sums of `gap` and of the lengths of `bytes` over `shared`.
    gaps: usize,
    shared_len: usize,
    /// The encoded bytes that have been written since it was last empty.
    written: usize,
    /// All the bytes that have been written since it was created.
    pub(crate) position: u64,
    /// The small writes that remain until a large buffer is released.
    writes_left: u8,
}

/// Bytes that are queued by reference.
struct Shared {
    /// How many encoded bytes go between the previous `Shared` and this one.
    gap: usize,
    bytes: Bytes,
}

impl SendBuffer {
    /// Creates an empty buffer.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of bytes to write.
    #[inline]
    pub fn len(&self) -> usize {
        self.encoded.len() + self.shared_len
    }

    /// Whether there is nothing to write.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Iterates over the bytes to write, in order. None of the slices is empty.
    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        let (mut between, last) = self.encoded.split_at(self.gaps);
        let chunks = self.shared.iter().flat_map(move |shared| {
            let (before, after) = between.split_at(shared.gap);
            between = after;
            [before, &shared.bytes[..]]
        });
        chunks.chain([last]).filter(|chunk| !chunk.is_empty())
    }

    /// Releases its memory if it is empty. Call it when the connection is idle.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            *self = Self { position: self.position, ..Self::default() };
        }
    }

    /// Writes everything to `writer`. After an error, such as `WouldBlock`, what has not been
    /// written is still here. It needs the `std` feature.
    #[cfg(feature = "std")]
    pub fn write_to(&mut self, writer: &mut impl std::io::Write) -> std::io::Result<()> {
        use std::io::{ErrorKind, IoSlice};
        while !self.is_empty() {
            let mut slices = [IoSlice::new(&[]); 64];
            let count = self.chunks_vectored(&mut slices);
            match writer.write_vectored(&slices[..count]) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(len) => self.advance(len),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        writer.flush()
    }

    /// The buffer to append whole frames to.
    #[inline]
    pub(crate) fn tail(&mut self) -> &mut BytesMut {
        &mut self.encoded
    }

    pub(crate) fn push_shared(&mut self, bytes: Bytes) {
        let gap = self.encoded.len() - self.gaps;
        self.gaps += gap;
        self.shared_len += bytes.len();
        self.shared.push_back(Shared { gap, bytes });
    }

    fn advance_encoded(&mut self, len: usize) {
        self.written += len;
        if len < self.encoded.len() {
            return self.encoded.advance(len);
        }
        // Unlike advancing, this starts again on the memory that is in the cache.
        self.encoded.clear();
        let is_large = core::mem::take(&mut self.written) > MIN_KEPT;
        let kept = if self.writes_left > 0 { MAX_KEPT } else { MIN_KEPT };
        self.writes_left = if is_large { QUIET_WRITES } else { self.writes_left.saturating_sub(1) };
        // `capacity` would not count the room that short writes have advanced past.
        if self.encoded.try_reclaim(kept + 1) {
            self.encoded = BytesMut::new();
        }
        self.shared.shrink_to(16);
    }
}

impl Buf for SendBuffer {
    #[inline]
    fn remaining(&self) -> usize {
        self.len()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        match self.shared.front() {
            None => &self.encoded,
            Some(Shared { gap: 0, bytes }) => bytes,
            Some(Shared { gap, .. }) => &self.encoded[..*gap],
        }
    }

    #[cfg(feature = "std")]
    fn chunks_vectored<'a>(&'a self, slices: &mut [std::io::IoSlice<'a>]) -> usize {
        let pairs = slices.iter_mut().zip(self.chunks());
        pairs.map(|(to, chunk)| *to = std::io::IoSlice::new(chunk)).count()
    }

    fn advance(&mut self, mut len: usize) {
        assert!(len <= self.len(), "cannot advance by {len} bytes with {} left", self.len());
        self.position += len as u64;
        let mut encoded = 0;
        while let Some(next) = self.shared.front_mut().filter(|_| len > 0) {
            let of_gap = len.min(next.gap);
            let of_bytes = (len - of_gap).min(next.bytes.len());
            next.gap -= of_gap;
            next.bytes.advance(of_bytes);
            self.gaps -= of_gap;
            self.shared_len -= of_bytes;
            encoded += of_gap;
            len -= of_gap + of_bytes;
            if next.gap == 0 && next.bytes.is_empty() {
                self.shared.pop_front();
            }
        }
        self.advance_encoded(encoded + len);
    }
}

impl fmt::Debug for SendBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendBuffer").field("len", &self.len()).finish_non_exhaustive()
    }
}
