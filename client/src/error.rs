//! Why something failed, and how much ended with it.

use std::{error::Error as StdError, fmt, io, panic::AssertUnwindSafe, sync::Arc};

use harewire_codec::amqp::ReplyCode;
use harewire_codec::stream::ResponseCode;
use harewire_codec::{DecodeError, EncodeError, PublishingIdError, SendError};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why an operation failed, or why a channel or connection ended.
///
/// `Display` says it all in one line and never holds a secret. [`source`](StdError::source) has the
/// error of the operating system or the codec behind it, if there is one. Cloning is cheap, so that
/// every waiter can have the same cause.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    code: Option<Code>,
    text: Option<String>,
    /// Nothing changes it, so no panic can leave it half changed.
    source: AssertUnwindSafe<Option<Box<dyn StdError + Send + Sync>>>,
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
    /// The broker did not take a message whose confirm was awaited. Nothing has ended.
    Nacked,
    /// No queue took a mandatory message whose confirm was awaited. Nothing has ended.
    Returned,
    /// The broker ended a consumer or a subscription, because its queue or stream was deleted or
    /// became unavailable. The connection lives on.
    Cancelled,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let (message, source) = (one_line(message), AssertUnwindSafe(None));
        Self(Arc::new(Inner { kind, message, code: None, text: None, source }))
    }

    /// An error that says what `source` says.
    pub(crate) fn from_source(
        kind: ErrorKind,
        source: impl StdError + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, &source).with_source(source)
    }

    /// A failure of the transport while `doing` something.
    pub(crate) fn io(doing: impl fmt::Display, error: &io::Error) -> Self {
        let copy = match error.raw_os_error() {
            Some(code) => io::Error::from_raw_os_error(code),
            None => io::Error::new(error.kind(), error.to_string()),
        };
        Self::new(ErrorKind::Io, format_args!("{doing}: {error}")).with_source(copy)
    }

    pub(crate) fn with_source(self, source: impl StdError + Send + Sync + 'static) -> Self {
        self.amend(|inner| inner.source.0 = Some(Box::new(source)))
    }

    /// Adds what the broker said.
    pub(crate) fn with_code(self, code: Code, text: Option<String>) -> Self {
        self.amend(|inner| (inner.code, inner.text) = (Some(code), text))
    }

    fn amend(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::get_mut(&mut self.0).expect("an error is complete before it is cloned"));
        self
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
        Some(self.source()?.downcast_ref::<io::Error>()?.kind())
    }

    /// Whether the same thing may work if it is tried again later, on a new channel or connection
    /// if this one has ended.
    ///
    /// That is so for the network's failures, a broker that is restarting or at a limit, a queue
    /// or stream that is unavailable, a nack and a timeout. It is not for wrong credentials,
    /// permissions, certificates, names and arguments, nor for our own close. It does not say that
    /// the first try had no effect.
    pub fn is_transient(&self) -> bool {
        // RabbitMQ gives these the codes of lasting refusals, so only its words tell them apart.
        let says = |words: &[&str]| {
            // Names are quoted, and are anyone's to choose.
            let mut unquoted = self.broker_text().unwrap_or_default().split('\'').step_by(2);
            unquoted.any(|part| words.iter().any(|word| part.contains(word)))
        };
        match self.0.code {
            Some(Code::Amqp(ReplyCode::NOT_ALLOWED)) => says(&["limit", "maximum allowed"]),
            Some(Code::Amqp(ReplyCode::ACCESS_REFUSED)) => says(&["in exclusive use"]),
            Some(Code::Amqp(ReplyCode::NOT_FOUND)) => {
                says(&["is down", "stopped", "crashed", "timeout"])
            }
            Some(Code::Amqp(ReplyCode::PRECONDITION_FAILED)) => says(&["timed out"]),
            Some(Code::Amqp(code)) => matches!(
                code,
                ReplyCode::SUCCESS
                    | ReplyCode::CONNECTION_FORCED
                    | ReplyCode::RESOURCE_LOCKED
                    | ReplyCode::RESOURCE_ERROR
                    | ReplyCode::INTERNAL_ERROR
            ),
            Some(Code::Stream(code)) => matches!(
                code,
                ResponseCode::OK
                    | ResponseCode::STREAM_NOT_AVAILABLE
                    | ResponseCode::INTERNAL_ERROR
            ),
            None => matches!(
                self.kind(),
                ErrorKind::Io
                    | ErrorKind::NoGreeting
                    | ErrorKind::HeartbeatMissed
                    | ErrorKind::TimedOut
                    | ErrorKind::Full
                    | ErrorKind::Nacked
                    | ErrorKind::Cancelled
            ),
        }
    }
}

/// The cause of an end when it was closed from this side.
pub(crate) fn closed_here(what: &str) -> Error {
    Error::new(ErrorKind::ClosedLocally, format_args!("the {what} was closed from this side"))
}

pub(crate) fn heartbeat_missed() -> Error {
    Error::new(ErrorKind::HeartbeatMissed, "the broker has been silent for two heartbeat intervals")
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
        Self::from_source(ErrorKind::InvalidInput, error)
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::from_source(ErrorKind::Unreadable, error)
    }
}

impl From<PublishingIdError> for Error {
    fn from(error: PublishingIdError) -> Self {
        Self::from_source(ErrorKind::InvalidInput, error)
    }
}

/// What the codec's refusal to send something means to a caller.
pub(crate) fn unsent(error: SendError) -> Error {
    match error {
        SendError::Encode(error) => error.into(),
        SendError::ChannelNotOpen(_) => closed_here("channel"),
        SendError::NotOpen | SendError::Closed => closed_here("connection"),
        SendError::Exhausted { .. } => Error::from_source(ErrorKind::Full, error),
        SendError::Unsupported(_) => Error::from_source(ErrorKind::Unsupported, error),
        _ => Error::from_source(ErrorKind::InvalidInput, error),
    }
}
