//! Why reading or inserting failed.

use std::{error::Error as StdError, fmt, sync::Arc};

use harewire_client::codec::amqp::ReplyCode;
use harewire_queues::{self as queues, Outcome};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// Why reading or inserting failed. `Display` is one complete line, and never holds a secret.
///
/// ```
/// use harewire_ingest::{ErrorKind, Settings};
///
/// let error = Settings::new("visits", "events").set("batch_size", "many").unwrap_err();
/// assert_eq!((error.kind(), error.setting()), (ErrorKind::InvalidSetting, Some("batch_size")));
/// ```
#[derive(Clone, Debug, derive_more::Display)]
#[display("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    setting: Option<&'static str>,
    cause: Option<Arc<dyn StdError + Send + Sync>>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is wrong. Nothing was declared.
    InvalidSetting,
    /// The broker lacks the consistent-hash exchange.
    MissingPlugin,
    /// An exchange or queue exists already, and differs from what the settings ask for.
    Conflict,
    /// The broker could not be reached, was lost, or denied a request. The fate of rows that were
    /// being inserted is unknown. See [`Error::client_error`].
    Connection,
    /// A message cannot be parsed or the sink refuses it, under
    /// [`OnUnparsable::Stop`](crate::OnUnparsable::Stop). It is still in its queue.
    Unparsable,
    /// The sink failed, or outlasted the shutdown. Its rows are still in their queues.
    Sink,
    /// A row to insert is not valid in the table's format.
    InvalidRow,
    /// The input to insert could not be read.
    Io,
    /// A published message reached no queue.
    Unroutable,
    /// The broker would not take a published message, as when a queue is full.
    Refused,
}

impl ErrorKind {
    /// The kind for a published message that the broker has refused with `code`.
    pub(crate) fn of_refusal(code: Option<ReplyCode>) -> Self {
        if code == Some(ReplyCode::NOT_FOUND) { Self::Unroutable } else { Self::Refused }
    }
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), setting: None, cause: None }
    }

    pub(crate) fn invalid(setting: &'static str, why: impl fmt::Display) -> Self {
        let error = Self::new(ErrorKind::InvalidSetting, format_args!("invalid {setting}: {why}"));
        Self { setting: Some(setting), ..error }
    }

    pub(crate) fn caused(kind: ErrorKind, what: impl fmt::Display, cause: BoxError) -> Self {
        let error = Self::new(kind, format_args!("{what}: {cause}"));
        Self { cause: Some(cause.into()), ..error }
    }

    pub(crate) fn and(self, more: impl fmt::Display) -> Self {
        Self { message: format!("{}; {more}", self.message), ..self }
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The name of the setting that is wrong, if one is.
    pub fn setting(&self) -> Option<&str> {
        self.setting
    }

    /// The error of the sink, the input or the client that lies behind this one, for downcasting.
    /// Its text is part of this error's.
    pub fn get_ref(&self) -> Option<&(dyn StdError + Send + Sync + 'static)> {
        self.cause.as_deref()
    }

    /// The raw client's error behind this one, which tells a refused login from a dead socket.
    pub fn client_error(&self) -> Option<&harewire_client::Error> {
        // A sink may use a client of its own.
        let is_ours = self.kind != ErrorKind::Sink;
        self.get_ref().filter(|_| is_ours)?.downcast_ref()
    }

    /// Whether connecting and declaring again may help, with nobody changing anything.
    pub(crate) fn is_transient(&self) -> bool {
        if self.kind != ErrorKind::Connection {
            return self.kind == ErrorKind::Unroutable;
        }
        // What has been deleted is declared again, and a failing node reports an internal error.
        self.client_error().map_or(self.cause.is_none(), |cause| {
            cause.is_transient()
                || cause.kind() == harewire_client::ErrorKind::ClosedLocally
                || matches!(
                    cause.reply_code(),
                    Some(ReplyCode::NOT_FOUND | ReplyCode::INTERNAL_ERROR)
                )
        })
    }
}

impl From<harewire_client::Error> for Error {
    fn from(cause: harewire_client::Error) -> Self {
        let error = Self::new(ErrorKind::Connection, &cause);
        Self { cause: Some(Arc::new(cause)), ..error }
    }
}

impl From<queues::Error> for Error {
    fn from(error: queues::Error) -> Self {
        let kind = match (error.outcome(), error.client_error()) {
            (Some(Outcome::Returned(_)), _) => ErrorKind::Unroutable,
            (Some(Outcome::Refused(refusal)), _) => ErrorKind::of_refusal(refusal.code),
            (_, Some(cause)) => return cause.clone().into(),
            _ if error.kind() == queues::ErrorKind::Unreadable => {
                return Self::caused(ErrorKind::Connection, "cannot go on", error.into());
            }
            // The table could not be declared again.
            _ if error.kind() == queues::ErrorKind::Refused => ErrorKind::Conflict,
            _ => ErrorKind::Connection,
        };
        Error::new(kind, error)
    }
}

impl StdError for Error {}
