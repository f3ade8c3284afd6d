//! The sections of a message.

use core::{fmt, iter::FusedIterator};

use super::read as parse;
use super::{Type, Value, code, short_size};
use crate::wire::ByteCount;
use crate::wire::read::{self, Locate, Parsed, Step, fail};
use crate::{DecodeError, DecodeErrorKind as Kind, EncodeError, Output};

macro_rules! kinds {
    ($($(#[$meta:meta])* $variant:ident = $code:literal $name:literal $symbol:literal $holds:expr,)*) => {
        /// The kinds of [`Section`], in the standard's order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum SectionKind {
            $($(#[$meta])* $variant = $code,)*
        }

        impl SectionKind {
            /// Returns the name in the standard, such as `application-properties`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The type of the section's value, or `None` for any type.
            #[inline]
            const fn holds(self) -> Option<Type> {
                match self {
                    $(Self::$variant => $holds,)*
                }
            }

            #[inline]
            fn of_code(code: u64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            fn of_symbol(symbol: &[u8]) -> Option<Self> {
                match symbol {
                    $($symbol => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    /// How the message is to be delivered: a [`Header`](super::Header).
    Header = 0x70 "header" b"amqp:header:list" Some(Type::List),
    /// Annotations for the next hop alone.
    DeliveryAnnotations = 0x71 "delivery-annotations" b"amqp:delivery-annotations:map" Some(Type::Map),
    /// Annotations for the infrastructure, such as `x-routing-key`.
    MessageAnnotations = 0x72 "message-annotations" b"amqp:message-annotations:map" Some(Type::Map),
    /// The standard [`Properties`](super::Properties).
    Properties = 0x73 "properties" b"amqp:properties:list" Some(Type::List),
    /// The application's own properties.
    ApplicationProperties = 0x74 "application-properties" b"amqp:application-properties:map" Some(Type::Map),
    /// The body, or a piece of it, as bytes.
    Data = 0x75 "data" b"amqp:data:binary" Some(Type::Binary),
    /// The body, or a piece of it, as a list.
    Sequence = 0x76 "amqp-sequence" b"amqp:amqp-sequence:list" Some(Type::List),
    /// The body as one value.
    Value = 0x77 "amqp-value" b"amqp:amqp-value:*" None,
    /// Annotations that depend on the body, such as a signature.
    Footer = 0x78 "footer" b"amqp:footer:map" Some(Type::Map),
}

impl SectionKind {
    /// The usual start of such a section: its descriptor as a one-byte `ulong`.
    #[inline]
    pub(crate) const fn prefix(self) -> [u8; 3] {
        [code::DESCRIBED, code::ULONG_8, self as u8]
    }

    /// Reads a section's descriptor, in any of its forms.
    #[inline]
    pub(super) fn parse(input: &[u8]) -> Parsed<'_, Self> {
        if let [code::DESCRIBED, code::ULONG_8, code, rest @ ..] = input
            && let Some(kind) = Self::of_code((*code).into())
        {
            return Ok((rest, kind));
        }
        crate::hint::cold();
        read::map(parse_descriptor(input), |(kind, _)| kind)
    }

    /// Reads a section's value. Some writers put null for a section that they have nothing for.
    #[inline]
    pub(super) fn parse_value(self, input: &[u8]) -> Parsed<'_, Value<'_>> {
        let (rest, value) = short_size::value(input)?;
        if !matches!(value, Value::Null) && self.holds().is_some_and(|holds| holds != value.kind())
        {
            return fail(Kind::WrongType, self.name(), input);
        }
        Ok((rest, value))
    }
}

#[inline(never)]
fn parse_descriptor(input: &[u8]) -> Parsed<'_, (SectionKind, Value<'_>)> {
    let (coded, marker) = read::u8(input, "a section")?;
    if marker != code::DESCRIBED {
        return fail(Kind::Unexpected(marker.into()), "the start of an AMQP 1.0 section", input);
    }
    let (rest, descriptor) = parse::value(coded)?;
    let kind = match descriptor {
        Value::U64(code) => SectionKind::of_code(code),
        Value::Symbol(symbol) => SectionKind::of_symbol(symbol),
        _ => None,
    };
    match kind {
        Some(kind) => Ok((rest, (kind, descriptor))),
        None => fail(Kind::WrongType, "a section's descriptor", coded),
    }
}

/// One section of a message.
#[derive(Clone, Copy, PartialEq)]
pub struct Section<'a> {
    kind: SectionKind,
    descriptor: Value<'a>,
    value: Value<'a>,
}

impl<'a> Section<'a> {
    /// Creates a section with the numeric descriptor. The type of `value` is not checked.
    pub fn new(kind: SectionKind, value: impl Into<Value<'a>>) -> Self {
        Self { kind, descriptor: Value::U64(kind as u64), value: value.into() }
    }

    getters! {
        /// The kind of section.
        kind: SectionKind,
        /// The descriptor as it was written: a `ulong` or a symbol.
        descriptor: Value<'a>,
        /// The value, which is of the type that the kind calls for, or null.
        value: Value<'a>,
    }

    /// Appends the section to `out`. Use this to write sections in any order, since
    /// [`MessageBuilder`](super::MessageBuilder) always follows the standard.
    pub fn encode(&self, out: &mut impl Output) -> Result<(), EncodeError> {
        let mut out = out.grow(1 + self.descriptor.encoded_len()? + self.value.encoded_len()?);
        out.u8(code::DESCRIBED);
        self.descriptor.write(&mut out);
        self.value.write(&mut out);
        Ok(())
    }

    fn parse(input: &'a [u8]) -> Step<(&'a [u8], Self)> {
        let (input, (kind, descriptor)) = parse_descriptor(input)?;
        let (rest, value) = kind.parse_value(input)?;
        Ok((rest, Self { kind, descriptor, value }))
    }
}

impl fmt::Debug for Section<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut section = f.debug_tuple(self.kind.name());
        match self.value {
            Value::Binary(bytes) => section.field(&ByteCount(bytes.len())).finish(),
            value => section.field(&value).finish(),
        }
    }
}

/// The sections of a [`Message`](super::Message).
#[derive(Clone)]
pub struct Sections<'a> {
    all: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Sections<'a> {
    pub(super) fn new(all: &'a [u8]) -> Self {
        Self { all, rest: all }
    }
}

impl<'a> Iterator for Sections<'a> {
    type Item = Result<Section<'a>, DecodeError>;

    fn next(&mut self) -> Option<Self::Item> {
        let input = Some(core::mem::take(&mut self.rest)).filter(|input| !input.is_empty())?;
        Some(Section::parse(input).relative_to(self.all).map(|(rest, section)| {
            self.rest = rest;
            section
        }))
    }
}

impl FusedIterator for Sections<'_> {}

impl fmt::Debug for Sections<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}
