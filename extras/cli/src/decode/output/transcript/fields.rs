//! The fields of any frame, by name.
//!
//! They are taken from the codec's `Serialize`, so that a command is shown without its fields being
//! listed here again.

use std::fmt;

use serde::ser::{self, Impossible, Serialize, Serializer};

#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Bytes(&'a [u8]),
    /// A list, table or struct, which the caller reads from the frame itself.
    Nested,
}

/// Calls `visit` with each field of a frame, in wire order.
pub(super) fn of_frame(frame: &impl Serialize, mut visit: impl FnMut(&str, Field<'_>)) {
    Probe { level: Level::Frame, key: "", visit: &mut visit }.run(frame);
}

/// Calls `visit` with each field of a struct that is part of a frame.
pub(super) fn of_struct(value: &impl Serialize, mut visit: impl FnMut(&str, Field<'_>)) {
    Probe { level: Level::Struct, key: "", visit: &mut visit }.run(value);
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    /// `{"name": .., "fields": {..}}`
    Frame,
    Struct,
    /// The name of a field, which is passed on as the key.
    Key,
    Field,
    /// A string of hex digits that stands for bytes.
    Hex,
}

struct Probe<'a> {
    level: Level,
    key: &'a str,
    visit: &'a mut dyn FnMut(&str, Field<'_>),
}

impl Probe<'_> {
    fn run<T: Serialize + ?Sized>(mut self, value: &T) {
        if value.serialize(&mut self).is_err() {
            (self.visit)(self.key, Field::Nested);
        }
    }

    fn found(&mut self, field: Field<'_>) -> Result<(), Nested> {
        (self.visit)(self.key, field);
        Ok(())
    }
}

/// Stops the walk at a value that is not a scalar.
#[derive(Debug, thiserror::Error)]
#[error("not a scalar")]
struct Nested;

impl ser::Error for Nested {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

impl ser::SerializeMap for &mut Probe<'_> {
    type Ok = ();
    type Error = Nested;

    fn serialize_entry<K, V>(&mut self, key: &K, value: &V) -> Result<(), Nested>
    where
        K: Serialize + ?Sized,
        V: Serialize + ?Sized,
    {
        let mut outcome = Ok(());
        let mut enter = |key: &str, _: Field<'_>| {
            let (level, key) = match (self.level, key) {
                (Level::Frame, "fields") => (Level::Struct, ""),
                (Level::Frame, _) => return,
                (Level::Struct, key) => {
                    key.strip_suffix("_hex").map_or((Level::Field, key), |key| (Level::Hex, key))
                }
                (Level::Field, "hex") => (Level::Hex, self.key),
                _ => return outcome = Err(Nested),
            };
            Probe { level, key, visit: self.visit }.run(value);
        };
        Probe { level: Level::Key, key: "", visit: &mut enter }.run(key);
        outcome
    }

    fn serialize_key<T: Serialize + ?Sized>(&mut self, _: &T) -> Result<(), Nested> {
        Err(Nested)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, _: &T) -> Result<(), Nested> {
        Err(Nested)
    }

    fn end(self) -> Result<(), Nested> {
        Ok(())
    }
}

macro_rules! scalars {
    ($($method:ident($ty:ty) => $variant:ident,)*) => {$(
        fn $method(self, value: $ty) -> Result<(), Nested> {
            self.found(Field::$variant(value.into()))
        }
    )*};
}

macro_rules! nested {
    ($($method:ident $(<$generic:ident>)? ($($ty:ty),*) -> $ok:ty,)*) => {$(
        fn $method $(<$generic: Serialize + ?Sized>)? (self, $(_: $ty),*) -> Result<$ok, Nested> {
            Err(Nested)
        }
    )*};
}

type Never = Impossible<(), Nested>;
type Name = &'static str;

impl Serializer for &mut Probe<'_> {
    type Ok = ();
    type Error = Nested;
    type SerializeMap = Self;
    type SerializeSeq = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;

    scalars! {
        serialize_bool(bool) => Bool,
        serialize_u8(u8) => Unsigned,
        serialize_u16(u16) => Unsigned,
        serialize_u32(u32) => Unsigned,
        serialize_u64(u64) => Unsigned,
        serialize_i8(i8) => Signed,
        serialize_i16(i16) => Signed,
        serialize_i32(i32) => Signed,
        serialize_i64(i64) => Signed,
        serialize_bytes(&[u8]) => Bytes,
    }

    nested! {
        serialize_f32(f32) -> (),
        serialize_f64(f64) -> (),
        serialize_char(char) -> (),
        serialize_unit_struct(Name) -> (),
        serialize_unit_variant(Name, u32, Name) -> (),
        serialize_newtype_struct<T>(Name, &T) -> (),
        serialize_newtype_variant<T>(Name, u32, Name, &T) -> (),
        serialize_seq(Option<usize>) -> Never,
        serialize_tuple(usize) -> Never,
        serialize_tuple_struct(Name, usize) -> Never,
        serialize_tuple_variant(Name, u32, Name, usize) -> Never,
        serialize_struct(Name, usize) -> Never,
        serialize_struct_variant(Name, u32, Name, usize) -> Never,
    }

    fn serialize_str(self, text: &str) -> Result<(), Nested> {
        match self.level {
            Level::Key => (self.visit)(text, Field::Null),
            Level::Hex => self.found(Field::Bytes(&hex::decode(text).map_err(|_| Nested)?))?,
            _ => self.found(Field::Bytes(text.as_bytes()))?,
        }
        Ok(())
    }

    fn serialize_none(self) -> Result<(), Nested> {
        self.found(Field::Null)
    }

    fn serialize_unit(self) -> Result<(), Nested> {
        self.found(Field::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Nested> {
        value.serialize(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Nested> {
        Ok(self)
    }
}
