//! Writing any `Serialize` type as values.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt::Display;

use serde::ser::{self, Serialize, Serializer};

use crate::ValueError;
use crate::wire::read::Depth;

/// A protocol's way of writing values.
pub(crate) trait Sink: Copy {
    fn scalar(self, value: Scalar<'_>, out: &mut Vec<u8>) -> Result<(), ValueError>;

    fn key(self, key: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError>;

    /// Writes a container whose items, or keys and values, are in `contents`.
    fn container(
        self,
        kind: Container,
        contents: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError>;

    /// Writes an integer outside the range of `i64`, for which no type is read everywhere.
    fn wide_integer(self, value: impl Display, _: &mut Vec<u8>) -> Result<(), ValueError> {
        Err(ValueError::new(format_args!("{value} does not fit a signed 64-bit integer")))
    }

    /// The way of writing what is inside a container.
    fn inner(self) -> Self {
        self
    }
}

/// The types that every broker and client reads. A float is finite.
#[derive(Clone, Copy)]
pub(crate) enum Scalar<'a> {
    Null,
    Bool(bool),
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// A kind of container, with the number of its items or entries.
#[derive(Clone, Copy)]
pub(crate) enum Container {
    Items(usize),
    Entries(usize),
}

/// Returns `value` in wire form, which is null for `None`.
pub(crate) fn write(
    value: &(impl Serialize + ?Sized),
    sink: impl Sink,
) -> Result<Vec<u8>, ValueError> {
    let mut out = Vec::new();
    value.serialize(Writer { sink, out: &mut out, depth: Depth::DEFAULT })?;
    Ok(out)
}

/// What a value turned out to be.
#[derive(PartialEq)]
enum Written {
    Value,
    /// `None`. It has been written as null, which an entry then takes back.
    Absent,
}

type Outcome = Result<Written, ValueError>;

struct Writer<'o, K> {
    sink: K,
    out: &'o mut Vec<u8>,
    depth: Depth,
}

impl<'o, K: Sink> Writer<'o, K> {
    fn scalar(self, value: Scalar<'_>) -> Outcome {
        self.sink.scalar(value, self.out).map(|()| Written::Value)
    }

    fn int(self, value: impl Into<i32>) -> Outcome {
        self.scalar(Scalar::I32(value.into()))
    }

    fn long(self, value: impl TryInto<i64> + Copy + Display) -> Outcome {
        match value.try_into() {
            Ok(value) => self.scalar(Scalar::I64(value)),
            Err(_) => self.sink.wide_integer(value, self.out).map(|()| Written::Value),
        }
    }

    fn float(self, number: f64, value: Scalar<'_>) -> Outcome {
        ValueError::unless_finite(number)?;
        self.scalar(value)
    }

    /// Starts a container, which for a variant lies inside a table of one entry.
    fn open(self, variant: Option<&'static str>) -> Result<Compound<'o, K>, ValueError> {
        let (sink, depth) = match variant {
            Some(_) => (self.sink.inner(), self.depth.deeper()?.deeper()?),
            None => (self.sink, self.depth.deeper()?),
        };
        let (contents, key) = Default::default();
        Ok(Compound { outer: self, variant, sink, depth, contents, count: 0, key })
    }
}

/// Forwards each integer type to the method for its width on the wire.
macro_rules! integers {
    ($($width:ident: $($method:ident($ty:ty))*;)*) => {$($(
        fn $method(self, value: $ty) -> Outcome {
            self.$width(value)
        }
    )*)*};
}

impl<'o, K: Sink> Serializer for Writer<'o, K> {
    type Ok = Written;
    type Error = ValueError;
    type SerializeSeq = Compound<'o, K>;
    type SerializeTuple = Compound<'o, K>;
    type SerializeTupleStruct = Compound<'o, K>;
    type SerializeTupleVariant = Compound<'o, K>;
    type SerializeMap = Compound<'o, K>;
    type SerializeStruct = Compound<'o, K>;
    type SerializeStructVariant = Compound<'o, K>;

    fn serialize_bool(self, value: bool) -> Outcome {
        self.scalar(Scalar::Bool(value))
    }

    integers! {
        int: serialize_i8(i8) serialize_u8(u8) serialize_i16(i16) serialize_u16(u16) serialize_i32(i32);
        long: serialize_u32(u32) serialize_i64(i64) serialize_u64(u64) serialize_i128(i128) serialize_u128(u128);
    }

    fn serialize_f32(self, value: f32) -> Outcome {
        self.float(value.into(), Scalar::F32(value))
    }

    fn serialize_f64(self, value: f64) -> Outcome {
        self.float(value, Scalar::F64(value))
    }

    fn serialize_char(self, value: char) -> Outcome {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, value: &str) -> Outcome {
        self.scalar(Scalar::Text(value))
    }

    fn serialize_bytes(self, value: &[u8]) -> Outcome {
        self.scalar(Scalar::Bytes(value))
    }

    fn serialize_none(self) -> Outcome {
        self.scalar(Scalar::Null).map(|_| Written::Absent)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Outcome {
        value.serialize(self).map(|_| Written::Value)
    }

    fn serialize_unit(self) -> Outcome {
        self.scalar(Scalar::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Outcome {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Outcome {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Outcome {
        // Wrapped, a `None` is a value of the wrapper's type, which a missing entry would not be.
        self.serialize_some(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Outcome {
        let mut table = self.open(None)?;
        table.entry(variant.as_bytes(), &Some(value))?;
        table.close(Container::Entries)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'o, K>, ValueError> {
        self.open(None)
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound<'o, K>, ValueError> {
        self.open(None)
    }

    fn serialize_tuple_struct(
        self,
        _: &'static str,
        _: usize,
    ) -> Result<Compound<'o, K>, ValueError> {
        self.open(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<'o, K>, ValueError> {
        self.open(Some(variant))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'o, K>, ValueError> {
        self.open(None)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Compound<'o, K>, ValueError> {
        self.open(None)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<'o, K>, ValueError> {
        self.open(Some(variant))
    }
}

/// A container that is being filled. Its size comes first on the wire, so it is built apart.
struct Compound<'o, K> {
    outer: Writer<'o, K>,
    variant: Option<&'static str>,
    sink: K,
    depth: Depth,
    contents: Vec<u8>,
    count: usize,
    /// The key of a map's entry whose value is due.
    key: Vec<u8>,
}

impl<K: Sink> Compound<'_, K> {
    fn value(&mut self, value: &(impl Serialize + ?Sized)) -> Outcome {
        value.serialize(Writer {
            sink: self.sink.inner(),
            out: &mut self.contents,
            depth: self.depth,
        })
    }

    fn item(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), ValueError> {
        self.value(value).map_err(|error| self.under_variant(error.at(self.count)))?;
        self.count += 1;
        Ok(())
    }

    fn entry(&mut self, key: &[u8], value: &(impl Serialize + ?Sized)) -> Result<(), ValueError> {
        let start = self.contents.len();
        let written = self.sink.key(key, &mut self.contents).and_then(|()| self.value(value));
        match written.map_err(|error| self.under_variant(error.under(key)))? {
            Written::Value => self.count += 1,
            Written::Absent => self.contents.truncate(start),
        }
        Ok(())
    }

    fn under_variant(&self, error: ValueError) -> ValueError {
        self.variant.into_iter().fold(error, |error, variant| error.under(variant.as_bytes()))
    }

    fn close(self, kind: fn(usize) -> Container) -> Outcome {
        let Writer { sink, out, .. } = self.outer;
        match self.variant {
            None => sink.container(kind(self.count), &self.contents, out)?,
            Some(variant) => {
                let mut entry = Vec::new();
                sink.key(variant.as_bytes(), &mut entry)?;
                self.sink.container(kind(self.count), &self.contents, &mut entry)?;
                sink.container(Container::Entries(1), &entry, out)?;
            }
        }
        Ok(Written::Value)
    }
}

/// serde has a trait for each kind of container, and all but the map's are one of two.
macro_rules! compounds {
    ($($name:ident: $method:ident($($key:ident)?) $add:ident $kind:ident,)*) => {$(
        impl<K: Sink> ser::$name for Compound<'_, K> {
            type Ok = Written;
            type Error = ValueError;

            fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($key: &'static str,)?
                value: &T,
            ) -> Result<(), ValueError> {
                self.$add($($key.as_bytes(),)? value)
            }

            fn end(self) -> Outcome {
                self.close(Container::$kind)
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element() item Items,
    SerializeTuple: serialize_element() item Items,
    SerializeTupleStruct: serialize_field() item Items,
    SerializeTupleVariant: serialize_field() item Items,
    SerializeStruct: serialize_field(key) entry Entries,
    SerializeStructVariant: serialize_field(key) entry Entries,
}

impl<K: Sink> ser::SerializeMap for Compound<'_, K> {
    type Ok = Written;
    type Error = ValueError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), ValueError> {
        self.key.clear();
        key.serialize(Writer { sink: KeyText, out: &mut self.key, depth: Depth::DEFAULT }).map(drop)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), ValueError> {
        let key = core::mem::take(&mut self.key);
        self.entry(&key, value)?;
        self.key = key;
        Ok(())
    }

    fn end(self) -> Outcome {
        self.close(Container::Entries)
    }
}

/// Writes a map's key as bare text.
#[derive(Clone, Copy)]
struct KeyText;

impl Sink for KeyText {
    fn scalar(self, value: Scalar<'_>, out: &mut Vec<u8>) -> Result<(), ValueError> {
        match value {
            Scalar::Text(text) => out.extend(text.as_bytes()),
            Scalar::Bytes(bytes) => out.extend(bytes),
            Scalar::Bool(value) => out.extend(value.to_string().as_bytes()),
            Scalar::I32(value) => out.extend(value.to_string().as_bytes()),
            Scalar::I64(value) => out.extend(value.to_string().as_bytes()),
            Scalar::Null | Scalar::F32(_) | Scalar::F64(_) => return Err(wrong_key()),
        }
        Ok(())
    }

    fn wide_integer(self, value: impl Display, out: &mut Vec<u8>) -> Result<(), ValueError> {
        self.scalar(Scalar::Text(&value.to_string()), out)
    }

    fn key(self, _: &[u8], _: &mut Vec<u8>) -> Result<(), ValueError> {
        Ok(())
    }

    fn container(self, _: Container, _: &[u8], _: &mut Vec<u8>) -> Result<(), ValueError> {
        Err(wrong_key())
    }
}

fn wrong_key() -> ValueError {
    ValueError::new("a key must be text, an integer or a boolean")
}
