//! The codec's reasons for an end, as errors.

use harewire_codec::amqp::{CloseReason, ConnectionError, HandshakeError};

use crate::error::{Code, heartbeat_missed};
use crate::{Error, ErrorKind};

pub(super) fn of_connection(error: ConnectionError) -> Error {
    let cause = match &error {
        ConnectionError::Handshake(error) => return of_login(error.clone()),
        ConnectionError::Closed(reason) => {
            with_reason(Error::new(ErrorKind::ConnectionClosed, &error), reason)
        }
        ConnectionError::Violation(reason) => {
            let message = format!("the broker broke the protocol: {}", reason.text);
            Error::new(ErrorKind::Protocol, message)
        }
        ConnectionError::HeartbeatMissed => heartbeat_missed(),
        _ => Error::new(ErrorKind::Io, &error),
    };
    cause.with_source(error)
}

pub(super) fn of_channel(channel: u16, reason: &CloseReason) -> Error {
    let message = format!("the broker closed channel {channel} with {reason}");
    with_reason(Error::new(ErrorKind::ChannelClosed, message), reason)
}

pub(super) fn of_login(error: HandshakeError) -> Error {
    use HandshakeError as H;
    let kind = match error {
        H::ProtocolRefused { .. } => ErrorKind::WrongProtocol,
        H::MechanismNotOffered { .. }
        | H::UnansweredChallenge
        | H::LoginRefused { .. }
        | H::LoginTooLarge { .. } => ErrorKind::LoginRefused,
        H::VirtualHostRefused { .. } => ErrorKind::VirtualHostRefused,
        H::ConnectionClosed { .. } => ErrorKind::ConnectionClosed,
        H::Dropped { .. } => ErrorKind::Io,
        H::Encode(_) => ErrorKind::InvalidInput,
        _ => ErrorKind::Protocol,
    };
    let cause = Error::from_source(kind, error.clone());
    match error {
        H::LoginRefused { code, text, .. }
        | H::VirtualHostRefused { code, text, .. }
        | H::ConnectionClosed { code, text, .. } => cause.with_code(Code::Amqp(code), Some(text)),
        _ => cause,
    }
}

fn with_reason(error: Error, reason: &CloseReason) -> Error {
    error.with_code(Code::Amqp(reason.code), Some(reason.text.clone()))
}
