//! Generating messages. They are written by hand here, since the builders choose one format for
//! each value and other writers choose any.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use super::choices::{Choices, Generate, VALID};
use super::fields::sized;
use crate::message::{MapBuf, MessageBuf, SectionKind, Type, Value, code};

const MAX_DEPTH: usize = 3;

/// The types that hold no others, from the simplest on.
#[rustfmt::skip]
const SCALARS: [Type; 21] = {
    use Type::*;
    [
        Null, Bool, I32, I64, String, Binary, U8, U16, U32, I8, I16, Timestamp, U64, Symbol, F32, F64,
        Char, Uuid, Decimal32, Decimal64, Decimal128,
    ]
};
/// How many of the first scalar types every broker can convert to AMQP 0-9-1.
const STRICT_SCALARS: usize = 12;
const CONTAINERS: [Type; 4] = [Type::List, Type::Map, Type::Array, Type::Described];

const IDS: &[Type] = &[Type::String, Type::U64, Type::Uuid, Type::Binary];
const HEADER: &[&[Type]] = &[&[Type::Bool], &[Type::U8], &[Type::U32], &[Type::Bool], &[Type::U32]];
#[rustfmt::skip]
const PROPERTIES: &[&[Type]] = {
    use Type::*;
    &[
        IDS, &[Binary], &[String], &[String], &[String], IDS, &[Symbol], &[Symbol], &[Timestamp],
        &[Timestamp], &[String], &[U32], &[String],
    ]
};

impl Generate for MessageBuf {
    fn generate(choices: &mut Choices<'_>) -> Self {
        use SectionKind::*;
        let mut out = Vec::new();
        let is_strict = choices.is_strict();
        let before_body =
            [Header, DeliveryAnnotations, MessageAnnotations, Properties, ApplicationProperties];
        for kind in before_body.into_iter().skip(if is_strict { 3 } else { 0 }) {
            choices.maybe(|choices| section(choices, kind, &mut out));
        }
        if is_strict {
            section(choices, Data, &mut out);
            return Self(out);
        }
        let kind = choices.pick(&[Data, Data, Value, Sequence]);
        section(choices, kind, &mut out);
        if kind != Value {
            choices.repeat(2, 3, |choices| section(choices, kind, &mut out));
        }
        choices.maybe(|choices| section(choices, Footer, &mut out));
        Self(out)
    }
}

/// A map with strings as keys and any values.
impl Generate for MapBuf {
    fn generate(choices: &mut Choices<'_>) -> Self {
        let mut out = Vec::new();
        map(choices, &[Type::String], 1, &mut out);
        Value::decode(&out).ok().and_then(|value| value.as_map()).expect(VALID).into()
    }
}

fn section(choices: &mut Choices<'_>, kind: SectionKind, out: &mut Vec<u8>) {
    if !choices.is_strict() && choices.one_in(16) {
        out.extend([code::DESCRIBED, code::ULONG]);
        out.extend((kind as u64).to_be_bytes());
    } else {
        out.extend(kind.prefix());
    }
    match kind {
        SectionKind::Header => fields(choices, HEADER, out),
        SectionKind::Properties => fields(choices, PROPERTIES, out),
        SectionKind::ApplicationProperties => map(choices, &[Type::String], MAX_DEPTH, out),
        SectionKind::Sequence => of_type(choices, Type::List, 0, out),
        SectionKind::Value => any(choices, 0, out),
        SectionKind::Data => {
            let body = choices.body();
            let is_wide = choices.one_in(4) || body.len() > 255;
            out.push(if is_wide { code::BINARY } else { code::BINARY_8 });
            sized(if is_wide { 4 } else { 1 }, &body, out);
        }
        _ => map(choices, &[Type::Symbol], 1, out),
    }
}

/// A list with a field of one of its types, or null, at each position up to some point.
fn fields(choices: &mut Choices<'_>, layout: &[&[Type]], out: &mut Vec<u8>) {
    let (count, mut items) = (choices.below(2 * layout.len()).min(layout.len()), Vec::new());
    for types in &layout[..count] {
        let field = |choices: &mut Choices<'_>| of_any_type(choices, types, MAX_DEPTH, &mut items);
        if choices.maybe(field).is_none() {
            items.push(code::NULL);
        }
    }
    compound(choices, code::LIST, count, &items, out);
}

/// A value that lies inside `depth` containers.
fn any(choices: &mut Choices<'_>, depth: usize, out: &mut Vec<u8>) {
    choices.part(|choices| {
        let scalars = if choices.is_strict() { STRICT_SCALARS } else { SCALARS.len() };
        let containers = if depth < MAX_DEPTH { 2 * CONTAINERS.len() } else { 0 };
        let kind = match choices.below(scalars + containers) {
            index if index < scalars => SCALARS[index],
            index => CONTAINERS[(index - scalars) / 2],
        };
        of_type(choices, kind, depth, out);
    });
}

fn of_any_type(choices: &mut Choices<'_>, types: &[Type], depth: usize, out: &mut Vec<u8>) {
    let kind = choices.pick(types);
    of_type(choices, kind, depth, out);
}

fn of_type(choices: &mut Choices<'_>, kind: Type, depth: usize, out: &mut Vec<u8>) {
    match kind {
        Type::Null => out.push(code::NULL),
        Type::Described => {
            out.push(code::DESCRIBED);
            of_any_type(choices, &[Type::U64, Type::Symbol], depth, out);
            any(choices, depth + 1, out);
        }
        Type::Map => map(choices, &SCALARS, depth + 1, out),
        Type::List | Type::Array => {
            let (count, contents) = contents(choices, kind, depth + 1);
            compound(choices, kind.full_code(), count, &contents, out);
        }
        _ => {
            let code = format_of(choices, kind);
            out.push(code);
            scalar_data(choices, code, out);
        }
    }
}

/// Any format code of a scalar type.
fn format_of(choices: &mut Choices<'_>, kind: Type) -> u8 {
    let codes: Vec<_> =
        (code::NULL..code::LIST_8).filter(|&code| Type::of_code(code) == Some(kind)).collect();
    choices.pick(&codes)
}

fn scalar_data(choices: &mut Choices<'_>, code: u8, out: &mut Vec<u8>) {
    match (code, 1 << (code >> 4) >> 5) {
        (code::BOOLEAN, _) => out.push(choices.flag().into()),
        (code::CHAR, _) => {
            let letter = char::from_u32(choices.number(3) as u32).unwrap_or(char::MAX);
            out.extend(u32::from(letter).to_be_bytes());
        }
        (code::BINARY_8.., _) => {
            choices.append_text(if code & code::WIDE == 0 { 1 } else { 4 }, out)
        }
        (_, 0) => {}
        (_, 16) => (0..2).for_each(|_| choices.append_number(8, out)),
        (_, width) => choices.append_number(width, out),
    }
}

fn map(choices: &mut Choices<'_>, keys: &[Type], depth: usize, out: &mut Vec<u8>) {
    let (count, entries) = entries(choices, keys, depth);
    compound(choices, code::MAP, count, &entries, out);
}

fn entries(choices: &mut Choices<'_>, keys: &[Type], depth: usize) -> (usize, Vec<u8>) {
    let (mut seen, mut out) = (BTreeSet::new(), Vec::new());
    choices.several(|choices| {
        let (mut key, mut value, mut compact) = (Vec::new(), Vec::new(), Vec::new());
        of_any_type(choices, keys, depth, &mut key);
        any(choices, depth, &mut value);
        // The standard forbids a key twice, in whichever formats.
        Value::decode(&key).expect(VALID).encode(&mut compact).expect(VALID);
        if seen.insert(compact) {
            out.extend(key.into_iter().chain(value));
        }
    });
    (2 * seen.len(), out)
}

/// The count of a list, map or array, and what follows it.
fn contents(choices: &mut Choices<'_>, kind: Type, depth: usize) -> (usize, Vec<u8>) {
    let mut out = Vec::new();
    let count = match kind {
        Type::Map => return entries(choices, &SCALARS, depth),
        Type::List => choices.several(|choices| any(choices, depth, &mut out)),
        _ => elements(choices, depth, &mut out),
    };
    (count, out)
}

/// Appends an array's type and elements, and returns how many there are.
fn elements(choices: &mut Choices<'_>, depth: usize, out: &mut Vec<u8>) -> usize {
    if choices.one_in(5) {
        out.push(code::DESCRIBED);
        of_any_type(choices, &[Type::U64, Type::Symbol], depth, out);
    }
    if depth < MAX_DEPTH && choices.one_in(8) {
        let kind = choices.pick(&CONTAINERS[..3]);
        out.push(kind.full_code());
        return choices.several(|choices| {
            let (count, contents) = contents(choices, kind, depth + 1);
            counted(4, count, &contents, out);
        });
    }
    let kind = choices.pick(&SCALARS);
    let code = format_of(choices, kind);
    out.push(code);
    choices.several(|choices| scalar_data(choices, code, out))
}

/// Appends a list, map or array in any format that holds it, given its widest.
fn compound(choices: &mut Choices<'_>, wide: u8, count: usize, contents: &[u8], out: &mut Vec<u8>) {
    match choices.below(3) {
        0 if wide == code::LIST && count == 0 => out.push(code::LIST_0),
        0 | 1 if contents.len() < 255 => {
            out.push(wide & !code::WIDE);
            counted(1, count, contents, out);
        }
        _ => {
            out.push(wide);
            counted(4, count, contents, out);
        }
    }
}

fn counted(width: usize, count: usize, contents: &[u8], out: &mut Vec<u8>) {
    sized(width, &[&(count as u32).to_be_bytes()[4 - width..], contents].concat(), out);
}
