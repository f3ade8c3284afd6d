//! AMQP 1.0's values and their types.

use alloc::string::String;

use bstr::{BStr, BString};

use super::{Array, Described, List, Map, code};

/// Derives the two enums, which have the same variants, and what maps one to the other.
macro_rules! types {
    ($($(#[$meta:meta])* $variant:ident $(($ty:ty))? = $name:literal $full:ident $(| $compact:ident)*,)*) => {
        /// A value of any type. The width that it was written in is not kept.
        ///
        /// Numbers, booleans, strings and containers convert with `into`. `==` compares the variant
        /// as well as the value, and containers by their bytes.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Value<'a> {
            $($(#[$meta])* $variant $(($ty))?,)*
        }

        /// The type of a [`Value`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Type {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Value<'_> {
            /// Returns the value's type.
            #[inline]
            pub const fn kind(&self) -> Type {
                match self {
                    $(Self::$variant { .. } => Type::$variant,)*
                }
            }
        }

        impl Type {
            /// Returns the name in the standard.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The format code that can hold every value of the type.
            #[inline]
            pub(crate) const fn full_code(self) -> u8 {
                match self {
                    $(Self::$variant => code::$full,)*
                }
            }

            pub(crate) const fn of_code(code: u8) -> Option<Self> {
                match code {
                    $(code::$full $(| code::$compact)* => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

types! {
    /// No value.
    Null = "null" NULL,
    /// A boolean.
    Bool(bool) = "boolean" BOOLEAN | TRUE | FALSE,
    /// A `ubyte`.
    U8(u8) = "ubyte" UBYTE,
    /// A `ushort`.
    U16(u16) = "ushort" USHORT,
    /// A `uint`.
    U32(u32) = "uint" UINT | UINT_8 | UINT_0,
    /// A `ulong`.
    U64(u64) = "ulong" ULONG | ULONG_8 | ULONG_0,
    /// A `byte`.
    I8(i8) = "byte" BYTE,
    /// A `short`.
    I16(i16) = "short" SHORT,
    /// An `int`.
    I32(i32) = "int" INT | INT_8,
    /// A `long`.
    I64(i64) = "long" LONG | LONG_8,
    /// A `float`.
    F32(f32) = "float" FLOAT,
    /// A `double`.
    F64(f64) = "double" DOUBLE,
    /// The bits of an IEEE 754 decimal.
    Decimal32([u8; 4]) = "decimal32" DECIMAL32,
    /// The bits of an IEEE 754 decimal.
    Decimal64([u8; 8]) = "decimal64" DECIMAL64,
    /// The bits of an IEEE 754 decimal.
    Decimal128([u8; 16]) = "decimal128" DECIMAL128,
    /// A code point, which may not be a valid `char`.
    Char(u32) = "char" CHAR,
    /// Unix milliseconds.
    Timestamp(i64) = "timestamp" TIMESTAMP,
    /// A UUID in network order.
    Uuid([u8; 16]) = "uuid" UUID,
    /// Bytes.
    Binary(&'a [u8]) = "binary" BINARY | BINARY_8,
    /// Text that should be UTF-8. Brokers store some that is not.
    String(&'a BStr) = "string" STRING | STRING_8,
    /// A name that should be ASCII.
    Symbol(&'a BStr) = "symbol" SYMBOL | SYMBOL_8,
    /// Values of any types.
    List(List<'a>) = "list" LIST | LIST_8 | LIST_0,
    /// Keys and values of any types.
    Map(Map<'a>) = "map" MAP | MAP_8,
    /// Values of one type.
    Array(Array<'a>) = "array" ARRAY | ARRAY_8,
    /// A value with a descriptor that says what it means.
    Described(Described<'a>) = "described" DESCRIBED,
}

impl<'a> Value<'a> {
    /// Creates a symbol, the type of an annotation's key.
    #[inline]
    pub fn symbol(name: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::Symbol(BStr::new(name))
    }

    /// Returns the value, if it is a boolean.
    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = *self { Some(value) } else { None }
    }

    /// Returns the value, if it is an integer of any width that fits.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        Some(match *self {
            Self::U8(value) => value.into(),
            Self::U16(value) => value.into(),
            Self::U32(value) => value.into(),
            Self::U64(value) => value.try_into().ok()?,
            Self::I8(value) => value.into(),
            Self::I16(value) => value.into(),
            Self::I32(value) => value.into(),
            Self::I64(value) => value,
            _ => return None,
        })
    }

    /// Returns the value, if it is an integer of any width and not negative.
    ///
    /// ```
    /// use harewire_codec::message::Value;
    ///
    /// assert_eq!(Value::U64(u64::MAX).as_u64(), Some(u64::MAX));
    /// assert_eq!(Value::I8(-1).as_u64(), None);
    /// ```
    #[inline]
    pub fn as_u64(&self) -> Option<u64> {
        if let Self::U64(value) = *self { Some(value) } else { self.as_i64()?.try_into().ok() }
    }

    /// Returns the value, if it is a float or an integer. A large integer is rounded.
    ///
    /// ```
    /// assert_eq!(harewire_codec::message::Value::F32(0.5).as_f64(), Some(0.5));
    /// ```
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::F32(value) => Some(value.into()),
            Self::F64(value) => Some(value),
            Self::U64(value) => Some(value as f64),
            _ => self.as_i64().map(|value| value as f64),
        }
    }

    /// Returns the bytes, if it is a binary, a string or a symbol.
    #[inline]
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        match *self {
            Self::Binary(bytes) => Some(bytes),
            Self::String(text) | Self::Symbol(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the text, if it is a binary, a string or a symbol and valid UTF-8.
    #[inline]
    pub fn as_str(&self) -> Option<&'a str> {
        core::str::from_utf8(self.as_bytes()?).ok()
    }

    /// Returns the value, if it is a list.
    #[inline]
    pub fn as_list(&self) -> Option<List<'a>> {
        if let Self::List(list) = *self { Some(list) } else { None }
    }

    /// Returns the value, if it is a map.
    #[inline]
    pub fn as_map(&self) -> Option<Map<'a>> {
        if let Self::Map(map) = *self { Some(map) } else { None }
    }

    /// Returns the value, if it is an array.
    #[inline]
    pub fn as_array(&self) -> Option<Array<'a>> {
        if let Self::Array(array) = *self { Some(array) } else { None }
    }
}

conversions! {
    Value:
    bool => Self::Bool,
    u8 => Self::U8,
    u16 => Self::U16,
    u32 => Self::U32,
    u64 => Self::U64,
    i8 => Self::I8,
    i16 => Self::I16,
    i32 => Self::I32,
    i64 => Self::I64,
    f32 => Self::F32,
    f64 => Self::F64,
    char => |c| Self::Char(u32::from(c)),
    &'a [u8] => Self::Binary,
    &'a BStr => Self::String,
    &'a BString => |text| Self::String(BStr::new(text)),
    &'a str => |text| Self::String(BStr::new(text)),
    &'a String => |text| Self::String(BStr::new(text)),
    List<'a> => Self::List,
    Map<'a> => Self::Map,
    Array<'a> => Self::Array,
    Described<'a> => Self::Described,
}

impl<'a, const N: usize> From<&'a [u8; N]> for Value<'a> {
    fn from(bytes: &'a [u8; N]) -> Self {
        Self::Binary(bytes)
    }
}
