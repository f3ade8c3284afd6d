//! Buffers to encode into, and the cursor that fills them.
//!
//! Encoding takes two passes. The first adds up the size and finds every error; the
//! second fills a slice of that size and cannot fail. That is what makes it all or nothing.

use alloc::vec::Vec;

use bytes::BytesMut;

use crate::{EncodeError, EncodeErrorKind};

/// Up to this many bytes are copied without a call to `memcpy`.
pub(crate) const SHORT: usize = 32;

/// A buffer that encoders append to: `Vec<u8>` or [`BytesMut`]. This trait is sealed.
#[expect(private_bounds, reason = "the supertrait seals it")]
pub trait Output: Buffer {}

impl Output for Vec<u8> {}
impl Output for BytesMut {}

/// The operations behind [`Output`].
pub(crate) trait Buffer {
    fn filled(&mut self) -> &mut [u8];
    fn room(&self) -> usize;
    fn make_room(&mut self, additional: usize);
    fn add(&mut self, bytes: &[u8]);
    fn cut_to(&mut self, len: usize);
    fn pad_to(&mut self, len: usize);

    /// Appends `len` zeros and returns a writer over them.
    #[inline]
    fn grow(&mut self, len: usize) -> Writer<'_> {
        // A fixed number of zeros is a few vector stores, where padding calls `memset`.
        const BLOCK: usize = 96;
        let start = self.filled().len();
        if len <= BLOCK && self.room() >= BLOCK {
            self.add(&[0; BLOCK]);
            self.cut_to(start + len);
        } else {
            self.pad_to(start + len);
        }
        Writer(&mut self.filled()[start..])
    }
}

/// Both buffers have the same methods, but no trait that says so.
macro_rules! buffers {
    ($($ty:ty),*) => {$(
        impl Buffer for $ty {
            #[inline]
            fn filled(&mut self) -> &mut [u8] {
                self
            }

            #[inline]
            fn room(&self) -> usize {
                self.capacity() - self.len()
            }

            #[inline]
            fn make_room(&mut self, additional: usize) {
                self.reserve(additional);
            }

            #[inline(always)]
            fn add(&mut self, bytes: &[u8]) {
                self.extend_from_slice(bytes);
            }

            #[inline]
            fn cut_to(&mut self, len: usize) {
                self.truncate(len);
            }

            #[inline]
            fn pad_to(&mut self, len: usize) {
                self.resize(len, 0);
            }
        }
    )*};
}

buffers!(Vec<u8>, BytesMut);

/// A cursor over zeroed bytes that were sized for what is written.
#[derive(Debug)]
pub(crate) struct Writer<'b>(&'b mut [u8]);

impl<'b> Writer<'b> {
    #[inline]
    fn advance(&mut self, len: usize) -> &'b mut [u8] {
        let (head, rest) = core::mem::take(&mut self.0).split_at_mut(len);
        self.0 = rest;
        head
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self, bytes: [u8; N]) {
        self.advance(N).copy_from_slice(&bytes);
    }

    #[inline]
    pub(crate) fn u8(&mut self, value: u8) {
        self.array([value]);
    }

    #[inline]
    pub(crate) fn u16(&mut self, value: u16) {
        self.array(value.to_be_bytes());
    }

    #[inline]
    pub(crate) fn u32(&mut self, value: u32) {
        self.array(value.to_be_bytes());
    }

    #[inline]
    pub(crate) fn u64(&mut self, value: u64) {
        self.array(value.to_be_bytes());
    }

    /// Splits off the next `N` bytes, so that a run of fixed fields takes one bounds check.
    #[inline]
    pub(crate) fn block<const N: usize>(&mut self) -> Self {
        Self(self.advance(N))
    }

    /// Sets bits in the next byte without moving past it.
    #[inline]
    pub(crate) fn or(&mut self, bits: u8) {
        self.0[0] |= bits;
    }

    #[inline]
    pub(crate) fn skip(&mut self, len: usize) {
        self.advance(len);
    }

    /// Most strings are short, and two overlapping moves copy one faster than a call to `memcpy`.
    #[inline(always)]
    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        #[inline]
        fn ends<const N: usize>(to: &mut [u8], from: &[u8]) {
            let tail = from.len() - N;
            to[..N].copy_from_slice(&from[..N]);
            to[tail..].copy_from_slice(&from[tail..]);
        }

        let to = self.advance(bytes.len());
        let len = bytes.len();
        if len >= 16 {
            if len <= SHORT { ends::<16>(to, bytes) } else { to.copy_from_slice(bytes) }
        } else if len >= 4 {
            if len >= 8 { ends::<8>(to, bytes) } else { ends::<4>(to, bytes) }
        } else if len > 0 {
            to[0] = bytes[0];
            to[len / 2] = bytes[len / 2];
            to[len - 1] = bytes[len - 1];
        }
    }

    #[inline(always)]
    pub(crate) fn bytes8(&mut self, bytes: &[u8]) {
        self.u8(bytes.len() as u8);
        self.bytes(bytes);
    }

    #[inline]
    pub(crate) fn bytes16(&mut self, bytes: &[u8]) {
        self.u16(bytes.len() as u16);
        self.bytes(bytes);
    }

    #[inline]
    pub(crate) fn bytes32(&mut self, bytes: &[u8]) {
        self.u32(bytes.len() as u32);
        self.bytes(bytes);
    }
}

/// Returns `len` back if it is at most `limit`.
#[inline]
pub(crate) fn fit(len: usize, limit: u32, what: &'static str) -> Result<usize, EncodeError> {
    if len as u64 > u64::from(limit) {
        let kind = EncodeErrorKind::TooLong { limit: limit.into(), actual: len as u64 };
        return Err(EncodeError::new(kind, what));
    }
    Ok(len)
}

/// Checks a frame's size against the agreed maximum, where 0 means that there is none.
#[inline]
pub(crate) fn fit_frame(len: usize, frame_max: u32, what: &'static str) -> Result<(), EncodeError> {
    if len as u64 > u64::from(frame_max) && frame_max != 0 {
        let kind = EncodeErrorKind::FrameTooLarge { frame_max, actual: len as u64 };
        return Err(EncodeError::new(kind, what));
    }
    Ok(())
}
