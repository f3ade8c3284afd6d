//! Counted lists and string maps, in wire form.

use alloc::vec::Vec;
use core::{fmt, iter::FusedIterator, marker::PhantomData};

use bstr::BStr;

use crate::EncodeError;
use crate::wire::Record;
use crate::wire::format::{Format, Len16, Plain};
use crate::wire::read::{self, Parsed};
use crate::wire::write::{Buffer, Writer, fit};

/// A list of strings.
pub type Strings<'a> = List<'a, &'a BStr>;
/// An owned list of strings.
pub type StringsBuf = ListBuf<&'static BStr>;
/// A map from strings to strings, in wire order.
pub type Map<'a> = List<'a, Pair<'a>>;
/// An owned map from strings to strings.
pub type MapBuf = ListBuf<Pair<'static>>;

/// A type that a [`List`] can hold. This trait is sealed.
#[expect(private_bounds, reason = "the supertrait seals it")]
pub trait Item<'a>: Record<'a> + Copy + fmt::Debug {
    /// The same type when it borrows for `'b`.
    type Borrowed<'b>: Item<'b>;
}

/// Derives [`Item`] for records.
macro_rules! items {
    ($($name:ident $(<$lt:lifetime>)?),*) => {$(
        impl<'a> $crate::stream::frame::list::Item<'a> for $name $(<$lt>)? {
            type Borrowed<'b> = with_lifetime!(['b] $name $(<$lt>)?);
        }
    )*};
}

pub(super) use items;

macro_rules! single_fields {
    ($($ty:ty as $format:ty),*) => {$(
        impl<'a> Record<'a> for $ty {
            const FIXED_SIZE: Option<usize> = <$format as Format<'a, $ty>>::FIXED_SIZE;

            #[inline]
            fn parse_fields(input: &'a [u8]) -> Parsed<'a, Self> {
                <$format as Format<'a, $ty>>::parse(input, "a list item")
            }

            #[inline]
            fn size_fields(&self) -> Result<usize, EncodeError> {
                <$format>::size(self, "a list item")
            }

            #[inline]
            fn write_fields(&self, out: &mut Writer<'_>) {
                <$format>::write(self, out);
            }
        }
    )*};
}

single_fields!(u16 as Plain, u64 as Plain, &'a BStr as Len16);
items!(u16, u64, Pair<'a>);

impl<'a> Item<'a> for &'a BStr {
    type Borrowed<'b> = &'b BStr;
}

record! {
    /// An entry of a [`Map`]. A tuple of two strings converts with `into`.
    Pair<'a> "a map's" {
        /// The key.
        pub key: &'a BStr as Len16,
        /// The value.
        pub value: &'a BStr as Len16,
    }
}

impl<'a, K, V> From<(&'a K, &'a V)> for Pair<'a>
where
    K: AsRef<[u8]> + ?Sized,
    V: AsRef<[u8]> + ?Sized,
{
    fn from((key, value): (&'a K, &'a V)) -> Self {
        Self { key: BStr::new(key), value: BStr::new(value) }
    }
}

/// A list whose items are read on demand. It was checked with its frame, so reading cannot fail.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct List<'a, T> {
    len: usize,
    bytes: &'a [u8],
    item: PhantomData<T>,
}

impl<'a, T: Item<'a>> List<'a, T> {
    /// Returns the number of items.
    #[inline]
    pub const fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no items.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns the items in wire order.
    #[inline]
    pub fn iter(&self) -> ListIter<'a, T> {
        ListIter(*self)
    }

    /// Finds the end of `len` items. Every item takes some bytes, so a false count fails before
    /// the input has been walked once.
    #[inline(always)]
    pub(super) fn parse_items(input: &'a [u8], len: usize, what: &'static str) -> Parsed<'a, Self> {
        let size = match T::FIXED_SIZE {
            Some(size) => size.saturating_mul(len),
            None => {
                let skip = |rest, _| T::parse_fields(rest).map(|item| item.0);
                input.len() - (0..len).try_fold(input, skip)?.len()
            }
        };
        read::map(read::take(input, size, what), |bytes| Self { len, bytes, item: PhantomData })
    }

    pub(super) fn item_bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

impl<'a> Map<'a> {
    /// Returns the last value under `key`, which is also the one that brokers keep.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&'a BStr> {
        self.iter().filter(|pair| pair.key == key.as_ref()).last().map(|pair| pair.value)
    }
}

impl<T> Default for List<'_, T> {
    fn default() -> Self {
        Self { len: 0, bytes: &[], item: PhantomData }
    }
}

impl<'a, T: Item<'a>> IntoIterator for List<'a, T> {
    type Item = T;
    type IntoIter = ListIter<'a, T>;

    #[inline]
    fn into_iter(self) -> ListIter<'a, T> {
        self.iter()
    }
}

impl<'a, T: Item<'a>> fmt::Debug for List<'a, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(*self).finish()
    }
}

impl<'a, T: Item<'a>> Format<'a, List<'a, T>> for Plain {
    #[inline(always)]
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, List<'a, T>> {
        let (input, len) = read::u32(input, what)?;
        List::parse_items(input, len as usize, what)
    }

    #[inline]
    fn size(list: &List<'a, T>, what: &'static str) -> Result<usize, EncodeError> {
        fit(list.len, u32::MAX, what)?;
        Ok(4 + list.bytes.len())
    }

    #[inline]
    fn write(list: &List<'a, T>, out: &mut Writer<'_>) {
        out.u32(list.len as u32);
        out.bytes(list.bytes);
    }
}

/// The items of a [`List`].
#[derive(Clone)]
pub struct ListIter<'a, T>(List<'a, T>);

impl<'a, T: Item<'a>> Iterator for ListIter<'a, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        if self.0.bytes.len() < T::FIXED_SIZE.unwrap_or(1) {
            return None;
        }
        let (rest, item) = T::parse_fields(self.0.bytes).ok()?;
        self.0.bytes = rest;
        self.0.len -= 1;
        Some(item)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len, Some(self.0.len))
    }
}

impl<'a, T: Item<'a>> ExactSizeIterator for ListIter<'a, T> {}
impl<'a, T: Item<'a>> FusedIterator for ListIter<'a, T> {}

impl<'a, T: Item<'a>> fmt::Debug for ListIter<'a, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An owned [`List`], which is also its builder. An item type that borrows is named with `'static`.
///
/// ```
/// use harewire_codec::stream::{ListBuf, MapBuf};
///
/// let arguments = MapBuf::new().with(("max-age", "7D"))?;
/// assert_eq!(arguments.view().get("max-age"), Some("7D".into()));
///
/// let ids = ListBuf::<u64>::from_items([1u64, 2, 3])?;
/// assert_eq!(ids.view().iter().sum::<u64>(), 6);
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ListBuf<T> {
    len: usize,
    bytes: Vec<u8>,
    item: PhantomData<T>,
}

impl<T: Item<'static>> ListBuf<T> {
    /// Creates an empty list.
    pub const fn new() -> Self {
        Self { len: 0, bytes: Vec::new(), item: PhantomData }
    }

    /// Collects `items`. Fails if a string is over 65,535 bytes.
    pub fn from_items<'b>(
        items: impl IntoIterator<Item: Into<T::Borrowed<'b>>>,
    ) -> Result<Self, EncodeError> {
        items.into_iter().try_fold(Self::new(), Self::with)
    }

    /// Appends an item. Fails if a string is over 65,535 bytes.
    #[inline]
    pub fn push<'b>(&mut self, item: impl Into<T::Borrowed<'b>>) -> Result<(), EncodeError> {
        let item = item.into();
        item.write_fields(&mut self.bytes.grow(item.size_fields()?));
        self.len += 1;
        Ok(())
    }

    /// Like [`push`](Self::push), for chaining.
    pub fn with<'b>(mut self, item: impl Into<T::Borrowed<'b>>) -> Result<Self, EncodeError> {
        self.push(item)?;
        Ok(self)
    }

    /// Returns a view for reading or sending.
    #[inline]
    pub fn view(&self) -> List<'_, T::Borrowed<'_>> {
        List { len: self.len, bytes: &self.bytes, item: PhantomData }
    }

    /// Removes every item and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
        self.bytes.clear();
    }
}

impl<T: Item<'static>> Default for ListBuf<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T: Item<'a>> From<List<'a, T>> for ListBuf<T::Borrowed<'static>> {
    fn from(list: List<'a, T>) -> Self {
        Self { len: list.len, bytes: list.bytes.into(), item: PhantomData }
    }
}

impl<'a, T: Item<'static>> From<&'a ListBuf<T>> for List<'a, T::Borrowed<'a>> {
    #[inline]
    fn from(list: &'a ListBuf<T>) -> Self {
        list.view()
    }
}

impl<T: Item<'static>> fmt::Debug for ListBuf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
