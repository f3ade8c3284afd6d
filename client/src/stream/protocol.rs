//! The codec's Stream connection, and its reasons for an end as errors.

use harewire_codec::stream::{
    ClientConnection, ClientEvent, ClientOptions, CloseReason, ConnectionError, Frame,
    HandshakeError, HandshakeOptions, ResponseCode, command,
};

use crate::error::{Code, Result, heartbeat_missed};
use crate::protocol::{Mode, NO_LOGIN_DEADLINE, Protocol};
use crate::{Error, ErrorKind, Options};

impl Protocol for ClientConnection {
    const NAME: &str = "the Stream protocol";
    type Handshake = HandshakeOptions;

    fn start(options: &Options<HandshakeOptions>, mode: Mode) -> Result<Self> {
        let close_timeout = mode.close_timeout(options);
        let mut codec = ClientOptions::from(options.handshake.clone());
        (codec.limits, codec.timeout) = (options.limits, close_timeout);
        Self::new(codec, NO_LOGIN_DEADLINE).map_err(login_failed)
    }

    fn cause(error: ConnectionError) -> Error {
        let cause = match &error {
            ConnectionError::Handshake(error) => return login_failed(error.clone()),
            ConnectionError::Closed(reason) => Error::new(ErrorKind::ConnectionClosed, &error)
                .with_code(Code::Stream(reason.code), Some(reason.text.clone())),
            ConnectionError::Violation(reason) => Error::new(ErrorKind::Protocol, &reason.text),
            ConnectionError::HeartbeatMissed => heartbeat_missed(),
            ConnectionError::CloseTimedOut => Error::new(ErrorKind::TimedOut, &error),
            _ => Error::new(ErrorKind::Io, &error),
        };
        cause.with_source(error)
    }

    fn refusal(event: &ClientEvent<'_>) -> Option<Error> {
        match event {
            ClientEvent::PublishError { error, .. } => Some(entries_refused(error)),
            ClientEvent::Response { response, .. } => request_refused(response),
            _ => None,
        }
    }

    fn begin_close(&mut self) {
        self.close(&CloseReason::default()).ok();
    }
}

/// Returns the error for a response whose code is neither success nor a SASL challenge.
pub(super) fn request_refused(response: &Frame<'_>) -> Option<Error> {
    let is_refusal = |code: &_| !matches!(*code, ResponseCode::OK | ResponseCode::SASL_CHALLENGE);
    let code = response.response_code().filter(is_refusal)?;
    let request = response.name().trim_end_matches("-response");
    let text = format!("the broker refused {request} with {code}");
    Some(Error::new(ErrorKind::Refused, text).with_code(Code::Stream(code), None))
}

pub(super) fn entries_refused(error: &command::PublishError<'_>) -> Error {
    let (count, first) = (error.errors.iter().count(), error.errors.iter().next());
    let code = first.map_or(ResponseCode::INTERNAL_ERROR, |first| first.response_code);
    let text = format!(
        "the broker refused {count} of publisher {}'s entries with {code}",
        error.publisher_id
    );
    Error::new(ErrorKind::Refused, text).with_code(Code::Stream(code), None)
}

fn login_failed(error: HandshakeError) -> Error {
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
