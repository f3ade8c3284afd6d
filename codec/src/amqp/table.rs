//! Walking and building field tables and arrays.

use alloc::vec::Vec;
use core::{fmt, iter::FusedIterator};

use bstr::BStr;

use super::{Array, Table, Value};
use crate::wire::format::{Format, Plain};
use crate::wire::read::{self, Depth, Locate, Parsed, Step, apart};
use crate::wire::write::{Buffer, Writer, fit};
use crate::{DecodeError, EncodeError, EncodeErrorKind, Limits};

pub(super) const KEY: &str = "a table key";

/// Derives what a table and an array have in common: the walk over it and its owned twin.
macro_rules! container {
    (
        $view:ident,
        $(#[$buf_meta:meta])* $buf:ident,
        $(#[$iter_meta:meta])* $iter:ident: $item:ty = $common:path, $parse:path
    ) => {
        impl<'a> $view<'a> {
            /// The entries in wire order. An entry that cannot be read is the last item.
            #[inline]
            pub fn iter(&self) -> $iter<'a> {
                $iter { all: self.0, rest: self.0 }
            }

            /// Checks every entry, at every depth.
            pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
                validate((*self).into(), Depth::new(limits.depth)).within(self.0)
            }
        }

        impl<'a> IntoIterator for $view<'a> {
            type Item = Result<$item, DecodeError>;
            type IntoIter = $iter<'a>;

            #[inline]
            fn into_iter(self) -> $iter<'a> {
                self.iter()
            }
        }

        impl fmt::Debug for $view<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Nested((*self).into(), Depth::DEFAULT).fmt(f)
            }
        }

        $(#[$iter_meta])*
        #[derive(Clone)]
        pub struct $iter<'a> {
            all: &'a [u8],
            rest: &'a [u8],
        }

        impl<'a> Iterator for $iter<'a> {
            type Item = Result<$item, DecodeError>;

            #[inline(always)]
            fn next(&mut self) -> Option<Self::Item> {
                if self.rest.is_empty() {
                    return None;
                }
                if let Some((rest, item)) = $common(self.rest) {
                    self.rest = rest;
                    return Some(Ok(item));
                }
                let (rest, item) = read_any(self.all, self.rest, $parse);
                self.rest = rest;
                Some(item)
            }
        }

        impl FusedIterator for $iter<'_> {}

        impl fmt::Debug for $iter<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                $view(self.rest).fmt(f)
            }
        }

        $(#[$buf_meta])*
        #[derive(Clone, Default, PartialEq, Eq, Hash)]
        pub struct $buf(pub(super) Vec<u8>);

        impl $buf {
            /// Starts with no entries.
            pub const fn new() -> Self {
                Self(Vec::new())
            }

            /// Lends the entries for reading or sending.
            #[inline]
            pub fn view(&self) -> $view<'_> {
                $view(&self.0)
            }

            /// Removes every entry and keeps the memory.
            #[inline]
            pub fn clear(&mut self) {
                self.0.clear();
            }
        }

        impl From<$view<'_>> for $buf {
            fn from(view: $view<'_>) -> Self {
                Self(view.0.into())
            }
        }

        lending!($buf => $view);

        impl fmt::Debug for $buf {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.view().fmt(f)
            }
        }
    };
}

container! {
    Table,
    /// An owned [`Table`], and the way to build one.
    ///
    /// ```
    /// use harewire_codec::amqp::{TableBuf, Value};
    ///
    /// let headers = TableBuf::new().with("tenant", "acme")?.with("attempt", 3)?;
    /// assert_eq!(headers.view().get("attempt")?, Some(Value::I32(3)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    TableBuf,
    /// The entries of a [`Table`].
    TableIter: (&'a BStr, Value<'a>) = common_entry, parse_entry
}

container! {
    Array,
    /// An owned [`Array`], and the way to build one.
    ArrayBuf,
    /// The values of an [`Array`].
    ArrayIter: Value<'a> = Value::common, Value::parse
}

/// Reads an item of any type out of line, and gives what is left: nothing after an error.
#[inline(never)]
fn read_any<'a, T>(
    all: &[u8],
    input: &'a [u8],
    parse: impl FnOnce(&'a [u8]) -> Parsed<'a, T>,
) -> (&'a [u8], Result<T, DecodeError>) {
    match parse(input).within(all) {
        Ok((rest, item)) => (rest, Ok(item)),
        Err(error) => (&[], Err(error)),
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

impl<'a> Table<'a> {
    /// The first value under `key`, which is also the one that brokers keep.
    ///
    /// Entries before it are stepped over and entries after it are not looked at.
    #[inline(always)]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value<'a>>, DecodeError> {
        let (this, key) = (*self, key.as_ref());
        let Some(tagged) = attempt!(this.0, this.find(key))? else { return Ok(None) };
        if let Some((_, value)) = Value::common(tagged) {
            return Ok(Some(value));
        }
        Ok(Some(read_any(self.0, tagged, Value::parse).1?))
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

impl TableBuf {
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

    /// Gives `key` this value: in the place of its first entry, or else at the end. Later entries
    /// under `key` are removed, and the others stay byte for byte as they were.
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

    /// Removes every entry under `key`, and gives the place of the first, or else the end.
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

impl ArrayBuf {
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

impl<'a> Format<'a, Table<'a>> for Plain {
    #[inline(always)]
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, Table<'a>> {
        read::map(read::bytes32(input, what), Table)
    }

    #[inline(always)]
    fn size(table: &Table<'a>, what: &'static str) -> Result<usize, EncodeError> {
        Ok(4 + fit(table.0.len(), u32::MAX, what)?)
    }

    #[inline(always)]
    fn write(table: &Table<'a>, out: &mut Writer<'_>) {
        out.bytes32(table.0);
    }

    fn validate(table: &Table<'a>, limits: &Limits) -> Result<(), DecodeError> {
        table.validate(limits)
    }
}

fn validate(container: Value<'_>, depth: Depth) -> Result<(), DecodeError> {
    let check = |value, depth| match value {
        Value::Table(_) | Value::Array(_) => validate(value, depth),
        _ => Ok(()),
    };
    match container {
        Value::Table(table) => {
            let depth = depth.enter(table.0)?;
            apart(table.iter()).try_for_each(|entry| check(entry?.1, depth))
        }
        Value::Array(array) => {
            let depth = depth.enter(array.0)?;
            apart(array.iter()).try_for_each(|value| check(value?, depth))
        }
        _ => Ok(()),
    }
}

/// A value at some depth of a walk that prints it.
pub(super) struct Nested<'a>(pub(super) Value<'a>, pub(super) Depth);

impl fmt::Debug for Nested<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0, self.1.enter(&[])) {
            (Value::Table(_) | Value::Array(_), Err(_)) => f.write_str(".."),
            (Value::Table(table), Ok(depth)) => {
                let mut map = f.debug_map();
                for entry in apart(table.iter()) {
                    match entry {
                        Ok((key, value)) => map.entry(&key, &Nested(value, depth)),
                        Err(error) => map.entry(&.., &error),
                    };
                }
                map.finish()
            }
            (Value::Array(array), Ok(depth)) => {
                let mut list = f.debug_list();
                for value in apart(array.iter()) {
                    match value {
                        Ok(value) => list.entry(&Nested(value, depth)),
                        Err(error) => list.entry(&error),
                    };
                }
                list.finish()
            }
            (value, _) => value.fmt(f),
        }
    }
}
