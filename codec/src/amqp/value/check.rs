//! Checks for values that make RabbitMQ close a connection.

use alloc::vec::Vec;

use crate::ValueError;
use crate::amqp::{Table, Value};
use crate::message::{Message, check_annotation};
use crate::wire::read::{Depth, apart};

/// The broker does not scan a longer string to see whether it is text.
const LONGEST_TEXT: usize = 4096;

impl Table<'_> {
    /// Checks that RabbitMQ can read these headers or arguments.
    ///
    /// RabbitMQ closes the whole connection if it receives a NaN, an infinity, a
    /// [`Value::SpecI16`], one of Qpid's tags or a malformed entry, at any depth. Frames can encode
    /// all of these, and a client connection makes this check before it sends. Nesting deeper than
    /// the default [`Limits::depth`](crate::Limits::depth) is an error too.
    ///
    /// ```
    /// use harewire_codec::amqp::TableBuf;
    ///
    /// let headers = TableBuf::new().with("ratio", 0.0 / 0.0)?;
    /// assert_eq!(headers.view().check_for_broker().unwrap_err().path(), "ratio");
    /// # Ok::<(), harewire_codec::EncodeError>(())
    /// ```
    pub fn check_for_broker(&self) -> Result<(), ValueError> {
        check((*self).into(), Decimals::Accepted, Depth::DEFAULT)
    }

    /// Whether every entry is well formed and has a type whose values RabbitMQ always accepts.
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        let mut rest = self.as_bytes();
        while let [len, entry @ ..] = rest {
            let Some(tagged) = entry.get(usize::from(*len)..) else { return false };
            rest = match (Value::common(tagged), tagged) {
                (Some((after, _)), _) => after,
                (
                    _,
                    [
                        b't' | b'b' | b'B' | b's' | b'u' | b'i' | b'L' | b'T' | b'D' | b'x' | b'V',
                        ..,
                    ],
                ) => {
                    let Ok((after, _)) = Value::skip(tagged) else { return false };
                    after
                }
                _ => return false,
            };
        }
        true
    }

    /// Like [`check_for_broker`](Self::check_for_broker), for the headers of a message that may be
    /// routed to a stream queue. These close the publisher's connection too:
    ///
    /// - a [`Value::Decimal`];
    /// - an `x-stream-filter-value` other than a UTF-8 string of up to 4096 bytes with no NUL;
    /// - a string in `x-amqp-1.0-properties`, `x-amqp-1.0-app-properties` or
    ///   `x-amqp-1.0-message-annotations` that is not an encoded AMQP 1.0 section.
    ///
    /// The broker reads `x-basic-type`, `x-basic-expiration` and `x-basic-priority` back as
    /// properties. One of the wrong type is stored, and closes the connection of every consumer that
    /// reaches it.
    ///
    /// ```
    /// use harewire_codec::amqp::{Decimal, TableBuf};
    ///
    /// let headers = TableBuf::new().with("price", Decimal { scale: 2, value: 995 })?;
    /// assert!(headers.view().check_for_broker().is_ok());
    /// assert!(headers.view().check_for_stream().is_err());
    /// # Ok::<(), harewire_codec::EncodeError>(())
    /// ```
    pub fn check_for_stream(&self) -> Result<(), ValueError> {
        let depth = Depth::DEFAULT.deeper()?;
        apart(self.iter()).try_for_each(|entry| {
            let (key, value) = entry?;
            check_reserved(key, value).map_err(|error| error.under(key))?;
            // The broker keeps a container only as an annotation, and drops the others unread
            // (spec/message.md, "Mapping to AMQP 0-9-1").
            let is_annotation = key.starts_with(b"x-") || key == "CC";
            let is_dropped = matches!(value, Value::Table(_) | Value::Array(_)) && !is_annotation;
            let decimals = if is_dropped { Decimals::Accepted } else { Decimals::Refused };
            check(value, decimals, depth).map_err(|error| error.under(key))
        })
    }
}

/// Checks a header that has a meaning to a stream queue (spec/amqp.md, "Stream queues").
fn check_reserved(key: &[u8], value: Value<'_>) -> Result<(), ValueError> {
    match (key, value) {
        (b"x-stream-filter-value", Value::String(text)) if is_text(text) => Ok(()),
        (b"x-stream-filter-value", _) => Err(ValueError::new(
            "a filter value must be UTF-8 text of up to 4096 bytes with no NUL",
        )),
        (
            b"x-amqp-1.0-properties"
            | b"x-amqp-1.0-app-properties"
            | b"x-amqp-1.0-message-annotations",
            Value::String(section),
        ) => match Message::from_bytes(section).sections().next() {
            Some(Ok(_)) => Ok(()),
            _ => Err(ValueError::new("the broker reads this header as an AMQP 1.0 section")),
        },
        (b"x-basic-type" | b"x-basic-expiration" | b"x-basic-priority", _) => {
            check_annotation(key, value.to_message_value(&mut Vec::new())?).map_err(ValueError::new)
        }
        _ => Ok(()),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Decimals {
    Accepted,
    Refused,
}

fn check(value: Value<'_>, decimals: Decimals, depth: Depth) -> Result<(), ValueError> {
    match value {
        Value::Table(table) => {
            let depth = depth.deeper()?;
            apart(table.iter()).try_for_each(|entry| {
                let (key, value) = entry?;
                check(value, decimals, depth).map_err(|error| error.under(key))
            })
        }
        Value::Array(array) => {
            let depth = depth.deeper()?;
            apart(array.iter()).enumerate().try_for_each(|(index, value)| {
                check(value?, decimals, depth).map_err(|error| error.at(index))
            })
        }
        Value::F32(number) => ValueError::unless_finite(number.into()),
        Value::F64(number) => ValueError::unless_finite(number),
        Value::SpecI16(_) | Value::AsciiString(_) | Value::WideString(_) | Value::Char(_) => {
            Err(unknown_tag(value))
        }
        Value::Decimal(_) if decimals == Decimals::Refused => Err(decimal_in_stream()),
        _ => Ok(()),
    }
}

/// Whether a stream stores these bytes as a string and not as a binary.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    bytes.len() <= LONGEST_TEXT && !bytes.contains(&0) && str::from_utf8(bytes).is_ok()
}

pub(crate) fn unknown_tag(value: Value<'_>) -> ValueError {
    ValueError::new(match value {
        Value::SpecI16(_) => "RabbitMQ does not know the table tag `U`",
        _ => "RabbitMQ does not know Qpid's table tags `c`, `C` and `k`",
    })
}

pub(crate) fn decimal_in_stream() -> ValueError {
    ValueError::new("a stream cannot hold a decimal")
}
