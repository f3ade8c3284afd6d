//! Why something failed.

use std::{fmt, sync::Arc};

use harewire_client::ErrorKind as Raw;
use harewire_codec::amqp::ReplyCode;
use harewire_codec::{DecodeError, EncodeError};

use crate::outcome::Outcome;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed, or why a session, publisher or consumer ended.
///
/// `Display` prints the whole cause on one line, and never a secret. Cloning is cheap.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    client: Option<harewire_client::Error>,
    outcome: Option<Outcome>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URI, name, option or message is not acceptable. Nothing was sent.
    InvalidInput,
    /// A connection could not be opened, or ended. See [`Error::client_error`].
    Connection,
    /// A consumer was cancelled or cannot get further deliveries, or the token provider failed.
    Unavailable,
    /// The deadline passed. A request may still take effect.
    TimedOut,
    /// The broker refused a request. See [`Error::reply_code`].
    Refused,
    /// Some messages were not confirmed. See [`Error::outcome`].
    Unconfirmed,
    /// The delivery's channel has ended, so the broker will deliver the message again.
    Stale,
    /// One message cannot be read. The consumer goes on after it.
    Unreadable,
    /// The session or publisher was closed.
    ClosedLocally,
}

impl Error {
    /// Creates an error, for [`declare_with`](crate::SessionBuilder::declare_with). Recovery goes
    /// on after `Unavailable` and `TimedOut`, and ends after any other kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Arc::new(Inner { kind, message: message.to_string(), client: None, outcome: None }))
    }

    /// Returns the kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the broker's code, if it sent one.
    pub fn reply_code(&self) -> Option<ReplyCode> {
        self.client_error()?.reply_code()
    }

    /// Returns the raw client's error behind this one, which tells a refused login from a dead
    /// socket.
    pub fn client_error(&self) -> Option<&harewire_client::Error> {
        self.0.client.as_ref()
    }

    /// For [`ErrorKind::Unconfirmed`], the outcome of the first message that failed.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.0.outcome.as_ref()
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn closed(what: &str) -> Self {
        Self::new(ErrorKind::ClosedLocally, format_args!("the {what} was closed"))
    }

    pub(crate) fn unconfirmed(count: u64, first: Outcome) -> Self {
        let noun = if count == 1 { "message was" } else { "messages were" };
        let message = format!("{count} {noun} not confirmed: {first}");
        let kind = ErrorKind::Unconfirmed;
        Self(Arc::new(Inner { kind, message, client: None, outcome: Some(first) }))
    }

    pub(crate) fn raw_kind(&self) -> Option<Raw> {
        self.client_error().map(harewire_client::Error::kind)
    }

    /// Returns whether the network or a node failed, so that the same request may succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        match self.client_error() {
            // The connections are ours, and one that we closed is being replaced.
            Some(error) => error.is_transient() || error.kind() == Raw::ClosedLocally,
            None => matches!(self.kind(), ErrorKind::Unavailable | ErrorKind::TimedOut),
        }
    }

    /// Returns whether a replay failed only for a part of the topology, which may come back.
    pub(crate) fn is_partial(&self) -> bool {
        self.kind() == ErrorKind::Refused && self.is_recoverable()
    }

    /// Returns whether a recovery goes on after this failure of something that has worked before. A
    /// missing queue may be declared again by its owner.
    pub(crate) fn is_recoverable(&self) -> bool {
        self.client_error().is_some_and(harewire_recovery::is_denied)
            || self.is_transient()
            || matches!(self.reply_code(), Some(ReplyCode::NOT_FOUND | ReplyCode::INTERNAL_ERROR))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Error").field(&self.kind()).field(&self.0.message).finish()
    }
}

impl std::error::Error for Error {}

impl From<harewire_client::Error> for Error {
    fn from(error: harewire_client::Error) -> Self {
        let kind = match error.kind() {
            Raw::InvalidUri | Raw::InvalidInput => ErrorKind::InvalidInput,
            Raw::ChannelClosed => ErrorKind::Refused,
            Raw::TimedOut => ErrorKind::TimedOut,
            Raw::Unreadable => ErrorKind::Unreadable,
            _ => ErrorKind::Connection,
        };
        let message = error.to_string();
        Self(Arc::new(Inner { kind, message, client: Some(error), outcome: None }))
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::new(ErrorKind::Unreadable, error)
    }
}

impl From<EncodeError> for Error {
    fn from(error: EncodeError) -> Self {
        Self::invalid(error)
    }
}
