//! Why a channel or a connection is closed.

use std::fmt::Display;

use harewire_codec::amqp::{CloseReason, ReplyCode};
use harewire_codec::{DecodeError, EncodeError, ValueError};

/// The class and id of the method that caused an exception.
pub(crate) type FailedMethod = (u16, u16);

#[derive(Debug)]
pub(crate) struct Exception {
    pub(crate) code: ReplyCode,
    pub(crate) detail: String,
}

impl Exception {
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
    pub(crate) fn reason(&self, method: FailedMethod) -> CloseReason {
        let name = self.code.name().unwrap_or_default().to_uppercase().replace('-', "_");
        CloseReason::new(self.code, format_args!("{name} - {}", self.detail))
            .caused_by(method.0, method.1)
    }
}

impl From<DecodeError> for Exception {
    fn from(error: DecodeError) -> Self {
        Self::internal(error)
    }
}

impl From<EncodeError> for Exception {
    fn from(error: EncodeError) -> Self {
        Self::internal(error)
    }
}

impl From<ValueError> for Exception {
    fn from(error: ValueError) -> Self {
        Self::internal(error)
    }
}
