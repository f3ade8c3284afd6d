//! The codec's Stream connection, and its reasons for an end as errors.

use harewire_codec::stream::{
    ClientConnection, ClientEvent, ClientOptions, CloseReason, ConnectionError, HandshakeError,
    HandshakeOptions, Negotiated, ResponseCode,
};

use crate::error::{Detail, Result};
use crate::protocol::{NO_LOGIN_DEADLINE, Protocol, close_timeout, heartbeat_missed};
use crate::{Error, ErrorKind, Options};

impl Protocol for ClientConnection {
    const NAME: &str = "the Stream protocol";
    type Handshake = HandshakeOptions;
    type Negotiated = Negotiated;
    type Code = ResponseCode;
    #[cfg(feature = "tokio")]
    type OwnedEvent = super::Event;

    fn start(options: &Options<HandshakeOptions>, is_shared: bool) -> Result<Self> {
        let mut codec = ClientOptions::from(options.handshake.clone());
        (codec.limits, codec.timeout) = (options.limits, close_timeout(options, is_shared));
        Self::new(codec, NO_LOGIN_DEADLINE).map_err(login_failed)
    }

    fn cause(error: ConnectionError) -> Error {
        let cause = match &error {
            ConnectionError::Handshake(error) => return login_failed(error.clone()),
            ConnectionError::Closed(reason) => Error::new(ErrorKind::ConnectionClosed, &error)
                .with_detail(Detail::Stream(reason.code, Some(reason.text.clone()))),
            ConnectionError::Violation(reason) => Error::new(ErrorKind::Protocol, &reason.text),
            ConnectionError::HeartbeatMissed => heartbeat_missed(),
            ConnectionError::CloseTimedOut => Error::new(ErrorKind::TimedOut, &error),
            _ => Error::new(ErrorKind::Io, &error),
        };
        cause.with_source(error)
    }

    fn refusal(event: &ClientEvent<'_>) -> Option<Error> {
        match event {
            ClientEvent::PublishError { error, .. } => {
                let (count, first) = (error.errors.iter().count(), error.errors.iter().next());
                let code = first.map_or(ResponseCode::INTERNAL_ERROR, |first| first.response_code);
                Some(refused(
                    &format!("{count} of publisher {}'s entries", error.publisher_id),
                    code,
                ))
            }
            ClientEvent::Response { response, .. } => match response.response_code()? {
                ResponseCode::OK | ResponseCode::SASL_CHALLENGE => None,
                code => Some(refused(response.name().trim_end_matches("-response"), code)),
            },
            _ => None,
        }
    }

    fn negotiated(&self) -> &Negotiated {
        self.negotiated()
    }

    fn begin_close(&mut self, reason: Option<(ResponseCode, &str)>) {
        self.close(&reason.map(|(code, text)| CloseReason::new(code, text)).unwrap_or_default())
            .ok();
    }
}

fn refused(what: &str, code: ResponseCode) -> Error {
    let text = format!("the broker refused {what} with {code}");
    Error::new(ErrorKind::Refused, text).with_detail(Detail::Stream(code, None))
}

fn login_failed(error: HandshakeError) -> Error {
    use HandshakeError as H;
    let plain = |kind| Error::wrap(kind, error.clone());
    let coded = |kind, code, text| plain(kind).with_detail(Detail::Stream(code, text));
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
