//! Finding a section in a message of the usual shape. This much is inlined into the caller.
//!
//! When a function returns `Unsure`, the slower reader takes over. The fast path skips a
//! section by its declared size, without checking whether that size is [short](super::short_size). After
//! a short size it lands on the last four bytes of the section and stops, unless those also look
//! like the start of a section. In that case the next byte is the zero that starts the real one:
//!
//! | The false section's value | Result |
//! |---|---|
//! | has no width | the real section, so nothing is lost |
//! | has a fixed width | giving up, since that is not stepped over |
//! | has a one-byte size | a size of zero, and then a byte that starts no section |
//! | has a four-byte size | over 5 MB, which would have to end exactly on a section |

use super::read::{self as parse, WHAT};
use super::{Map, SectionKind, code, short_size};
use crate::wire::read;

/// The result of the fast search for a section.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lookup<T> {
    Found(T),
    Absent,
    /// The message is not of the usual shape.
    Unsure,
}

use Lookup::{Absent, Found, Unsure};

impl<T> Lookup<T> {
    /// Returns the result, and calls `slow` if the fast search was unsure.
    #[inline]
    pub(super) fn or_else<E>(
        self,
        slow: impl FnOnce() -> Result<Option<T>, E>,
    ) -> Result<Option<T>, E> {
        match self {
            Found(value) => Ok(Some(value)),
            Absent => Ok(None),
            Unsure => slow(),
        }
    }
}

/// The body, if it is one data section.
#[inline(always)]
pub(super) fn data(message: &[u8]) -> Lookup<&[u8]> {
    let parsed = match seek(message, SectionKind::Data) {
        Found([code::BINARY_8, sized @ ..]) => read::bytes8(sized, WHAT).ok(),
        Found([code::BINARY, sized @ ..]) => read::bytes32(sized, WHAT).ok(),
        Found(_) | Unsure => return Unsure,
        Absent => return Absent,
    };
    match parsed {
        Some((rest, data)) if rest.is_empty() || lacks_data(rest) => Found(data),
        _ => Unsure,
    }
}

#[inline(never)]
fn lacks_data(input: &[u8]) -> bool {
    seek(input, SectionKind::Data) == Absent
}

/// The map that the section of this kind holds.
#[inline(always)]
pub(super) fn map(message: &[u8], kind: SectionKind) -> Lookup<Map<'_>> {
    match seek(message, kind) {
        Found([code::MAP_8, data @ ..]) => match parse::map_data(code::MAP_8, data) {
            Ok((_, map)) => Found(map),
            Err(_) => Unsure,
        },
        Found([code::MAP, data @ ..]) => match parse::map_data(code::MAP, data) {
            Ok((rest, map)) if !short_size::may_be_short(rest) => Found(map),
            _ => Unsure,
        },
        Found(_) | Unsure => Unsure,
        Absent => Absent,
    }
}

/// The input from the value of the section of this kind on, if that has a size that no false
/// section could have.
#[inline]
pub(super) fn sized_value(message: &[u8], kind: SectionKind) -> Lookup<&[u8]> {
    let is_real = |value: &[u8]| match *value {
        [code @ code::BINARY_8..=0xff, size, ..] if code & code::WIDE == 0 => size != 0,
        [code::BINARY_8..=0xff, first, second, ..] => [first, second] != kind.prefix()[..2],
        _ => false,
    };
    match seek(message, kind) {
        Found(value) if !is_real(value) => Unsure,
        lookup => lookup,
    }
}

/// The input from the value of the first section of this kind on.
#[inline(always)]
fn seek(mut input: &[u8], wanted: SectionKind) -> Lookup<&[u8]> {
    const KINDS: core::ops::RangeInclusive<u8> =
        SectionKind::Header as u8..=SectionKind::Footer as u8;
    while !input.is_empty() {
        let [code::DESCRIBED, code::ULONG_8, kind, value @ ..] = input else { return Unsure };
        if *kind == wanted as u8 {
            return Found(value);
        }
        let Some(rest) = skip(value).filter(|_| KINDS.contains(kind)) else { return Unsure };
        input = rest;
    }
    Absent
}

/// The input after a value that has a size, or no width.
#[inline]
fn skip(value: &[u8]) -> Option<&[u8]> {
    let (&code, data) = value.split_first()?;
    match code {
        code::BINARY_8.. if code & code::WIDE == 0 => Some(read::bytes8(data, WHAT).ok()?.0),
        code::BINARY_8.. => Some(read::bytes32(data, WHAT).ok()?.0),
        code::NULL..code::UBYTE => Some(data),
        _ => None,
    }
}
