//! Bytes that must stay out of logs.

use core::fmt;

/// A password, token or SASL response inside a frame. `Debug` does not show it.
///
/// `Serialize` does show it, because a recording must be exact. Call `redacted` on the frame first
/// to hide it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Secret<'a>(&'a [u8]);

impl<'a> Secret<'a> {
    pub(crate) const REDACTED: Self = Self(b"<redacted>");

    /// Replaces non-empty bytes with the placeholder.
    pub(crate) fn redact(bytes: &mut &[u8]) {
        if !bytes.is_empty() {
            *bytes = Secret::REDACTED.0;
        }
    }

    /// Marks `bytes` as secret.
    pub const fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Returns the secret bytes.
    pub const fn expose(&self) -> &'a [u8] {
        self.0
    }
}

impl<'a> From<&'a str> for Secret<'a> {
    fn from(text: &'a str) -> Self {
        Self(text.as_bytes())
    }
}

impl<'a> From<&'a [u8]> for Secret<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }
}

impl fmt::Debug for Secret<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<redacted>")
    }
}
