//! What can go wrong with a value somewhere inside a table or map.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use core::fmt;

use crate::{BStr, DecodeError, EncodeError};

/// A value that cannot be read, converted or sent, with the path that leads to it.
///
/// ```
/// use harewire_codec::amqp::{ArrayBuf, TableBuf};
///
/// let readings = ArrayBuf::new().with(1.5)?.with(f64::NAN)?;
/// let error = TableBuf::new().with("readings", &readings)?.view().check_for_broker().unwrap_err();
/// assert_eq!(error.path(), "readings[1]");
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct ValueError(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    /// Every step with its punctuation, so a key at the start has a dot too.
    path: String,
    reason: String,
}

impl ValueError {
    #[cold]
    pub(crate) fn new(reason: impl fmt::Display) -> Self {
        Self(Box::new(Details { path: String::new(), reason: reason.to_string() }))
    }

    pub(crate) fn unless_finite(number: f64) -> Result<(), Self> {
        if number.is_finite() {
            return Ok(());
        }
        Err(Self::new(format_args!("RabbitMQ cannot take {number} in a header")))
    }

    /// The keys and positions from the outermost table or map to the value, such as
    /// `x-death[0].count`. It is empty if the fault is in the outermost one itself.
    ///
    /// It is for people: keys are escaped, and one of over 64 bytes is cut short.
    pub fn path(&self) -> &str {
        self.0.path.strip_prefix('.').unwrap_or(&self.0.path)
    }

    /// Notes that the value lies under `key`, as the walk returns from it.
    #[cold]
    pub(crate) fn under(mut self, key: &[u8]) -> Self {
        const SHOWN: usize = 64;
        let start = BStr::new(&key[..key.len().min(SHOWN)]).to_string();
        let more = if key.len() > SHOWN { "…" } else { "" };
        self.0.path.insert_str(0, &format!(".{}{more}", start.escape_debug()));
        self
    }

    /// Notes that the value lies at `index`, as the walk returns from it.
    #[cold]
    pub(crate) fn at(mut self, index: usize) -> Self {
        self.0.path.insert_str(0, &format!("[{index}]"));
        self
    }
}

impl fmt::Display for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.path.is_empty() {
            write!(f, "at `{}`: ", self.path())?;
        }
        f.write_str(&self.0.reason)
    }
}

impl fmt::Debug for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ValueError")
            .field("path", &self.path())
            .field("reason", &self.0.reason)
            .finish()
    }
}

impl core::error::Error for ValueError {}

impl From<DecodeError> for ValueError {
    fn from(error: DecodeError) -> Self {
        Self::new(error)
    }
}

impl From<EncodeError> for ValueError {
    fn from(error: EncodeError) -> Self {
        Self::new(error)
    }
}
