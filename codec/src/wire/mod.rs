//! Reader and writer primitives, and the macros that both protocols are built with.

#[macro_use]
mod code;
#[macro_use]
mod record;
#[cfg(feature = "tokio-util")]
#[macro_use]
pub(crate) mod tokio;

pub(crate) mod format;
pub(crate) mod framing;
#[cfg(feature = "serde")]
pub(crate) mod json;
pub(crate) mod payload;
pub(crate) mod read;
pub(crate) mod write;

use core::fmt;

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

pub(crate) use framing::share;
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
