//! A row of TSV as the user's type. The `csv` crate cannot tell a null from an empty string.

use std::{borrow::Cow, iter::Peekable};

use serde::de::value::{CowStrDeserializer, Error};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error as _, SeqAccess, Visitor};

use super::escapes::{Escapes, NULL};
use super::fault::TOO_MANY;

pub(super) fn deserialize<T: DeserializeOwned>(row: &str, escapes: Escapes) -> Result<T, String> {
    let mut row = Row { fields: escapes.fields(row).peekable(), escapes, taken: 0 };
    match T::deserialize(&mut row) {
        Ok(value) if row.fields.peek().is_none() => Ok(value),
        Ok(_) => Err(TOO_MANY.into()),
        Err(error) => Err(format!("field {}: {error}", row.taken.max(1))),
    }
}

/// Structs, tuples and sequences take as many fields as they need, at any depth.
struct Row<I: Iterator> {
    fields: Peekable<I>,
    escapes: Escapes,
    taken: usize,
}

impl<'a, I: Iterator<Item = &'a str>> Row<I> {
    fn field(&mut self) -> Result<&'a str, Error> {
        self.taken += 1;
        self.fields.next().ok_or_else(|| Error::custom("it is missing"))
    }

    fn text(&mut self) -> Result<Cow<'a, str>, Error> {
        match self.field()? {
            NULL => Err(Error::custom(r"it is \N, and its type has no null")),
            field => Ok(self.escapes.unescape(field)),
        }
    }

    fn take_null(&mut self) -> bool {
        let is_null = self.fields.next_if_eq(&NULL).is_some();
        self.taken += usize::from(is_null);
        is_null
    }
}

macro_rules! parsed {
    ($($method:ident $visit:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.text()?.parse().map_err(Error::custom)?)
        }
    )*};
}

impl<'de, 'a, I: Iterator<Item = &'a str>> Deserializer<'de> for &mut Row<I> {
    type Error = Error;

    parsed! {
        deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32
        deserialize_i64 visit_i64 deserialize_i128 visit_i128 deserialize_u8 visit_u8
        deserialize_u16 visit_u16 deserialize_u32 visit_u32 deserialize_u64 visit_u64
        deserialize_u128 visit_u128 deserialize_f32 visit_f32 deserialize_f64 visit_f64
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct map identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.take_null() { visitor.visit_unit() } else { self.deserialize_str(visitor) }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        CowStrDeserializer::new(self.text()?).deserialize_any(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &*self.text()? {
            "true" | "t" | "1" => visitor.visit_bool(true),
            "false" | "f" | "0" => visitor.visit_bool(false),
            _ => Err(Error::custom("it is not true, false, t, f, 1 or 0")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.take_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(CowStrDeserializer::new(self.text()?))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }
}

impl<'de, 'a, I: Iterator<Item = &'a str>> SeqAccess<'de> for Row<I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if self.fields.peek().is_none() { Ok(None) } else { seed.deserialize(self).map(Some) }
    }
}
