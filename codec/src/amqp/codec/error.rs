//! The errors of a `Reader`.

use crate::DecodeError;
use crate::amqp::{Frame, ReplyCode};

/// Why a [`Reader`](crate::amqp::Reader) failed. The protocol's answer to either kind is to close
/// the connection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    /// A frame is broken, so the start of the next one is unknown and reading cannot continue.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// Frames are out of order. The reader has dropped the frame at fault and the message that it
    /// was part of, and can continue.
    #[error(transparent)]
    Assembly(#[from] AssemblyError),
}

/// Valid frames that cannot be assembled into a message.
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
    /// Unfinished messages add up to more than [`Limits::assembly_size`](crate::Limits::assembly_size).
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
            Self::TooMuchHeld { .. } => ReplyCode::RESOURCE_ERROR,
        }
    }
}

pub(crate) fn unexpected(frame: &Frame<'_>) -> AssemblyError {
    AssemblyError::UnexpectedFrame { channel: frame.channel(), frame: frame.name() }
}
