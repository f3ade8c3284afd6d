//! Why reading or inserting failed.

use std::{error::Error as StdError, fmt, sync::Arc};

use harewire_client::codec::amqp::ReplyCode;

pub(crate) type Result<T> = std::result::Result<T, Error>;
pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// Why reading or inserting failed. `Display` says it all in one line and never holds a secret.
///
/// ```
/// use harewire_ingest::{ErrorKind, Settings};
///
/// let error = Settings::new("visits", "events").set("batch_size", "many").unwrap_err();
/// assert_eq!((error.kind(), error.setting()), (ErrorKind::InvalidSetting, Some("batch_size")));
/// ```
#[derive(Clone, Debug)]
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
    /// The input to insert could not be read, or the system gave no randomness for message ids.
    Io,
    /// A published message reached no queue.
    Unroutable,
    /// The broker would not take a published message, as when a queue is full.
    Refused,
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
        // A queue or an exchange that has been deleted is declared again.
        self.client_error().is_none_or(|cause| {
            cause.is_transient() || cause.reply_code() == Some(ReplyCode::NOT_FOUND)
        })
    }
}

impl From<harewire_client::Error> for Error {
    fn from(cause: harewire_client::Error) -> Self {
        let error = Self::new(ErrorKind::Connection, &cause);
        Self { cause: Some(Arc::new(cause)), ..error }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Error {}
