//! Reader and writer primitives, and the macros that both protocols are built with.

#[macro_use]
mod code;
#[macro_use]
mod record;

pub(crate) mod format;
#[cfg(feature = "serde")]
pub(crate) mod json;
pub(crate) mod payload;
pub(crate) mod read;
pub(crate) mod write;

use alloc::vec::Vec;
use core::{fmt, ops::Range};

use bytes::Bytes;

/// Calls [`read::attempt`] on an expression, which is inlined and takes its variables by value.
macro_rules! attempt {
    ($base:expr, $parse:expr) => {
        $crate::wire::read::attempt(
            $base,
            #[inline(always)]
            move || $parse,
        )
    };
}

pub use payload::Payload;
pub(crate) use record::Record;
pub use write::Output;

/// Stands in for a payload in `Debug` output.
pub(crate) struct ByteCount(pub(crate) usize);

impl fmt::Debug for ByteCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.0)
    }
}

/// A buffer whose contents stay out of `Debug` output, because headers and arguments can hold secrets.
#[derive(Default)]
pub(crate) struct OpaqueBuf(pub(crate) Vec<u8>);

impl OpaqueBuf {
    /// Frees a scratch buffer if unusually large contents have grown it.
    #[inline]
    pub(crate) fn trim(&mut self) {
        if self.0.capacity() > 8192 {
            self.0 = Vec::new();
        }
    }
}

impl fmt::Debug for OpaqueBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteCount(self.0.len()).fmt(f)
    }
}

/// Returns the position of `part` in `whole`, if it is a slice of it.
#[inline]
pub(crate) fn position(whole: &[u8], part: &[u8]) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
    start.checked_add(part.len()).filter(|&end| end <= whole.len()).map(|end| start..end)
}

/// Returns `part` as `Bytes`: shared with `whole` if it is a slice of it, and copied otherwise.
pub(crate) fn share(whole: &Bytes, part: &[u8]) -> Bytes {
    position(whole, part).map_or_else(|| Bytes::copy_from_slice(part), |span| whole.slice(span))
}
