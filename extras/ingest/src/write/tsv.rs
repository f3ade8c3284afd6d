//! A value as a row of TSV. The `csv` crate cannot tell a null from an empty string.

use serde::de::value::Error;
use serde::ser::{self, Error as _, Impossible, Serialize, Serializer};

use crate::format::{Escapes, NULL};

type Done = Result<(), Error>;
type Never = Impossible<(), Error>;

/// The row, with its delimiter.
pub(super) fn serialize(value: impl Serialize, escapes: Escapes) -> Result<String, String> {
    let mut row = Row { text: String::new(), escapes, has_field: false };
    value.serialize(&mut row).map_err(|error| error.to_string())?;
    row.text.push(escapes.delimiter.into());
    Ok(row.text)
}

struct Row {
    text: String,
    escapes: Escapes,
    has_field: bool,
}

impl Row {
    fn next_field(&mut self) -> &mut String {
        if std::mem::replace(&mut self.has_field, true) {
            self.text.push(self.escapes.separator.into());
        }
        &mut self.text
    }
}

fn unfit<T>() -> Result<T, Error> {
    Err(Error::custom("TSV cannot hold a map, or a variant that has data"))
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
        serialize_u64 u64, serialize_u128 u128, serialize_f32 f32, serialize_f64 f64,
        serialize_bool bool, serialize_char char,
    }

    fn serialize_str(self, text: &str) -> Done {
        let escapes = self.escapes;
        escapes.escape(text, self.next_field());
        Ok(())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Done {
        self.serialize_str(str::from_utf8(bytes).map_err(Error::custom)?)
    }

    fn serialize_none(self) -> Done {
        self.next_field().push_str(NULL);
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Done {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        self.serialize_none()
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
        _: &T,
    ) -> Done {
        unfit()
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
