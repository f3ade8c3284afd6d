//! The types that count as a message, and the check that AMQP 0-9-1 consumers can read one.
//!
//! A broker stores any record, and converts it only when a 0-9-1 consumer reaches it. If that
//! fails, the consumer's connection is closed with 541, on every attempt. The rules here are those
//! of RabbitMQ 4.2 (spec/message.md, "Messages that a 0-9-1 consumer cannot read").

use core::fmt;

use super::{
    Data, Message, MessageBuf, MessageBuilder, Properties, SectionKind, Type, Value, code,
};
use crate::wire::ByteCount;
use crate::wire::payload::verbatim;
use crate::{DecodeError, Limits, Payload};

/// The longest short string of AMQP 0-9-1.
const SHORT: usize = 255;

/// A [`Payload`] that is an AMQP 1.0 message, or is explicitly [`Raw`]. Bare bytes and strings are
/// neither.
///
/// ```
/// use harewire_codec::message::{Data, MapBuf, MessageBuilder, Publishable, Value};
///
/// assert!(Data(b"hello").check().is_ok());
/// let annotations = MapBuf::new().with(Value::symbol("tenant"), "acme")?;
/// assert!(MessageBuilder::new().message_annotations(annotations.view()).check().is_err());
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a message",
    note = "wrap bytes in `Data(..)` to send an AMQP 1.0 message, which every client can read",
    note = "`Raw(..)` stores them as they are, which AMQP 0-9-1 consumers cannot read"
)]
pub trait Publishable: Payload + Send + Sync {
    /// Fails if RabbitMQ would close the connection of an AMQP 0-9-1 consumer that reaches this
    /// message in a stream. [`Raw`] is not checked.
    #[inline]
    fn check(&self) -> Result<(), Unconvertible> {
        Ok(())
    }
}

/// Bytes that are stored as they are, without any check.
///
/// Unless they are an AMQP 1.0 message, every AMQP 0-9-1 consumer that reaches them loses its
/// connection, and most Stream clients need a custom codec to read them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Raw<'a>(pub &'a [u8]);

verbatim!([] Raw<'_> as 0);

impl fmt::Debug for Raw<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Raw").field(&ByteCount(self.0.len())).finish()
    }
}

/// Why RabbitMQ could not convert a message for an AMQP 0-9-1 consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the message would close the connection of every AMQP 0-9-1 consumer: {0}")]
pub struct Unconvertible(&'static str);

type Checked = Result<(), Unconvertible>;

impl From<DecodeError> for Unconvertible {
    fn from(_: DecodeError) -> Self {
        Self("it is not AMQP 1.0")
    }
}

impl Publishable for Raw<'_> {}

impl Publishable for Data<'_> {}

impl<T: Publishable + ?Sized> Publishable for &T {
    #[inline]
    fn check(&self) -> Checked {
        T::check(self)
    }
}

impl Publishable for MessageBuf {
    fn check(&self) -> Checked {
        self.view().check()
    }
}

impl Publishable for Message<'_> {
    fn check(&self) -> Checked {
        let (mut last, mut has_body) = (None, false);
        for section in self.sections() {
            let section = section?;
            let kind = section.kind();
            let may_repeat = matches!(kind, SectionKind::Data | SectionKind::Sequence);
            let is_body = may_repeat || kind == SectionKind::Value;
            require(last < Some(kind) || may_repeat, "its sections are out of order")?;
            require(!(is_body && has_body) || last == Some(kind), "it has two kinds of body")?;
            (last, has_body) = (Some(kind), has_body || is_body);
            match (kind, section.value()) {
                (SectionKind::Header, Value::List(_)) => drop(self.header()?),
                (SectionKind::Properties, Value::List(list)) => {
                    check_properties(&Properties::from_list(list)?)?;
                }
                (kind, value) => check_section(kind, value)?,
            }
        }
        require(has_body, "it has no body")
    }
}

impl Publishable for MessageBuilder<'_> {
    fn check(&self) -> Checked {
        let mut checked = self.properties.as_ref().map_or(Ok(()), check_properties);
        self.each_value(|kind, value| checked = checked.and_then(|()| check_section(kind, value)));
        checked
    }
}

fn check_properties(properties: &Properties<'_>) -> Checked {
    let is_id = |id: Value<'_>| {
        matches!(id.kind(), Type::Null | Type::U64 | Type::Uuid | Type::Binary | Type::String)
    };
    require(
        [properties.message_id, properties.correlation_id].into_iter().flatten().all(is_id),
        "its message id or correlation id is not a string, a ulong, a uuid or a binary",
    )?;
    let texts = [properties.content_type, properties.content_encoding];
    require(
        texts.into_iter().flatten().all(|text| text.len() <= SHORT),
        "its content type or encoding is longer than 255 bytes",
    )
}

fn check_section(kind: SectionKind, value: Value<'_>) -> Checked {
    match (kind, value) {
        // The broker does not parse a body.
        (SectionKind::Value, _) => Ok(()),
        (_, Value::Null) => Err(Unconvertible("it has a section that is null")),
        (_, Value::Map(map)) => map.iter().try_for_each(|pair| match (kind, pair?) {
            (SectionKind::ApplicationProperties, (key, value)) => {
                require(key.kind() != Type::Described, "a property's key is a described value")?;
                check_value(value, Use::Header, 0)
            }
            (_, (Value::Symbol(key), value)) if key.starts_with(b"x-") => match kind {
                SectionKind::MessageAnnotations => check_annotation(key, value),
                _ => check_value(value, Use::Parsed, 0),
            },
            _ => Err(Unconvertible(
                "an annotation or footer key is not a symbol that starts with `x-`",
            )),
        }),
        _ => Ok(()),
    }
}

/// Checks a message annotation. The broker turns some into properties or routing keys.
pub(crate) fn check_annotation(key: &[u8], value: Value<'_>) -> Checked {
    let is_short_text = value.as_bytes().is_some_and(|text| text.len() <= SHORT);
    match key {
        _ if value == Value::Null => Ok(()),
        b"x-basic-type" | b"x-basic-expiration" | b"x-exchange" | b"x-routing-key" => require(
            is_short_text,
            "`x-basic-type`, `x-basic-expiration`, `x-exchange` and `x-routing-key` must be text of \
             up to 255 bytes",
        ),
        b"x-basic-priority" | b"x-basic-delivery-mode" => require(
            value.as_u64().is_some_and(|number| number <= 255),
            "`x-basic-priority` and `x-basic-delivery-mode` must be integers from 0 to 255",
        ),
        b"x-cc" => {
            let is_key = |key| matches!(key, Ok(Value::String(key)) if key.len() <= SHORT);
            let keys = value.as_list().filter(|keys| !keys.is_empty());
            require(
                keys.is_some_and(|keys| keys.iter().all(is_key)),
                "`x-cc` must list routing keys",
            )
        }
        _ => check_value(value, Use::Header, 0),
    }
}

/// What the broker does with a value.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Parsed,
    Header,
    /// It becomes an item of an array in a header.
    Item,
}

fn check_value(value: Value<'_>, used: Use, depth: usize) -> Checked {
    require(depth <= Limits::DEFAULT.depth, "its values are nested too deeply")?;
    let inner = |converted| if used == Use::Parsed { used } else { converted };
    let check_item = |item: Result<_, DecodeError>| check_value(item?, inner(Use::Item), depth + 1);
    match value {
        Value::List(list) => list.iter().try_for_each(check_item),
        Value::Array(array) => {
            let is_parsed = match array.element_type() {
                Type::Null | Type::Decimal32 | Type::Decimal64 | Type::Decimal128 => false,
                kind => array.code() == kind.full_code() || array.code() >= code::BINARY_8,
            };
            require(is_parsed, "it has an array of nulls, decimals or compact numbers")?;
            array.iter().try_for_each(check_item)
        }
        Value::Map(map) => map.iter().try_for_each(|pair| {
            let (key, value) = pair?;
            let is_name = key.as_bytes().is_some_and(|key| key.len() <= SHORT);
            require(is_name || used == Use::Parsed, "a nested key is not text of up to 255 bytes")?;
            check_value(value, inner(Use::Header), depth + 1)
        }),
        Value::Described(_) => {
            Err(Unconvertible("a property or annotation holds a described value"))
        }
        Value::Uuid(_) | Value::Char(_) => {
            require(used == Use::Parsed, "a property or annotation holds a uuid or a char")
        }
        Value::U64(_) => require(used != Use::Item, "a list or array in a header holds a ulong"),
        _ => Ok(()),
    }
}

fn require(holds: bool, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(Unconvertible(otherwise)) }
}
