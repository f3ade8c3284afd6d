//! Reading and building field arrays.

use alloc::vec::Vec;
use core::{fmt, iter::FusedIterator};

use super::{Value, nested::Nested};
use crate::wire::read::{self, Depth, Locate};
use crate::wire::write::Buffer;
use crate::{DecodeError, EncodeError, Limits};

/// A field array: a sequence of [`Value`]s of any types, read on demand.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Array<'a>(&'a [u8]);

impl<'a> Array<'a> {
    /// Has no entries.
    pub const EMPTY: Self = Self(&[]);

    /// Views entries in wire form, without the length before them. Nothing is checked until they
    /// are read.
    #[inline]
    pub const fn from_bytes(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The entries in wire form, without the length before them.
    #[inline]
    pub const fn as_bytes(&self) -> &'a [u8] {
        self.0
    }

    /// Whether there are no entries.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Iterates over the entries in wire order. An entry that cannot be read yields an error and
    /// ends the iteration.
    #[inline]
    pub fn iter(&self) -> ArrayIter<'a> {
        ArrayIter { all: self.0, rest: self.0 }
    }

    /// Checks every entry, at every depth.
    pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
        Nested((*self).into(), Depth::new(limits.depth)).validate().relative_to(self.0)
    }
}

impl<'a> IntoIterator for Array<'a> {
    type Item = Result<Value<'a>, DecodeError>;
    type IntoIter = ArrayIter<'a>;

    #[inline]
    fn into_iter(self) -> ArrayIter<'a> {
        self.iter()
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Nested((*self).into(), Depth::DEFAULT).fmt(f)
    }
}

/// The values of an [`Array`].
#[derive(Clone)]
pub struct ArrayIter<'a> {
    all: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Iterator for ArrayIter<'a> {
    type Item = Result<Value<'a>, DecodeError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        if let Some((rest, item)) = Value::common(self.rest) {
            self.rest = rest;
            return Some(Ok(item));
        }
        let (rest, item) = read::out_of_line(self.all, self.rest, Value::parse);
        self.rest = rest;
        Some(item)
    }
}

impl FusedIterator for ArrayIter<'_> {}

impl fmt::Debug for ArrayIter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Array(self.rest).fmt(f)
    }
}

/// An owned [`Array`], and the way to build one.
///
/// ```
/// use harewire_codec::amqp::{ArrayBuf, TableBuf};
///
/// let copies = ArrayBuf::new().with("audit")?.with("billing")?;
/// let headers = TableBuf::new().with("CC", &copies)?;
/// assert_eq!(headers.view().get("CC")?.and_then(|cc| cc.as_array()), Some(copies.view()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ArrayBuf(pub(in crate::amqp) Vec<u8>);

impl ArrayBuf {
    /// Starts with no entries.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Lends the entries for reading or sending.
    #[inline]
    pub fn view(&self) -> Array<'_> {
        Array(&self.0)
    }

    /// Removes every entry and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Appends a value.
    #[inline]
    pub fn push<'v>(&mut self, value: impl Into<Value<'v>>) -> Result<(), EncodeError> {
        let value = value.into();
        value.write(&mut self.0.grow(value.size()?));
        Ok(())
    }

    /// Like [`push`](Self::push), for chaining.
    #[inline]
    pub fn with<'v>(mut self, value: impl Into<Value<'v>>) -> Result<Self, EncodeError> {
        self.push(value)?;
        Ok(self)
    }
}

impl From<Array<'_>> for ArrayBuf {
    fn from(view: Array<'_>) -> Self {
        Self(view.0.into())
    }
}

lending!(ArrayBuf => Array);

impl fmt::Debug for ArrayBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
