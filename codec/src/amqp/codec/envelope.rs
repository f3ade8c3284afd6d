//! Finding frames in the input (spec/amqp.md, "Framing").

use crate::amqp::frame::{BODY, END, ENVELOPE, HEADER, HEARTBEAT, METHOD};
use crate::amqp::{ContentHeader, Frame, Method, ProtocolHeader};
use crate::framing::{Framing, Split};
use crate::wire::Record;
use crate::wire::read::{self, Step, fail};
use crate::{DecodeErrorKind as Kind, Limits};

/// The [`Framing`] of AMQP 0-9-1: a type, a channel and a size before the payload, and an end
/// marker after it.
#[derive(Clone, Copy, Debug)]
pub struct Envelope;

impl Envelope {
    /// Classifies input that is not a complete, valid frame: a protocol header, the start of a
    /// frame, or an error. An error is reported as soon as the offending byte has arrived.
    #[cold]
    #[inline(never)]
    fn is_protocol_header(input: &[u8], max_len: usize) -> Step<bool> {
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
                if len > max_len {
                    let kind =
                        Kind::frame_limit(max_len, u32::from_be_bytes([a, b, c, d]), ENVELOPE);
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
}

impl Split for Envelope {
    #[inline]
    fn max_len(limits: &Limits) -> usize {
        limits.amqp_frame_size
    }

    #[inline(always)]
    fn common(self, input: &[u8], max_len: usize) -> Option<(Frame<'_>, &[u8])> {
        let (&[kind, high, low, a, b, c, d], rest) = input.split_first_chunk()?;
        let size = u32::from_be_bytes([a, b, c, d]) as usize;
        if size >= rest.len() || size + ENVELOPE > max_len || rest[size] != END {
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
    fn split(input: &[u8], max_len: usize) -> Step<Option<(&[u8], &[u8])>> {
        if let Some(&[kind, _, _, a, b, c, d, _]) = input.first_chunk() {
            let len = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_add(ENVELOPE);
            if len <= max_len
                && let Some((frame, rest)) = input.split_at_checked(len)
                && frame[len - 1] == END
                && matches!(kind, METHOD | HEADER | BODY | HEARTBEAT)
            {
                return Ok(Some((frame, rest)));
            }
        }
        Ok(Self::is_protocol_header(input, max_len)?.then(|| input.split_at(ENVELOPE)))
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
