//! How connections end.

use alloc::string::{String, ToString};
use core::fmt;

use super::negotiation::HandshakeError;
use crate::lifecycle::{Timeout, truncate_utf8};
use crate::stream::frame::command;
use crate::stream::frame::{Frame, ResponseCode};
use crate::{DecodeError, DecodeErrorKind, SendBuffer};

/// A heartbeat.
pub(super) const HEARTBEAT: &[u8] = &[0, 0, 0, 4, 0, 0x17, 0, 1];

/// The code and text of a Close. The default is a normal close.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloseReason {
    /// Why it was closed.
    pub code: ResponseCode,
    /// The reason as text. It is truncated to 255 bytes, at a character boundary, when it is sent.
    pub text: String,
}

impl CloseReason {
    /// Creates a reason.
    pub fn new(code: ResponseCode, text: impl fmt::Display) -> Self {
        Self { code, text: text.to_string() }
    }

    /// The reason with which either side closes after a malformed frame (spec/stream.md, "Framing",
    /// and "A connection's life" on frame-max).
    pub(super) fn unreadable(error: &DecodeError) -> Self {
        match error.kind() {
            DecodeErrorKind::LimitExceeded { .. } => {
                Self::new(ResponseCode::FRAME_TOO_LARGE, error)
            }
            _ => Self::new(ResponseCode::UNKNOWN_FRAME, error),
        }
    }

    pub(super) fn of(close: &command::Close<'_>) -> Self {
        Self::new(close.response_code, close.reason)
    }

    /// Appends the Close. The field could hold more than 255 bytes, but a close has to fit any
    /// frame maximum.
    pub(super) fn send(&self, correlation_id: u32, out: &mut SendBuffer) {
        let reason = truncate_utf8(self.text.as_bytes(), u8::MAX.into()).into();
        send_own(command::Close { correlation_id, response_code: self.code, reason }, out);
    }
}

impl Default for CloseReason {
    fn default() -> Self {
        Self::new(ResponseCode::OK, "OK")
    }
}

impl fmt::Display for CloseReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.text)
    }
}

/// Appends a command that a connection has made itself, from fields that fit.
pub(super) fn send_own<'a>(command: impl Into<Frame<'a>>, out: &mut SendBuffer) {
    command.into().encode(out.tail()).expect("a connection's own command fits");
}

/// Why a connection ended, other than by an orderly close.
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
    /// Our close was not answered in time.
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
