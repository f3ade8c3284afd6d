//! Maps as ordinary serde data.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::{ArrayIter, List, ListIter, Map, MapBuf, MapIter, Value};
use crate::data::{self, Container, Scalar, Shape, Sink, Source};
use crate::wire::read::Depth;
use crate::wire::write::fit;
use crate::{DecodeError, ValueError};

/// Writes a struct or a map with strings as keys, as application properties have. It needs the
/// `serde` feature.
///
/// The mapping is that of [`amqp::to_table`](crate::amqp::to_table), with `int` and `long` as the
/// integers, `list` for a sequence, and keys of any length. It writes no `ulong`, which some brokers
/// cannot pass on to AMQP 0-9-1. Keep application properties flat: the standard allows them no
/// list or map, and that is not checked.
///
/// ```
/// use harewire_codec::message::{Message, MessageBuilder, from_map, to_map};
///
/// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
/// struct Tags<'a> {
///     tenant: &'a str,
///     attempt: u8,
/// }
///
/// let tags = Tags { tenant: "acme", attempt: 3 };
/// let record = MessageBuilder::new().application_properties(to_map(&tags)?.view()).to_vec()?;
///
/// let properties = Message::from_bytes(&record).application_properties()?.unwrap_or_default();
/// assert_eq!(from_map::<Tags>(properties)?, tags);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn to_map<T: Serialize + ?Sized>(value: &T) -> Result<MapBuf, ValueError> {
    write(value, Keys::Strings)
}

/// Like [`to_map`], with symbols as the outermost keys, as annotations and footers have. Start
/// each of those with `x-`.
///
/// ```
/// use harewire_codec::message::{Value, to_annotations};
///
/// let annotations = to_annotations(&serde_json::json!({"x-origin": "eu"}))?;
/// assert_eq!(annotations.view().iter().next(), Some(Ok((Value::symbol("x-origin"), "eu".into()))));
/// # Ok::<(), harewire_codec::ValueError>(())
/// ```
pub fn to_annotations<T: Serialize + ?Sized>(value: &T) -> Result<MapBuf, ValueError> {
    write(value, Keys::Symbols)
}

/// Reads a map into a struct or a map, borrowing where the type allows it. It needs the `serde`
/// feature, and [`to_map`] has an example.
///
/// It reads as [`amqp::from_table`](crate::amqp::from_table) does. Of the further types, a symbol
/// is text, a timestamp is its milliseconds, a UUID is text with hyphens or 16 bytes, an array is a
/// sequence, and a described value is its value. A decimal can only be read by a type that takes
/// any value, such as `serde_json::Value`, which gets its bytes. Where keys are read as text, any
/// key but a list or a map is written out, such as `true` or `1.5`.
#[inline]
pub fn from_map<'a, T: Deserialize<'a>>(map: Map<'a>) -> Result<T, ValueError> {
    data::read(Value::Map(map))
}

fn write(value: &(impl Serialize + ?Sized), keys: Keys) -> Result<MapBuf, ValueError> {
    match Value::decode(&data::write(value, keys)?)? {
        Value::Map(map) => Ok(map.into()),
        Value::Null => Ok(MapBuf::new()),
        _ => Err(ValueError::new("only a struct or a map can be a map")),
    }
}

#[derive(Clone, Copy)]
enum Keys {
    Strings,
    Symbols,
}

impl Sink for Keys {
    fn scalar(self, value: Scalar<'_>, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let value = match value {
            Scalar::Null => Value::Null,
            Scalar::Bool(value) => value.into(),
            Scalar::I32(value) => value.into(),
            Scalar::I64(value) => value.into(),
            Scalar::F32(value) => value.into(),
            Scalar::F64(value) => value.into(),
            Scalar::Text(text) => text.into(),
            Scalar::Bytes(bytes) => bytes.into(),
        };
        Ok(value.encode(out)?)
    }

    fn key(self, key: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
        let key = match self {
            Self::Strings => Value::String(key.into()),
            Self::Symbols => Value::symbol(key),
        };
        Ok(key.encode(out)?)
    }

    fn container(
        self,
        kind: Container,
        contents: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        let count = |values| fit(values, u32::MAX, "a list's count").map(|count| count as u32);
        let value = match kind {
            Container::Items(items) => Value::List(List::new(count(items)?, contents)),
            Container::Entries(entries) => Value::Map(Map::new(count(2 * entries)?, contents)),
        };
        Ok(value.encode(out)?)
    }

    fn inner(self) -> Self {
        Self::Strings
    }
}

impl<'a> Source<'a> for Value<'a> {
    type Items = Items<'a>;
    type Entries = MapIter<'a>;

    #[inline]
    fn shape(self, depth: &mut Depth) -> Result<Shape<'a, Self>, ValueError> {
        Ok(match self {
            Self::Null => Shape::Null,
            Self::Bool(value) => Shape::Bool(value),
            Self::U8(value) => Shape::Unsigned(value.into()),
            Self::U16(value) => Shape::Unsigned(value.into()),
            Self::U32(value) => Shape::Unsigned(value.into()),
            Self::U64(value) => Shape::Unsigned(value),
            Self::I8(value) => Shape::Signed(value.into()),
            Self::I16(value) => Shape::Signed(value.into()),
            Self::I32(value) => Shape::Signed(value.into()),
            Self::I64(value) | Self::Timestamp(value) => Shape::Signed(value),
            Self::F32(value) => Shape::F32(value),
            Self::F64(value) => Shape::F64(value),
            Self::Char(code) => {
                char::from_u32(code).map_or(Shape::Unsigned(code.into()), Shape::Char)
            }
            Self::Uuid(bytes) => Shape::Uuid(bytes),
            Self::Binary(bytes) => Shape::Bytes(bytes),
            Self::String(text) | Self::Symbol(text) => Shape::Text(text),
            Self::List(list) => Shape::Items(Items::List(list.iter()), 0),
            Self::Array(array) => Shape::Items(Items::Array(array.iter()), array.zero_width_len()),
            Self::Map(map) => Shape::Entries(map.iter()),
            Self::Decimal32(bytes) => Shape::Opaque(bytes.into(), self.kind().name()),
            Self::Decimal64(bytes) => Shape::Opaque(bytes.into(), self.kind().name()),
            Self::Decimal128(bytes) => Shape::Opaque(bytes.into(), self.kind().name()),
            Self::Described(described) => {
                *depth = depth.deeper()?;
                return described.value()?.shape(depth);
            }
        })
    }
}

pub(crate) enum Items<'a> {
    List(ListIter<'a>),
    Array(ArrayIter<'a>),
}

impl<'a> Iterator for Items<'a> {
    type Item = Result<Value<'a>, DecodeError>;

    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::List(values) => values.next(),
            Self::Array(values) => values.next(),
        }
    }
}
