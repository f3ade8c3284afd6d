//! Joining the frames of each message, across interleaved channels.

use alloc::{collections::BTreeMap, vec::Vec};
use core::fmt;

use bytes::Bytes;

use crate::Limits;
use crate::amqp::{ContentHeader, Frame, OwnedContent, OwnedFrame, ReplyCode};
use crate::wire::ByteCount;

/// Joins each method that has content with its header and body.
///
/// Give it every frame of one direction of a connection, in order. A body that came in one frame
/// is not copied, and then nothing is allocated. A longer one is gathered as its bytes arrive.
///
/// ```
/// use harewire_codec::Limits;
/// use harewire_codec::amqp::{Assembled, Assembler, Content, OwnedFrame, Properties, basic};
///
/// let mut wire = bytes::BytesMut::new();
/// let method = basic::Deliver::default();
/// Content { channel: 1, method, properties: Properties::EMPTY, body: b"hello" }.encode(&mut wire, 0)?;
///
/// let limits = Limits::default();
/// let mut assembler = Assembler::new().with_limits(&limits);
/// while let Some(frame) = OwnedFrame::decode(&mut wire, &limits)? {
///     if let Some(Assembled::Content(content)) = assembler.handle_frame(frame)? {
///         assert_eq!(content.body(), "hello");
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Assembler {
    limits: Limits,
    /// The message begun last. Brokers seldom interleave, so it is usually the only one.
    newest: Option<Partial>,
    /// The others, copied out of the read buffers so that each pins only its own bytes.
    others: BTreeMap<u16, Partial>,
    held: usize,
}

impl Assembler {
    /// An assembler with the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses other limits.
    #[must_use]
    pub fn with_limits(self, limits: &Limits) -> Self {
        Self { limits: *limits, ..self }
    }

    /// Takes the next frame, and gives whatever it completes.
    ///
    /// After an error the channel's unfinished message is dropped. The protocol's answer is to
    /// close the connection with [`AssemblyError::reply_code`].
    pub fn handle_frame(&mut self, frame: OwnedFrame) -> Result<Option<Assembled>, AssemblyError> {
        let view = frame.view();
        let channel = view.channel();
        let outcome = match view {
            Frame::ProtocolHeader(_) | Frame::Heartbeat { .. } => Ok(Some(Assembled::Frame(frame))),
            // Heartbeats and other channels may come inside a message, but no method of its own
            // channel may, not even a close (spec/amqp.md, "Content").
            Frame::Method { method, .. } if self.partial(channel).is_some() => {
                Err(AssemblyError::UnexpectedFrame { channel, frame: method.name() })
            }
            Frame::Method { method, .. } if method.has_content() => self.begin(channel, frame),
            Frame::Method { .. } => Ok(Some(Assembled::Frame(frame))),
            // Only the basic class has content, and its weight is 0 (spec/amqp.md, "Content").
            Frame::Header {
                header: ContentHeader { class_id: 60, weight: 0, body_size, .. },
                ..
            } => self.handle_header(channel, body_size, frame),
            Frame::Header { .. } => {
                Err(AssemblyError::UnexpectedFrame { channel, frame: "content-header" })
            }
            Frame::Body { payload, .. } => self.handle_body(channel, payload, &frame),
        };
        if outcome.is_err() {
            self.discard(channel);
        }
        outcome
    }

    /// Drops the channel's unfinished message, if it has one.
    pub fn discard(&mut self, channel: u16) {
        self.take(channel);
    }

    /// The bytes of unfinished messages, which [`Limits::assembly_size`] bounds.
    pub fn held(&self) -> usize {
        self.held
    }

    fn begin(
        &mut self,
        channel: u16,
        method: OwnedFrame,
    ) -> Result<Option<Assembled>, AssemblyError> {
        self.check_room(channel, method.as_bytes().len())?;
        self.held += method.as_bytes().len();
        let partial = Partial { channel, method, header: None, body: Vec::new(), body_size: 0 };
        if let Some(mut older) = self.newest.replace(partial) {
            older.method = older.method.detach();
            older.header = older.header.as_ref().map(OwnedFrame::detach);
            self.others.insert(older.channel, older);
        }
        Ok(None)
    }

    fn handle_header(
        &mut self,
        channel: u16,
        size: u64,
        header: OwnedFrame,
    ) -> Result<Option<Assembled>, AssemblyError> {
        let (limit, len) = (self.limits.body_size, header.as_bytes().len());
        let room = self.check_room(channel, len);
        let is_newest = self.is_newest(channel);
        let Some(partial) = self.partial(channel).filter(|partial| partial.header.is_none()) else {
            return Err(AssemblyError::UnexpectedFrame { channel, frame: "content-header" });
        };
        // The size is only a claim, so it is held to the limit here and nothing is allocated by it.
        if size > limit as u64 {
            return Err(AssemblyError::BodyTooLarge { channel, size, limit });
        }
        room?;
        partial.header = Some(if is_newest { header } else { header.detach() });
        partial.body_size = size as usize;
        self.held += len;
        // No body frame follows the header of an empty body (spec/amqp.md, "Content").
        Ok(if size == 0 { self.finish(channel, Some(Bytes::new())) } else { None })
    }

    fn handle_body(
        &mut self,
        channel: u16,
        payload: &[u8],
        frame: &OwnedFrame,
    ) -> Result<Option<Assembled>, AssemblyError> {
        let room = self.check_room(channel, payload.len());
        let Some(partial) = self.partial(channel).filter(|partial| partial.header.is_some()) else {
            return Err(AssemblyError::UnexpectedFrame { channel, frame: "content-body" });
        };
        let (body, size) = (&mut partial.body, partial.body_size);
        // Only the declared size ends a body, so one that overshoots it would never end
        // (spec/amqp.md, "Content").
        if payload.len() > size - body.len() {
            return Err(AssemblyError::BodyOverrun { channel, size: size as u64 });
        }
        room?;
        if payload.len() == size {
            return Ok(self.finish(channel, Some(frame.share(payload))));
        }
        let len = body.len() + payload.len();
        if len > body.capacity() {
            // Doubling keeps the copying linear, and the declared size only ever lowers it.
            body.reserve_exact(len.saturating_mul(2).min(size) - body.len());
        }
        body.extend_from_slice(payload);
        self.held += payload.len();
        Ok(if len == size { self.finish(channel, None) } else { None })
    }

    /// Completes the channel's message with `body`, or with what was gathered.
    fn finish(&mut self, channel: u16, body: Option<Bytes>) -> Option<Assembled> {
        let partial = self.take(channel)?;
        let body = body.unwrap_or_else(|| partial.body.into());
        Some(Assembled::Content(OwnedContent {
            channel,
            method: partial.method,
            header: partial.header?,
            body,
        }))
    }

    /// Each of 65,535 channels can have a message under way, so a limit on one body is no bound.
    fn check_room(&self, channel: u16, len: usize) -> Result<(), AssemblyError> {
        let limit = self.limits.assembly_size;
        if len > limit.saturating_sub(self.held) {
            Err(AssemblyError::TooMuchHeld { channel, limit })
        } else {
            Ok(())
        }
    }

    fn is_newest(&self, channel: u16) -> bool {
        self.newest.as_ref().is_some_and(|partial| partial.channel == channel)
    }

    fn partial(&mut self, channel: u16) -> Option<&mut Partial> {
        if self.is_newest(channel) { self.newest.as_mut() } else { self.others.get_mut(&channel) }
    }

    fn take(&mut self, channel: u16) -> Option<Partial> {
        let partial = if self.is_newest(channel) {
            self.newest.take()
        } else {
            self.others.remove(&channel)
        }?;
        let header = partial.header.as_ref().map_or(0, |header| header.as_bytes().len());
        self.held -= partial.method.as_bytes().len() + header + partial.body.len();
        Some(partial)
    }
}

struct Partial {
    channel: u16,
    method: OwnedFrame,
    header: Option<OwnedFrame>,
    body: Vec<u8>,
    body_size: usize,
}

impl fmt::Debug for Partial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Partial")
            .field("method", &self.method)
            .field("body", &ByteCount(self.body.len()))
            .finish_non_exhaustive()
    }
}

/// What an [`Assembler`] gives. Every frame ends up in one of the two, so there will be no third.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assembled {
    /// A frame that is not part of a message.
    Frame(OwnedFrame),
    /// A whole message.
    Content(OwnedContent),
}

/// Frames that do not make a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AssemblyError {
    /// A frame came out of order, or a header has a class or weight that content cannot have.
    #[error("unexpected {frame} on channel {channel}")]
    #[non_exhaustive]
    UnexpectedFrame {
        /// The frame's channel.
        channel: u16,
        /// The frame's name.
        frame: &'static str,
    },
    /// Body frames add up to more than their header declared.
    #[error(
        "the body on channel {channel} is longer than the {size} bytes that its header declared"
    )]
    #[non_exhaustive]
    BodyOverrun {
        /// The message's channel.
        channel: u16,
        /// The declared size.
        size: u64,
    },
    /// A header declares a body above [`Limits::body_size`].
    #[error("the body of {size} bytes on channel {channel} is above the limit of {limit}")]
    #[non_exhaustive]
    BodyTooLarge {
        /// The message's channel.
        channel: u16,
        /// The declared size.
        size: u64,
        /// The limit in force.
        limit: usize,
    },
    /// Unfinished messages add up to more than [`Limits::assembly_size`].
    #[error(
        "a frame on channel {channel} takes unfinished messages above the limit of {limit} bytes"
    )]
    #[non_exhaustive]
    TooMuchHeld {
        /// The channel of the frame that did not fit.
        channel: u16,
        /// The limit in force.
        limit: usize,
    },
}

impl AssemblyError {
    /// The code to close the connection with.
    pub fn reply_code(&self) -> ReplyCode {
        match self {
            Self::UnexpectedFrame { .. } => ReplyCode::UNEXPECTED_FRAME,
            Self::BodyOverrun { .. } => ReplyCode::FRAME_ERROR,
            Self::BodyTooLarge { .. } | Self::TooMuchHeld { .. } => ReplyCode::RESOURCE_ERROR,
        }
    }
}
