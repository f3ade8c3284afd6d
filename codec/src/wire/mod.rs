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
