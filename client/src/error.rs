//! Why something failed, and how much ended with it.

use std::{error::Error as StdError, fmt, io, sync::Arc};

use harewire_codec::amqp::ReplyCode;
use harewire_codec::stream::ResponseCode;
use harewire_codec::{DecodeError, EncodeError, PublishingIdError};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why an operation failed, or why a channel or connection ended.
///
/// `Display` says it all in one line and never holds a secret. Cloning is cheap, so that every
/// waiter can have the same cause.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    code: Option<Code>,
    text: Option<String>,
    io: Option<io::ErrorKind>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Code {
    Amqp(ReplyCode),
    Stream(ResponseCode),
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
    /// One message, table or batch cannot be read. Nothing has ended. The client never gives this
    /// itself: it is what `?` makes of a [`DecodeError`].
    Unreadable,
    /// The broker was silent for two heartbeat intervals. The connection has ended.
    HeartbeatMissed,
    /// The broker closed the connection, with a code and a text.
    ConnectionClosed,
    /// The broker closed the channel, with a code and a text. The connection lives on.
    ChannelClosed,
    /// The channel or connection was closed from this side.
    ClosedLocally,
    /// The broker answered a Stream request with a code other than success. Nothing has ended.
    Refused,
    /// The deadline passed. A request that was already written may still take effect.
    TimedOut,
    /// There is no room at the moment: the write buffer is full, or every channel id is in use.
    Full,
    /// The broker is too old for the command. Nothing was sent.
    Unsupported,
    /// A value is too long, or the frame cannot be sent this way. Nothing of that frame or entry was sent.
    InvalidInput,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Arc::new(Inner { kind, message: one_line(message), code: None, text: None, io: None }))
    }

    pub(crate) fn from_broker(
        kind: ErrorKind,
        message: impl fmt::Display,
        code: Code,
        text: Option<String>,
    ) -> Self {
        Self(Arc::new(Inner { kind, message: one_line(message), code: Some(code), text, io: None }))
    }

    /// A failure of the transport while `doing` something.
    pub(crate) fn io(doing: impl fmt::Display, error: &io::Error) -> Self {
        let message = one_line(format_args!("{doing}: {error}"));
        Self(Arc::new(Inner {
            kind: ErrorKind::Io,
            message,
            code: None,
            text: None,
            io: Some(error.kind()),
        }))
    }

    /// A frame that cannot be read, which ends the connection.
    pub(crate) fn broken(error: DecodeError) -> Self {
        Self::new(
            ErrorKind::Protocol,
            format_args!("the broker sent something unreadable: {error}"),
        )
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The broker's code, if it gave one over AMQP 0-9-1.
    pub fn reply_code(&self) -> Option<ReplyCode> {
        if let Some(Code::Amqp(code)) = self.0.code { Some(code) } else { None }
    }

    /// The broker's code, if it gave one over the Stream protocol.
    pub fn response_code(&self) -> Option<ResponseCode> {
        if let Some(Code::Stream(code)) = self.0.code { Some(code) } else { None }
    }

    /// The broker's own words, if it gave any.
    pub fn broker_text(&self) -> Option<&str> {
        self.0.text.as_deref()
    }

    /// What the operating system reported, for [`ErrorKind::Io`].
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.0.io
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

impl StdError for Error {}

impl From<EncodeError> for Error {
    fn from(error: EncodeError) -> Self {
        Self::new(ErrorKind::InvalidInput, error)
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::new(ErrorKind::Unreadable, error)
    }
}

impl From<PublishingIdError> for Error {
    fn from(error: PublishingIdError) -> Self {
        Self::new(ErrorKind::InvalidInput, error)
    }
}
