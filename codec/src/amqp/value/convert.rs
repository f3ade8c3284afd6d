//! Conversions between AMQP 0-9-1 and AMQP 1.0 values, as in RabbitMQ 3.13 and later.

use alloc::vec::Vec;

use bstr::BStr;

use crate::amqp::value::check::{decimal_in_stream, is_text, unknown_tag};
use crate::amqp::{Array, ArrayBuf, Table, TableBuf, Value};
use crate::message::{self, ListBuf, MapBuf};
use crate::wire::read::{Depth, apart};
use crate::{DecodeError, Limits, ValueError};

impl<'a> Value<'a> {
    /// Returns the AMQP 1.0 value that RabbitMQ converts this one to when it writes a header to a
    /// stream.
    ///
    /// Numbers keep their type, a timestamp becomes milliseconds, an array a list, and a table a
    /// map with symbols as keys. A string becomes binary if it is not UTF-8, holds a NUL or is
    /// over 4096 bytes. A decimal is an error, as is what
    /// [`check_for_broker`](Table::check_for_broker) refuses. A container is built in `scratch`;
    /// anything else is borrowed from `self`.
    ///
    /// ```
    /// use harewire_codec::{amqp, message};
    ///
    /// let mut scratch = Vec::new();
    /// let value = amqp::Value::Timestamp(1_700_000_000).to_message_value(&mut scratch)?;
    /// assert_eq!(value, message::Value::Timestamp(1_700_000_000_000));
    /// # Ok::<(), harewire_codec::ValueError>(())
    /// ```
    pub fn to_message_value(
        &self,
        scratch: &'a mut Vec<u8>,
    ) -> Result<message::Value<'a>, ValueError> {
        to_amqp10(*self, scratch, Depth::DEFAULT)
    }

    /// Returns the header value that RabbitMQ converts an AMQP 1.0 value to when it delivers from a
    /// stream.
    ///
    /// Strings, symbols and binaries all become strings, a timestamp becomes seconds, a `ulong` the
    /// `i64` with the same bits, a list or array an array, and a map a table. NaN and the
    /// infinities become `None`, and are left out of a container. A decimal, char, UUID or
    /// described value is an error, as is a key that is not text. A container is built in
    /// `scratch`.
    ///
    /// A `ulong` inside a list or array is converted like any other, where RabbitMQ 4.2 fails.
    ///
    /// ```
    /// use harewire_codec::{amqp, message};
    ///
    /// let mut scratch = Vec::new();
    /// let value = amqp::Value::from_message_value(message::Value::symbol("eu"), &mut scratch)?;
    /// assert_eq!(value, Some("eu".into()));
    /// # Ok::<(), harewire_codec::ValueError>(())
    /// ```
    pub fn from_message_value(
        value: message::Value<'a>,
        scratch: &'a mut Vec<u8>,
    ) -> Result<Option<Self>, ValueError> {
        // A few bytes can declare many arrays of many nulls, and this bounds them all together.
        value.validate(&Limits::DEFAULT)?;
        from_amqp10(value, scratch)
    }
}

fn to_amqp10<'a>(
    value: Value<'a>,
    scratch: &'a mut Vec<u8>,
    depth: Depth,
) -> Result<message::Value<'a>, ValueError> {
    let mut inner = Vec::new();
    Ok(match value {
        Value::Null => message::Value::Null,
        Value::Bool(value) => value.into(),
        Value::I8(value) => value.into(),
        Value::U8(value) => value.into(),
        Value::I16(value) => value.into(),
        Value::U16(value) => value.into(),
        Value::I32(value) => value.into(),
        Value::U32(value) => value.into(),
        Value::I64(value) | Value::SpecI64(value) => value.into(),
        Value::F32(value) => ValueError::unless_finite(value.into()).map(|()| value.into())?,
        Value::F64(value) => ValueError::unless_finite(value).map(|()| value.into())?,
        Value::Timestamp(seconds) => message::Value::Timestamp(seconds.wrapping_mul(1000) as i64),
        Value::String(text) if is_text(text) => message::Value::String(text),
        Value::String(bytes) => message::Value::Binary(bytes),
        Value::Binary(bytes) => message::Value::Binary(bytes),
        Value::SpecI16(_) | Value::AsciiString(_) | Value::WideString(_) | Value::Char(_) => {
            return Err(unknown_tag(value));
        }
        Value::Decimal(_) => return Err(decimal_in_stream()),
        Value::Array(values) => {
            let (depth, mut list) = (depth.deeper()?, ListBuf::new());
            for (index, value) in apart(values.iter()).enumerate() {
                list.push(to_amqp10(value?, &mut inner, depth).map_err(|error| error.at(index))?)?;
            }
            copy_into(list.view().into(), scratch)?
        }
        Value::Table(table) => {
            let (depth, mut map) = (depth.deeper()?, MapBuf::new());
            for entry in apart(table.iter()) {
                let (key, value) = entry?;
                let value =
                    to_amqp10(value, &mut inner, depth).map_err(|error| error.under(key))?;
                map.push(message::Value::Symbol(key), value)?;
            }
            copy_into(map.view().into(), scratch)?
        }
    })
}

/// Copies a container into `scratch`, so that it outlives its builder.
fn copy_into<'s>(
    container: message::Value<'_>,
    scratch: &'s mut Vec<u8>,
) -> Result<message::Value<'s>, ValueError> {
    scratch.clear();
    container.encode(scratch)?;
    Ok(message::Value::decode(scratch)?)
}

/// Converts a value that has been validated, which bounds the recursion.
fn from_amqp10<'a>(
    value: message::Value<'a>,
    scratch: &'a mut Vec<u8>,
) -> Result<Option<Value<'a>>, ValueError> {
    Ok(Some(match value {
        message::Value::Null => Value::Null,
        message::Value::Bool(value) => value.into(),
        message::Value::I8(value) => value.into(),
        message::Value::U8(value) => value.into(),
        message::Value::I16(value) => value.into(),
        message::Value::U16(value) => value.into(),
        message::Value::I32(value) => value.into(),
        message::Value::U32(value) => value.into(),
        message::Value::I64(value) => value.into(),
        message::Value::U64(value) => Value::I64(value as i64),
        message::Value::F32(value) if value.is_finite() => value.into(),
        message::Value::F64(value) if value.is_finite() => value.into(),
        message::Value::F32(_) | message::Value::F64(_) => return Ok(None),
        message::Value::Timestamp(millis) => Value::Timestamp((millis / 1000) as u64),
        message::Value::String(text) | message::Value::Symbol(text) => text.into(),
        message::Value::Binary(bytes) => BStr::new(bytes).into(),
        message::Value::List(values) => array_from_amqp10(values.iter(), scratch)?,
        message::Value::Array(values) => array_from_amqp10(values.iter(), scratch)?,
        message::Value::Map(map) => table_from_amqp10(map, scratch)?,
        other => {
            let name = other.kind().name();
            return Err(ValueError::new(format_args!("no header can hold the type {name}")));
        }
    }))
}

fn array_from_amqp10<'v, 's>(
    values: impl Iterator<Item = Result<message::Value<'v>, DecodeError>>,
    scratch: &'s mut Vec<u8>,
) -> Result<Value<'s>, ValueError> {
    let mut array = ArrayBuf::new();
    for (index, value) in apart(values).enumerate() {
        if let Some(value) = from_amqp10(value?, scratch).map_err(|error| error.at(index))? {
            array.push(value)?;
        }
    }
    *scratch = array.0;
    Ok(Array::from_bytes(scratch).into())
}

fn table_from_amqp10<'s>(
    map: message::Map<'_>,
    scratch: &'s mut Vec<u8>,
) -> Result<Value<'s>, ValueError> {
    let mut table = TableBuf::new();
    for entry in apart(map.iter()) {
        let (key, value) = entry?;
        let key = key.as_bytes().ok_or_else(|| ValueError::new("a table's keys must be text"))?;
        if let Some(value) = from_amqp10(value, scratch).map_err(|error| error.under(key))? {
            table.push(key, value).map_err(|error| ValueError::from(error).under(key))?;
        }
    }
    *scratch = table.0;
    Ok(Table::from_bytes(scratch).into())
}
