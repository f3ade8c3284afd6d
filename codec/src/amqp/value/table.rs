//! Reading and building field tables.

use alloc::vec::Vec;
use core::{fmt, iter::FusedIterator};

use bstr::BStr;

use super::{Value, nested::Nested};
use crate::wire::format::{Format, Plain};
use crate::wire::read::{self, Depth, Locate, Parsed, Step};
use crate::wire::write::{Buffer, Writer, fit};
use crate::{DecodeError, EncodeError, EncodeErrorKind, Limits};

pub(in crate::amqp) const KEY: &str = "a table key";

/// A field table: a sequence of keys and [`Value`]s, read on demand.
///
/// The order and any repeated keys are preserved, and forwarding a table copies its bytes. `==`
/// compares bytes.
///
/// ```
/// use harewire_codec::amqp::{Table, Value};
///
/// let table = Table::from_bytes(b"\x07attemptI\0\0\0\x03");
/// assert_eq!(table.get("attempt")?, Some(Value::I32(3)));
/// for entry in table {
///     let (key, value) = entry?;
///     println!("{key} = {value:?}");
/// }
/// # Ok::<(), harewire_codec::DecodeError>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Table<'a>(&'a [u8]);

impl<'a> Table<'a> {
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
    pub fn iter(&self) -> TableIter<'a> {
        TableIter { all: self.0, rest: self.0 }
    }

    /// Checks every entry, at every depth.
    pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
        Nested((*self).into(), Depth::new(limits.depth)).validate().relative_to(self.0)
    }

    /// The first value under `key`, which is also the one that brokers keep.
    ///
    /// Earlier entries are skipped without being decoded, and later entries are not read.
    #[inline(always)]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value<'a>>, DecodeError> {
        let (this, key) = (*self, key.as_ref());
        let Some(tagged) = attempt!(this.0, this.find(key))? else { return Ok(None) };
        if let Some((_, value)) = Value::common(tagged) {
            return Ok(Some(value));
        }
        Ok(Some(read::out_of_line(self.0, tagged, Value::parse).1?))
    }

    /// The input from the first value under `wanted` on.
    #[inline(always)]
    fn find(&self, wanted: &[u8]) -> Step<Option<&'a [u8]>> {
        let mut rest = self.0;
        while !rest.is_empty() {
            let (value, key) = read::bytes8(rest, KEY)?;
            if read::same(wanted, key) {
                return Ok(Some(value));
            }
            rest = Value::skip(value)?.0;
        }
        Ok(None)
    }
}

impl<'a> IntoIterator for Table<'a> {
    type Item = Result<(&'a BStr, Value<'a>), DecodeError>;
    type IntoIter = TableIter<'a>;

    #[inline]
    fn into_iter(self) -> TableIter<'a> {
        self.iter()
    }
}

impl fmt::Debug for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Nested((*self).into(), Depth::DEFAULT).fmt(f)
    }
}

/// The entries of a [`Table`].
#[derive(Clone)]
pub struct TableIter<'a> {
    all: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Iterator for TableIter<'a> {
    type Item = Result<(&'a BStr, Value<'a>), DecodeError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        if let Some((rest, item)) = common_entry(self.rest) {
            self.rest = rest;
            return Some(Ok(item));
        }
        let (rest, item) = read::out_of_line(self.all, self.rest, parse_entry);
        self.rest = rest;
        Some(item)
    }
}

impl FusedIterator for TableIter<'_> {}

impl fmt::Debug for TableIter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Table(self.rest).fmt(f)
    }
}

/// An owned [`Table`], and the way to build one.
///
/// ```
/// use harewire_codec::amqp::{TableBuf, Value};
///
/// let headers = TableBuf::new().with("tenant", "acme")?.with("attempt", 3)?;
/// assert_eq!(headers.view().get("attempt")?, Some(Value::I32(3)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct TableBuf(pub(crate) Vec<u8>);

impl TableBuf {
    /// Starts with no entries.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Lends the entries for reading or sending.
    #[inline]
    pub fn view(&self) -> Table<'_> {
        Table(&self.0)
    }

    /// Removes every entry and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Collects keys and values, in order. Fails if a key is over 255 bytes.
    ///
    /// ```
    /// use std::collections::BTreeMap;
    /// use harewire_codec::amqp::{TableBuf, Value};
    ///
    /// let labels = BTreeMap::from([("region".to_string(), "eu".to_string())]);
    /// assert_eq!(TableBuf::from_pairs(&labels)?.view().get("region")?, Some("eu".into()));
    ///
    /// let mixed = TableBuf::from_pairs([("tenant", Value::from("acme")), ("attempt", 3.into())])?;
    /// assert_eq!(mixed.view().iter().count(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_pairs<'v>(
        pairs: impl IntoIterator<Item = (impl AsRef<[u8]>, impl Into<Value<'v>>)>,
    ) -> Result<Self, EncodeError> {
        pairs.into_iter().try_fold(Self::new(), |table, (key, value)| table.with(key, value))
    }

    /// Appends an entry, even if the key is there already. Fails if the key is over 255 bytes.
    #[inline(always)]
    pub fn push<'v>(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl Into<Value<'v>>,
    ) -> Result<(), EncodeError> {
        let (key, value) = (key.as_ref(), value.into());
        let mut out = self.0.grow(1 + fit(key.len(), u8::MAX.into(), KEY)? + value.size()?);
        out.bytes8(key);
        value.write(&mut out);
        Ok(())
    }

    /// Like [`push`](Self::push), for chaining.
    #[inline]
    pub fn with<'v>(
        mut self,
        key: impl AsRef<[u8]>,
        value: impl Into<Value<'v>>,
    ) -> Result<Self, EncodeError> {
        self.push(key, value)?;
        Ok(self)
    }

    /// Sets `key` to this value, in the position of its first entry or else at the end. Later
    /// entries under `key` are removed, and all others stay byte for byte the same.
    ///
    /// Fails, and changes nothing, if the key is over 255 bytes or the table cannot be read.
    ///
    /// ```
    /// use harewire_codec::amqp::{Properties, PropertiesBuf, PropertyFields, TableBuf};
    ///
    /// # let received = Properties::EMPTY;
    /// let fields = received.fields()?;
    /// let mut headers = TableBuf::from(fields.headers.unwrap_or_default());
    /// headers.set("tenant", "acme")?;
    /// let rewritten = PropertiesBuf::new(&PropertyFields { headers: Some(headers.view()), ..fields })?;
    /// assert_eq!(rewritten.view().headers()?, Some(headers.view()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set<'v>(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl Into<Value<'v>>,
    ) -> Result<(), EncodeError> {
        let entry = Self::new().with(&key, value)?;
        let unreadable = |_| EncodeError::new(EncodeErrorKind::Unreadable, "a table");
        let at = self.take_out(key.as_ref()).map_err(unreadable)?;
        self.0.splice(at..at, entry.0);
        Ok(())
    }

    /// Removes every entry under `key`, and leaves the others byte for byte as they were.
    ///
    /// Fails, and changes nothing, if the table was copied from one that cannot be read.
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> Result<(), DecodeError> {
        self.take_out(key.as_ref()).map(drop)
    }

    /// Removes every entry under `key`, and returns the place of the first, or else the end.
    fn take_out(&mut self, key: &[u8]) -> Result<usize, DecodeError> {
        self.view().iter().try_for_each(|entry| entry.map(drop))?;
        let (mut at, mut kept, mut first) = (0, 0, None);
        while let Ok((rest, (found, _))) = parse_entry(&self.0[at..]) {
            let end = self.0.len() - rest.len();
            if found == key {
                first.get_or_insert(kept);
            } else {
                self.0.copy_within(at..end, kept);
                kept += end - at;
            }
            at = end;
        }
        self.0.truncate(kept);
        Ok(first.unwrap_or(kept))
    }
}

impl From<Table<'_>> for TableBuf {
    fn from(view: Table<'_>) -> Self {
        Self(view.0.into())
    }
}

lending!(TableBuf => Table);

impl fmt::Debug for TableBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

#[inline(always)]
fn common_entry(input: &[u8]) -> Option<(&[u8], (&BStr, Value<'_>))> {
    let (input, key) = read::bytes8(input, KEY).ok()?;
    let (input, value) = Value::common(input)?;
    Some((input, (BStr::new(key), value)))
}

#[inline(always)]
fn parse_entry(input: &[u8]) -> Parsed<'_, (&BStr, Value<'_>)> {
    let (input, key) = read::bytes8(input, KEY)?;
    let (input, value) = Value::parse(input)?;
    Ok((input, (BStr::new(key), value)))
}

impl<'a> Format<'a, Table<'a>> for Plain {
    #[inline]
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, Table<'a>> {
        read::map(read::bytes32(input, what), Table)
    }

    #[inline]
    fn size(table: &Table<'a>, what: &'static str) -> Result<usize, EncodeError> {
        Ok(4 + fit(table.0.len(), u32::MAX, what)?)
    }

    #[inline]
    fn write(table: &Table<'a>, out: &mut Writer<'_>) {
        out.bytes32(table.0);
    }

    fn validate(table: &Table<'a>, limits: &Limits) -> Result<(), DecodeError> {
        table.validate(limits)
    }
}
