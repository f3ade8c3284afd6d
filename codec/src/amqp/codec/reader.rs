//! Splitting input into whole messages and the frames between them.

use alloc::collections::BTreeMap;

use crate::amqp::codec::content::boundary_before;
use crate::amqp::codec::error::unexpected;
use crate::amqp::codec::message::{HEADER_START, Layout, Message, OPENING, Storage};
use crate::amqp::frame::identity::Identity;
use crate::amqp::frame::{BODY, END, ENVELOPE, HEADER, METHOD};
use crate::amqp::{
    AnyMessage, AssemblyError, ContentHeader, Envelope, Frame, Oversized, RawFrame, ReadError,
    basic,
};
use crate::wire::read::{Locate, fail};
use crate::wire::{OpaqueBuf, Record};
use crate::{DecodeErrorKind, Limits};

/// The class and weight that every header has (spec/amqp.md, "Content").
const BASIC: [u8; 4] = [0, 60, 0, 0];

/// Reads one direction of a connection as whole messages and the frames between them.
///
/// The connections use it, and it serves decoders that only watch traffic. A message whose frames
/// are adjacent stays in the caller's input until it is complete, and then borrows from it. Only a
/// message that another frame interrupts is copied.
///
/// ```
/// use harewire_codec::amqp::{Content, Item, Properties, Reader, basic};
///
/// let (method, mut wire) = (basic::Deliver::default(), Vec::new());
/// Content { channel: 1, method, properties: Properties::EMPTY, body: b"hello" }.encode(&mut wire, 0)?;
///
/// let (mut reader, mut input) = (Reader::default(), &wire[..]);
/// while let Some(item) = reader.read(&mut input)? {
///     match item {
///         Item::Message(message) => assert_eq!(*message.body(), *b"hello"),
///         Item::Frame(frame, _) => println!("{}", frame.name()),
///         Item::Oversized(message) => println!("skipping {} bytes", message.body_size()),
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Reader {
    pub(crate) limits: Limits,
    /// The unfinished message or skipped frame at the start of the input.
    front: Option<Front>,
    /// The other unfinished messages, by channel.
    unfinished: BTreeMap<u16, Unfinished>,
    /// The bytes of the interrupted messages.
    held: usize,
}

/// What a [`Reader`] returns. Every frame ends up in one of these.
#[derive(Clone, Debug)]
pub enum Item<'a> {
    /// A frame that is not part of a message, and its bytes.
    Frame(Frame<'a>, RawFrame<'a>),
    /// A whole message.
    Message(AnyMessage<'a>),
    /// The start of a message that is above the limits. The reader skips its body.
    Oversized(Oversized),
}

#[derive(Clone, Copy, Debug)]
enum Front {
    /// An unfinished message, which is remembered so that its frames are not parsed again.
    Message(Progress),
    /// A body frame that is being skipped, with this many bytes before its end marker.
    Skipped(usize),
}

#[derive(Debug)]
enum Unfinished {
    /// Another frame came inside the message, so its frames were copied.
    Interrupted { progress: Progress, frames: OpaqueBuf },
    /// The message was reported as oversized, and `missing` bytes of its body are still due.
    Skipped { size: u64, missing: u64 },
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

/// The state of a message after a frame has been added.
enum Added {
    Incomplete,
    Complete,
    Oversized { size: u64, missing: u64 },
}

impl Reader {
    /// Creates a reader with these limits.
    pub fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// Takes the next message or other frame from the start of `input`, and advances `input`.
    ///
    /// `None` means that more input is needed. Keep what is left of `input`, and pass it again with
    /// the new bytes behind it.
    #[inline]
    pub fn read<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Item<'a>>, ReadError> {
        let whole = self.whole::<basic::Deliver<'_>>(input);
        let Some((frames, layout, rest)) =
            whole.or_else(|| self.whole::<basic::Publish<'_>>(input))
        else {
            return self.next(input, |_| true);
        };
        *input = rest;
        Ok(Some(Item::Message(Message::from_parts(Storage::Borrowed(frames), layout))))
    }

    /// Whether no message is unfinished. If the input ends while this is false, one was cut off.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.front.is_none() && self.unfinished.is_empty()
    }

    /// The fast path: reads the method `M`, its header and its body frames if all are present and
    /// valid. Anything else is left to [`next`](Self::next), so this builds no errors and can be
    /// inlined into the caller's loop.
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
        let (boundary, rest) = rest.split_first_chunk::<{ 1 + HEADER_START }>()?;
        let ([start, size, class, ..], _) = boundary.as_chunks() else { return None };
        let body_size = usize::try_from(u64::from_be_bytes(*boundary.last_chunk()?)).ok()?;
        if *start != [END, HEADER, high, low] || *class != BASIC {
            return None;
        }
        let header_size = u32::from_be_bytes(*size);
        let rest = rest.get((header_size as usize).checked_sub(HEADER_START - OPENING)?..)?;
        if !self.is_idle() {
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

    /// Returns the length of a complete, valid message with any number of body frames. A message
    /// that is still arriving is walked only once, because it then becomes the `front`.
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

    /// Takes the next message or other frame from `input`, if all of it is there. On a channel that
    /// `takes_content` denies, the frames of a message are returned one by one.
    pub(crate) fn next<'a>(
        &mut self,
        input: &mut &'a [u8],
        takes_content: impl Fn(u16) -> bool,
    ) -> Result<Option<Item<'a>>, ReadError> {
        if input.is_empty() && self.front.is_none() {
            return Ok(None);
        }
        let whole = self.whole::<basic::GetOk<'_>>(input);
        if let Some((frames, layout, rest)) =
            whole.or_else(|| self.whole::<basic::Return<'_>>(input))
            && takes_content(layout.channel)
        {
            *input = rest;
            return Ok(Some(Item::Message(Message::from_parts(Storage::Borrowed(frames), layout))));
        }
        loop {
            if !self.is_idle() && !self.skip(input)? {
                return Ok(None);
            }
            let waiting = match self.front.take() {
                // A caller who has not kept the input gets a frame error, and never a panic.
                Some(Front::Message(progress)) if progress.len <= input.len() => Some(progress),
                _ => None,
            };
            let at = waiting.map_or(0, |progress| progress.len);
            // A skipped frame can only be here behind a waiting message, which it interrupts. It is
            // not decoded, since that would wait for all of it.
            let decoded = match waiting.and_then(|_| self.skipped_frame(&input[at..])) {
                Some((channel, _)) => Some((Frame::Body { channel, payload: &[] }, 0)),
                None => Frame::decode(&input[at..], &self.limits)?,
            };
            let Some((frame, len)) = decoded else {
                self.front = waiting.map(Front::Message);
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
                        self.held += frames.len();
                        let frames = OpaqueBuf(frames.into());
                        let message = Unfinished::Interrupted { progress, frames };
                        self.unfinished.insert(progress.layout.channel, message);
                    }
                    continue;
                }
                let added = progress.add(&frame, len, self.held, &self.limits);
                if let Ok(Added::Incomplete) = added {
                    self.front = Some(Front::Message(progress));
                    continue;
                }
                let frames = take(input, at + len);
                return self.finish(Storage::Borrowed(frames), progress.layout, added?).map(Some);
            } else if is_part && self.unfinished.contains_key(&channel) {
                if let Some(item) = self.resume(&frame, take(input, len))? {
                    return Ok(Some(item));
                }
            } else if let Frame::Method { method, .. } = frame
                && is_part
                && method.has_content()
            {
                if let Err(error) = check_room(channel, len, self.held, &self.limits) {
                    take(input, len);
                    return Err(error.into());
                }
                let layout = Layout { channel, header_at: len as u16, ..Layout::default() };
                self.front = Some(Front::Message(Progress { layout, len, missing: 0 }));
            } else {
                let raw = RawFrame { bytes: take(input, len), framing: Envelope };
                return match frame {
                    // Content belongs behind a method that announces it (spec/amqp.md, "Content").
                    Frame::Header { .. } | Frame::Body { .. } if is_part => {
                        Err(unexpected(&frame).into())
                    }
                    _ => Ok(Some(Item::Frame(frame, raw))),
                };
            }
        }
    }

    /// The least length that `input` must reach before anything can be taken from it.
    pub(crate) fn wanted(&self, input: &[u8]) -> usize {
        let (at, missing) = match self.front {
            Some(Front::Skipped(_)) => return 1,
            Some(Front::Message(progress)) => (progress.len, progress.missing),
            None => (0, 0),
        };
        let frame = match input.get(at..) {
            Some(&[_, _, _, a, b, c, d, ..]) => u32::from_be_bytes([a, b, c, d]) as usize,
            _ => 0,
        };
        at.saturating_add(frame.max(missing)).saturating_add(ENVELOPE)
    }

    /// Drops the channel's unfinished message, if it has one.
    pub(crate) fn discard(&mut self, channel: u16) {
        if let Some(Unfinished::Interrupted { frames, .. }) = self.unfinished.remove(&channel) {
            self.held -= frames.0.len();
        }
    }

    /// Drops every unfinished message.
    pub(crate) fn clear(&mut self) {
        (self.unfinished, self.held) = (BTreeMap::new(), 0);
    }

    /// The channel and size of the frame that starts `input`, if it belongs to a skipped body.
    fn skipped_frame(&self, input: &[u8]) -> Option<(u16, u32)> {
        let &[BODY, high, low, a, b, c, d] = input.first_chunk()? else { return None };
        let channel = u16::from_be_bytes([high, low]);
        let is_skipped = matches!(self.unfinished.get(&channel), Some(Unfinished::Skipped { .. }));
        is_skipped.then(|| (channel, u32::from_be_bytes([a, b, c, d])))
    }

    /// Drops what `input` starts with of oversized bodies, without waiting for whole frames.
    /// Returns false if it ends inside such a frame.
    fn skip(&mut self, input: &mut &[u8]) -> Result<bool, ReadError> {
        loop {
            match self.front {
                Some(Front::Message(_)) => return Ok(true),
                Some(Front::Skipped(left)) => {
                    let left = left - take(input, left.min(input.len())).len();
                    self.front = Some(Front::Skipped(left));
                    match **input {
                        [] => return Ok(false),
                        [END, ref rest @ ..] => (*input, self.front) = (rest, None),
                        [end, ..] => {
                            let kind = DecodeErrorKind::Unexpected(end.into());
                            fail::<()>(kind, "the frame end", input).relative_to(input)?;
                        }
                    }
                }
                None => {
                    let Some((channel, len)) = self.skipped_frame(input) else { return Ok(true) };
                    take(input, OPENING);
                    self.front = Some(Front::Skipped(len as usize));
                    if let Some(Unfinished::Skipped { size, missing }) =
                        self.unfinished.remove(&channel)
                    {
                        let overrun = AssemblyError::BodyOverrun { channel, size };
                        self.start_skipping(
                            channel,
                            size,
                            missing.checked_sub(len.into()).ok_or(overrun)?,
                        );
                    }
                }
            }
        }
    }

    fn start_skipping(&mut self, channel: u16, size: u64, missing: u64) {
        if missing > 0 {
            self.unfinished.insert(channel, Unfinished::Skipped { size, missing });
        }
    }

    /// Makes the item for a message that is complete or oversized.
    fn finish<'a>(
        &mut self,
        frames: Storage<'a>,
        layout: Layout,
        added: Added,
    ) -> Result<Item<'a>, ReadError> {
        let message = AnyMessage::from_parts(frames, layout);
        // The caller may have changed the buffer since the method was parsed, so parse it again.
        match Frame::decode(message.as_bytes(), &self.limits)? {
            Some((Frame::Method { method, .. }, len))
                if method.has_content() && len == layout.header_at.into() => {}
            _ => {
                let (channel, frame) = (layout.channel, "input that was not kept");
                return Err(AssemblyError::UnexpectedFrame { channel, frame }.into());
            }
        }
        let Added::Oversized { size, missing } = added else { return Ok(Item::Message(message)) };
        self.start_skipping(layout.channel, size, missing);
        let mut head = message.as_bytes()[..layout.body_at()].to_vec();
        head[usize::from(layout.header_at)..][HEADER_START - 8..HEADER_START].fill(0);
        let head =
            Message::from_parts(Storage::Shared(head.into()), Layout { body_size: 0, ..layout });
        Ok(Item::Oversized(Oversized { head, body_size: size, no_ack: false }))
    }

    /// Adds a frame to its channel's unfinished message, and returns that once it is whole.
    fn resume(
        &mut self,
        frame: &Frame<'_>,
        bytes: &[u8],
    ) -> Result<Option<Item<'static>>, ReadError> {
        let channel = frame.channel();
        let Some(Unfinished::Interrupted { progress, frames: OpaqueBuf(frames) }) =
            self.unfinished.get_mut(&channel)
        else {
            self.discard(channel);
            return Err(unexpected(frame).into());
        };
        let others = self.held - frames.len();
        let added = match progress.add(frame, bytes.len(), others, &self.limits) {
            Ok(added) => added,
            Err(error) => {
                self.discard(channel);
                return Err(error.into());
            }
        };
        let is_incomplete = matches!(added, Added::Incomplete);
        if progress.len > frames.capacity() {
            // Doubling keeps the copying linear. The growth is capped by the bytes still due, but
            // not below an eighth, because empty body frames could otherwise cause a reallocation
            // each.
            let due = progress.missing.saturating_add(progress.missing / 64 + ENVELOPE);
            let spare = if is_incomplete { due.clamp(progress.len / 8, progress.len) } else { 0 };
            frames.reserve_exact(bytes.len() + spare);
        }
        frames.extend_from_slice(bytes);
        if is_incomplete {
            self.held += bytes.len();
            return Ok(None);
        }
        let (frames, layout) = (core::mem::take(frames), progress.layout);
        self.unfinished.remove(&channel);
        self.held = others;
        self.finish(Storage::Shared(frames.into()), layout, added).map(Some)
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
    ) -> Result<Added, AssemblyError> {
        let (channel, has_header) = (self.layout.channel, self.layout.header_size != 0);
        self.len += len;
        match *frame {
            Frame::Header {
                header: ContentHeader { class_id: 60, weight: 0, body_size: size, .. },
                ..
            } if !has_header => {
                check_room(channel, self.len, held, limits)?;
                self.layout.header_size = (len - ENVELOPE) as u32;
                if size > limits.body_size.min(limits.assembly_size - self.len) as u64 {
                    return Ok(Added::Oversized { size, missing: size });
                }
                (self.layout.body_size, self.missing) = (size as usize, size as usize);
            }
            Frame::Body { payload, .. } if has_header => {
                let size = self.layout.body_size as u64;
                // Only the declared size ends a body, so one that overshoots it would never end
                // (spec/amqp.md, "Content").
                let missing = self.missing.checked_sub(payload.len());
                self.missing = missing.ok_or(AssemblyError::BodyOverrun { channel, size })?;
                // Envelopes count too, or empty body frames could go on forever.
                if self.len > limits.assembly_size {
                    return Ok(Added::Oversized { size, missing: self.missing as u64 });
                }
                check_room(channel, self.len, held, limits)?;
            }
            // A message is one header and then its body, and no method of its channel may come
            // inside it, not even a close (spec/amqp.md, "Content").
            _ => return Err(unexpected(frame)),
        }
        Ok(if self.missing == 0 { Added::Complete } else { Added::Incomplete })
    }
}

/// Steps over the end of a frame and a body frame of `size` bytes behind it, up to that one's end.
#[inline(always)]
fn after_piece(input: &[u8], channel: u16, size: usize) -> Option<&[u8]> {
    let (boundary, rest) = input.split_first_chunk()?;
    let size_fits = size != 0 && u32::try_from(size).is_ok();
    if !size_fits || *boundary != boundary_before(channel, size) {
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

fn take<'a>(input: &mut &'a [u8], len: usize) -> &'a [u8] {
    let (taken, rest) = input.split_at(len);
    *input = rest;
    taken
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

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
