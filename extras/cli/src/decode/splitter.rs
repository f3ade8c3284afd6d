//! Cutting one direction of a connection into checked frames.

use std::{fmt, mem};

use harewire_codec::amqp::{self, ProtocolHeader};
use harewire_codec::stream::Side;
use harewire_codec::{DecodeError, DecodeErrorKind, Limits, ReceiveBuffer};

use super::detect;
use super::frame::{Frame, Protocol};

/// The most room that a splitter keeps between frames.
const SPARE: usize = 4 * 1024;

pub(super) struct Splitter {
    protocol: Protocol,
    from: Option<Side>,
    /// The start of a frame whose end has not come.
    pending: ReceiveBuffer,
    /// The offset of `pending`.
    at: u64,
    after_login: bool,
    /// The protocol header just before `at`, if it asked for something other than AMQP 0-9-1.
    foreign: Option<ProtocolHeader>,
}

impl Splitter {
    /// Starts at a frame boundary, which has the offset `at`.
    pub(super) fn new(protocol: Protocol, from: Option<Side>, at: u64) -> Self {
        let pending = ReceiveBuffer::new();
        Self { protocol, from, pending, at, after_login: false, foreign: None }
    }

    /// Calls `emit` with the offset and length of each frame that `bytes` complete, up to the
    /// first broken one, which it returns. Nothing more may be fed after that.
    pub(super) fn feed(
        &mut self,
        mut bytes: &[u8],
        mut emit: impl FnMut(u64, usize, &Frame<'_>),
    ) -> Option<Fault> {
        // Only the frame that has begun is copied together. Those after it are read where they lie.
        while !self.pending.unread().is_empty() && !bytes.is_empty() {
            let taken;
            (taken, bytes) = bytes.split_at(self.missing().min(bytes.len()));
            let mut pending = mem::take(&mut self.pending);
            pending.extend_from_slice(taken);
            let (used, fault) = self.split(pending.unread(), &mut emit);
            pending.consume(used);
            self.pending = pending;
            if fault.is_some() {
                self.pending.extend_from_slice(bytes);
                return fault;
            }
        }
        let (used, fault) = self.split(bytes, &mut emit);
        self.pending.extend_from_slice(&bytes[used..]);
        // A proxy's connection may now be idle for hours.
        if self.pending.capacity() > SPARE.max(8 * self.pending.unread().len()) {
            self.pending.shrink();
        }
        fault
    }

    /// How many bytes `pending` needs to show its length or to be whole, as far as that can be told.
    fn missing(&self) -> usize {
        let pending = self.pending.unread();
        let len = match pending.len() {
            ..detect::ENOUGH => Some(detect::ENOUGH),
            _ => detect::frame_len(pending, self.protocol),
        };
        len.filter(|&len| len > pending.len()).map_or(usize::MAX, |len| len - pending.len())
    }

    /// Emits the whole frames that start `bytes`. Returns their length, and the fault that ends them.
    fn split(
        &mut self,
        bytes: &[u8],
        emit: &mut impl FnMut(u64, usize, &Frame<'_>),
    ) -> (usize, Option<Fault>) {
        let (mut last, mut rest) = (None, bytes);
        // A loop of its own keeps AMQP's small frames out of the much larger type of either's.
        if self.protocol == Protocol::Amqp {
            let (mut frames, limits) = (amqp::Frames::new(bytes), Limits::default());
            while let Some(Ok(frame)) = frames.next()
                && frame.validate(&limits).is_ok()
            {
                let len = rest.len() - frames.remaining().len();
                emit(self.at, len, &Frame::Amqp(frame));
                self.at += len as u64;
                (last, rest) = (Some(rest), frames.remaining());
            }
        }
        let error = loop {
            match Frame::decode(rest, self.protocol, self.from) {
                Ok(Some((frame, len))) => {
                    emit(self.at, len, &frame);
                    self.at += len as u64;
                    (last, rest) = (Some(rest), &rest[len..]);
                }
                outcome => break outcome.err(),
            }
        };
        if let Some(last) = last {
            self.after_login = may_be_login(last, self.protocol);
            self.foreign = foreign_header(last).filter(|_| self.protocol == Protocol::Amqp);
        }
        let cause = error.map(|error| self.foreign.map_or(Cause::Broken(error), Cause::Foreign));
        (bytes.len() - rest.len(), cause.map(|cause| self.fault(cause, rest)))
    }

    /// The offset of the frame that was broken, and the bytes from there on.
    pub(super) fn into_rest(self) -> (u64, Vec<u8>) {
        (self.at, self.pending.unread().into())
    }

    /// The frame that is left incomplete if no more bytes come.
    pub(super) fn unfinished(&self) -> Option<Fault> {
        let pending = self.pending.unread();
        let len = detect::frame_len(pending, self.protocol);
        let cause = Cause::Unfinished { present: pending.len(), len };
        (!pending.is_empty()).then(|| self.fault(cause, pending))
    }

    fn fault(&self, cause: Cause, frame: &[u8]) -> Fault {
        // After a login that declares too short a length, the rest of the password is read as the
        // start of the next frame.
        let near_secret = self.after_login || may_be_login(frame, self.protocol);
        Fault { at: self.at, cause, near_secret }
    }
}

/// The protocol header that starts `bytes`, if it asks for something other than AMQP 0-9-1.
fn foreign_header(bytes: &[u8]) -> Option<ProtocolHeader> {
    match amqp::Frames::new(bytes).next()?.ok()? {
        amqp::Frame::ProtocolHeader(header) if header != ProtocolHeader::AMQP_0_9_1 => Some(header),
        _ => None,
    }
}

/// Whether the frame that starts `bytes`, sound or not, is of a kind that carries credentials.
fn may_be_login(bytes: &[u8], protocol: Protocol) -> bool {
    match protocol {
        Protocol::Amqp => matches!(bytes, [_, _, _, _, _, _, _, 0, 10, 0, 11 | 21 | 70, ..]),
        Protocol::Stream => matches!(bytes, [_, _, _, _, 0, 0x13, ..]),
    }
}

/// Why a frame cannot be shown.
pub(super) struct Fault {
    /// The offset of the frame.
    at: u64,
    cause: Cause,
    near_secret: bool,
}

enum Cause {
    Broken(DecodeError),
    Foreign(ProtocolHeader),
    Unfinished { present: usize, len: Option<usize> },
}

impl Fault {
    pub(super) fn is_other_version(&self) -> bool {
        matches!(self.cause, Cause::Foreign(_))
    }

    /// Lets the message quote values that may be bytes of a password.
    pub(super) fn revealing(self, show_secrets: bool) -> Self {
        Self { near_secret: self.near_secret && !show_secrets, ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.at;
        match self.cause {
            Cause::Broken(error) => {
                let (what, byte) = (error.what(), at + error.offset() as u64);
                write!(f, "the frame at byte {at} is broken: cannot read {what} at byte {byte}: ")?;
                match error.kind() {
                    DecodeErrorKind::Unexpected(_)
                    | DecodeErrorKind::Mismatch { .. }
                    | DecodeErrorKind::LimitExceeded { .. }
                        if self.near_secret =>
                    {
                        f.write_str("unexpected value (--show-secrets shows it)")
                    }
                    kind => kind.fmt(f),
                }
            }
            Cause::Foreign(ProtocolHeader { major: 1, minor: 0, revision: 0, .. }) => {
                write!(f, "the bytes from {at} on are an AMQP 1.0 connection, not AMQP 0-9-1")
            }
            Cause::Foreign(_) => {
                write!(f, "the bytes from {at} on are of another AMQP version than 0-9-1")
            }
            Cause::Unfinished { present, len: Some(len) } => {
                write!(f, "the frame at byte {at} is cut short after {present} of its {len} bytes")
            }
            Cause::Unfinished { present, len: None } => {
                write!(f, "the frame at byte {at} is cut short at byte {}", at + present as u64)
            }
        }
    }
}
