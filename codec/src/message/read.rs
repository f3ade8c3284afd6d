//! Reading and stepping over values. Nothing here recurses.

use bstr::BStr;

use super::{Array, Described, List, Map, Type, Value, code};
use crate::DecodeErrorKind as Kind;
use crate::wire::read::{self, Parsed, Step, fail, map};

pub(super) const WHAT: &str = "a message value";
const TYPE: &str = "a message value's type";

#[inline]
pub(super) fn value(coded: &[u8]) -> Parsed<'_, Value<'_>> {
    let (input, code) = read::u8(coded, WHAT)?;
    data(code, input, coded)
}

/// Reads what follows a format code. `coded` is where to report a code that is not known.
#[inline]
pub(super) fn data<'a>(code: u8, input: &'a [u8], coded: &[u8]) -> Parsed<'a, Value<'a>> {
    let string = |bytes| Value::String(BStr::new(bytes));
    let symbol = |bytes| Value::Symbol(BStr::new(bytes));
    match code {
        code::NULL => Ok((input, Value::Null)),
        code::TRUE => Ok((input, Value::Bool(true))),
        code::FALSE => Ok((input, Value::Bool(false))),
        code::UINT_0 => Ok((input, Value::U32(0))),
        code::ULONG_0 => Ok((input, Value::U64(0))),
        code::LIST_0 => Ok((input, Value::List(List::new(0, &input[..0])))),
        code::BOOLEAN => map(read::u8(input, WHAT), |octet| Value::Bool(octet != 0)),
        code::UBYTE => map(read::u8(input, WHAT), Value::U8),
        code::BYTE => map(read::i8(input, WHAT), Value::I8),
        code::UINT_8 => map(read::u8(input, WHAT), |value| Value::U32(value.into())),
        code::ULONG_8 => map(read::u8(input, WHAT), |value| Value::U64(value.into())),
        code::INT_8 => map(read::i8(input, WHAT), |value| Value::I32(value.into())),
        code::LONG_8 => map(read::i8(input, WHAT), |value| Value::I64(value.into())),
        code::USHORT => map(read::u16(input, WHAT), Value::U16),
        code::SHORT => map(read::i16(input, WHAT), Value::I16),
        code::UINT => map(read::u32(input, WHAT), Value::U32),
        code::INT => map(read::i32(input, WHAT), Value::I32),
        code::FLOAT => map(read::f32(input, WHAT), Value::F32),
        code::CHAR => map(read::u32(input, WHAT), Value::Char),
        code::DECIMAL32 => map(read::array(input, WHAT), Value::Decimal32),
        code::ULONG => map(read::u64(input, WHAT), Value::U64),
        code::LONG => map(read::i64(input, WHAT), Value::I64),
        code::DOUBLE => map(read::f64(input, WHAT), Value::F64),
        code::TIMESTAMP => map(read::i64(input, WHAT), Value::Timestamp),
        code::DECIMAL64 => map(read::array(input, WHAT), Value::Decimal64),
        code::DECIMAL128 => map(read::array(input, WHAT), Value::Decimal128),
        code::UUID => map(read::array(input, WHAT), Value::Uuid),
        code::BINARY_8 => map(read::bytes8(input, WHAT), Value::Binary),
        code::BINARY => map(read::bytes32(input, WHAT), Value::Binary),
        code::STRING_8 => map(read::bytes8(input, WHAT), string),
        code::STRING => map(read::bytes32(input, WHAT), string),
        code::SYMBOL_8 => map(read::bytes8(input, WHAT), symbol),
        code::SYMBOL => map(read::bytes32(input, WHAT), symbol),
        code::LIST_8 | code::LIST => {
            map(compound(code, input), |(count, items)| Value::List(List::new(count, items)))
        }
        code::MAP_8 | code::MAP => map(map_data(code, input), Value::Map),
        code::ARRAY_8 | code::ARRAY => {
            let (rest, (count, contents)) = compound(code, input)?;
            Ok((rest, Value::Array(array(count, contents)?)))
        }
        code::DESCRIBED => map(described(input), Value::Described),
        _ => fail(Kind::Unexpected(code.into()), TYPE, coded),
    }
}

/// Reads a size and a count, and returns the count and what the size covers after it.
#[inline]
fn compound(code: u8, input: &[u8]) -> Parsed<'_, (u32, &[u8])> {
    if code & code::WIDE == 0 {
        let (rest, sized) = read::bytes8(input, WHAT)?;
        let (contents, count) = read::u8(sized, WHAT)?;
        Ok((rest, (count.into(), contents)))
    } else {
        let (rest, sized) = read::bytes32(input, WHAT)?;
        let (contents, count) = read::u32(sized, WHAT)?;
        Ok((rest, (count, contents)))
    }
}

/// Reads what follows either of a map's codes.
#[inline]
pub(super) fn map_data(code: u8, input: &[u8]) -> Parsed<'_, Map<'_>> {
    let (rest, (count, items)) = compound(code, input)?;
    Ok((rest, paired(count, items, input)?))
}

/// Makes a map of `items`. `sized` is where to report a key that has no value.
#[inline]
pub(super) fn paired<'a>(count: u32, items: &'a [u8], sized: &[u8]) -> Step<Map<'a>> {
    if !count.is_multiple_of(2) {
        return fail(Kind::Unexpected(count), "a map's count of keys and values", sized);
    }
    Ok(Map::new(count, items))
}

#[inline(never)]
fn array(count: u32, contents: &[u8]) -> Step<Array<'_>> {
    let mut coded = contents;
    while let [code::DESCRIBED, descriptor @ ..] = coded {
        coded = skip(descriptor)?.0;
    }
    let (_, code) = read::u8(coded, "an array's type")?;
    if Type::of_code(code).is_none() {
        return fail(Kind::Unexpected(code.into()), "an array's type", coded);
    }
    Ok(Array { count, code_at: (contents.len() - coded.len()) as u32, contents })
}

#[inline(never)]
fn described(input: &[u8]) -> Parsed<'_, Described<'_>> {
    let (after, descriptor) = skip(input)?;
    let (rest, value) = skip(after)?;
    Ok((rest, Described::new(&input[..descriptor.len() + value.len()], descriptor.len())))
}

/// Steps over one value by the width in its code, and returns its bytes.
#[inline]
pub(super) fn skip(input: &[u8]) -> Parsed<'_, &[u8]> {
    let rest = match input {
        [code::DESCRIBED, ..] => skip_described(input)?,
        _ => skip_plain(input)?,
    };
    Ok((rest, &input[..input.len() - rest.len()]))
}

#[inline]
fn skip_plain(coded: &[u8]) -> Step<&[u8]> {
    let (input, code) = read::u8(coded, WHAT)?;
    let (rest, _) = match code {
        code::BINARY_8.. if code & code::WIDE == 0 => read::bytes8(input, WHAT)?,
        code::BINARY_8.. => read::bytes32(input, WHAT)?,
        code::NULL.. => read::take(input, 1 << (code >> 4) >> 5, WHAT)?,
        _ => return fail(Kind::Unexpected(code.into()), TYPE, coded),
    };
    Ok(rest)
}

/// A described value is two values, so a count stands in for recursion.
#[inline]
fn skip_described(mut rest: &[u8]) -> Step<&[u8]> {
    crate::hint::cold();
    let mut due = 1usize;
    while due > 0 {
        (rest, due) = match rest {
            [code::DESCRIBED, after @ ..] => (after, due + 1),
            _ => (skip_plain(rest)?, due - 1),
        };
    }
    Ok(rest)
}
