//! `Serialize` for messages and values.

use serde::ser::{Error, Serialize, SerializeMap, Serializer};

use super::{Header, List, Message, Properties, Section, SectionKind, Value};
use crate::Limits;
use crate::wire::json::{Float, Opaque, Sequence, Text, Uuid, object, sequence};

/// Serializes `{"sections": [..]}`, with `null` for bytes that [`Message::validate`] refuses
/// under the default limits.
impl Serialize for Message<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sections = Sequence(self.sections(), core::convert::identity);
        object!(serializer, { "sections": self.validate(&Limits::DEFAULT).ok().map(|()| sections) })
    }
}

/// Serializes `{"name", "descriptor", "value"}`, with `fields` in place of `value` for the header
/// and the properties.
impl Serialize for Section<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", self.kind().name())?;
        map.serialize_entry("descriptor", &self.descriptor())?;
        match (self.kind(), self.value()) {
            (SectionKind::Header, Value::List(list)) => {
                map.serialize_entry("fields", &Fields(&Header::NAMES, list))?
            }
            (SectionKind::Properties, Value::List(list)) => {
                map.serialize_entry("fields", &Fields(&Properties::NAMES, list))?;
            }
            (_, value) => map.serialize_entry("value", &value)?,
        }
        map.end()
    }
}

struct Fields<'a>(&'a [&'a str], List<'a>);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in self.0.iter().zip(self.1) {
            map.serialize_entry(name, &value.map_err(S::Error::custom)?)?;
        }
        map.end()
    }
}

/// Serializes `{"type", "value"}`. It fails on a value that cannot be read within the default
/// limits.
impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.validate(&Limits::DEFAULT).map_err(S::Error::custom)?;
        Typed(*self).serialize(serializer)
    }
}

/// A value with its type. It has been validated, which bounds the recursion.
struct Typed<'a>(Value<'a>);

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("type", self.0.kind().name())?;
        let descriptor = match self.0 {
            Value::Array(array) => {
                map.serialize_entry("element_type", array.element_type().name())?;
                array.descriptors().next()
            }
            Value::Described(described) => Some(described.descriptor()),
            _ => None,
        };
        if let Some(descriptor) = descriptor {
            map.serialize_entry("descriptor", &Typed(descriptor.map_err(S::Error::custom)?))?;
        }
        if let Value::Array(array) = self.0
            && array.descriptors().nth(1).is_some()
        {
            map.serialize_entry(
                "inner_descriptors",
                &Sequence(array.descriptors().skip(1), Typed),
            )?;
        }
        map.serialize_entry("value", &Bare(self.0))?;
        map.end()
    }
}

struct Bare<'a>(Value<'a>);

impl Serialize for Bare<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Bool(value) => value.serialize(serializer),
            Value::U64(value) => value.serialize(serializer),
            Value::Char(value) => value.serialize(serializer),
            Value::Timestamp(value) => value.serialize(serializer),
            Value::F32(value) => Float(value.into(), &value.to_be_bytes()).serialize(serializer),
            Value::F64(value) => Float(value, &value.to_be_bytes()).serialize(serializer),
            Value::Decimal32(bits) => Opaque(&bits).serialize(serializer),
            Value::Decimal64(bits) => Opaque(&bits).serialize(serializer),
            Value::Decimal128(bits) => Opaque(&bits).serialize(serializer),
            Value::Uuid(bytes) => serializer.collect_str(&Uuid(bytes)),
            Value::Binary(bytes) => Text(bytes).serialize(serializer),
            Value::String(text) | Value::Symbol(text) => Text(text).serialize(serializer),
            Value::List(list) => sequence(serializer, list.iter(), Typed),
            Value::Array(array) => sequence(serializer, array.iter(), Typed),
            Value::Map(map) => sequence(serializer, map.iter(), |(key, value)| Entry(key, value)),
            Value::Described(described) => {
                Typed(described.value().map_err(S::Error::custom)?).serialize(serializer)
            }
            integer_or_null => integer_or_null.as_i64().serialize(serializer),
        }
    }
}

struct Entry<'a>(Value<'a>, Value<'a>);

impl Serialize for Entry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        object!(serializer, { "key": Typed(self.0), "value": Typed(self.1) })
    }
}
