//! How channels and connections end.

use alloc::string::{String, ToString};
use core::fmt;

use crate::SendBuffer;
use crate::amqp::ReadError;
use crate::amqp::{Frame, HandshakeError, Method, ReplyCode, channel, connection};
use crate::lifecycle::{Timeout, truncate_utf8};

/// A heartbeat on channel 0.
pub(crate) const HEARTBEAT: &[u8] = &[8, 0, 0, 0, 0, 0, 0, 0xce];

/// The arguments of a `channel.close` or `connection.close`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloseReason {
    /// Why it was closed.
    pub code: ReplyCode,
    /// The reason as text. It is truncated to 255 bytes, at a character boundary, when it is sent.
    pub text: String,
    /// The class of the method at fault, or 0.
    pub class_id: u16,
    /// The id of the method at fault, or 0.
    pub method_id: u16,
}

impl CloseReason {
    /// Creates a reason that names no method as its cause.
    pub fn new(code: ReplyCode, text: impl fmt::Display) -> Self {
        Self { code, text: text.to_string(), class_id: 0, method_id: 0 }
    }

    /// Sets the method that caused the close.
    #[must_use]
    pub fn caused_by(self, class_id: u16, method_id: u16) -> Self {
        Self { class_id, method_id, ..self }
    }

    /// The reason in `method`, if that is a close of either kind.
    pub(crate) fn of(method: &Method<'_>) -> Option<Self> {
        match *method {
            Method::ChannelClose(channel::Close {
                reply_code,
                reply_text,
                class_id,
                method_id,
            })
            | Method::ConnectionClose(connection::Close {
                reply_code,
                reply_text,
                class_id,
                method_id,
            }) => Some(Self::new(reply_code, reply_text).caused_by(class_id, method_id)),
            _ => None,
        }
    }

    /// Appends the close of a channel, or for channel 0 of the connection.
    pub(crate) fn send(&self, channel: u16, out: &mut SendBuffer) {
        let Self { code: reply_code, class_id, method_id, .. } = *self;
        let reply_text = truncate_utf8(self.text.as_bytes(), u8::MAX.into()).into();
        let close: Method<'_> = match channel {
            0 => connection::Close { reply_code, reply_text, class_id, method_id }.into(),
            _ => channel::Close { reply_code, reply_text, class_id, method_id }.into(),
        };
        send_own(channel, close, out);
    }
}

impl fmt::Display for CloseReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.text)?;
        if self.class_id != 0 {
            write!(f, " (caused by method {}.{})", self.class_id, self.method_id)?;
        }
        Ok(())
    }
}

/// The reason with which either side closes the connection after malformed input (spec/amqp.md,
/// "Framing" and "Content").
pub(crate) fn unreadable(error: &ReadError) -> CloseReason {
    match error {
        ReadError::Decode(error) => CloseReason::new(ReplyCode::FRAME_ERROR, error),
        ReadError::Assembly(error) => CloseReason::new(error.reply_code(), error),
    }
}

/// The violation in sending a known `method` on `channel`: the `connection` class belongs on
/// channel 0, and nothing else does (spec/amqp.md, "Framing").
pub(crate) fn misplaced(channel: u16, method: &Method<'_>) -> Option<CloseReason> {
    let code = match (channel, method.class_id()) {
        _ if matches!(method, Method::Unknown(_)) => return None,
        (0, connection::CLASS_ID) => return None,
        (0, _) => ReplyCode::CHANNEL_ERROR,
        (_, connection::CLASS_ID) => ReplyCode::COMMAND_INVALID,
        _ => return None,
    };
    Some(blame(code, format_args!("unexpected {} on channel {channel}", method.name()), method))
}

pub(crate) fn blame(code: ReplyCode, text: impl fmt::Display, method: &Method<'_>) -> CloseReason {
    CloseReason::new(code, text).caused_by(method.class_id(), method.method_id())
}

/// Appends a method that a connection has made itself, from fields that fit.
pub(crate) fn send_own<'a>(channel: u16, method: impl Into<Method<'a>>, out: &mut SendBuffer) {
    Frame::method(channel, method).encode(out.tail()).expect("a connection's own method fits");
}

/// Why a connection ended without an orderly close.
///
/// The output may still hold a close or its reply. Write it, and then close the socket.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectionError {
    /// A client's login failed.
    #[error(transparent)]
    Handshake(#[from] HandshakeError),
    /// The broker closed a client's connection.
    #[error("the broker closed the connection with {0}")]
    Closed(CloseReason),
    /// The peer broke the protocol or exceeded a limit. If a close was sent, it has this reason.
    #[error("the peer broke the protocol: {}", .0.text)]
    Violation(CloseReason),
    /// The login was not finished in time.
    #[error("the login was not finished in time")]
    LoginTimedOut,
    /// The peer did not answer this side's close in time.
    #[error("the close was not answered in time")]
    CloseTimedOut,
    /// The peer was silent for two heartbeat intervals.
    #[error("the peer has been silent for two heartbeat intervals")]
    HeartbeatMissed,
    /// The peer closed the socket without closing the connection.
    #[error("the peer closed the socket without a reason")]
    Dropped,
}

impl From<Timeout> for ConnectionError {
    fn from(timeout: Timeout) -> Self {
        match timeout {
            Timeout::Login => Self::LoginTimedOut,
            Timeout::Close => Self::CloseTimedOut,
            Timeout::Heartbeat => Self::HeartbeatMissed,
        }
    }
}
