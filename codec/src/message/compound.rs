//! Walking and building lists and maps.

use alloc::vec::Vec;
use core::iter::FusedIterator;

use super::read as parse;
use super::{List, Map, Value, code};
use crate::wire::read::{self, Locate, Parsed, Step, fail};
use crate::wire::write::{Buffer, fit};
use crate::{DecodeError, DecodeErrorKind as Kind, EncodeError};

impl<'a> List<'a> {
    /// Returns the number of values that the list declares. Do not use it to size an allocation.
    #[inline]
    pub fn len(&self) -> usize {
        self.count as usize
    }

    /// Whether it declares no values.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Iterates over the values. A value that cannot be read, or a wrong count, yields an error and
    /// ends the iteration.
    #[inline]
    pub fn iter(&self) -> ListIter<'a> {
        ListIter { all: self.items, left: *self }
    }
}

impl<'a> IntoIterator for List<'a> {
    type Item = Result<Value<'a>, DecodeError>;
    type IntoIter = ListIter<'a>;

    fn into_iter(self) -> ListIter<'a> {
        self.iter()
    }
}

/// The values of a [`List`].
#[derive(Clone)]
pub struct ListIter<'a> {
    all: &'a [u8],
    left: List<'a>,
}

impl<'a> ListIter<'a> {
    /// Reads the next of the counted items, and ends the walk at an error.
    #[inline(always)]
    pub(super) fn advance<T>(
        &mut self,
        values: u32,
        parse: impl FnOnce(&'a [u8]) -> Parsed<'a, T>,
    ) -> Option<Result<T, DecodeError>> {
        let List { count, items } = core::mem::take(&mut self.left);
        let parsed = match (count, items) {
            (0, []) => return None,
            (0, _) => fail(Kind::TrailingBytes, "a list, map or array", items),
            _ => parse(items),
        };
        Some(parsed.relative_to(self.all).map(|(items, item)| {
            self.left = List { count: count - values, items };
            item
        }))
    }
}

impl<'a> Iterator for ListIter<'a> {
    type Item = Result<Value<'a>, DecodeError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.advance(1, parse::value)
    }
}

impl FusedIterator for ListIter<'_> {}

impl core::fmt::Debug for ListIter<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("ListIter").field("left", &self.left.count).finish_non_exhaustive()
    }
}

/// An owned [`List`], which is also its builder.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ListBuf {
    count: u32,
    items: Vec<u8>,
}

impl ListBuf {
    /// Creates an empty list.
    pub const fn new() -> Self {
        Self { count: 0, items: Vec::new() }
    }

    /// Appends a value.
    #[inline]
    pub fn push<'v>(&mut self, value: impl Into<Value<'v>>) -> Result<(), EncodeError> {
        self.extend([value.into()])
    }

    /// Like [`push`](Self::push), for chaining.
    pub fn with<'v>(mut self, value: impl Into<Value<'v>>) -> Result<Self, EncodeError> {
        self.push(value)?;
        Ok(self)
    }

    /// Returns a view for reading or sending.
    #[inline]
    pub fn view(&self) -> List<'_> {
        List::new(self.count, &self.items)
    }

    /// Removes every value and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.count = 0;
        self.items.clear();
    }

    /// Appends all of `values` or none.
    #[inline]
    fn extend<const N: usize>(&mut self, values: [Value<'_>; N]) -> Result<(), EncodeError> {
        let len = values.iter().try_fold(0, |len, value| Ok(len + value.encoded_len()?))?;
        self.count =
            fit((self.count as usize).saturating_add(N), u32::MAX, "a list's count")? as u32;
        let mut out = self.items.grow(len);
        values.iter().for_each(|value| value.write(&mut out));
        Ok(())
    }
}

impl From<List<'_>> for ListBuf {
    fn from(list: List<'_>) -> Self {
        Self { count: list.count, items: list.items.into() }
    }
}

impl<'a> Map<'a> {
    /// Returns the number of entries that the map declares. Do not use it to size an allocation.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len() / 2
    }

    /// Whether it declares no entries.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Iterates over the keys and values. An entry that cannot be read, or a wrong count, yields an
    /// error and ends the iteration.
    #[inline]
    pub fn iter(&self) -> MapIter<'a> {
        MapIter(self.0.iter())
    }

    /// Returns the first value whose key is the string or symbol `key`.
    ///
    /// Earlier entries are skipped without being decoded, and later entries are not read.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value<'a>>, DecodeError> {
        let (this, key) = (*self, key.as_ref());
        let Some(coded) = attempt!(this.0.items, this.find(key))? else { return Ok(None) };
        // Most values are short strings. The other types are not worth inlining at every lookup.
        if let [code::STRING_8, len, rest @ ..] = coded
            && let Some(text) = rest.get(..usize::from(*len))
        {
            return Ok(Some(Value::String(text.into())));
        }
        Ok(Some(self.read_value(coded)?))
    }

    #[inline(never)]
    fn read_value(self, coded: &'a [u8]) -> Result<Value<'a>, DecodeError> {
        Ok(parse::value(coded).relative_to(self.0.items)?.1)
    }

    /// The input from the first value under `wanted` on.
    #[inline]
    fn find(&self, wanted: &[u8]) -> Step<Option<&'a [u8]>> {
        const KEY: &str = "a map key";
        let mut rest = self.0.items;
        for _ in 0..self.len() {
            let (value, key) = match rest {
                [code::STRING_8 | code::SYMBOL_8, sized @ ..] => {
                    read::map(read::bytes8(sized, KEY), Some)?
                }
                [code::STRING | code::SYMBOL, sized @ ..] => {
                    read::map(read::bytes32(sized, KEY), Some)?
                }
                _ => (parse::skip(rest)?.0, None),
            };
            if key.is_some_and(|key| read::same(wanted, key)) {
                return Ok(Some(value));
            }
            rest = parse::skip(value)?.0;
        }
        Ok(None)
    }
}

impl<'a> IntoIterator for Map<'a> {
    type Item = Result<(Value<'a>, Value<'a>), DecodeError>;
    type IntoIter = MapIter<'a>;

    fn into_iter(self) -> MapIter<'a> {
        self.iter()
    }
}

/// The entries of a [`Map`].
#[derive(Clone, Debug)]
pub struct MapIter<'a>(ListIter<'a>);

impl<'a> Iterator for MapIter<'a> {
    type Item = Result<(Value<'a>, Value<'a>), DecodeError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.advance(2, |input| nom::Parser::parse(&mut (parse::value, parse::value), input))
    }
}

impl FusedIterator for MapIter<'_> {}

/// An owned [`Map`], which is also its builder.
///
/// For every broker to forward a message, its application properties must have string keys and
/// simple values, and its annotation keys must be [symbols](Value::symbol) that start with `x-`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct MapBuf(ListBuf);

impl MapBuf {
    /// Creates an empty map.
    pub const fn new() -> Self {
        Self(ListBuf::new())
    }

    /// Collects keys and values, in order.
    ///
    /// ```
    /// let map = harewire_codec::message::MapBuf::from_pairs([("tenant", "acme"), ("region", "eu")])?;
    /// assert_eq!(map.view().get("region")?, Some("eu".into()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_pairs<'v>(
        pairs: impl IntoIterator<Item = (impl Into<Value<'v>>, impl Into<Value<'v>>)>,
    ) -> Result<Self, EncodeError> {
        pairs.into_iter().try_fold(Self::new(), |map, (key, value)| map.with(key, value))
    }

    /// Appends an entry. The standard forbids repeated keys, but this is not checked.
    #[inline]
    pub fn push<'v>(
        &mut self,
        key: impl Into<Value<'v>>,
        value: impl Into<Value<'v>>,
    ) -> Result<(), EncodeError> {
        self.0.extend([key.into(), value.into()])
    }

    /// Like [`push`](Self::push), for chaining.
    pub fn with<'v>(
        mut self,
        key: impl Into<Value<'v>>,
        value: impl Into<Value<'v>>,
    ) -> Result<Self, EncodeError> {
        self.push(key, value)?;
        Ok(self)
    }

    /// Returns a view for reading or sending.
    #[inline]
    pub fn view(&self) -> Map<'_> {
        Map(self.0.view())
    }

    /// Removes every entry and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl From<Map<'_>> for MapBuf {
    fn from(map: Map<'_>) -> Self {
        Self(map.0.into())
    }
}

lending!(ListBuf => List, MapBuf => Map);
