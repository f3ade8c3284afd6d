//! Leaf parsers.
//!
//! nom's own number and length parsers are generic over their input and cost three to four times
//! a hand cursor without LTO. These compile to a compare and a load, and compose with nom.

use nom::error::{ErrorKind, ParseError};

use crate::{DecodeError, DecodeErrorKind as Kind, ValueError};

/// A parser's result: the rest of the input and a value.
pub(crate) type Parsed<'a, T> = nom::IResult<&'a [u8], T, Fault>;

/// The result of a parser that does not return the rest of the input.
pub(crate) type Step<T> = Result<T, nom::Err<Fault>>;

/// The parsers' error type: a [`DecodeError`] whose offset is not known yet.
#[derive(Debug)]
pub(crate) struct Fault(DecodeError);

impl ParseError<&[u8]> for Fault {
    fn from_error_kind(input: &[u8], _: ErrorKind) -> Self {
        Self(DecodeError::new(Kind::WrongType, "a value", input))
    }

    fn append(_: &[u8], _: ErrorKind, other: Self) -> Self {
        other
    }
}

/// Turns a parser's result into the public one.
pub(crate) trait Locate<T> {
    /// Counts the offset of an error from the start of `base`.
    fn relative_to(self, base: &[u8]) -> Result<T, DecodeError>;
}

impl<T> Locate<T> for Step<T> {
    #[inline]
    fn relative_to(self, base: &[u8]) -> Result<T, DecodeError> {
        match self {
            Ok(value) => Ok(value),
            Err(nom::Err::Error(fault) | nom::Err::Failure(fault)) => {
                Err(fault.0.relative_to(base))
            }
            Err(nom::Err::Incomplete(_)) => Err(DecodeError::new(Kind::Truncated, "a value", base)),
        }
    }
}

impl<T> Locate<T> for Result<T, DecodeError> {
    #[inline]
    fn relative_to(self, base: &[u8]) -> Result<T, DecodeError> {
        self.map_err(|error| error.relative_to(base))
    }
}

/// Runs an inlined parser as if it had no errors to describe, and runs it again out of line if it
/// fails. The offset of an error counts from the start of `base`.
///
/// Otherwise every value that some error would need is kept alive through the caller's loop,
/// which was measured to double the instructions of a delivery.
#[inline(always)]
pub(crate) fn attempt<T>(
    base: &[u8],
    parse: impl Fn() -> Step<T> + Copy,
) -> Result<T, DecodeError> {
    match parse() {
        Ok(value) => Ok(value),
        Err(_) => Err(diagnose(base, parse)),
    }
}

/// The error of a parser that has just failed.
#[cold]
#[inline(never)]
pub(crate) fn diagnose<T>(base: &[u8], parse: impl Fn() -> Step<T>) -> DecodeError {
    parse().relative_to(base).err().expect("parsing the same bytes fails again")
}

/// Reads an item of any type out of line, and returns what is left: nothing after an error.
#[inline(never)]
pub(crate) fn out_of_line<'a, T>(
    all: &[u8],
    input: &'a [u8],
    parse: impl FnOnce(&'a [u8]) -> Parsed<'a, T>,
) -> (&'a [u8], Result<T, DecodeError>) {
    match parse(input).relative_to(all) {
        Ok((rest, item)) => (rest, Ok(item)),
        Err(error) => (&[], Err(error)),
    }
}

#[inline]
pub(crate) fn fail<T>(kind: Kind, what: &'static str, at: &[u8]) -> Step<T> {
    Err(nom::Err::Error(Fault(DecodeError::new(kind, what, at))))
}

#[inline]
pub(crate) fn array<'a, const N: usize>(
    input: &'a [u8],
    what: &'static str,
) -> Parsed<'a, [u8; N]> {
    match input.split_first_chunk() {
        Some((bytes, rest)) => Ok((rest, *bytes)),
        None => fail(Kind::Truncated, what, input),
    }
}

#[inline]
pub(crate) fn take<'a>(input: &'a [u8], len: usize, what: &'static str) -> Parsed<'a, &'a [u8]> {
    match input.split_at_checked(len) {
        Some((bytes, rest)) => Ok((rest, bytes)),
        None => fail(Kind::Truncated, what, input),
    }
}

/// Requires that nothing is left.
#[inline]
pub(crate) fn end(input: &[u8], what: &'static str) -> Step<()> {
    if input.is_empty() { Ok(()) } else { fail(Kind::TrailingBytes, what, input) }
}

macro_rules! numbers {
    ($($ty:ident)*) => {$(
        #[inline]
        pub(crate) fn $ty<'a>(input: &'a [u8], what: &'static str) -> Parsed<'a, $ty> {
            let (rest, bytes) = array(input, what)?;
            Ok((rest, $ty::from_be_bytes(bytes)))
        }
    )*};
}

numbers!(u8 i8 u16 i16 u32 i32 u64 i64 f32 f64);

macro_rules! prefixed {
    ($($name:ident: $len:ident),*) => {$(
        /// Bytes behind their length.
        #[inline(always)]
        pub(crate) fn $name<'a>(input: &'a [u8], what: &'static str) -> Parsed<'a, &'a [u8]> {
            let (rest, len) = $len(input, what)?;
            take(rest, len as usize, what)
        }
    )*};
}

prefixed!(bytes8: u8, bytes16: u16, bytes32: u32);

/// Wraps the value of a leaf parser. Unlike a closure in nom's `map`, it is always inlined.
#[inline]
pub(crate) fn map<'a, T, U>(parsed: Parsed<'a, T>, wrap: impl FnOnce(T) -> U) -> Parsed<'a, U> {
    let (rest, value) = parsed?;
    Ok((rest, wrap(value)))
}

/// Binds a leaf parser to the name of what it reads, which makes it a nom parser.
#[inline]
pub(crate) fn named<'a, T>(
    leaf: impl Fn(&'a [u8], &'static str) -> Parsed<'a, T>,
    what: &'static str,
) -> impl FnMut(&'a [u8]) -> Parsed<'a, T> {
    #[inline]
    move |input| leaf(input, what)
}

/// Compares keys. A `wanted` that is a constant is compared inline, and otherwise the first byte
/// saves most calls to `memcmp`.
#[inline]
pub(crate) fn same(wanted: &[u8], key: &[u8]) -> bool {
    wanted.len() == key.len() && wanted.first() == key.first() && wanted == key
}

/// Reads each item in a stack frame of its own, for a walk that recurses.
///
/// Without optimisation an always-inlined parser takes tens of kilobytes of stack, which would
/// otherwise be held at every level and overflow a thread's 2 MiB within the depth limit.
#[inline]
pub(crate) fn apart<I: Iterator>(mut items: I) -> impl Iterator<Item = I::Item> {
    core::iter::from_fn(move || items.next())
}

/// How deep a recursive walk has gone.
#[derive(Clone, Copy)]
pub(crate) struct Depth {
    level: usize,
    limit: usize,
}

impl Depth {
    /// For `Debug` and `Serialize`, which cannot be given limits.
    pub(crate) const DEFAULT: Self = Self::new(crate::Limits::DEFAULT.depth);

    pub(crate) const fn new(limit: usize) -> Self {
        Self { level: 0, limit }
    }

    /// Steps into a container, for a walk whose errors have a path instead of an offset.
    #[inline]
    pub(crate) fn deeper(self) -> Result<Self, ValueError> {
        let too_deep = |_| ValueError::new(format_args!("it is nested over {} deep", self.limit));
        self.enter(&[]).map_err(too_deep)
    }

    /// Steps into the container whose contents are `at`.
    pub(crate) fn enter(self, at: &[u8]) -> Result<Self, DecodeError> {
        let level = self.level + 1;
        if level > self.limit {
            return Err(DecodeError::new(Kind::limit(self.limit, level), "the nesting depth", at));
        }
        Ok(Self { level, ..self })
    }
}
