//! Why something failed, and how much ended with it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{error::Error as StdError, fmt, io, panic::AssertUnwindSafe, sync::Arc};

use harewire_codec::amqp::{Oversized, ReplyCode};
use harewire_codec::stream::ResponseCode;
use harewire_codec::{DecodeError, EncodeError, PublishingIdError, SendError};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed, or why a channel or connection ended.
///
/// `Display` prints one line that never contains a secret. [`source`](StdError::source) returns the
/// underlying error of the operating system or the codec, if there is one. Cloning is cheap.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    detail: Detail,
    /// Whether a caller has received it, directly or as an event.
    is_seen: AtomicBool,
    /// It is never modified, so a panic cannot leave it inconsistent.
    source: AssertUnwindSafe<Option<Box<dyn StdError + Send + Sync>>>,
}

/// What the broker sent with a failure.
#[derive(Clone)]
pub(crate) enum Detail {
    None,
    Amqp(ReplyCode, String),
    Stream(ResponseCode, Option<String>),
    #[cfg_attr(not(feature = "tokio"), expect(dead_code, reason = "a link has an event for it"))]
    Oversized(Oversized),
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URI is malformed.
    InvalidUri,
    /// The socket could not be opened, failed, or was closed without a reason.
    Io,
    /// A certificate or key is unusable, or one side refused the other's.
    Tls,
    /// The port answered in another protocol.
    WrongProtocol,
    /// The port accepted the connection, then closed it or stayed silent. It may belong to another
    /// protocol, need TLS, or lead to a broker that is not ready.
    NoGreeting,
    /// The broker refused the credentials or their mechanism.
    LoginRefused,
    /// The virtual host does not exist, or the user may not enter it.
    VirtualHostRefused,
    /// The broker sent something that the protocol or the limits forbid. The connection has ended.
    Protocol,
    /// One message, table or batch cannot be read. Nothing has ended. The client never returns this
    /// itself: `?` converts a [`DecodeError`] to it.
    Unreadable,
    /// The broker was silent for two heartbeat intervals. The connection has ended.
    HeartbeatMissed,
    /// The broker closed the connection, with a code and a text.
    ConnectionClosed,
    /// The broker closed the channel, with a code and a text. The connection lives on.
    ChannelClosed,
    /// The channel or connection was closed from this side.
    ClosedLocally,
    /// The broker answered a Stream request or entry with an error code. Nothing has ended.
    Refused,
    /// The deadline passed. A request that was already written may still take effect.
    TimedOut,
    /// There is no room at the moment: the write buffer is full, or every channel, publisher or
    /// subscription id is in use.
    Full,
    /// The broker is too old for the command. Nothing was sent.
    Unsupported,
    /// A value is too long, or the frame cannot be sent this way. Nothing of that frame or entry was sent.
    InvalidInput,
    /// The broker nacked a message. Nothing has ended.
    Nacked,
    /// No queue took a mandatory message. Nothing has ended.
    Returned,
    /// The broker ended a consumer, subscription or Stream publisher, because its queue or stream
    /// was deleted or became unavailable. The connection lives on.
    Cancelled,
    /// One message has a body above [`Options::limits`](crate::Options::limits), which was skipped.
    /// Nothing has ended. Reject it with the help of [`Error::oversized`].
    Oversized,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Arc::new(Inner {
            kind,
            message: one_line(message),
            detail: Detail::None,
            is_seen: AtomicBool::new(false),
            source: AssertUnwindSafe(None),
        }))
    }

    /// An error with the message of `source`.
    pub(crate) fn wrap(kind: ErrorKind, source: impl StdError + Send + Sync + 'static) -> Self {
        Self::new(kind, &source).with_source(source)
    }

    /// A failure of the transport while `doing` something.
    pub(crate) fn io(doing: impl fmt::Display, error: io::Error) -> Self {
        Self::new(ErrorKind::Io, format_args!("{doing}: {error}")).with_source(error)
    }

    pub(crate) fn with_source(self, source: impl StdError + Send + Sync + 'static) -> Self {
        self.amend(|inner| inner.source.0 = Some(Box::new(source)))
    }

    pub(crate) fn with_detail(self, detail: Detail) -> Self {
        self.amend(|inner| inner.detail = detail)
    }

    /// The same kind and code, with a longer message.
    pub(crate) fn followed_by(&self, more: &str) -> Self {
        Self::new(self.kind(), format_args!("{self}{more}")).with_detail(self.0.detail.clone())
    }

    /// The result of closing something that ended with this cause.
    pub(crate) fn unless_closed_here(self) -> Result<()> {
        if self.kind() == ErrorKind::ClosedLocally { Ok(()) } else { Err(self) }
    }

    /// Returns a clone for a caller. A close does not report it afterwards.
    pub(crate) fn seen(&self) -> Self {
        self.0.is_seen.store(true, Relaxed);
        self.clone()
    }

    pub(crate) fn is_seen(&self) -> bool {
        self.0.is_seen.load(Relaxed)
    }

    pub(crate) fn is_last_clone(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub(crate) fn io_error(&self) -> Option<&io::Error> {
        self.source()?.downcast_ref()
    }

    fn amend(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::get_mut(&mut self.0).expect("an error is complete before it is cloned"));
        self
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The broker's code, if it sent one over AMQP 0-9-1.
    pub fn reply_code(&self) -> Option<ReplyCode> {
        if let Detail::Amqp(code, _) = self.0.detail { Some(code) } else { None }
    }

    /// The broker's code, if it sent one over the Stream protocol.
    pub fn response_code(&self) -> Option<ResponseCode> {
        if let Detail::Stream(code, _) = self.0.detail { Some(code) } else { None }
    }

    /// The broker's own text, if it sent any.
    pub fn broker_text(&self) -> Option<&str> {
        match &self.0.detail {
            Detail::Amqp(_, text) | Detail::Stream(_, Some(text)) => Some(text),
            _ => None,
        }
    }

    /// The method and properties of the message, for [`ErrorKind::Oversized`].
    pub fn oversized(&self) -> Option<&Oversized> {
        if let Detail::Oversized(message) = &self.0.detail { Some(message) } else { None }
    }

    /// What the operating system reported, for [`ErrorKind::Io`].
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        Some(self.io_error()?.kind())
    }

    /// Whether the same thing may work if it is tried again later, on a new channel or connection
    /// if this one has ended.
    ///
    /// It is true for network failures, a broker that is restarting or at a limit, an unavailable
    /// queue or stream, a nack and a timeout. It is false for wrong credentials, permissions,
    /// certificates, names and arguments, and for our own close. It is also false for a 541 that
    /// names no passing cause, which is how RabbitMQ reports a message that it cannot handle.
    ///
    /// The first try may have taken effect either way.
    pub fn is_transient(&self) -> bool {
        use ErrorKind::{Cancelled, Full, HeartbeatMissed, Io, Nacked, NoGreeting, TimedOut};
        match &self.0.detail {
            Detail::Amqp(code, text) => code.is_transient(text),
            Detail::Stream(code, _) => code.is_transient(),
            _ => matches!(
                self.kind(),
                Io | NoGreeting | HeartbeatMissed | TimedOut | Full | Nacked | Cancelled
            ),
        }
    }
}

/// The cause of an end when it was closed from this side.
pub(crate) fn closed_here(what: &str) -> Error {
    Error::new(ErrorKind::ClosedLocally, format_args!("the {what} was closed from this side"))
}

pub(crate) fn socket_failed(error: io::Error) -> Error {
    match error.kind() {
        kind @ io::ErrorKind::UnexpectedEof => {
            Error::io("the broker closed the socket without a reason", kind.into())
        }
        _ => Error::io("the connection failed", error),
    }
}

/// Escapes control characters, since a broker's text can quote any name that a client chose.
fn one_line(message: impl fmt::Display) -> String {
    let mut line = String::new();
    for c in message.to_string().chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Error").field(&self.0.kind).field(&self.0.message).finish()
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

impl From<EncodeError> for Error {
    fn from(error: EncodeError) -> Self {
        Self::wrap(ErrorKind::InvalidInput, error)
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::wrap(ErrorKind::Unreadable, error)
    }
}

impl From<PublishingIdError> for Error {
    fn from(error: PublishingIdError) -> Self {
        Self::wrap(ErrorKind::InvalidInput, error)
    }
}

impl From<SendError> for Error {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Encode(error) => error.into(),
            SendError::ChannelNotOpen(_) => closed_here("channel"),
            SendError::NotOpen | SendError::Closed => closed_here("connection"),
            SendError::Exhausted { .. } | SendError::ChannelPaused(_) => {
                Self::wrap(ErrorKind::Full, error)
            }
            SendError::Unsupported(_) => Self::wrap(ErrorKind::Unsupported, error),
            _ => Self::wrap(ErrorKind::InvalidInput, error),
        }
    }
}
