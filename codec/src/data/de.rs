//! Reading values into any `Deserialize` type.

use alloc::{string::ToString, vec::Vec};
use core::cell::Cell;

use bstr::ByteSlice;
use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Error, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use crate::wire::json::Uuid;
use crate::wire::read::Depth;
use crate::{DecodeError, Limits, ValueError};

/// A protocol's value.
pub(crate) trait Source<'a>: Copy {
    type Items: Iterator<Item = Result<Self, DecodeError>>;
    type Entries: Iterator<Item = Result<(Self, Self), DecodeError>>;

    /// What the value is to serde. Each wrapper that is taken off it counts against `depth`.
    fn shape(self, depth: &mut Depth) -> Result<Shape<'a, Self>, ValueError>;
}

pub(crate) enum Shape<'a, S: Source<'a>> {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    F32(f32),
    F64(f64),
    Char(char),
    /// Text by its type, which need not be UTF-8.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Uuid([u8; 16]),
    /// The bytes of a value that serde has no type for, and the name of its type.
    Opaque(Vec<u8>, &'static str),
    /// The items, and how many of them take no bytes.
    Items(S::Items, usize),
    Entries(S::Entries),
}

/// Reads `value` as a `T`.
///
/// A type that takes any value, such as `serde_json::Value`, may have no place for bytes, and serde
/// cannot ask it beforehand. So if a read fails after bytes were offered that way, it is repeated
/// with sequences of numbers in their place.
#[inline]
pub(crate) fn read<'a, T: Deserialize<'a>>(value: impl Source<'a>) -> Result<T, ValueError> {
    let attempt = |walk: &Walk| {
        T::deserialize(Reader { value, place: Place { depth: Depth::DEFAULT, walk } })
    };
    let walk = Walk::default();
    match attempt(&walk) {
        Err(first) if walk.met_bytes.get() => {
            attempt(&Walk { bytes_as_numbers: true, ..Walk::default() })
                .map_err(|second| if second.path() == first.path() { first } else { second })
        }
        result => result,
    }
}

/// The state of one attempt to read.
#[derive(Default)]
struct Walk {
    /// The number of zero-width items so far. The size of the input does not limit it.
    zero_width: Cell<usize>,
    /// Whether `deserialize_any` has been called on bytes.
    met_bytes: Cell<bool>,
    bytes_as_numbers: bool,
}

/// How far a walk has gone.
#[derive(Clone, Copy)]
struct Place<'w> {
    depth: Depth,
    walk: &'w Walk,
}

impl Place<'_> {
    #[inline]
    fn enter(self, zero_width: usize) -> Result<Self, ValueError> {
        let limit = Limits::DEFAULT.zero_width_elements;
        self.walk.zero_width.set(self.walk.zero_width.get().saturating_add(zero_width));
        if self.walk.zero_width.get() > limit {
            return Err(ValueError::new(format_args!("over {limit} array elements have no width")));
        }
        Ok(Self { depth: self.depth.deeper()?, ..self })
    }
}

#[derive(Clone, Copy)]
struct Reader<'w, S> {
    value: S,
    place: Place<'w>,
}

impl<'a, S: Source<'a>> Reader<'_, S> {
    #[inline(always)]
    fn shape(&mut self) -> Result<Shape<'a, S>, ValueError> {
        self.value.shape(&mut self.place.depth)
    }

    /// Adds this key to the path of an error.
    #[cold]
    fn add_to_path(mut self, error: ValueError) -> ValueError {
        match self.shape() {
            Ok(Shape::Text(key) | Shape::Bytes(key)) => error.under(key),
            Ok(Shape::Signed(key)) => error.under(key.to_string().as_bytes()),
            Ok(Shape::Unsigned(key)) => error.under(key.to_string().as_bytes()),
            _ => error.under(b"?"),
        }
    }

    /// Passes the value on unchanged, for the visitor to accept or refuse.
    #[inline]
    fn visit_as_is<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value, ValueError> {
        let shape = self.shape()?;
        self.visit(shape, visitor)
    }

    #[inline(always)]
    fn visit<V: Visitor<'a>>(
        self,
        shape: Shape<'a, S>,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        match shape {
            Shape::Null => visitor.visit_unit(),
            Shape::Bool(value) => visitor.visit_bool(value),
            Shape::Signed(value) => visitor.visit_i64(value),
            Shape::Unsigned(value) => visitor.visit_u64(value),
            Shape::F32(value) => visitor.visit_f32(value),
            Shape::F64(value) => visitor.visit_f64(value),
            Shape::Char(value) => visitor.visit_char(value),
            Shape::Text(bytes) => visit_text(bytes, visitor),
            Shape::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Shape::Uuid(bytes) => visitor.visit_string(Uuid(bytes).to_string()),
            Shape::Opaque(_, name) => {
                Err(ValueError::new(format_args!("serde has no type for a {name}")))
            }
            Shape::Items(items, zero_width) => {
                let mut items = Items { items, index: 0, place: self.place.enter(zero_width)? };
                let value = visitor.visit_seq(&mut items)?;
                // A tuple stops reading at its own length.
                match items.next()? {
                    None => Ok(value),
                    Some(_) => Err(ValueError::new(format_args!("expected {} items", items.index))),
                }
            }
            Shape::Entries(entries) => {
                visitor.visit_map(Entries { entries, due: None, place: self.place.enter(0)? })
            }
        }
    }
}

fn visit_numbers<'a, V: Visitor<'a>>(bytes: &[u8], visitor: V) -> Result<V::Value, ValueError> {
    SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
}

/// Implements `Deserializer` methods that ignore their other arguments and call `$target`.
macro_rules! forward {
    ($($target:path: $($method:ident($($argument:ty),*))*;)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'a>>(self, $(_: $argument,)* visitor: V) -> Result<V::Value, ValueError> {
            $target(self, visitor)
        }
    )*)*};
}

#[inline(always)]
fn visit_text<'a, V: Visitor<'a>>(bytes: &'a [u8], visitor: V) -> Result<V::Value, ValueError> {
    match str::from_utf8(bytes) {
        Ok(text) => visitor.visit_borrowed_str(text),
        Err(_) => visitor.visit_borrowed_bytes(bytes),
    }
}

impl<'a, S: Source<'a>> Deserializer<'a> for Reader<'_, S> {
    type Error = ValueError;

    #[inline]
    fn deserialize_any<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value, ValueError> {
        let (shape, walk) = (self.shape()?, self.place.walk);
        let bytes = match &shape {
            Shape::Text(text) => match str::from_utf8(text) {
                Ok(text) => return visitor.visit_borrowed_str(text),
                Err(_) => text,
            },
            Shape::Bytes(bytes) => bytes,
            Shape::Opaque(bytes, _) => &bytes[..],
            _ => return self.visit(shape, visitor),
        };
        walk.met_bytes.set(true);
        if walk.bytes_as_numbers {
            visit_numbers(bytes, visitor)
        } else {
            self.visit(shape, visitor)
        }
    }

    /// Brokers turn binaries and strings into each other, so either does for text.
    #[inline]
    fn deserialize_str<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value, ValueError> {
        match self.shape()? {
            Shape::Text(bytes) | Shape::Bytes(bytes) => match str::from_utf8(bytes) {
                Ok(text) => visitor.visit_borrowed_str(text),
                Err(_) => Err(ValueError::new("the text is not UTF-8")),
            },
            other => self.visit(other, visitor),
        }
    }

    #[inline]
    fn deserialize_bytes<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value, ValueError> {
        match self.shape()? {
            Shape::Text(bytes) => visitor.visit_borrowed_bytes(bytes),
            Shape::Uuid(bytes) => visitor.visit_bytes(&bytes),
            other => self.visit(other, visitor),
        }
    }

    /// A `Vec<u8>` asks for a sequence. Text is not offered as one: a single string in the place
    /// of a list of numbers would be read as its bytes.
    fn deserialize_seq<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value, ValueError> {
        match self.shape()? {
            Shape::Bytes(bytes) => visit_numbers(bytes, visitor),
            Shape::Uuid(bytes) => visit_numbers(&bytes, visitor),
            other => self.visit(other, visitor),
        }
    }

    /// serde would turn a number that is too large into an infinity, which cannot be sent on.
    fn deserialize_f32<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value, ValueError> {
        match self.shape()? {
            Shape::F64(number) if number.is_finite() && (number as f32).is_infinite() => {
                Err(ValueError::new(format_args!("{number:e} does not fit an f32")))
            }
            other => self.visit(other, visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match { self }.shape()? {
            Shape::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        let mut outer = self;
        match outer.shape()? {
            Shape::Text(_) | Shape::Bytes(_) => {
                visitor.visit_enum(Variant { name: self, content: None })
            }
            Shape::Entries(mut entries) => {
                let place = outer.place.enter(0)?;
                let (Some((name, content)), None) =
                    (next_of(&mut entries)?, next_of(&mut entries)?)
                else {
                    return Err(ValueError::new("expected one entry, named after a variant"));
                };
                let [name, content] = [name, content].map(|value| Reader { value, place });
                visitor.visit_enum(Variant { name, content: Some(content) })
            }
            other => outer.visit(other, visitor),
        }
    }

    /// Ignored values are not read, so they cost nothing and cannot fail.
    #[inline]
    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_unit()
    }

    forward! {
        Self::deserialize_str: deserialize_string() deserialize_char();
        Self::deserialize_bytes: deserialize_byte_buf();
        Self::deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize);
        Self::visit_as_is:
            deserialize_bool() deserialize_f64() deserialize_unit() deserialize_map() deserialize_identifier()
            deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
            deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
            deserialize_unit_struct(&'static str) deserialize_struct(&'static str, &'static [&'static str]);
    }
}

/// Without optimisation the parser takes a large stack frame, and this keeps it out of the
/// functions that recurse.
#[inline]
fn next_of<T>(
    items: &mut impl Iterator<Item = Result<T, DecodeError>>,
) -> Result<Option<T>, ValueError> {
    Ok(items.next().transpose()?)
}

struct Items<'w, I> {
    items: I,
    index: usize,
    place: Place<'w>,
}

impl<S, I: Iterator<Item = Result<S, DecodeError>>> Items<'_, I> {
    fn next(&mut self) -> Result<Option<S>, ValueError> {
        next_of(&mut self.items).map_err(|error| error.at(self.index))
    }
}

impl<'a, S: Source<'a>, I> de::SeqAccess<'a> for Items<'_, I>
where
    I: Iterator<Item = Result<S, DecodeError>>,
{
    type Error = ValueError;

    fn next_element_seed<T: DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, ValueError> {
        let Some(value) = self.next()? else { return Ok(None) };
        let item = seed.deserialize(Reader { value, place: self.place });
        self.index += 1;
        item.map(Some).map_err(|error| error.at(self.index - 1))
    }
}

struct Entries<'w, I, S> {
    entries: I,
    /// The entry whose key has been read.
    due: Option<(S, S)>,
    place: Place<'w>,
}

impl<'a, S: Source<'a>, I> de::MapAccess<'a> for Entries<'_, I, S>
where
    I: Iterator<Item = Result<(S, S), DecodeError>>,
{
    type Error = ValueError;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, ValueError> {
        self.due = next_of(&mut self.entries)?;
        let Some((value, _)) = self.due else { return Ok(None) };
        let key = Reader { value, place: self.place };
        seed.deserialize(Key(key)).map(Some).map_err(|error| key.add_to_path(error))
    }

    #[inline]
    fn next_value_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<T::Value, ValueError> {
        let place = self.place;
        let (key, value) = self.due.ok_or_else(|| ValueError::custom("a value before its key"))?;
        let value = seed.deserialize(Reader { value, place });
        value.map_err(|error| Reader { value: key, place }.add_to_path(error))
    }
}

/// A key, which is written as text even if it is a number or a boolean.
struct Key<'w, S>(Reader<'w, S>);

macro_rules! parsed_keys {
    ($($method:ident => $visit:ident,)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, ValueError> {
            match self.parse() {
                Some(key) => visitor.$visit(key),
                None => self.0.$method(visitor),
            }
        }
    )*};
}

impl<'a, S: Source<'a>> Key<'_, S> {
    fn parse<T: core::str::FromStr>(&self) -> Option<T> {
        let Ok(Shape::Text(text)) = { self.0 }.shape() else { return None };
        str::from_utf8(text).ok()?.parse().ok()
    }
}

impl<'a, S: Source<'a>> Deserializer<'a> for Key<'_, S> {
    type Error = ValueError;

    #[inline]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, ValueError> {
        self.0.deserialize_any(visitor)
    }

    /// A struct would take a number for the position of a field, so such a key is made text.
    #[inline(always)]
    fn deserialize_identifier<V: Visitor<'a>>(
        mut self,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        match self.0.shape()? {
            Shape::Text(name) | Shape::Bytes(name) => visit_text(name, visitor),
            Shape::Signed(number) => visitor.visit_string(number.to_string()),
            Shape::Unsigned(number) => visitor.visit_string(number.to_string()),
            _ => visitor.visit_str("?"),
        }
    }

    /// Any key but a container is made text, so that one odd key does not fail a whole map.
    fn deserialize_str<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value, ValueError> {
        let text = match self.0.shape()? {
            Shape::Text(key) | Shape::Bytes(key) => match str::from_utf8(key) {
                Ok(key) => return visitor.visit_borrowed_str(key),
                Err(_) => key.escape_bytes().to_string(),
            },
            Shape::Opaque(key, _) => key.escape_bytes().to_string(),
            Shape::Null => "null".into(),
            Shape::Bool(key) => key.to_string(),
            Shape::Signed(key) => key.to_string(),
            Shape::Unsigned(key) => key.to_string(),
            Shape::F32(key) => key.to_string(),
            Shape::F64(key) => key.to_string(),
            other => return self.0.visit(other, visitor),
        };
        visitor.visit_string(text)
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, ValueError> {
        self.0.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        self.0.deserialize_enum(name, variants, visitor)
    }

    forward!(Self::deserialize_str: deserialize_string(););

    parsed_keys! {
        deserialize_bool => visit_bool,
        deserialize_i8 => visit_i64,
        deserialize_i16 => visit_i64,
        deserialize_i32 => visit_i64,
        deserialize_i64 => visit_i64,
        deserialize_i128 => visit_i128,
        deserialize_u8 => visit_u64,
        deserialize_u16 => visit_u64,
        deserialize_u32 => visit_u64,
        deserialize_u64 => visit_u64,
        deserialize_u128 => visit_u128,
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        f32 f64 char byte_buf unit unit_struct seq tuple tuple_struct map struct ignored_any
    }
}

/// A variant: its name alone, or the only entry of a table.
struct Variant<'w, S> {
    name: Reader<'w, S>,
    content: Option<Reader<'w, S>>,
}

impl<'w, 'a, S: Source<'a>> Variant<'w, S> {
    fn read<T>(
        self,
        read: impl FnOnce(Reader<'w, S>) -> Result<T, ValueError>,
    ) -> Result<T, ValueError> {
        let content =
            self.content.ok_or_else(|| ValueError::new("the variant lacks its content"))?;
        read(content).map_err(|error| self.name.add_to_path(error))
    }
}

impl<'a, S: Source<'a>> de::EnumAccess<'a> for Variant<'_, S> {
    type Error = ValueError;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'a>>(self, seed: V) -> Result<(V::Value, Self), ValueError> {
        Ok((seed.deserialize(Key(self.name))?, self))
    }
}

impl<'a, S: Source<'a>> de::VariantAccess<'a> for Variant<'_, S> {
    type Error = ValueError;

    fn unit_variant(self) -> Result<(), ValueError> {
        if self.content.is_none() { Ok(()) } else { self.read(<()>::deserialize) }
    }

    fn newtype_variant_seed<T: DeserializeSeed<'a>>(self, seed: T) -> Result<T::Value, ValueError> {
        self.read(|content| seed.deserialize(content))
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, ValueError> {
        self.read(|content| content.deserialize_seq(visitor))
    }

    fn struct_variant<V: Visitor<'a>>(
        self,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        self.read(|content| content.deserialize_map(visitor))
    }
}
