//! Finding a section in a message of the usual shape. This much is inlined into the caller.
//!
//! Each function gives `None` where it cannot be sure, and the message is then read with care. It
//! steps over a section by its declared size, without asking whether that is [short](super::outer).
//! After a short size it stands on the last four bytes of the section, and gives up, unless those
//! look like the start of a section too. Then the next byte is the zero that starts the real one:
//!
//! | The false section's value | Comes to |
//! |---|---|
//! | has no width | the real section, so nothing is lost |
//! | has a fixed width | giving up, since that is not stepped over |
//! | has a one-byte size | a size of zero, and then a byte that starts no section |
//! | has a four-byte size | over 5 MB, which would have to end exactly on a section |

use super::read::{self as parse, WHAT};
use super::{Map, SectionKind, code, outer};
use crate::wire::read;

/// The body, if it is one data section.
#[inline(always)]
pub(super) fn data(message: &[u8]) -> Option<Option<&[u8]>> {
    let (rest, data) = match seek(message, SectionKind::Data)? {
        Some([code::BINARY_8, sized @ ..]) => read::bytes8(sized, WHAT).ok()?,
        Some([code::BINARY, sized @ ..]) => read::bytes32(sized, WHAT).ok()?,
        Some(_) => return None,
        None => return Some(None),
    };
    (rest.is_empty() || lacks_data(rest)).then_some(Some(data))
}

#[inline(never)]
fn lacks_data(input: &[u8]) -> bool {
    seek(input, SectionKind::Data) == Some(None)
}

/// The map that the section of this kind holds.
#[inline(always)]
pub(super) fn map(message: &[u8], kind: SectionKind) -> Option<Option<Map<'_>>> {
    match seek(message, kind)? {
        Some([code::MAP_8, data @ ..]) => Some(Some(parse::map_data(code::MAP_8, data).ok()?.1)),
        Some([code::MAP, data @ ..]) => {
            let (rest, map) = parse::map_data(code::MAP, data).ok()?;
            (!outer::may_be_short(rest)).then_some(Some(map))
        }
        Some(_) => None,
        None => Some(None),
    }
}

/// The input from the value of the section of this kind on, if that has a size that no false
/// section could have.
#[inline(always)]
pub(super) fn sized_value(message: &[u8], kind: SectionKind) -> Option<Option<&[u8]>> {
    let found = seek(message, kind)?;
    let is_real = |value: &[u8]| match *value {
        [code @ code::BINARY_8..=0xff, size, ..] if code & code::WIDE == 0 => size != 0,
        [code::BINARY_8..=0xff, first, second, ..] => [first, second] != kind.prefix()[..2],
        _ => false,
    };
    found.is_none_or(is_real).then_some(found)
}

/// The input from the value of the first section of this kind on.
#[inline(always)]
fn seek(mut input: &[u8], wanted: SectionKind) -> Option<Option<&[u8]>> {
    const KINDS: core::ops::RangeInclusive<u8> =
        SectionKind::Header as u8..=SectionKind::Footer as u8;
    while !input.is_empty() {
        let [code::DESCRIBED, code::ULONG_8, kind, value @ ..] = input else { return None };
        if *kind == wanted as u8 {
            return Some(Some(value));
        }
        let (&code, data) = value.split_first().filter(|_| KINDS.contains(kind))?;
        input = match code {
            code::BINARY_8.. if code & code::WIDE == 0 => read::bytes8(data, WHAT).ok()?.0,
            code::BINARY_8.. => read::bytes32(data, WHAT).ok()?.0,
            code::NULL..code::UBYTE => data,
            _ => return None,
        };
    }
    Some(None)
}
