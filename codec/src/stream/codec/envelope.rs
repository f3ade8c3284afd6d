//! Finding frames in the input (spec/stream.md, "Framing").

use crate::framing::{Framing, Split};
use crate::side::Side;
use crate::stream::frame::{Frame, IDENTITY, SIZE_FIELD};
use crate::wire::read::{Step, fail};
use crate::{DecodeErrorKind as Kind, Limits};

/// The [`Framing`] of the Stream protocol: a size before the key, the version and the body.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    pub(super) from: Side,
    /// The start offset of a Deliver's chunk, which is not on the wire.
    pub(super) start: u64,
}

impl Envelope {
    #[inline]
    pub(super) fn new(from: Side) -> Self {
        Self { from, start: 0 }
    }
}

impl Framing for Envelope {
    type Frame<'a> = Frame<'a>;
}

impl Split for Envelope {
    #[inline]
    fn max_len(limits: &Limits) -> usize {
        limits.stream_frame_size
    }

    #[inline(always)]
    fn restore(self, frame: &mut Frame<'_>) {
        if let Frame::Deliver(deliver) = frame {
            *deliver = deliver.starting_at(self.start);
        }
    }

    #[inline(always)]
    fn common(self, input: &[u8], max_len: usize) -> Option<(Frame<'_>, &[u8])> {
        let (frame, rest) = Self::split(input, max_len).ok()??;
        let (key, version, body) = identify(frame).ok()?;
        Some((Frame::common(key, version, body, self.from)?, rest))
    }

    #[inline(always)]
    fn split(input: &[u8], max_len: usize) -> Step<Option<(&[u8], &[u8])>> {
        let Some(&size) = input.first_chunk() else { return Ok(None) };
        let size = u32::from_be_bytes(size);
        let len = (size as usize).saturating_add(SIZE_FIELD);
        // The size is checked as soon as it arrives, so that a bad frame is never buffered.
        if len > max_len {
            let kind = Kind::frame_limit(max_len, size, SIZE_FIELD);
            return fail(kind, "the frame size", input);
        }
        if len < SIZE_FIELD + IDENTITY {
            return fail(Kind::Unexpected(size), "the frame size", input);
        }
        Ok(input.split_at_checked(len))
    }

    #[cfg(feature = "tokio-util")]
    fn declared_len(input: &[u8]) -> Option<usize> {
        Some((u32::from_be_bytes(*input.first_chunk()?) as usize).saturating_add(SIZE_FIELD))
    }

    #[inline]
    fn parse(self, frame: &[u8]) -> Step<Frame<'_>> {
        let (key, version, body) = identify(frame)?;
        Frame::parse(key, version, body, self.from)
    }
}

/// The key, version and body of a frame.
#[inline(always)]
fn identify(frame: &[u8]) -> Step<(u16, u16, &[u8])> {
    let [_, _, _, _, a, b, c, d, body @ ..] = frame else {
        return fail(Kind::Truncated, "a frame", frame);
    };
    Ok((u16::from_be_bytes([*a, *b]), u16::from_be_bytes([*c, *d]), body))
}
