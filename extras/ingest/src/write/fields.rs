//! A value as a row of CSV or TSV.
//!
//! The `csv` crate cannot tell a null from an empty string, and gives a skipped field no column.

use std::fmt::{Debug, Display};

use serde::de::value::Error;
use serde::ser::{self, Error as _, Impossible, Serialize, Serializer};

use crate::format::{Dialect, NULL, quote};

type Done = Result<(), Error>;
type Never = Impossible<(), Error>;

/// Returns the row with its delimiter, and the number of its fields.
pub(super) fn serialize(value: impl Serialize, dialect: Dialect) -> Result<(String, usize), Error> {
    let mut row = Row { text: String::new(), dialect, width: 0 };
    value.serialize(&mut row)?;
    row.text.push(dialect.delimiter().into());
    Ok((row.text, row.width))
}

struct Row {
    text: String,
    dialect: Dialect,
    width: usize,
}

impl Row {
    fn next_field(&mut self) -> &mut String {
        if self.width > 0 {
            self.text.push(self.dialect.separator().into());
        }
        self.width += 1;
        &mut self.text
    }

    /// In CSV a whole number keeps its `.0`, so that a reader which infers types sees a float.
    fn float(&mut self, value: impl Debug + Display) -> Done {
        let text = if self.dialect.is_csv() { format!("{value:?}") } else { value.to_string() };
        self.serialize_str(&text)
    }
}

fn unfit<T>() -> Result<T, Error> {
    Err(Error::custom("a row of fields cannot hold a map, or a variant that has data"))
}

macro_rules! displayed {
    ($($method:ident $type:ty,)*) => {$(
        fn $method(self, value: $type) -> Done {
            self.serialize_str(&value.to_string())
        }
    )*};
}

impl Serializer for &mut Row {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeStruct = Self;
    type SerializeMap = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    displayed! {
        serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64,
        serialize_i128 i128, serialize_u8 u8, serialize_u16 u16, serialize_u32 u32,
        serialize_u64 u64, serialize_u128 u128, serialize_bool bool, serialize_char char,
    }

    fn serialize_f32(self, value: f32) -> Done {
        self.float(value)
    }

    fn serialize_f64(self, value: f64) -> Done {
        self.float(value)
    }

    fn serialize_str(self, text: &str) -> Done {
        match self.dialect {
            Dialect::Csv(csv) if text.parse::<f64>().is_ok() => {
                csv.write(text, false, self.next_field());
            }
            // Unquoted, a field of spaces could pass for a blank line.
            Dialect::Csv(_) => quote(text, self.next_field()),
            Dialect::Tsv(escapes) => escapes.escape(text, self.next_field()),
        }
        Ok(())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Done {
        self.serialize_str(str::from_utf8(bytes).map_err(Error::custom)?)
    }

    fn serialize_none(self) -> Done {
        let null = if self.dialect.is_csv() { "\"\"" } else { NULL };
        self.next_field().push_str(null);
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Done {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, name: &str) -> Done {
        if self.dialect.is_csv() { self.serialize_str(name) } else { self.serialize_none() }
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Done {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Never, Error> {
        unfit()
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        _: &str,
        value: &T,
    ) -> Done {
        if self.dialect.is_csv() { value.serialize(self) } else { unfit() }
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Never, Error> {
        unfit()
    }

    fn serialize_struct_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Never, Error> {
        unfit()
    }
}

macro_rules! sequences {
    ($($trait:ident $method:ident,)*) => {$(
        impl ser::$trait for &mut Row {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
                value.serialize(&mut **self)
            }

            fn end(self) -> Done {
                Ok(())
            }
        }
    )*};
}

sequences! {
    SerializeSeq serialize_element,
    SerializeTuple serialize_element,
    SerializeTupleStruct serialize_field,
}

impl ser::SerializeStruct for &mut Row {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, _: &'static str, value: &T) -> Done {
        value.serialize(&mut **self)
    }

    /// Leaving it out would move the later fields into other columns.
    fn skip_field(&mut self, _: &'static str) -> Done {
        (&mut **self).serialize_none()
    }

    fn end(self) -> Done {
        Ok(())
    }
}
