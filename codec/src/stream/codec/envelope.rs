//! Finding frames in a run of bytes.

use crate::side::Side;
use crate::stream::frame::{Frame, IDENTITY, SIZE_FIELD};
use crate::wire::framing::Framing;
use crate::wire::read::{Step, fail};
use crate::{DecodeErrorKind as Kind, Limits};

/// A size before the key, the version and the body (spec/stream.md, "Framing").
#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope {
    from: Side,
    max_len: usize,
}

impl Envelope {
    #[inline]
    pub(super) fn new(from: Side) -> Self {
        Self { from, max_len: Limits::DEFAULT.stream_frame_size }
    }

    #[inline]
    pub(super) fn unlimited(from: Side) -> Self {
        Self { from, max_len: usize::MAX }
    }
}

impl Framing for Envelope {
    type Frame<'a> = Frame<'a>;

    #[inline]
    fn limited(self, limits: &Limits) -> Self {
        Self { max_len: limits.stream_frame_size, ..self }
    }

    #[inline(always)]
    fn common(self, input: &[u8]) -> Option<(Frame<'_>, &[u8])> {
        let (frame, rest) = self.split(input).ok()??;
        let (key, version, body) = identify(frame).ok()?;
        Some((Frame::common(key, version, body, self.from)?, rest))
    }

    #[inline(always)]
    fn split(self, input: &[u8]) -> Step<Option<(&[u8], &[u8])>> {
        let Some(&size) = input.first_chunk() else { return Ok(None) };
        let size = u32::from_be_bytes(size);
        let len = (size as usize).saturating_add(SIZE_FIELD);
        // The size is judged as soon as it is there, so that nothing of a bad frame is buffered.
        if len > self.max_len {
            let kind = Kind::frame_limit(self.max_len, size, SIZE_FIELD);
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
