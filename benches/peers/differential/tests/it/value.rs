//! Generated AMQP 1.0 values, and their way between the peer's types and ours.

use fastrand::Rng;
use fe2o3_amqp_types::primitives::{Symbol, Value as Theirs};
use harewire_codec::BStr;
use harewire_codec::message::{ArrayBuf, DescribedBuf, ListBuf, MapBuf, Type, Value};
use serde_amqp::{described::Described, descriptor::Descriptor};

use crate::{bits, bytes, maybe, several, text};

/// The kinds of value below this one hold no others.
const CONTAINERS: u8 = 21;

pub(crate) fn string(rng: &mut Rng) -> String {
    text(rng, usize::MAX)
}

pub(crate) fn symbol(rng: &mut Rng) -> Symbol {
    Symbol(string(rng).replace(|c: char| !c.is_ascii(), "-"))
}

pub(crate) fn any(rng: &mut Rng, depth: u8) -> Theirs {
    let kind = match depth > 0 && rng.bool() {
        true => rng.u8(CONTAINERS..CONTAINERS + 4),
        false => rng.u8(..CONTAINERS),
    };
    of_kind(rng, kind, depth.saturating_sub(1))
}

/// Leaves out the maps and arrays that `message` shows the peer to get wrong.
fn of_kind(rng: &mut Rng, kind: u8, depth: u8) -> Theirs {
    let bits = bits(rng);
    match kind {
        0 => Theirs::Null,
        1 => Theirs::Bool(rng.bool()),
        2 => Theirs::Ubyte(bits as u8),
        3 => Theirs::Ushort(bits as u16),
        4 => Theirs::Uint(bits as u32),
        5 => Theirs::Ulong(bits),
        6 => Theirs::Byte(bits as i8),
        7 => Theirs::Short(bits as i16),
        8 => Theirs::Int(bits as i32),
        9 => Theirs::Long(bits as i64),
        10 => Theirs::Float(f32::from_bits(bits as u32).into()),
        11 => Theirs::Double(f64::from_bits(bits).into()),
        12 => Theirs::Decimal32((bits as u32).to_be_bytes().into()),
        13 => Theirs::Decimal64(bits.to_be_bytes().into()),
        14 => Theirs::Decimal128(rng.u128(..).to_be_bytes().into()),
        15 => Theirs::Char(rng.char(..)),
        16 => Theirs::Timestamp((bits as i64).into()),
        17 => Theirs::Uuid(rng.u128(..).to_be_bytes().into()),
        18 => Theirs::Binary(bytes(rng).into()),
        19 => Theirs::String(string(rng)),
        20 => Theirs::Symbol(symbol(rng)),
        21 => Theirs::List(several(rng, |rng| any(rng, depth))),
        22 => {
            let entries = several(rng, |rng| (any(rng, 0), any(rng, depth))).into_iter();
            Theirs::Map(entries.filter(|(key, _)| !matches!(key, Theirs::Timestamp(_))).collect())
        }
        23 => {
            // The broker cannot read an array of nulls.
            let kind = rng.u8(1..CONTAINERS);
            let element = |_| match of_kind(rng, kind, 0) {
                Theirs::String(_) => Theirs::String(symbol(rng).0),
                other => other,
            };
            Theirs::Array((0..=bits % 5).map(element).collect())
        }
        _ => {
            let descriptor = maybe(rng, symbol).map_or(Descriptor::Code(bits), Descriptor::Name);
            Theirs::Described(Box::new(Described { descriptor, value: any(rng, depth) }))
        }
    }
}

/// Our encoding of a value.
pub(crate) fn encode(theirs: &Theirs) -> Vec<u8> {
    let mut wire = Vec::new();
    with_ours(theirs, &mut |value| value.encode(&mut wire).unwrap());
    wire
}

fn with_ours(theirs: &Theirs, take: &mut dyn FnMut(Value<'_>)) {
    let ours = match theirs {
        Theirs::Null => Value::Null,
        Theirs::Bool(value) => Value::Bool(*value),
        Theirs::Ubyte(value) => Value::U8(*value),
        Theirs::Ushort(value) => Value::U16(*value),
        Theirs::Uint(value) => Value::U32(*value),
        Theirs::Ulong(value) => Value::U64(*value),
        Theirs::Byte(value) => Value::I8(*value),
        Theirs::Short(value) => Value::I16(*value),
        Theirs::Int(value) => Value::I32(*value),
        Theirs::Long(value) => Value::I64(*value),
        Theirs::Float(value) => Value::F32(value.0),
        Theirs::Double(value) => Value::F64(value.0),
        Theirs::Decimal32(bits) => Value::Decimal32(*bits.as_inner()),
        Theirs::Decimal64(bits) => Value::Decimal64(*bits.as_inner()),
        Theirs::Decimal128(bits) => Value::Decimal128(*bits.as_inner()),
        Theirs::Char(value) => (*value).into(),
        Theirs::Timestamp(time) => Value::Timestamp(time.milliseconds()),
        Theirs::Uuid(id) => Value::Uuid(*id.as_inner()),
        Theirs::Binary(bytes) => Value::Binary(bytes),
        Theirs::String(text) => text.into(),
        Theirs::Symbol(name) => Value::symbol(&name.0),
        Theirs::List(values) => {
            let mut list = ListBuf::new();
            values.iter().for_each(|value| with_ours(value, &mut |v| list.push(v).unwrap()));
            return take((&list).into());
        }
        Theirs::Map(entries) => {
            let mut map = MapBuf::new();
            for (key, value) in entries.iter() {
                with_ours(key, &mut |key| with_ours(value, &mut |v| map.push(key, v).unwrap()));
            }
            return take((&map).into());
        }
        Theirs::Array(values) => {
            // The peer's empty array has no type, so it gets this one.
            let mut kind = Type::I32;
            values.iter().take(1).for_each(|first| with_ours(first, &mut |v| kind = v.kind()));
            let mut array = ArrayBuf::new(kind).unwrap();
            values.iter().for_each(|value| with_ours(value, &mut |v| array.push(v).unwrap()));
            return take((&array).into());
        }
        Theirs::Described(described) => {
            let descriptor = match &described.descriptor {
                Descriptor::Code(code) => Value::U64(*code),
                Descriptor::Name(name) => Value::symbol(&name.0),
            };
            return with_ours(&described.value, &mut |value| {
                take((&DescribedBuf::new(descriptor, value).unwrap()).into())
            });
        }
    };
    take(ours);
}

/// What we read, in the peer's types.
pub(crate) fn read(ours: Value<'_>) -> Theirs {
    let text = |text: &BStr| str::from_utf8(text).unwrap().to_owned();
    match ours {
        Value::Null => Theirs::Null,
        Value::Bool(value) => Theirs::Bool(value),
        Value::U8(value) => Theirs::Ubyte(value),
        Value::U16(value) => Theirs::Ushort(value),
        Value::U32(value) => Theirs::Uint(value),
        Value::U64(value) => Theirs::Ulong(value),
        Value::I8(value) => Theirs::Byte(value),
        Value::I16(value) => Theirs::Short(value),
        Value::I32(value) => Theirs::Int(value),
        Value::I64(value) => Theirs::Long(value),
        Value::F32(value) => Theirs::Float(value.into()),
        Value::F64(value) => Theirs::Double(value.into()),
        Value::Decimal32(bits) => Theirs::Decimal32(bits.into()),
        Value::Decimal64(bits) => Theirs::Decimal64(bits.into()),
        Value::Decimal128(bits) => Theirs::Decimal128(bits.into()),
        Value::Char(code) => Theirs::Char(code.try_into().unwrap()),
        Value::Timestamp(time) => Theirs::Timestamp(time.into()),
        Value::Uuid(id) => Theirs::Uuid(id.into()),
        Value::Binary(bytes) => Theirs::Binary(bytes.to_vec().into()),
        Value::String(bytes) => Theirs::String(text(bytes)),
        Value::Symbol(bytes) => Theirs::Symbol(Symbol(text(bytes))),
        Value::List(list) => Theirs::List(list.iter().map(|v| read(v.unwrap())).collect()),
        Value::Map(map) => {
            Theirs::Map(map.iter().map(Result::unwrap).map(|(k, v)| (read(k), read(v))).collect())
        }
        Value::Array(array) => Theirs::Array(array.iter().map(|v| read(v.unwrap())).collect()),
        Value::Described(described) => {
            let descriptor = match described.descriptor().unwrap() {
                Value::U64(code) => Descriptor::Code(code),
                Value::Symbol(name) => Descriptor::Name(Symbol(text(name))),
                other => panic!("the peer never writes the descriptor {other:?}"),
            };
            let value = read(described.value().unwrap());
            Theirs::Described(Box::new(Described { descriptor, value }))
        }
    }
}
