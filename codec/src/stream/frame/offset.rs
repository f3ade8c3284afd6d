//! Where a subscription starts.

use crate::wire::format::{Format, Plain};
use crate::wire::read::{self, Parsed, fail};
use crate::wire::write::Writer;
use crate::{DecodeErrorKind as Kind, EncodeError};

/// Where a subscription starts. Delivery always begins with a whole chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OffsetSpec {
    /// Only in answer to a consumer update: keep the start given when subscribing.
    None,
    /// The oldest chunk that the stream still holds.
    First,
    /// The last chunk, which may be many messages before the last one.
    Last,
    /// The next chunk that is written.
    #[default]
    Next,
    /// This offset. The broker sends the chunk that holds it, or the next one written if the offset
    /// lies ahead, and a connection's deliveries skip the records before it.
    Offset(u64),
    /// The first chunk written at or after this time, in Unix milliseconds.
    TimestampMillis(i64),
}

impl OffsetSpec {
    /// Returns the offset below which a subscription that started here discards records: the offset
    /// if this is one, and otherwise 0.
    pub const fn first_offset(self) -> u64 {
        if let Self::Offset(offset) = self { offset } else { 0 }
    }
}

impl<'a> Format<'a, OffsetSpec> for Plain {
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, OffsetSpec> {
        let (rest, kind) = read::u16(input, what)?;
        match kind {
            0 => Ok((rest, OffsetSpec::None)),
            1 => Ok((rest, OffsetSpec::First)),
            2 => Ok((rest, OffsetSpec::Last)),
            3 => Ok((rest, OffsetSpec::Next)),
            4 => read::map(read::u64(rest, what), OffsetSpec::Offset),
            5 => read::map(read::i64(rest, what), OffsetSpec::TimestampMillis),
            _ => fail(Kind::Unexpected(kind.into()), what, input),
        }
    }

    fn size(spec: &OffsetSpec, _: &'static str) -> Result<usize, EncodeError> {
        let has_value = matches!(spec, OffsetSpec::Offset(_) | OffsetSpec::TimestampMillis(_));
        Ok(if has_value { 10 } else { 2 })
    }

    fn write(spec: &OffsetSpec, out: &mut Writer<'_>) {
        let (kind, value) = match *spec {
            OffsetSpec::None => (0, None),
            OffsetSpec::First => (1, None),
            OffsetSpec::Last => (2, None),
            OffsetSpec::Next => (3, None),
            OffsetSpec::Offset(offset) => (4, Some(offset)),
            OffsetSpec::TimestampMillis(time) => (5, Some(time as u64)),
        };
        out.u16(kind);
        if let Some(value) = value {
            out.u64(value);
        }
    }
}
