//! The errors that both protocols share.

use alloc::string::{String, ToString};
use alloc::{boxed::Box, format};
use core::fmt;

use bstr::BStr;

/// An error for input that the protocol does not allow.
///
/// It names the field that was being read and the offset of the error. Creating one does not allocate.
#[derive(Clone, Copy, thiserror::Error)]
#[error("cannot read {what} at byte {offset}: {kind}")]
pub struct DecodeError {
    kind: DecodeErrorKind,
    what: &'static str,
    offset: usize,
    /// Where the fault lies in memory. Views do not know their place in a frame, and this lets
    /// whoever holds the enclosing buffer work it out at no cost to the successful path.
    address: usize,
}

impl DecodeError {
    #[inline]
    pub(crate) fn new(kind: DecodeErrorKind, what: &'static str, at: &[u8]) -> Self {
        crate::hint::cold();
        Self { kind, what, offset: 0, address: at.as_ptr().addr() }
    }

    /// Returns the cause.
    pub fn kind(&self) -> DecodeErrorKind {
        self.kind
    }

    /// The field or structure that was being read, such as `queue.declare queue`.
    pub fn what(&self) -> &'static str {
        self.what
    }

    /// Returns the position of the error, counted from the start of the input or view that was being read.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Counts [`offset`](Self::offset) from the start of `buffer` instead.
    ///
    /// Use it to place the error of a table or chunk within the bytes that its frame was decoded
    /// from. The error is unchanged if its position is outside `buffer`.
    #[inline]
    #[must_use]
    pub fn relative_to(mut self, buffer: &[u8]) -> Self {
        let offset = self.address.wrapping_sub(buffer.as_ptr().addr());
        if offset <= buffer.len() {
            self.offset = offset;
        }
        self
    }

    /// Moves the fault to `at`, for one that was found in a decompressed copy.
    pub(crate) fn moved_to(self, at: &[u8]) -> Self {
        Self::new(self.kind, self.what, at)
    }
}

impl fmt::Debug for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DecodeError")
            .field("kind", &self.kind)
            .field("what", &self.what)
            .field("offset", &self.offset)
            .finish()
    }
}

impl PartialEq for DecodeError {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.what, self.offset) == (other.kind, other.what, other.offset)
    }
}

impl Eq for DecodeError {}

/// The cause of a [`DecodeError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeErrorKind {
    /// The enclosing frame or container ends before the value does.
    #[error("it is cut short")]
    Truncated,
    /// Bytes are left after the last field.
    #[error("there are bytes after its end")]
    TrailingBytes,
    /// A type, tag or marker has a value that is not allowed in its place.
    #[error("unexpected value {0:#04x}")]
    Unexpected(u32),
    /// A value is well formed but of a type that is not allowed in its place.
    #[error("it has the wrong type")]
    WrongType,
    /// A count or length disagrees with what is there.
    #[error("{declared} declared but {actual} found")]
    Mismatch {
        /// The size or count that the peer declared.
        declared: u64,
        /// The actual size or count.
        actual: u64,
    },
    /// A size, count or depth is above one of the [`Limits`](crate::Limits).
    #[error("{actual} is above the limit of {limit}")]
    LimitExceeded {
        /// The limit in force.
        limit: u64,
        /// The size, count or depth in the input.
        actual: u64,
    },
    /// A chunk's data does not match its CRC.
    #[error("the CRC is {actual:#010x} but the header says {declared:#010x}")]
    ChecksumMismatch {
        /// The CRC in the header.
        declared: u32,
        /// The CRC of the data.
        actual: u32,
    },
    /// A batch uses a compression id that no known client writes.
    #[error("unknown compression {0}")]
    UnknownCompression(u8),
    /// A batch uses a compression whose Cargo feature is off.
    #[error("the `{0}` feature of harewire-codec is not enabled")]
    FeatureDisabled(&'static str),
    /// A batch's bytes are not valid in the compression that it names.
    #[error("the compressed data is corrupt")]
    Corrupt,
}

impl DecodeErrorKind {
    #[inline]
    pub(crate) fn limit(limit: usize, actual: usize) -> Self {
        Self::LimitExceeded { limit: limit as u64, actual: actual as u64 }
    }

    /// A frame's size field plus its envelope can exceed `usize` on a 32-bit target.
    #[inline]
    pub(crate) fn frame_limit(limit: usize, size: u32, envelope: usize) -> Self {
        Self::LimitExceeded { limit: limit as u64, actual: u64::from(size) + envelope as u64 }
    }

    #[inline]
    pub(crate) fn mismatch(declared: usize, actual: usize) -> Self {
        Self::Mismatch { declared: declared as u64, actual: actual as u64 }
    }
}

/// A value that cannot be encoded. The output buffer is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot write {what}: {kind}")]
pub struct EncodeError {
    kind: EncodeErrorKind,
    what: &'static str,
}

impl EncodeError {
    #[inline]
    pub(crate) fn new(kind: EncodeErrorKind, what: &'static str) -> Self {
        crate::hint::cold();
        Self { kind, what }
    }

    /// Returns the cause.
    pub fn kind(&self) -> EncodeErrorKind {
        self.kind
    }

    /// The field or structure that was being written, such as `queue.declare queue`.
    pub fn what(&self) -> &'static str {
        self.what
    }
}

/// The cause of an [`EncodeError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeErrorKind {
    /// A length or count does not fit its field on the wire.
    #[error("its size of {actual} is above the limit of {limit}")]
    TooLong {
        /// The most that the field can hold.
        limit: u64,
        /// The length or count.
        actual: u64,
    },
    /// A frame that cannot be split is larger than the agreed maximum.
    #[error("its frame of {actual} bytes is above the frame maximum of {frame_max}")]
    FrameTooLarge {
        /// The agreed maximum.
        frame_max: u32,
        /// The size of the frame, counted as the protocol counts it.
        actual: u64,
    },
    /// A value is of a type that is not allowed in its place.
    #[error("it has the wrong type")]
    WrongType,
    /// The container cannot be edited, because it was copied from a malformed one.
    #[error("what it holds cannot be read")]
    Unreadable,
    /// The compression id is not one that this crate can write.
    #[error("unknown compression {0}")]
    UnknownCompression(u8),
    /// The compression's Cargo feature is off.
    #[error("the `{0}` feature of harewire-codec is not enabled")]
    FeatureDisabled(&'static str),
    /// The compression library reported a failure.
    #[error("compression failed")]
    CompressionFailed,
}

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
    /// `x-death[0].count`. It is empty if the error is in the outermost container itself.
    ///
    /// The path is for display only. Keys are escaped, and truncated to 64 bytes.
    pub fn path(&self) -> &str {
        self.0.path.strip_prefix('.').unwrap_or(&self.0.path)
    }

    /// Prepends `key` to the path.
    #[cold]
    pub(crate) fn under(mut self, key: &[u8]) -> Self {
        const SHOWN: usize = 64;
        let start = BStr::new(&key[..key.len().min(SHOWN)]).to_string();
        let more = if key.len() > SHOWN { "…" } else { "" };
        self.0.path.insert_str(0, &format!(".{}{more}", start.escape_debug()));
        self
    }

    /// Prepends `index` to the path.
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

/// A publishing id, or over AMQP 0-9-1 the number of a publish, that cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PublishingIdError {
    /// The id is not above the one before it. A Stream broker would confirm it and discard it.
    #[error("publishing id {id} is not above the previous one, {last}")]
    NotRising {
        /// The id that was refused.
        id: u64,
        /// The id before it.
        last: u64,
    },
    /// The highest possible id has been used.
    #[error("the publishing ids are used up")]
    Exhausted,
}

impl PublishingIdError {
    /// Makes `id` the `last`, if it is above it.
    #[inline]
    pub(crate) fn rise(last: &mut Option<u64>, id: u64) -> Result<(), Self> {
        if let Some(last) = last.filter(|&last| id <= last) {
            return Err(Self::NotRising { id, last });
        }
        *last = Some(id);
        Ok(())
    }
}

/// The error of the `tokio_util` codecs. It needs the `tokio-util` feature.
#[cfg(feature = "tokio-util")]
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CodecError {
    /// The transport failed, or ended inside a frame.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The peer sent a broken frame. The offset counts from the start of that frame.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// A frame could not be written. The connection is still usable.
    #[error(transparent)]
    Encode(#[from] EncodeError),
}

/// Why a connection refused to send something. Nothing was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The login is not finished.
    #[error("the connection is not open yet")]
    NotOpen,
    /// The connection is closing or has ended.
    #[error("the connection is closed")]
    Closed,
    /// The channel was never opened, is closing or has ended.
    #[error("channel {0} is not open")]
    ChannelNotOpen(u16),
    /// The broker has stopped publishing on the channel with `channel.flow`. Try again when it has
    /// sent another.
    #[error("the broker has paused publishing on channel {0}")]
    ChannelPaused(u16),
    /// The properties or arguments hold something that RabbitMQ cannot read, such as a NaN. It would
    /// close the connection over it.
    #[error("{what} was not sent: {source}")]
    #[non_exhaustive]
    BadValue {
        /// The method.
        what: &'static str,
        /// Which value it is, and what is wrong with it.
        source: ValueError,
    },
    /// Every channel number, publisher id or subscription id is in use.
    #[error("all {count} {what} are open")]
    #[non_exhaustive]
    Exhausted {
        /// The kind of id that has run out.
        what: &'static str,
        /// How many there are.
        count: u32,
    },
    /// The broker is too old for this, and would close the connection if it were sent.
    #[error("this broker's version does not support {0}")]
    Unsupported(&'static str),
    /// The protocol does not allow the operation in this state or on this channel.
    #[error("{what} {why}")]
    #[non_exhaustive]
    Misuse {
        /// The method, command or operation.
        what: &'static str,
        /// What is wrong with it.
        why: &'static str,
    },
    /// A value is too long.
    #[error(transparent)]
    Encode(#[from] EncodeError),
}
