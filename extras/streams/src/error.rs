//! Why something failed.

use std::{fmt, sync::Arc};

use harewire_client::ErrorKind as Raw;
use harewire_codec::stream::ResponseCode;
use harewire_codec::{DecodeError, EncodeError};

use crate::Gap;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed, a record could not be read, or a partition ended.
///
/// `Display` prints the whole cause on one line, and never a secret. Cloning is cheap.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    code: Option<ResponseCode>,
    stream: Option<Arc<str>>,
    connection: Option<harewire_client::Error>,
    gap: Option<Gap>,
    /// Whether it is a refusal that is known to be temporary.
    is_transient_refusal: bool,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URI, name, option or id is not acceptable, or a message can never fit. Nothing was sent.
    InvalidInput,
    /// The broker is too old for this. Nothing was sent.
    Unsupported,
    /// A connection could not be opened, or ended. See [`Error::client_error`].
    Connection,
    /// The stream has no leader or member that can be reached at the moment.
    Unavailable,
    /// The deadline passed. A request may still take effect.
    TimedOut,
    /// The broker refused a request. See [`Error::response_code`].
    Refused,
    /// There is no such stream or super stream.
    StreamNotFound,
    /// The stream was deleted while in use. One of the same name may exist again.
    StreamDeleted,
    /// The routing key leads to no partition.
    Unroutable,
    /// Some messages were refused, or their outcome is unknown.
    Unconfirmed,
    /// A chunk or a sub-entry in it cannot be read. The partition goes on after it.
    Unreadable,
    /// The producer or consumer was closed.
    ClosedLocally,
    /// Retention removed records before they were read. The partition goes on after them. See
    /// [`Error::gap`].
    Expired,
    /// Another producer of the same name has taken over, so this one has ended.
    Superseded,
}

impl Error {
    /// Creates an error, for a test double that implements [`Produce`](crate::Produce).
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Arc::new(Inner {
            kind,
            message,
            code: None,
            stream: None,
            connection: None,
            gap: None,
            is_transient_refusal: false,
        }))
    }

    /// Returns the kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the stream or partition that the error concerns.
    pub fn stream(&self) -> Option<&str> {
        self.0.stream.as_deref()
    }

    /// Returns the broker's code, if it sent one.
    pub fn response_code(&self) -> Option<ResponseCode> {
        self.0.code
    }

    /// Returns the raw client's error behind this one, which tells a refused login from a dead
    /// socket.
    pub fn client_error(&self) -> Option<&harewire_client::Error> {
        self.0.connection.as_ref()
    }

    /// Returns the offsets that an [`Expired`](ErrorKind::Expired) error is about.
    pub fn gap(&self) -> Option<&Gap> {
        self.0.gap.as_ref()
    }

    pub(crate) fn expired(gap: Gap) -> Self {
        Self::new(ErrorKind::Expired, &gap).with(|inner| inner.gap = Some(gap))
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn deleted(message: &str) -> Self {
        let code = Some(ResponseCode::STREAM_DOES_NOT_EXIST);
        Self::new(ErrorKind::StreamDeleted, message).with(|inner| inner.code = code)
    }

    pub(crate) fn from_code(code: ResponseCode) -> Self {
        match code {
            ResponseCode::STREAM_DOES_NOT_EXIST => {
                Self::new(ErrorKind::StreamNotFound, "it does not exist")
            }
            ResponseCode::STREAM_NOT_AVAILABLE => Self::unavailable("it is not available"),
            _ => Self::new(ErrorKind::Refused, format_args!("the broker answered {code}")),
        }
        .with(|inner| inner.code = Some(code))
    }

    /// Creates an error for a refusal that its code alone does not explain.
    pub(crate) fn refused(code: ResponseCode, message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Refused, message).with(|inner| inner.code = Some(code))
    }

    /// Marks a refusal as transient, and adds its likely cause.
    pub(crate) fn transient(self, cause: &str) -> Self {
        self.with_detail(cause).with(|inner| inner.is_transient_refusal = true)
    }

    pub(crate) fn with_detail(self, explanation: impl fmt::Display) -> Self {
        self.with(|inner| inner.message = format!("{}: {explanation}", inner.message))
    }

    pub(crate) fn about(self, stream: &str) -> Self {
        self.with(|inner| inner.stream = Some(stream.into()))
    }

    fn with(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Returns whether the same attempt may succeed later. This agrees with the client's
    /// `is_transient`, except where a new connection would help.
    pub(crate) fn is_transient(&self) -> bool {
        match self.client_error() {
            _ if self.0.is_transient_refusal => true,
            // These connections are not the application's, and the next attempt has a new one.
            Some(error) if matches!(error.kind(), Raw::ClosedLocally | Raw::ConnectionClosed) => {
                !self.is_bad_frame()
            }
            Some(error) => error.is_transient() || self.is_virtual_host_refused(),
            // Errors from this crate, and the codes inside a Metadata response, which the client
            // sees as a success.
            None => {
                matches!(self.kind(), ErrorKind::Unavailable | ErrorKind::TimedOut)
                    || self.0.code == Some(ResponseCode::INTERNAL_ERROR)
            }
        }
    }

    /// Returns whether a connection ended over a frame that was too large or malformed.
    pub(crate) fn is_bad_frame(&self) -> bool {
        self.kind() == ErrorKind::Connection
            && (self.0.code == Some(ResponseCode::FRAME_TOO_LARGE)
                || self.raw_kind() == Some(Raw::Protocol))
    }

    /// Returns whether Open got code 12, which also answers a connection limit and a virtual host
    /// that is down.
    pub(crate) fn is_virtual_host_refused(&self) -> bool {
        self.raw_kind() == Some(Raw::VirtualHostRefused)
    }

    /// Returns whether a broker refused the connection.
    pub(crate) fn is_denied(&self) -> bool {
        self.client_error().is_some_and(harewire_recovery::is_denied)
    }

    fn raw_kind(&self) -> Option<Raw> {
        self.client_error().map(harewire_client::Error::kind)
    }
}

/// Turns the refusal with `code` into `None`.
pub(crate) fn none_if_refused<T>(
    code: ResponseCode,
    stream: &str,
    result: Result<T>,
) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.response_code() == Some(code) => Ok(None),
        Err(error) => Err(error.about(stream)),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(stream) = self.stream() {
            write!(f, "stream {stream:?}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Error").field(&self.kind()).field(&self.to_string()).finish()
    }
}

impl std::error::Error for Error {}

impl From<harewire_client::Error> for Error {
    fn from(error: harewire_client::Error) -> Self {
        let code = error.response_code();
        let kind = match (error.kind(), code) {
            (
                Raw::Refused,
                Some(
                    code @ (ResponseCode::STREAM_DOES_NOT_EXIST
                    | ResponseCode::STREAM_NOT_AVAILABLE),
                ),
            ) => return Self::from_code(code),
            (Raw::Cancelled, _) => return Self::unavailable("it moved, stopped or was deleted"),
            (Raw::Full, _) => return Self::unavailable(error),
            (Raw::Refused, _) => ErrorKind::Refused,
            (Raw::InvalidUri | Raw::InvalidInput, _) => ErrorKind::InvalidInput,
            (Raw::Unsupported, _) => ErrorKind::Unsupported,
            (Raw::Unreadable, _) => ErrorKind::Unreadable,
            (Raw::TimedOut, _) => ErrorKind::TimedOut,
            _ => ErrorKind::Connection,
        };
        Self::new(kind, &error).with(|inner| (inner.code, inner.connection) = (code, Some(error)))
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
