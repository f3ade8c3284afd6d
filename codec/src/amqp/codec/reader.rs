//! Cutting a connection's input into whole messages and the frames between them.

use alloc::{collections::BTreeMap, vec::Vec};

use crate::amqp::codec::content::seam_before;
use crate::amqp::codec::message::{HEADER_START, Layout, Message, OPENING, Storage};
use crate::amqp::frame::identity::Identity;
use crate::amqp::frame::{END, ENVELOPE, HEADER, METHOD};
use crate::amqp::{AssemblyError, ContentHeader, Frame, RawFrame};
use crate::wire::Record;
use crate::{DecodeError, Limits};

/// The class and weight that every header has (spec/amqp.md, "Content").
const BASIC: [u8; 4] = [0, 60, 0, 0];

/// Reads one direction of a connection.
///
/// A message whose frames lie together stays in the caller's input until all of it is there, and
/// is then lent. Only one that another frame interrupts is copied here.
#[derive(Debug)]
pub(crate) struct Reader {
    pub(crate) limits: Limits,
    /// The unfinished message at the start of the input, so that it is not read again.
    waiting: Option<Progress>,
    interrupted: BTreeMap<u16, Interrupted>,
    /// The bytes of the interrupted messages.
    held: usize,
}

/// What [`Reader::next`] gives.
pub(crate) enum Item<'a> {
    /// A frame that is not part of a message.
    Frame(Frame<'a>, RawFrame<'a>),
    Message(Message<'a, ()>),
}

pub(crate) enum ReadError {
    /// There is no telling where the next frame starts.
    Decode(DecodeError),
    /// The frame at fault and the message that it was in have been dropped.
    Assembly(AssemblyError),
}

/// How much of one message has been seen.
#[derive(Clone, Copy, Debug)]
struct Progress {
    /// Its `header_size` is 0 until the header has come.
    layout: Layout,
    /// The length of its frames so far.
    len: usize,
    /// The bytes of its body that are still due.
    missing: usize,
}

struct Interrupted {
    progress: Progress,
    frames: Vec<u8>,
}

impl Reader {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, waiting: None, interrupted: BTreeMap::new(), held: 0 }
    }

    /// The usual message in one step: the method `M`, its header and its body frames, all
    /// there and all sound. Anything else is left to [`next`](Self::next), so this describes no
    /// errors and can be inlined into the caller's loop.
    #[inline(always)]
    pub(crate) fn whole<'a, M: Identity + Record<'a>>(
        &self,
        input: &'a [u8],
    ) -> Option<(&'a [u8], Layout, &'a [u8])> {
        let (&[METHOD, high, low, 0, 0, a, b], rest) = input.split_first_chunk()? else {
            return None;
        };
        let (method, rest) = rest.split_at_checked(u16::from_be_bytes([a, b]).into())?;
        let (&id, arguments) = method.split_first_chunk()?;
        if u32::from_be_bytes(id) != M::ID || !M::parse_fields(arguments).ok()?.0.is_empty() {
            return None;
        }

        // One comparison takes the end of a frame and the type and channel of the next.
        let (seam, rest) = rest.split_first_chunk::<{ 1 + HEADER_START }>()?;
        let ([start, size, class, ..], _) = seam.as_chunks() else { return None };
        let body_size = usize::try_from(u64::from_be_bytes(*seam.last_chunk()?)).ok()?;
        if *start != [END, HEADER, high, low] || *class != BASIC {
            return None;
        }
        let header_size = u32::from_be_bytes(*size);
        let rest = rest.get((header_size as usize).checked_sub(HEADER_START - OPENING)?..)?;
        if !self.interrupted.is_empty() || self.waiting.is_some() {
            return None;
        }

        let (channel, header_at) = (u16::from_be_bytes([high, low]), method.len() + ENVELOPE);
        let layout = Layout { channel, header_at: header_at as u16, header_size, body_size };
        // No frame and no body is larger than the message, so this covers every limit.
        let Limits { amqp_frame_size, body_size: body_limit, assembly_size, .. } = self.limits;
        let limit = amqp_frame_size.min(body_limit).min(assembly_size);
        let len = match after_piece(rest, channel, body_size) {
            Some([END, rest @ ..]) if input.len() - rest.len() <= limit => input.len() - rest.len(),
            _ => self.measure(input, channel, layout.body_at(), body_size)?,
        };
        let (frames, rest) = input.split_at_checked(len)?;
        Some((frames, layout, rest))
    }

    /// The length of a message with no body or a body of any number of frames, if it is all there
    /// and all sound. One that is still arriving is walked only once, since it is then `waiting`.
    #[cold]
    #[inline(never)]
    fn measure(&self, input: &[u8], channel: u16, body_at: usize, size: usize) -> Option<usize> {
        let limits = &self.limits;
        let (mut rest, mut missing) = (input.get(body_at - 1..)?, size);
        while missing > 0 {
            let piece = u32::from_be_bytes(*rest.get(ENVELOPE - 4..)?.first_chunk()?) as usize;
            if piece > limits.amqp_frame_size.saturating_sub(ENVELOPE) {
                return None;
            }
            (rest, missing) = (after_piece(rest, channel, piece)?, missing.checked_sub(piece)?);
        }
        let [END, rest @ ..] = rest else { return None };
        let len = input.len() - rest.len();
        let is_within = body_at <= limits.amqp_frame_size
            && size <= limits.body_size
            && len <= limits.assembly_size;
        is_within.then_some(len)
    }

    /// Takes the next message or other frame from `input`, if all of it is there. The frames of a
    /// message on a channel that `takes_content` denies are given one by one.
    pub(crate) fn next<'a>(
        &mut self,
        input: &mut &'a [u8],
        takes_content: impl Fn(u16) -> bool,
    ) -> Result<Option<Item<'a>>, ReadError> {
        loop {
            // A caller who has not kept the input gets a frame error, and never a panic.
            let waiting = self.waiting.take().filter(|progress| progress.len <= input.len());
            let at = waiting.map_or(0, |progress| progress.len);
            let Some((frame, len)) =
                Frame::decode(&input[at..], &self.limits).map_err(ReadError::Decode)?
            else {
                self.waiting = waiting;
                return Ok(None);
            };
            let channel = frame.channel();
            let is_part = !matches!(frame, Frame::ProtocolHeader(_) | Frame::Heartbeat { .. })
                && takes_content(channel);

            if let Some(mut progress) = waiting {
                // Heartbeats and other channels may come inside a message
                // (spec/amqp.md, "Content"). The input must move past them, so what has come of it
                // is copied.
                if !is_part || channel != progress.layout.channel {
                    let frames = take(input, at);
                    if takes_content(progress.layout.channel) {
                        self.interrupt(progress, frames);
                    }
                    continue;
                }
                if let Err(error) = progress.add(&frame, len, self.held, &self.limits) {
                    take(input, at + len);
                    return Err(ReadError::Assembly(error));
                }
                if progress.is_complete() {
                    return self.lend(take(input, progress.len), progress.layout).map(Some);
                }
                self.waiting = Some(progress);
            } else if is_part && self.interrupted.contains_key(&channel) {
                if let Some(message) = self.resume(&frame, take(input, len))? {
                    return Ok(Some(Item::Message(message)));
                }
            } else if let Frame::Method { method, .. } = frame
                && is_part
                && method.has_content()
            {
                if let Err(error) = check_room(channel, len, self.held, &self.limits) {
                    take(input, len);
                    return Err(ReadError::Assembly(error));
                }
                let layout = Layout { channel, header_at: len as u16, ..Layout::default() };
                self.waiting = Some(Progress { layout, len, missing: 0 });
            } else {
                let raw = RawFrame(take(input, len));
                return match frame {
                    // Content belongs behind a method that announces it (spec/amqp.md, "Content").
                    Frame::Header { .. } | Frame::Body { .. } if is_part => {
                        Err(ReadError::Assembly(unexpected(&frame)))
                    }
                    _ => Ok(Some(Item::Frame(frame, raw))),
                };
            }
        }
    }

    /// The least length that `input` must reach before anything can be taken from it.
    pub(crate) fn wanted(&self, input: &[u8]) -> usize {
        let (at, missing) =
            self.waiting.map_or((0, 0), |progress| (progress.len, progress.missing));
        let frame = match input.get(at..) {
            Some(&[_, _, _, a, b, c, d, ..]) => u32::from_be_bytes([a, b, c, d]) as usize,
            _ => 0,
        };
        at.saturating_add(frame.max(missing)).saturating_add(ENVELOPE)
    }

    /// Drops the channel's interrupted message, if it has one.
    pub(crate) fn discard(&mut self, channel: u16) {
        if let Some(message) = self.interrupted.remove(&channel) {
            self.held -= message.frames.len();
        }
    }

    /// Drops every interrupted message.
    pub(crate) fn clear(&mut self) {
        (self.interrupted, self.held) = (BTreeMap::new(), 0);
    }

    /// The first frames were read in an earlier call, and what is here now is the caller's word.
    /// A message trusts its method, so that is read once more.
    fn lend<'a>(&self, frames: &'a [u8], layout: Layout) -> Result<Item<'a>, ReadError> {
        match Frame::decode(frames, &self.limits).map_err(ReadError::Decode)? {
            Some((Frame::Method { method, .. }, len))
                if method.has_content() && len == layout.header_at.into() =>
            {
                Ok(Item::Message(Message::from_parts(Storage::Borrowed(frames), layout)))
            }
            _ => {
                let (channel, frame) = (layout.channel, "input that was not kept");
                Err(ReadError::Assembly(AssemblyError::UnexpectedFrame { channel, frame }))
            }
        }
    }

    fn interrupt(&mut self, progress: Progress, frames: &[u8]) {
        self.held += frames.len();
        let message = Interrupted { progress, frames: frames.into() };
        self.interrupted.insert(progress.layout.channel, message);
    }

    /// Adds a frame to its channel's interrupted message, and gives that once it is whole.
    fn resume(
        &mut self,
        frame: &Frame<'_>,
        bytes: &[u8],
    ) -> Result<Option<Message<'static, ()>>, ReadError> {
        let channel = frame.channel();
        let Some(Interrupted { progress, frames }) = self.interrupted.get_mut(&channel) else {
            return Ok(None);
        };
        let others = self.held - frames.len();
        if let Err(error) = progress.add(frame, bytes.len(), others, &self.limits) {
            self.discard(channel);
            return Err(ReadError::Assembly(error));
        }
        if progress.len > frames.capacity() {
            // Doubling keeps the copying linear, and what is still due only ever lowers it. Empty
            // body frames bring the end no nearer, so it is never lowered to less than an eighth.
            let due = progress.missing.saturating_add(progress.missing / 64 + ENVELOPE);
            let spare = due.clamp(progress.len / 8, progress.len);
            let spare = if progress.is_complete() { 0 } else { spare };
            frames.reserve_exact(bytes.len() + spare);
        }
        frames.extend_from_slice(bytes);
        if !progress.is_complete() {
            self.held += bytes.len();
            return Ok(None);
        }
        let (frames, layout) = (core::mem::take(frames), progress.layout);
        self.interrupted.remove(&channel);
        self.held = others;
        self.lend(&frames, layout)?;
        Ok(Some(Message::from_parts(Storage::Shared(frames.into()), layout)))
    }
}

impl Progress {
    /// Takes the next frame of the message's channel, beside `held` bytes of other messages.
    fn add(
        &mut self,
        frame: &Frame<'_>,
        len: usize,
        held: usize,
        limits: &Limits,
    ) -> Result<(), AssemblyError> {
        let (channel, has_header) = (self.layout.channel, self.layout.header_size != 0);
        match *frame {
            Frame::Header {
                header: ContentHeader { class_id: 60, weight: 0, body_size: size, .. },
                ..
            } if !has_header => {
                let limit = limits.body_size;
                if size > limit as u64 {
                    return Err(AssemblyError::BodyTooLarge { channel, size, limit });
                }
                self.layout.header_size = (len - ENVELOPE) as u32;
                (self.layout.body_size, self.missing) = (size as usize, size as usize);
            }
            Frame::Body { payload, .. } if has_header => {
                let size = self.layout.body_size as u64;
                // Only the declared size ends a body, so one that overshoots it would never end
                // (spec/amqp.md, "Content").
                let missing = self.missing.checked_sub(payload.len());
                self.missing = missing.ok_or(AssemblyError::BodyOverrun { channel, size })?;
            }
            // A message is one header and then its body, and no method of its channel may come
            // inside it, not even a close (spec/amqp.md, "Content").
            _ => return Err(unexpected(frame)),
        }
        self.len += len;
        // Envelopes count too, or empty body frames could go on for ever.
        check_room(channel, self.len, held, limits)
    }

    fn is_complete(&self) -> bool {
        self.layout.header_size != 0 && self.missing == 0
    }
}

impl core::fmt::Debug for Interrupted {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.progress.fmt(f)
    }
}

/// Steps over the end of a frame and a body frame of `size` bytes behind it, up to that one's end.
#[inline(always)]
fn after_piece(input: &[u8], channel: u16, size: usize) -> Option<&[u8]> {
    let (seam, rest) = input.split_first_chunk()?;
    let size_fits = size != 0 && u32::try_from(size).is_ok();
    if !size_fits || *seam != seam_before(channel, size) {
        return None;
    }
    rest.get(size..)
}

fn check_room(channel: u16, len: usize, held: usize, limits: &Limits) -> Result<(), AssemblyError> {
    let limit = limits.assembly_size;
    if len > limit.saturating_sub(held) {
        return Err(AssemblyError::TooMuchHeld { channel, limit });
    }
    Ok(())
}

pub(crate) fn unexpected(frame: &Frame<'_>) -> AssemblyError {
    AssemblyError::UnexpectedFrame { channel: frame.channel(), frame: frame.name() }
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> &'a [u8] {
    let (taken, rest) = input.split_at(len);
    *input = rest;
    taken
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::amqp::{Content, Properties, basic};

    fn delivery(body_size: usize) -> Vec<u8> {
        let (method, body) = (basic::Deliver::default(), &[7; 100][..body_size]);
        let mut wire = Vec::new();
        let content = Content { channel: 1, method, properties: Properties::EMPTY, body };
        content.encode(&mut wire, 48).unwrap();
        wire
    }

    /// Whether the one step takes `wire`, which must then be just what the frames make.
    fn is_whole(wire: &[u8], limits: Limits) -> bool {
        let (mut reader, mut input) = (Reader::new(limits), wire);
        let Some((frames, layout, rest)) = reader.whole::<basic::Deliver<'_>>(wire) else {
            return false;
        };
        let Ok(Some(Item::Message(expected))) = reader.next(&mut input, |_| true) else {
            panic!("{wire:?} is no message under {limits:?}");
        };
        let message = Message::<()>::from_parts(Storage::Borrowed(frames), layout);
        assert_eq!((frames, rest), (expected.as_bytes(), input));
        assert_eq!(
            (message.channel(), message.properties(), message.body()),
            (expected.channel(), expected.properties(), expected.body())
        );
        true
    }

    #[test]
    fn one_step_takes_only_what_the_frames_make() {
        for wire in [0, 1, 40, 41, 100].map(delivery) {
            assert!(is_whole(&wire, Limits::DEFAULT));
            for at in 0..wire.len() {
                assert!(!is_whole(&wire[..at], Limits::DEFAULT));
                for bit in 0..8 {
                    let mut damaged = wire.clone();
                    damaged[at] ^= 1 << bit;
                    is_whole(&damaged, Limits::DEFAULT);
                }
            }
        }
    }

    #[test]
    fn one_step_keeps_every_limit() {
        for (wire, size) in [0, 40, 100].map(|size| (delivery(size), size)) {
            for limit in 0..=wire.len() {
                let is_taken = |limits| is_whole(&wire, limits);
                is_taken(Limits { amqp_frame_size: limit, ..Limits::DEFAULT });
                assert_eq!(is_taken(Limits { body_size: limit, ..Limits::DEFAULT }), limit >= size);
                let is_held = is_taken(Limits { assembly_size: limit, ..Limits::DEFAULT });
                assert_eq!(is_held, limit == wire.len());
            }
        }
    }
}
