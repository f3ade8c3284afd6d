//! `Serialize` for frames and their containers.

use bstr::BStr;
use serde::ser::{Error, Serialize, SerializeMap, Serializer};

use crate::amqp::value::nested::Nested;
use crate::amqp::{Array, Decimal, Frame, Properties, Table, UnknownMethod, Value};
use crate::wire::json::{Direct, Float, Hex, Text, object, sequence};
use crate::wire::read::Depth;

/// Serializes `{"channel", "name", "fields"}`, including secrets: see [`Frame::redacted`]. Fails on
/// a frame that [`Frame::validate`] rejects with the default limits.
impl Serialize for Frame<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if !matches!(self, Self::ProtocolHeader(_)) {
            map.serialize_entry("channel", &self.channel())?;
        }
        map.serialize_entry("name", self.name())?;
        map.serialize_entry("fields", &Fields(self))?;
        map.end()
    }
}

struct Fields<'a>(&'a Frame<'a>);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Frame::ProtocolHeader(header) => header.serialize(serializer),
            Frame::Method { method, .. } => method.serialize(serializer),
            Frame::Header { header, .. } => header.serialize(serializer),
            Frame::Body { payload, .. } => object!(serializer, { "payload": Text(payload) }),
            Frame::Heartbeat { .. } => serializer.serialize_map(Some(0))?.end(),
        }
    }
}

impl Serialize for UnknownMethod<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        object!(serializer, {
            "class_id": self.class_id,
            "method_id": self.method_id,
            "arguments_hex": Hex(self.arguments),
        })
    }
}

impl Direct for Properties<'_> {}

impl Serialize for Properties<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields().map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl Direct for Table<'_> {}

/// Serializes `[{"key", "type", "value"}]` in wire order.
impl Serialize for Table<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Nested((*self).into(), Depth::DEFAULT).serialize(serializer)
    }
}

/// Serializes `[{"type", "value"}]`.
impl Serialize for Array<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Nested((*self).into(), Depth::DEFAULT).serialize(serializer)
    }
}

/// Serializes `{"type", "value"}`.
impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Entry(None, Nested(*self, Depth::DEFAULT)).serialize(serializer)
    }
}

struct Entry<'a>(Option<&'a BStr>, Nested<'a>);

impl Serialize for Entry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if let Some(key) = self.0 {
            map.serialize_entry("key", &Text(key))?;
        }
        map.serialize_entry("type", &char::from(self.1.0.tag()))?;
        map.serialize_entry("value", &self.1)?;
        map.end()
    }
}

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let deeper = || self.1.enter(&[]).map_err(S::Error::custom);
        match self.0 {
            Value::Bool(value) => value.serialize(serializer),
            Value::F32(value) => Float(value.into(), &value.to_be_bytes()).serialize(serializer),
            Value::F64(value) => Float(value, &value.to_be_bytes()).serialize(serializer),
            Value::Decimal(Decimal { scale, value }) => {
                object!(serializer, { "scale": scale, "value": value })
            }
            Value::String(text) | Value::AsciiString(text) | Value::WideString(text) => {
                Text(text).serialize(serializer)
            }
            Value::Char(byte) => Text(&[byte]).serialize(serializer),
            Value::Binary(bytes) => Text(bytes).serialize(serializer),
            Value::Timestamp(value) => value.serialize(serializer),
            Value::Array(array) => {
                let depth = deeper()?;
                sequence(serializer, array.iter(), |value| Entry(None, Nested(value, depth)))
            }
            Value::Table(table) => {
                let depth = deeper()?;
                sequence(serializer, table.iter(), |(key, value)| {
                    Entry(Some(key), Nested(value, depth))
                })
            }
            integer_or_void => integer_or_void.as_i64().serialize(serializer),
        }
    }
}
