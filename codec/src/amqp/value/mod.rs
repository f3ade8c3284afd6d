//! Field tables, field arrays and their values, which hold each other (spec/amqp.md, "Values").

#[macro_use]
mod container;

mod build;
mod check;
mod convert;
#[cfg(feature = "serde")]
pub(super) mod data;
pub(super) mod nested;

use alloc::{string::String, vec::Vec};
use core::{fmt, iter::FusedIterator};

use bstr::{BStr, BString};

use crate::wire::format::{Format, Len32, Plain};
use crate::wire::read::{self, Parsed, Step, fail, map};
use crate::wire::write::{Writer, fit};
use crate::{DecodeError, DecodeErrorKind as Kind, EncodeError, EncodeErrorKind, Limits};

const KEY: &str = "a table key";
const WHAT: &str = "a table value";
/// In `WIDTHS`, a value that starts with its length, and a byte that is not a tag.
const PREFIXED: u8 = 0x80;
const UNKNOWN: u8 = 0xff;

/// Derives `Value` with its reader and writer from each variant's type, format and tag.
macro_rules! values {
    ($($(#[$meta:meta])* $variant:ident($ty:ty $(as $format:ty)?) = $tag:literal,)*) => {
        /// A value in a [`Table`] or an [`Array`], with RabbitMQ's meaning for each tag.
        ///
        /// Numbers, booleans, strings and containers convert with `into`. `==` compares the variant as
        /// well as the value; use [`as_i64`](Self::as_i64) for an integer of any width. A `u64` or a
        /// `usize` converts with `try_into`, since no tag holds them all.
        ///
        /// Some values make RabbitMQ close the whole connection with code 541. They are marked below, and
        /// [`Table::check_for_broker`] and [`Table::check_for_stream`] find them before they are sent.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Value<'a> {
            $($(#[$meta])* $variant($ty),)*
            /// `V`, which the grammar calls void.
            Null,
        }

        impl<'a> Value<'a> {
            /// The size of the value after each tag.
            const WIDTHS: [u8; 256] = {
                let mut widths = [UNKNOWN; 256];
                widths[b'V' as usize] = 0;
                $(widths[$tag as usize] = match <format_of!($($format)?) as Format<'a, $ty>>::FIXED_SIZE {
                    Some(size) => size as u8,
                    None => PREFIXED,
                };)*
                widths
            };

            /// The byte that marks this type on the wire.
            #[inline]
            pub const fn tag(&self) -> u8 {
                match self {
                    $(Self::$variant(_) => $tag,)*
                    Self::Null => b'V',
                }
            }

            #[inline(always)]
            fn parse(tagged: &'a [u8]) -> Parsed<'a, Self> {
                let (input, tag) = read::u8(tagged, WHAT)?;
                match tag {
                    $($tag => {
                        let (rest, value) = <format_of!($($format)?)>::parse(input, WHAT)?;
                        Ok((rest, Self::$variant(value)))
                    })*
                    b'V' => Ok((input, Self::Null)),
                    _ => fail(Kind::Unexpected(tag.into()), "a table value's type", tagged),
                }
            }

            /// The encoded size, tag included.
            #[inline]
            fn size(&self) -> Result<usize, EncodeError> {
                Ok(1 + match self {
                    $(Self::$variant(value) => <format_of!($($format)?)>::size(value, WHAT)?,)*
                    Self::Null => 0,
                })
            }

            #[inline(always)]
            fn write(&self, out: &mut Writer<'_>) {
                out.u8(self.tag());
                match self {
                    $(Self::$variant(value) => <format_of!($($format)?)>::write(value, out),)*
                    Self::Null => {}
                }
            }
        }
    };
}

values! {
    /// `t`
    Bool(bool) = b't',
    /// `b`
    I8(i8) = b'b',
    /// `B`
    U8(u8) = b'B',
    /// `s`. The specification's grammar uses this tag for a short string, but RabbitMQ never does.
    I16(i16) = b's',
    /// `u`
    U16(u16) = b'u',
    /// `I`
    I32(i32) = b'I',
    /// `i`
    U32(u32) = b'i',
    /// `l`, which is unsigned in the printed grammar.
    I64(i64) = b'l',
    /// `U`, the specification's tag for an `i16`. RabbitMQ closes a connection that sends it.
    SpecI16(i16) = b'U',
    /// `L`, the specification's tag for an `i64`. RabbitMQ accepts it and may turn it into `l`.
    SpecI64(i64) = b'L',
    /// `f`. RabbitMQ closes a connection that sends NaN or an infinity.
    F32(f32) = b'f',
    /// `d`. RabbitMQ closes a connection that sends NaN or an infinity.
    F64(f64) = b'd',
    /// `D`. RabbitMQ closes a connection that publishes one to a stream queue.
    Decimal(Decimal) = b'D',
    /// `S`: text by convention, but any bytes.
    String(&'a BStr as Len32) = b'S',
    /// `x`, which brokers call a byte array.
    Binary(&'a [u8] as Len32) = b'x',
    /// `c`, an ASCII string that only Qpid Broker-J knows. RabbitMQ closes a connection that sends it.
    AsciiString(&'a BStr as Len32) = b'c',
    /// `C`, Qpid's wide string, which is encoded as `S` is. RabbitMQ closes a connection that sends it.
    WideString(&'a BStr as Len32) = b'C',
    /// `k`, Qpid's character of one byte. RabbitMQ closes a connection that sends it.
    Char(u8) = b'k',
    /// `T`: the raw 64 bits, which should be Unix seconds and are sometimes not.
    Timestamp(u64) = b'T',
    /// `A`
    Array(Array<'a>) = b'A',
    /// `F`
    Table(Table<'a>) = b'F',
}

/// The number `value / 10^scale`.
///
/// RabbitMQ closes a connection that publishes one to a stream queue: see
/// [`Table::check_for_stream`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Decimal {
    /// The number of decimal places.
    pub scale: u8,
    /// The digits.
    pub value: i32,
}

impl Decimal {
    pub(super) fn to_f64(self) -> f64 {
        // `powi` needs `std`.
        f64::from(self.value) / (0..self.scale).fold(1.0, |power, _| power * 10.0)
    }
}

impl<'a> Format<'a, Decimal> for Plain {
    const FIXED_SIZE: Option<usize> = Some(5);

    #[inline]
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, Decimal> {
        let (input, scale) = read::u8(input, what)?;
        map(read::i32(input, what), |value| Decimal { scale, value })
    }

    #[inline]
    fn write(decimal: &Decimal, out: &mut Writer<'_>) {
        out.u8(decimal.scale);
        out.array(decimal.value.to_be_bytes());
    }
}

impl<'a> Value<'a> {
    /// The value, if it is a boolean.
    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = *self { Some(value) } else { None }
    }

    /// The value, if it is an integer of any width.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        Some(match *self {
            Self::I8(value) => value.into(),
            Self::U8(value) => value.into(),
            Self::I16(value) | Self::SpecI16(value) => value.into(),
            Self::U16(value) => value.into(),
            Self::I32(value) => value.into(),
            Self::U32(value) => value.into(),
            Self::I64(value) | Self::SpecI64(value) => value,
            _ => return None,
        })
    }

    /// The value, if it is an integer of any width and not negative.
    ///
    /// ```
    /// use harewire_codec::amqp::Value;
    ///
    /// assert_eq!(Value::try_from(5_000_000_000_u64)?.as_u64(), Some(5_000_000_000));
    /// assert_eq!(Value::I32(-1).as_u64(), None);
    /// assert!(Value::try_from(u64::MAX).is_err());
    /// # Ok::<(), harewire_codec::EncodeError>(())
    /// ```
    #[inline]
    pub fn as_u64(&self) -> Option<u64> {
        self.as_i64()?.try_into().ok()
    }

    /// The value, if it is a number of any type. A large integer or a decimal is rounded.
    ///
    /// ```
    /// use harewire_codec::amqp::{Decimal, Value};
    ///
    /// assert_eq!(Value::from(Decimal { scale: 2, value: 995 }).as_f64(), Some(9.95));
    /// assert_eq!(Value::U8(3).as_f64(), Some(3.0));
    /// ```
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::F32(value) => Some(value.into()),
            Self::F64(value) => Some(value),
            Self::Decimal(decimal) => Some(decimal.to_f64()),
            _ => self.as_i64().map(|value| value as f64),
        }
    }

    /// The bytes, if it is a string or a binary. Brokers turn one into the other.
    #[inline]
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        match *self {
            Self::String(text) | Self::AsciiString(text) | Self::WideString(text) => Some(text),
            Self::Binary(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The text, if it is a string or a binary and valid UTF-8.
    #[inline]
    pub fn as_str(&self) -> Option<&'a str> {
        core::str::from_utf8(self.as_bytes()?).ok()
    }

    /// The value, if it is a table.
    #[inline]
    pub fn as_table(&self) -> Option<Table<'a>> {
        if let Self::Table(table) = *self { Some(table) } else { None }
    }

    /// The value, if it is an array.
    #[inline]
    pub fn as_array(&self) -> Option<Array<'a>> {
        if let Self::Array(array) = *self { Some(array) } else { None }
    }

    /// Reads a valid value if it has one of the types that are common in headers.
    #[inline(always)]
    pub(super) fn common(tagged: &'a [u8]) -> Option<(&'a [u8], Self)> {
        let (input, tag) = read::u8(tagged, WHAT).ok()?;
        match tag {
            b'S' => read::bytes32(input, WHAT)
                .ok()
                .map(|(rest, text)| (rest, Self::String(BStr::new(text)))),
            b'I' => read::i32(input, WHAT).ok().map(|(rest, value)| (rest, Self::I32(value))),
            b'l' => read::i64(input, WHAT).ok().map(|(rest, value)| (rest, Self::I64(value))),
            _ => None,
        }
    }

    /// Steps over a value. Looking its width up avoids the indirect jump of `parse`, which is
    /// mispredicted when headers come in varying order.
    #[inline(always)]
    pub(super) fn skip(tagged: &'a [u8]) -> Parsed<'a, &'a [u8]> {
        let (input, tag) = read::u8(tagged, WHAT)?;
        match Self::WIDTHS[usize::from(tag)] {
            PREFIXED => read::bytes32(input, WHAT),
            UNKNOWN => fail(Kind::Unexpected(tag.into()), "a table value's type", tagged),
            width => read::take(input, width.into(), WHAT),
        }
    }
}

conversions! {
    Value:
    bool => Self::Bool,
    i8 => Self::I8,
    u8 => Self::U8,
    i16 => Self::I16,
    u16 => Self::U16,
    i32 => Self::I32,
    u32 => Self::U32,
    i64 => Self::I64,
    f32 => Self::F32,
    f64 => Self::F64,
    Decimal => Self::Decimal,
    &'a BStr => Self::String,
    &'a BString => |text| Self::String(BStr::new(text)),
    &'a str => |text| Self::String(BStr::new(text)),
    &'a String => |text| Self::String(BStr::new(text)),
    &'a [u8] => Self::Binary,
    Array<'a> => Self::Array,
    Table<'a> => Self::Table,
}

impl<'a, const N: usize> From<&'a [u8; N]> for Value<'a> {
    fn from(bytes: &'a [u8; N]) -> Self {
        Self::Binary(bytes)
    }
}

/// Returns an [`I64`](Value::I64), and fails above `i64::MAX`, which would be read as negative.
impl TryFrom<u64> for Value<'_> {
    type Error = EncodeError;

    #[inline]
    fn try_from(value: u64) -> Result<Self, EncodeError> {
        let too_long = EncodeErrorKind::TooLong { limit: i64::MAX as u64, actual: value };
        value.try_into().map(Self::I64).map_err(|_| EncodeError::new(too_long, WHAT))
    }
}

/// Converts as a `u64` does.
impl TryFrom<usize> for Value<'_> {
    type Error = EncodeError;

    #[inline]
    fn try_from(value: usize) -> Result<Self, EncodeError> {
        Self::try_from(value as u64)
    }
}

container! {
    /// A field array: a sequence of [`Value`]s of any types, read on demand.
    Array,
    /// An owned [`Array`], which also serves as its builder.
    ///
    /// ```
    /// use harewire_codec::amqp::{ArrayBuf, TableBuf};
    ///
    /// let copies = ArrayBuf::new().with("audit")?.with("billing")?;
    /// let headers = TableBuf::new().with("CC", &copies)?;
    /// assert_eq!(headers.view().get("CC")?.and_then(|cc| cc.as_array()), Some(copies.view()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ArrayBuf,
    ArrayIter -> Value<'a> = Value::common, Value::parse
}

container! {
    /// A field table: a sequence of keys and [`Value`]s, read on demand.
    ///
    /// The order and any repeated keys are preserved, and forwarding a table copies its bytes. `==`
    /// compares bytes.
    ///
    /// ```
    /// use harewire_codec::amqp::{Table, Value};
    ///
    /// let table = Table::from_bytes(b"\x07attemptI\0\0\0\x03");
    /// assert_eq!(table.get("attempt")?, Some(Value::I32(3)));
    /// for entry in table {
    ///     let (key, value) = entry?;
    ///     println!("{key} = {value:?}");
    /// }
    /// # Ok::<(), harewire_codec::DecodeError>(())
    /// ```
    Table,
    /// An owned [`Table`], which also serves as its builder.
    ///
    /// ```
    /// use harewire_codec::amqp::{TableBuf, Value};
    ///
    /// let headers = TableBuf::new().with("tenant", "acme")?.with("attempt", 3)?;
    /// assert_eq!(headers.view().get("attempt")?, Some(Value::I32(3)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    TableBuf,
    TableIter -> (&'a BStr, Value<'a>) = common_entry, parse_entry
}

impl<'a> Table<'a> {
    /// Returns the first value under `key`, which is also the one that brokers keep.
    ///
    /// Earlier entries are skipped without being decoded, and later entries are not read.
    #[inline(always)]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value<'a>>, DecodeError> {
        let (this, key) = (*self, key.as_ref());
        let Some(tagged) = attempt!(this.0, this.find(key))? else { return Ok(None) };
        if let Some((_, value)) = Value::common(tagged) {
            return Ok(Some(value));
        }
        Ok(Some(read::out_of_line(self.0, tagged, Value::parse).1?))
    }

    /// The input from the first value under `wanted` on.
    #[inline(always)]
    fn find(&self, wanted: &[u8]) -> Step<Option<&'a [u8]>> {
        let mut rest = self.0;
        while !rest.is_empty() {
            let (value, key) = read::bytes8(rest, KEY)?;
            if read::same(wanted, key) {
                return Ok(Some(value));
            }
            rest = Value::skip(value)?.0;
        }
        Ok(None)
    }
}

#[inline(always)]
fn common_entry(input: &[u8]) -> Option<(&[u8], (&BStr, Value<'_>))> {
    let (input, key) = read::bytes8(input, KEY).ok()?;
    let (input, value) = Value::common(input)?;
    Some((input, (BStr::new(key), value)))
}

#[inline(always)]
fn parse_entry(input: &[u8]) -> Parsed<'_, (&BStr, Value<'_>)> {
    let (input, key) = read::bytes8(input, KEY)?;
    let (input, value) = Value::parse(input)?;
    Ok((input, (BStr::new(key), value)))
}
