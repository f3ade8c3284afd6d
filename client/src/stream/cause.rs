//! The codec's reasons for an end, as errors.

use harewire_codec::stream::{ConnectionError, HandshakeError};

use crate::error::{Code, heartbeat_missed};
use crate::{Error, ErrorKind};

pub(super) fn of_connection(error: ConnectionError) -> Error {
    let cause = match &error {
        ConnectionError::Handshake(error) => return of_login(error.clone()),
        ConnectionError::Closed(reason) => Error::new(ErrorKind::ConnectionClosed, &error)
            .with_code(Code::Stream(reason.code), Some(reason.text.clone())),
        ConnectionError::Violation(reason) => Error::new(ErrorKind::Protocol, &reason.text),
        ConnectionError::HeartbeatMissed => heartbeat_missed(),
        _ => Error::new(ErrorKind::Io, &error),
    };
    cause.with_source(error)
}

pub(super) fn of_login(error: HandshakeError) -> Error {
    use HandshakeError as H;
    let plain = |kind| Error::from_source(kind, error.clone());
    let coded = |kind, code, text| plain(kind).with_code(Code::Stream(code), text);
    match &error {
        H::MechanismNotOffered { .. } | H::UnansweredChallenge | H::LoginTooLarge { .. } => {
            plain(ErrorKind::LoginRefused)
        }
        H::LoginRefused { code, .. } => coded(ErrorKind::LoginRefused, *code, None),
        H::VirtualHostRefused { code, .. } => coded(ErrorKind::VirtualHostRefused, *code, None),
        H::Refused { code, .. } => coded(ErrorKind::Refused, *code, None),
        H::ConnectionClosed { code, text, .. } => {
            coded(ErrorKind::ConnectionClosed, *code, Some(text.clone()))
        }
        H::Dropped { .. } => plain(ErrorKind::Io),
        H::Encode(_) => plain(ErrorKind::InvalidInput),
        _ => plain(ErrorKind::Protocol),
    }
}
