//! Tables as ordinary serde data.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::amqp::value::KEY;
use crate::amqp::{Array, ArrayIter, Table, TableBuf, TableIter, Value};
use crate::data::{self, Container, Scalar, Shape, Sink, Source};
use crate::wire::read::{Depth, Locate};
use crate::wire::write::{Buffer, fit};
use crate::{DecodeError, ValueError};

/// Writes a struct or a map as a table, such as arguments from a configuration file. It needs the
/// `serde` feature.
///
/// ```
/// use harewire_codec::amqp::{Value, to_table};
///
/// let arguments = to_table(&serde_json::json!({"x-queue-type": "quorum", "x-delivery-limit": 5}))?;
/// assert_eq!(arguments.view().get("x-delivery-limit")?, Some(Value::I64(5)));
///
/// let error = to_table(&serde_json::json!({"limits": [1, u64::MAX]})).unwrap_err();
/// assert_eq!(error.path(), "limits[1]");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Only the tags that RabbitMQ and all common clients agree on are written. The tag depends on the
/// Rust type and not on the value, so a reader that casts sees the same type in every message.
///
/// | Rust | Tag |
/// |---|---|
/// | `bool` | `t` |
/// | `i8`, `u8`, `i16`, `u16`, `i32` | `I` |
/// | the other integers | `l`, and an error outside the range of `i64` |
/// | `f32`, `f64` | `f`, `d`, and an error for NaN or an infinity, which RabbitMQ cannot take |
/// | a string, a `char`, the name of a unit variant | `S` |
/// | bytes, as from `serde_bytes`; a plain `Vec<u8>` is a sequence | `x` |
/// | a sequence, a tuple | `A` |
/// | a struct, a map | `F`; a key is text, an integer or a boolean, of up to 255 bytes |
/// | any other variant | `F` with one entry, under the variant's name |
/// | `()`, JSON's `null` | `V` |
/// | `None` | no entry at all, or `V` in a sequence |
///
/// `None` or `()` at the top level produces an empty table. Nesting past the default
/// [`Limits::depth`](crate::Limits::depth) is an error. serde has no timestamp or decimal:
/// [`push`](TableBuf::push) those afterwards. Do the same for a [`Value`] or a [`Table`], whose own
/// `Serialize` describes the wire form.
pub fn to_table<T: Serialize + ?Sized>(value: &T) -> Result<TableBuf, ValueError> {
    let wire = data::write(value, Tagged)?;
    match Value::parse(&wire).relative_to(&wire)?.1 {
        Value::Table(table) => Ok(table.into()),
        Value::Null => Ok(TableBuf::new()),
        _ => Err(ValueError::new("only a struct or a map can be a table")),
    }
}

/// Reads a table into a struct or a map. It needs the `serde` feature.
///
/// Strings and bytes are borrowed where the type allows it, which avoids allocation. The contents
/// of an entry that the type has no field for are not read.
///
/// ```
/// use harewire_codec::amqp::{TableBuf, from_table};
///
/// #[derive(serde::Deserialize)]
/// #[serde(rename_all = "kebab-case")]
/// struct Headers<'a> {
///     tenant: &'a str,
///     x_delivery_count: Option<u32>,
/// }
///
/// let table = TableBuf::new().with("tenant", "acme")?.with("other", 1)?;
/// let headers: Headers = from_table(table.view())?;
/// assert_eq!((headers.tenant, headers.x_delivery_count), ("acme", None));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// It reads what [`to_table`] writes, and what other clients do:
///
/// | Value | Is read as |
/// |---|---|
/// | an integer of any tag | any integer type that it fits, or a float |
/// | a timestamp | an integer: its seconds |
/// | a decimal | the nearest float |
/// | a string or a binary | text if it is UTF-8, or bytes (`&[u8]`, `serde_bytes`) |
/// | a binary | a `Vec<u8>` too |
/// | void | `None` or `()` |
///
/// Any table can be read as a `serde_json::Value`. JSON has no bytes, so a binary, or a string that
/// is not UTF-8, becomes an array of numbers. A key that is not UTF-8 is escaped, as in `\xFF`,
/// wherever keys are read as text.
///
/// The target type decides about repeated keys: a derived struct rejects them, and a map keeps the
/// last value. An error includes the path to the value, but never the value's text.
#[inline]
pub fn from_table<'a, T: Deserialize<'a>>(table: Table<'a>) -> Result<T, ValueError> {
    data::read(Value::Table(table))
}

#[derive(Clone, Copy)]
struct Tagged;

impl Sink for Tagged {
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
        append(value, out)
    }

    fn key(self, key: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
        out.grow(1 + fit(key.len(), u8::MAX.into(), KEY)?).bytes8(key);
        Ok(())
    }

    fn container(
        self,
        kind: Container,
        contents: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        match kind {
            Container::Items(_) => append(Array::from_bytes(contents).into(), out),
            Container::Entries(_) => append(Table::from_bytes(contents).into(), out),
        }
    }
}

fn append(value: Value<'_>, out: &mut Vec<u8>) -> Result<(), ValueError> {
    value.write(&mut out.grow(value.size()?));
    Ok(())
}

impl<'a> Source<'a> for Value<'a> {
    type Items = ArrayIter<'a>;
    type Entries = Entries<'a>;

    #[inline(always)]
    fn shape(self, _: &mut Depth) -> Result<Shape<'a, Self>, ValueError> {
        Ok(match self {
            Self::Null => Shape::Null,
            Self::Bool(value) => Shape::Bool(value),
            Self::I8(value) => Shape::Signed(value.into()),
            Self::U8(value) => Shape::Signed(value.into()),
            Self::I16(value) | Self::SpecI16(value) => Shape::Signed(value.into()),
            Self::U16(value) => Shape::Signed(value.into()),
            Self::I32(value) => Shape::Signed(value.into()),
            Self::U32(value) => Shape::Signed(value.into()),
            Self::I64(value) | Self::SpecI64(value) => Shape::Signed(value),
            Self::Timestamp(seconds) => Shape::Unsigned(seconds),
            Self::F32(value) => Shape::F32(value),
            Self::F64(value) => Shape::F64(value),
            Self::Decimal(decimal) => Shape::F64(decimal.to_f64()),
            Self::String(text) | Self::AsciiString(text) | Self::WideString(text) => {
                Shape::Text(text)
            }
            Self::Char(byte) => Shape::Char(byte.into()),
            Self::Binary(bytes) => Shape::Bytes(bytes),
            Self::Array(array) => Shape::Items(array.iter(), 0),
            Self::Table(table) => Shape::Entries(Entries(table.iter())),
        })
    }
}

/// The entries of a table, with each key as a value.
pub(crate) struct Entries<'a>(TableIter<'a>);

impl<'a> Iterator for Entries<'a> {
    type Item = Result<(Value<'a>, Value<'a>), DecodeError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.map(|(key, value)| (Value::String(key), value)))
    }
}
