//! A row of CSV or TSV as the user's type.

use std::borrow::Cow;

use serde::de::value::{CowStrDeserializer, Error};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error as _, SeqAccess, Visitor};

use super::dialect::Dialect;
use super::escapes::NULL;

pub(super) fn deserialize<T: DeserializeOwned>(row: &str, dialect: Dialect) -> Result<T, String> {
    let mut row = Row { rest: Some(row), dialect, taken: 0 };
    match T::deserialize(&mut row) {
        Ok(value) if row.rest.is_none() => Ok(value),
        Ok(_) => Err("the row has more fields than its type".into()),
        Err(error) => Err(format!("field {}: {error}", row.taken.max(1))),
    }
}

/// Structs, tuples and sequences take as many fields as they need, at any depth.
struct Row<'a> {
    rest: Option<&'a str>,
    dialect: Dialect,
    taken: usize,
}

impl<'a> Row<'a> {
    #[inline]
    fn field(&mut self) -> Result<&'a str, Error> {
        self.taken += 1;
        let rest = self.rest.ok_or_else(|| Error::custom("it is missing"))?;
        let field;
        (field, self.rest) = self.dialect.first_field(rest);
        Ok(field)
    }

    #[inline]
    fn value(&mut self) -> Result<Cow<'a, str>, Error> {
        let value = self.dialect.value(self.field()?);
        value.ok_or_else(|| Error::custom(r"it is \N, and its type has no null"))
    }

    /// Many writers of CSV know no null and leave the text `\N` bare, so a string takes it as text.
    #[inline]
    fn text(&mut self) -> Result<Cow<'a, str>, Error> {
        let dialect = self.dialect;
        if dialect.is_csv() { self.field().map(|field| dialect.text(field)) } else { self.value() }
    }

    #[inline]
    fn take_if(&mut self, is_wanted: impl FnOnce(&str) -> bool) -> bool {
        self.rest.is_some_and(|rest| is_wanted(self.dialect.first_field(rest).0))
            && self.field().is_ok()
    }
}

/// CSV does not say what a field is, so a type that takes anything gets what the text looks like.
fn infer<'de, V: Visitor<'de>>(text: &str, visitor: V) -> Result<V::Value, Error> {
    if let Ok(truth) = text.parse() {
        visitor.visit_bool(truth)
    } else if let Ok(number) = text.parse() {
        visitor.visit_u64(number)
    } else if let Ok(number) = text.parse() {
        visitor.visit_i64(number)
    } else if let Ok(number) = text.parse() {
        visitor.visit_u128(number)
    } else if let Ok(number) = text.parse() {
        visitor.visit_i128(number)
    } else if let Ok(number) = text.parse() {
        visitor.visit_f64(number)
    } else {
        visitor.visit_str(text)
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let text = self.value()?;
            let hex = text.strip_prefix("0x").map(|hex| <$type>::from_str_radix(hex, 16));
            visitor.$visit(hex.unwrap_or_else(|| text.parse()).map_err(Error::custom)?)
        }
    )*};
}

/// Defines methods that read the row in the same way as another.
macro_rules! forward {
    ($($method:ident($($unused:ty),*) => $other:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value, Error> {
            self.$other(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Row<'_> {
    type Error = Error;

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128, deserialize_u8 visit_u8 u8,
        deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32, deserialize_u64 visit_u64 u64,
        deserialize_u128 visit_u128 u128,
    }

    forward! {
        deserialize_map() => deserialize_any,
        deserialize_identifier() => deserialize_any,
        deserialize_string() => deserialize_str,
        deserialize_char() => deserialize_str,
        deserialize_byte_buf() => deserialize_bytes,
        deserialize_unit_struct(&'static str) => deserialize_unit,
        deserialize_tuple(usize) => deserialize_seq,
        deserialize_tuple_struct(&'static str, usize) => deserialize_seq,
        deserialize_struct(&'static str, &'static [&'static str]) => deserialize_seq,
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.take_if(|field| field == NULL) {
            visitor.visit_unit()
        } else if self.dialect.is_csv() {
            infer(&self.text()?, visitor)
        } else {
            self.deserialize_str(visitor)
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.field().and_then(|_| visitor.visit_unit())
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f32(self.value()?.parse().map_err(Error::custom)?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.value()?.parse().map_err(Error::custom)?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        CowStrDeserializer::new(self.text()?).deserialize_any(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.dialect.is_csv() {
            visitor.visit_byte_buf(self.text()?.into_owned().into_bytes())
        } else {
            self.deserialize_any(visitor)
        }
    }

    /// A unit has no column in CSV, and is a null in TSV.
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.dialect.is_csv() { visitor.visit_unit() } else { self.deserialize_any(visitor) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &*self.value()? {
            "true" | "True" | "TRUE" | "t" | "1" => visitor.visit_bool(true),
            "false" | "False" | "FALSE" | "f" | "0" => visitor.visit_bool(false),
            _ => Err(Error::custom("it is not true, false, t, f, 1 or 0")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // In CSV, people leave a field empty for nothing, and a writer puts `""` for `None`.
        let is_csv = self.dialect.is_csv();
        let is_none = self.take_if(|field| field == NULL || is_csv && matches!(field, "" | "\"\""));
        if is_none { visitor.visit_none() } else { visitor.visit_some(self) }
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
}

impl<'de> SeqAccess<'de> for Row<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if self.rest.is_none() { Ok(None) } else { seed.deserialize(self).map(Some) }
    }
}
