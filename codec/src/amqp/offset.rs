//! Where a consumer of a stream queue starts.

use alloc::string::ToString;
use core::{fmt, str::FromStr, time::Duration};

use super::{Properties, TableBuf, Value};
use crate::{DecodeError, EncodeError, EncodeErrorKind};

const UNITS: [(char, u64); 6] =
    [('Y', 365 * 86_400), ('M', 30 * 86_400), ('D', 86_400), ('h', 3600), ('m', 60), ('s', 1)];

/// The `x-stream-offset` argument of `basic.consume` on a stream queue.
///
/// The consumer also needs a prefetch count and manual acknowledgements.
///
/// Text parses as `first`, `last`, `next`, an offset such as `5000`, a Unix time such as
/// `@1700000000`, or an interval in the units `Y M D h m s`, such as `1D 20h 15m 22s`.
///
/// ```
/// use harewire_codec::amqp::{OffsetSpec, TableBuf};
///
/// let mut arguments = TableBuf::new();
/// "1D 20h 15m 22s".parse::<OffsetSpec>()?.push_to(&mut arguments)?;
/// assert_eq!(arguments.view().get(OffsetSpec::KEY)?, Some("159322s".into()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OffsetSpec {
    /// The oldest message that is kept.
    First,
    /// The start of the last chunk, which may be many messages before the last one.
    Last,
    /// The next message that is written.
    #[default]
    Next,
    /// Exactly this offset. The consumer waits if it has not been written yet.
    Offset(u64),
    /// The first chunk written at or after this time, in Unix seconds.
    TimestampSecs(u64),
    /// The first chunk written within this long before now. It is sent as whole seconds, rounded
    /// up and at least one, because the broker refuses compound and zero intervals.
    Interval(Duration),
}

impl OffsetSpec {
    /// The name of the consume argument, and of the header that each delivery has.
    pub const KEY: &'static str = "x-stream-offset";

    /// Appends this as an argument. Fails for an offset above `i64::MAX`, which the broker would
    /// read as negative and take for the first.
    pub fn push_to(&self, arguments: &mut TableBuf) -> Result<(), EncodeError> {
        match *self {
            Self::Offset(offset) => {
                let too_long = EncodeErrorKind::TooLong { limit: i64::MAX as u64, actual: offset };
                let offset =
                    i64::try_from(offset).map_err(|_| EncodeError::new(too_long, Self::KEY))?;
                arguments.push(Self::KEY, offset)
            }
            Self::TimestampSecs(seconds) => arguments.push(Self::KEY, Value::Timestamp(seconds)),
            _ => arguments.push(Self::KEY, &self.to_string()),
        }
    }

    /// Reads the argument as a broker does: an interval has one unit, and a negative offset is
    /// the first.
    pub fn from_value(value: Value<'_>) -> Result<Self, OffsetSpecError> {
        if let Some(offset) = value.as_i64() {
            return Ok(u64::try_from(offset).map_or(Self::First, Self::Offset));
        }
        match (value, value.as_str()) {
            (Value::Timestamp(seconds), _) => Ok(Self::TimestampSecs(seconds)),
            (Value::String(_), Some(text)) => Self::named(text).map_or_else(
                || match term(text)? {
                    (seconds, "") => interval(seconds),
                    _ => Err(OffsetSpecError("an interval must have exactly one unit")),
                },
                Ok,
            ),
            _ => Err(OffsetSpecError("expected a string, an integer or a timestamp")),
        }
    }

    /// Returns the offset of a message that was delivered from a stream queue. To resume after it,
    /// start at the offset plus one.
    pub fn of_delivery(properties: Properties<'_>) -> Result<Option<u64>, DecodeError> {
        let value = properties.headers()?.unwrap_or_default().get(Self::KEY)?;
        Ok(value.and_then(|value| value.as_u64()))
    }

    fn named(text: &str) -> Option<Self> {
        match text {
            "first" => Some(Self::First),
            "last" => Some(Self::Last),
            "next" => Some(Self::Next),
            _ => None,
        }
    }
}

impl FromStr for OffsetSpec {
    type Err = OffsetSpecError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut text = text.trim();
        if let Some(named) = Self::named(&text.to_ascii_lowercase()) {
            return Ok(named);
        }
        if let Some(time) = text.strip_prefix('@') {
            return time
                .parse()
                .map(Self::TimestampSecs)
                .map_err(|_| OffsetSpecError("expected Unix seconds after `@`"));
        }
        if let (offset, "") = number(text)? {
            return Ok(Self::Offset(offset));
        }
        let mut total = 0u64;
        while !text.is_empty() {
            let (seconds, rest) = term(text)?;
            total = total.checked_add(seconds).ok_or(TOO_LARGE)?;
            text = rest.trim_start();
        }
        interval(total)
    }
}

/// Writes the form that `from_str` parses, with an interval in whole seconds.
impl fmt::Display for OffsetSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::First => f.write_str("first"),
            Self::Last => f.write_str("last"),
            Self::Next => f.write_str("next"),
            Self::Offset(offset) => write!(f, "{offset}"),
            Self::TimestampSecs(seconds) => write!(f, "@{seconds}"),
            Self::Interval(interval) => {
                let seconds =
                    interval.as_secs().saturating_add((interval.subsec_nanos() > 0).into());
                write!(f, "{}s", seconds.max(1))
            }
        }
    }
}

const TOO_LARGE: OffsetSpecError = OffsetSpecError("the number is too large");

fn number(text: &str) -> Result<(u64, &str), OffsetSpecError> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    if digits.is_empty() {
        return Err(OffsetSpecError(
            "expected first, last, next, an offset, @TIME or an interval such as `1D 20h`",
        ));
    }
    Ok((digits.parse().map_err(|_| TOO_LARGE)?, rest))
}

/// A number and its unit, as seconds.
fn term(text: &str) -> Result<(u64, &str), OffsetSpecError> {
    let (count, rest) = number(text)?;
    let (rest, unit) = UNITS
        .iter()
        .find_map(|&(name, seconds)| Some((rest.strip_prefix(name)?, seconds)))
        .filter(|(rest, _)| !rest.starts_with(char::is_alphabetic))
        .ok_or(OffsetSpecError("the units are Y, M, D, h, m and s, and case matters"))?;
    Ok((count.checked_mul(unit).ok_or(TOO_LARGE)?, rest))
}

fn interval(seconds: u64) -> Result<OffsetSpec, OffsetSpecError> {
    match seconds {
        0 => Err(OffsetSpecError("an interval must be above zero")),
        _ => Ok(OffsetSpec::Interval(Duration::from_secs(seconds))),
    }
}

/// The error for text or a value that is not a valid [`OffsetSpec`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid stream offset: {0}")]
pub struct OffsetSpecError(&'static str);
