//! Entries, which have the same form in a Publish frame and in a chunk.

use core::{fmt, iter::FusedIterator};

use bstr::BStr;

use super::batch::Batch;
use super::prefix::{BATCH_BIT, append_message, message_len, wrong_count};
use crate::wire::ByteCount;
use crate::wire::read::{self, Locate, Parsed};
use crate::{DecodeError, EncodeError, Output};

/// The filter length that stands for null.
pub(crate) const NULL_FILTER: u16 = u16::MAX;

/// One message, or a batch of them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Entry<'a> {
    /// One message.
    Simple(&'a [u8]),
    /// Several messages that were published under one id.
    Batch(Batch<'a>),
}

impl<'a> Entry<'a> {
    /// Returns the number of offsets that the entry takes.
    #[inline]
    pub fn num_records(&self) -> u16 {
        match self {
            Self::Simple(_) => 1,
            Self::Batch(batch) => batch.num_records,
        }
    }

    #[inline(always)]
    pub(super) fn parse(input: &'a [u8]) -> Parsed<'a, Self> {
        match input.first() {
            Some(first) if first & BATCH_BIT != 0 => read::map(Batch::parse(input), Self::Batch),
            _ => read::map(read::bytes32(input, "an entry"), Self::Simple),
        }
    }

    pub(crate) fn size(&self) -> Result<usize, EncodeError> {
        match self {
            Self::Simple(message) => Ok(4 + message_len(message)?),
            Self::Batch(batch) => batch.size(),
        }
    }

    pub(crate) fn append_to(&self, out: &mut impl Output) {
        match self {
            Self::Simple(message) => append_message(out, message, message.len()),
            Self::Batch(batch) => batch.append_to(out),
        }
    }
}

impl<'a> From<Batch<'a>> for Entry<'a> {
    fn from(batch: Batch<'a>) -> Self {
        Self::Batch(batch)
    }
}

impl fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Simple(message) => {
                f.debug_tuple("Simple").field(&ByteCount(message.len())).finish()
            }
            Self::Batch(batch) => batch.fmt(f),
        }
    }
}

/// An entry of a Publish frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PublishEntry<'a> {
    /// The id that identifies the entry in a confirm or an error.
    pub publishing_id: u64,
    /// The value that the broker adds to the chunk's filter.
    pub filter_value: FilterValue<'a>,
    /// The message or batch. Brokers drop a connection that sends a batch in version 2.
    pub entry: Entry<'a>,
}

impl<'a> PublishEntry<'a> {
    /// Creates an entry for a version 1 frame.
    pub const fn new(publishing_id: u64, entry: Entry<'a>) -> Self {
        Self { publishing_id, filter_value: FilterValue::Absent, entry }
    }
}

/// The filter value of a [`PublishEntry`]. Absent, null and empty all mean that there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum FilterValue<'a> {
    /// The frame is version 1, which has no such field.
    #[default]
    Absent,
    /// Version 2's null. Prefer an empty value, which brokers handle better.
    Null,
    /// Version 2's string.
    Value(&'a BStr),
}

/// A cursor over a counted list of entries, which stops at the first error.
#[derive(Clone, Copy)]
struct Counted<'a> {
    all: &'a [u8],
    rest: &'a [u8],
    declared: u32,
    seen: u32,
}

impl<'a> Counted<'a> {
    #[inline]
    fn new(all: &'a [u8], declared: u32) -> Self {
        Self { all, rest: all, declared, seen: 0 }
    }

    #[inline(always)]
    fn next<T>(
        &mut self,
        parse: impl FnOnce(&'a [u8]) -> Parsed<'a, T>,
    ) -> Option<Result<T, DecodeError>> {
        let parsed = match self.rest {
            [] if self.seen == self.declared => return None,
            [] => wrong_count("the entry count", self.declared, self.seen.into(), self.all),
            rest => parse(rest),
        };
        Some(match parsed {
            Ok((rest, item)) => {
                (self.rest, self.seen) = (rest, self.seen + 1);
                Ok(item)
            }
            Err(error) => {
                (self.rest, self.seen) = (&[], self.declared);
                Err(error).relative_to(self.all)
            }
        })
    }
}

impl fmt::Debug for Counted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} read", self.seen, self.declared)
    }
}

/// The entries of a [`Chunk`](crate::stream::Chunk).
#[derive(Clone, Debug)]
pub struct Entries<'a>(Counted<'a>);

impl<'a> Entries<'a> {
    #[inline]
    pub(super) fn new(data: &'a [u8], declared: u16) -> Self {
        Self(Counted::new(data, declared.into()))
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Result<Entry<'a>, DecodeError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next(Entry::parse)
    }
}

impl FusedIterator for Entries<'_> {}

/// The entries of a [`Publish`](crate::stream::command::Publish).
#[derive(Clone, Debug)]
pub struct PublishEntries<'a> {
    entries: Counted<'a>,
    filtered: bool,
}

impl<'a> PublishEntries<'a> {
    #[inline]
    pub(crate) fn new(data: &'a [u8], declared: u32, filtered: bool) -> Self {
        Self { entries: Counted::new(data, declared), filtered }
    }
}

impl<'a> Iterator for PublishEntries<'a> {
    type Item = Result<PublishEntry<'a>, DecodeError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.entries.next(|input| {
            let (input, publishing_id) = read::u64(input, "a publishing id")?;
            let (input, filter_value) =
                if self.filtered { parse_filter(input)? } else { (input, FilterValue::Absent) };
            let (input, entry) = Entry::parse(input)?;
            Ok((input, PublishEntry { publishing_id, filter_value, entry }))
        })
    }
}

impl FusedIterator for PublishEntries<'_> {}

#[inline]
fn parse_filter(input: &[u8]) -> Parsed<'_, FilterValue<'_>> {
    const WHAT: &str = "a filter value";
    match read::u16(input, WHAT)? {
        (rest, NULL_FILTER) => Ok((rest, FilterValue::Null)),
        (rest, len) => read::map(read::take(rest, len.into(), WHAT), |value| {
            FilterValue::Value(BStr::new(value))
        }),
    }
}
