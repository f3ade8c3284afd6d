//! Finding frames in a run of bytes.

use crate::amqp::frame::{BODY, END, ENVELOPE, HEADER, HEARTBEAT, METHOD};
use crate::amqp::{ContentHeader, Frame, Method, ProtocolHeader};
use crate::wire::Record;
use crate::wire::framing::Framing;
use crate::wire::read::{self, Step, fail};
use crate::{DecodeErrorKind as Kind, Limits};

/// A type, a channel and a size before the payload, and an end marker after it (spec/amqp.md,
/// "Framing").
#[derive(Clone, Copy, Debug)]
pub(crate) struct Envelope {
    max_len: usize,
}

impl Envelope {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { max_len: Limits::DEFAULT.amqp_frame_size }
    }

    pub(crate) fn unlimited() -> Self {
        Self { max_len: usize::MAX }
    }

    /// Classifies input that is not a complete, valid frame: a protocol header, the start of a
    /// frame, or an error. An error is reported as soon as the offending byte has arrived.
    #[cold]
    #[inline(never)]
    fn is_protocol_header(self, input: &[u8]) -> Step<bool> {
        match *input {
            [] => Ok(false),
            [b'A', ..] => match input.iter().zip(b"AMQP").position(|(got, wanted)| got != wanted) {
                Some(at) => {
                    fail(Kind::Unexpected(input[at].into()), "the protocol header", &input[at..])
                }
                None => Ok(input.len() >= ENVELOPE),
            },
            [METHOD | HEADER | BODY | HEARTBEAT, _, _, a, b, c, d, ..] => {
                let len = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_add(ENVELOPE);
                if len > self.max_len {
                    let kind =
                        Kind::frame_limit(self.max_len, u32::from_be_bytes([a, b, c, d]), ENVELOPE);
                    return fail(kind, "the frame size", &input[3..]);
                }
                match input.get(len - 1) {
                    Some(&end) => {
                        fail(Kind::Unexpected(end.into()), "the frame end", &input[len - 1..])
                    }
                    None => Ok(false),
                }
            }
            [METHOD | HEADER | BODY | HEARTBEAT, ..] => Ok(false),
            [kind, ..] => fail(Kind::Unexpected(kind.into()), "the frame type", input),
        }
    }
}

impl Framing for Envelope {
    type Frame<'a> = Frame<'a>;

    #[inline]
    fn limited(self, limits: &Limits) -> Self {
        Self { max_len: limits.amqp_frame_size }
    }

    #[inline(always)]
    fn common(self, input: &[u8]) -> Option<(Frame<'_>, &[u8])> {
        let (&[kind, high, low, a, b, c, d], rest) = input.split_first_chunk()?;
        let size = u32::from_be_bytes([a, b, c, d]) as usize;
        if size >= rest.len() || size + ENVELOPE > self.max_len || rest[size] != END {
            return None;
        }
        let (channel, payload) = (u16::from_be_bytes([high, low]), &rest[..size]);
        let frame = match kind {
            METHOD => Frame::Method { channel, method: Method::common(payload)? },
            HEADER => {
                Frame::Header { channel, header: ContentHeader::parse_fields(payload).ok()?.1 }
            }
            BODY => Frame::Body { channel, payload },
            _ => return None,
        };
        Some((frame, &rest[size + 1..]))
    }

    #[inline(always)]
    fn split(self, input: &[u8]) -> Step<Option<(&[u8], &[u8])>> {
        if let Some(&[kind, _, _, a, b, c, d, _]) = input.first_chunk() {
            let len = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_add(ENVELOPE);
            if len <= self.max_len
                && let Some((frame, rest)) = input.split_at_checked(len)
                && frame[len - 1] == END
                && matches!(kind, METHOD | HEADER | BODY | HEARTBEAT)
            {
                return Ok(Some((frame, rest)));
            }
        }
        Ok(self.is_protocol_header(input)?.then(|| input.split_at(ENVELOPE)))
    }

    #[cfg(feature = "tokio-util")]
    fn declared_len(input: &[u8]) -> Option<usize> {
        let &[_, _, _, size @ ..] = input.first_chunk::<7>()?;
        Some((u32::from_be_bytes(size) as usize).saturating_add(ENVELOPE))
    }

    #[inline(always)]
    fn parse(self, frame: &[u8]) -> Step<Frame<'_>> {
        let [kind, high, low, _, _, _, _, payload @ .., _] = frame else {
            return fail(Kind::Truncated, "a frame", frame);
        };
        let channel = u16::from_be_bytes([*high, *low]);
        Ok(match *kind {
            METHOD => Frame::Method { channel, method: Method::parse(payload)? },
            HEADER => Frame::Header { channel, header: ContentHeader::parse_fields(payload)?.1 },
            BODY => Frame::Body { channel, payload },
            HEARTBEAT => {
                read::end(payload, "a heartbeat")?;
                Frame::Heartbeat { channel }
            }
            _ => Frame::ProtocolHeader(ProtocolHeader::parse_fields(&frame[4..])?.1),
        })
    }
}
