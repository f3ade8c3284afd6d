//! Reading and stepping over the value of a section.
//!
//! It differs from any other value in one way. Up to 1.0.0 the .NET Stream client left the four
//! bytes of the count out of the size of a `list32` or `map32`, and streams keep its records
//! indefinitely. It wrote those types only as sections, so only sections are read that way.

use super::read::{self as parse, WHAT};
use super::{List, Value, code};
use crate::wire::read::{self, Parsed, Step};

const COUNT_LEN: usize = 4;

pub(super) fn value(coded: &[u8]) -> Parsed<'_, Value<'_>> {
    let [code @ (code::LIST | code::MAP), input @ ..] = coded else { return parse::value(coded) };
    let (rest, counted) = wide_contents(input)?;
    let (items, count) = read::u32(counted, WHAT)?;
    match *code {
        code::LIST => Ok((rest, Value::List(List::new(count, items)))),
        _ => Ok((rest, Value::Map(parse::paired(count, items, input)?))),
    }
}

/// Returns what follows the value.
pub(super) fn skip(coded: &[u8]) -> Step<&[u8]> {
    match coded {
        [code::LIST | code::MAP, input @ ..] => Ok(wide_contents(input)?.0),
        _ => Ok(parse::skip(coded)?.0),
    }
}

/// Whether a list or map that `rest` follows could have a short size. After one, the next section
/// or the end comes four bytes late. Hardly any valid message looks like that.
#[inline]
pub(super) fn may_be_short(rest: &[u8]) -> bool {
    matches!(rest, [_, _, _, _] | [_, _, _, _, code::DESCRIBED, code::ULONG_8, ..])
}

/// Reads the size of a `list32` or `map32`, and returns its count and items.
#[inline]
fn wide_contents(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (rest, counted) = read::bytes32(input, WHAT)?;
    if may_be_short(rest) {
        let (longer, after) = input[size_of::<u32>()..].split_at(counted.len() + COUNT_LEN);
        if is_filled_by_its_items(longer) {
            return Ok((after, longer));
        }
    }
    Ok((rest, counted))
}

/// Whether the counted items end exactly where `counted` does. Those of a valid list or map end
/// four bytes sooner, so it is never mistaken.
#[cold]
fn is_filled_by_its_items(counted: &[u8]) -> bool {
    let Ok((items, count)) = read::u32(counted, WHAT) else { return false };
    // Every item takes a byte, so a false count fails within one walk.
    let rest = (0..count).try_fold(items, |rest, _| Some(parse::skip(rest).ok()?.0));
    rest.is_some_and(<[u8]>::is_empty)
}
