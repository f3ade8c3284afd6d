//! The codec's AMQP 0-9-1 connection, and its reasons for an end as errors.

use harewire_codec::amqp::{
    ClientConnection, ClientEvent, ClientOptions, CloseReason, Confirm, ConnectionError,
    HandshakeError, HandshakeOptions, Message, Method, Negotiated, ReplyCode, basic,
};

use crate::error::{Detail, Result};
use crate::protocol::{NO_LOGIN_DEADLINE, Protocol, close_timeout, heartbeat_missed};
use crate::{Error, ErrorKind, Options};

impl Protocol for ClientConnection {
    const NAME: &str = "AMQP 0-9-1";
    type Handshake = HandshakeOptions;
    type Negotiated = Negotiated;
    type Code = ReplyCode;
    #[cfg(feature = "tokio")]
    type OwnedEvent = super::Event;

    fn start(options: &Options<HandshakeOptions>, is_shared: bool) -> Result<Self> {
        let timeout = close_timeout(options, is_shared);
        let mut codec = ClientOptions::from(options.handshake.clone());
        codec.limits = options.limits;
        (codec.timeout, codec.channel_close_timeout) = (timeout, timeout);
        // The callers of a shared channel wait for `consume-ok`, so nothing of theirs overtakes it.
        codec.queue_reused_tags = is_shared;
        Self::new(codec, NO_LOGIN_DEADLINE).map_err(login_failed)
    }

    fn cause(error: ConnectionError) -> Error {
        let cause = match &error {
            ConnectionError::Handshake(error) => return login_failed(error.clone()),
            ConnectionError::Closed(reason) => {
                Error::new(ErrorKind::ConnectionClosed, &error).with_detail(detail(reason))
            }
            ConnectionError::Violation(reason) => {
                let message = format!("the broker broke the protocol: {}", reason.text);
                Error::new(ErrorKind::Protocol, message)
            }
            ConnectionError::HeartbeatMissed => heartbeat_missed(),
            ConnectionError::CloseTimedOut => Error::new(ErrorKind::TimedOut, &error),
            _ => Error::new(ErrorKind::Io, &error),
        };
        cause.with_source(error)
    }

    fn refusal(event: &ClientEvent<'_>) -> Option<Error> {
        match event {
            ClientEvent::Returned(message) => Some(returned(message)),
            ClientEvent::Oversized { message, .. } => {
                matches!(message.method(), Method::BasicReturn(_))
                    .then(|| Error::new(ErrorKind::Returned, "no queue took a mandatory message"))
            }
            ClientEvent::Confirm(confirm) if !confirm.ack => Some(nacked(confirm)),
            ClientEvent::ChannelClosed { reason: Some(reason), timed_out: true, .. } => {
                Some(Error::new(ErrorKind::TimedOut, &reason.text))
            }
            ClientEvent::ChannelClosed { channel, reason: Some(reason), .. } => {
                let text = format!("the broker closed channel {channel} with {reason}");
                Some(Error::new(ErrorKind::ChannelClosed, text).with_detail(detail(reason)))
            }
            _ => None,
        }
    }

    fn negotiated(&self) -> &Negotiated {
        self.negotiated()
    }

    fn begin_close(&mut self, reason: Option<(ReplyCode, &str)>) {
        self.close(&reason.map(|(code, text)| CloseReason::new(code, text)).unwrap_or_default())
            .ok();
    }

    fn has_unconfirmed(&self) -> bool {
        self.has_unconfirmed()
    }

    fn blocked(&self) -> Option<&str> {
        self.blocked()
    }
}

pub(super) fn returned(message: &Message<'_, basic::Return<'static>>) -> Error {
    let basic::Return { reply_code, reply_text, exchange, routing_key } = message.method();
    let text = format!(
        "no queue took the mandatory message for the exchange {exchange:?} and the routing key \
         {routing_key:?}"
    );
    Error::new(ErrorKind::Returned, text)
        .with_detail(Detail::Amqp(reply_code, reply_text.to_string()))
}

pub(super) fn nacked(confirm: &Confirm) -> Error {
    let ((first, last), channel) = (confirm.numbers().into_inner(), confirm.channel);
    let which = if first == last { format!(" {last}") } else { format!("s {first} to {last}") };
    let text = format!("the broker nacked the message{which} on channel {channel}");
    Error::new(ErrorKind::Nacked, text)
}

fn login_failed(error: HandshakeError) -> Error {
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
    let cause = Error::wrap(kind, error.clone());
    match error {
        H::LoginRefused { code, text, .. }
        | H::VirtualHostRefused { code, text, .. }
        | H::ConnectionClosed { code, text, .. } => cause.with_detail(Detail::Amqp(code, text)),
        _ => cause,
    }
}

fn detail(reason: &CloseReason) -> Detail {
    Detail::Amqp(reason.code, reason.text.clone())
}
