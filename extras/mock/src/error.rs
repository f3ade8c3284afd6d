//! The errors that close an AMQP 0-9-1 channel or connection.

use std::fmt::Display;

use harewire_codec::amqp::{CloseReason, ReplyCode};
use harewire_codec::{DecodeError, EncodeError, ValueError};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) struct Error {
    pub(crate) code: ReplyCode,
    pub(crate) detail: String,
}

impl Error {
    pub(crate) fn new(code: ReplyCode, detail: impl Display) -> Self {
        Self { code, detail: detail.to_string() }
    }

    pub(crate) fn precondition(detail: impl Display) -> Self {
        Self::new(ReplyCode::PRECONDITION_FAILED, detail)
    }

    pub(crate) fn internal(detail: impl Display) -> Self {
        Self::new(ReplyCode::INTERNAL_ERROR, detail)
    }

    /// For a request that RabbitMQ does not implement either.
    pub(crate) fn not_implemented(detail: impl Display) -> Self {
        Self::new(ReplyCode::NOT_IMPLEMENTED, detail)
    }

    /// For a feature that RabbitMQ has and the mock lacks.
    pub(crate) fn unsupported(feature: impl Display) -> Self {
        Self::not_implemented(format_args!("harewire-mock does not support {feature}"))
    }

    pub(crate) fn ends_connection(&self) -> bool {
        self.code.0 >= 500
    }

    /// The close, with its text in RabbitMQ's form.
    pub(crate) fn reason(&self) -> CloseReason {
        let name = self.code.name().unwrap_or_default().to_uppercase().replace('-', "_");
        CloseReason::new(self.code, format_args!("{name} - {}", self.detail))
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::internal(error)
    }
}

impl From<EncodeError> for Error {
    fn from(error: EncodeError) -> Self {
        Self::internal(error)
    }
}

impl From<ValueError> for Error {
    fn from(error: ValueError) -> Self {
        Self::internal(error)
    }
}
