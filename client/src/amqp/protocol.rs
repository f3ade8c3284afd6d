//! The codec's AMQP 0-9-1 connection, and its reasons for an end as errors.

use harewire_codec::amqp::{
    ClientConnection, ClientEvent, ClientOptions, CloseReason, Confirm, ConnectionError,
    HandshakeError, HandshakeOptions, Message, basic,
};

use crate::error::{Code, Result, heartbeat_missed};
use crate::protocol::{Mode, NO_LOGIN_DEADLINE, Protocol};
use crate::{Error, ErrorKind, Options};

impl Protocol for ClientConnection {
    const NAME: &str = "AMQP 0-9-1";
    type Handshake = HandshakeOptions;

    fn start(options: &Options<HandshakeOptions>, mode: Mode) -> Result<Self> {
        let close_timeout = mode.close_timeout(options);
        let mut codec = ClientOptions::from(options.handshake.clone());
        codec.limits = options.limits;
        (codec.timeout, codec.channel_close_timeout) = (close_timeout, close_timeout);
        // The callers of a shared channel wait for `consume-ok`, so nothing of theirs overtakes it.
        codec.queue_reused_tags = mode == Mode::Shared;
        Self::new(codec, NO_LOGIN_DEADLINE).map_err(login_failed)
    }

    fn cause(error: ConnectionError) -> Error {
        let cause = match &error {
            ConnectionError::Handshake(error) => return login_failed(error.clone()),
            ConnectionError::Closed(reason) => {
                with_reason(Error::new(ErrorKind::ConnectionClosed, &error), reason)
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
            ClientEvent::Confirm(confirm) if !confirm.ack => Some(nacked(confirm)),
            ClientEvent::ChannelClosed { channel, reason: Some(reason), timed_out, .. } => {
                Some(match timed_out {
                    true => Error::new(ErrorKind::TimedOut, &reason.text),
                    false => channel_closed(*channel, reason),
                })
            }
            _ => None,
        }
    }

    fn begin_close(&mut self) {
        self.close(&CloseReason::default()).ok();
    }

    fn block_reason(&self) -> Option<&str> {
        self.blocked()
    }
}

pub(super) fn channel_closed(channel: u16, reason: &CloseReason) -> Error {
    let message = format!("the broker closed channel {channel} with {reason}");
    with_reason(Error::new(ErrorKind::ChannelClosed, message), reason)
}

pub(super) fn returned(message: &Message<'_, basic::Return<'static>>) -> Error {
    let basic::Return { reply_code, reply_text, exchange, routing_key } = message.method();
    let text = format!(
        "no queue took the mandatory message for the exchange {exchange:?} and the routing key \
         {routing_key:?}"
    );
    Error::new(ErrorKind::Returned, text)
        .with_code(Code::Amqp(reply_code), Some(reply_text.to_string()))
}

pub(super) fn nacked(confirm: &Confirm) -> Error {
    let ((first, last), channel) = (confirm.numbers().into_inner(), confirm.channel);
    let which = if first == last { format!(" {last}") } else { format!("s {first} to {last}") };
    Error::new(
        ErrorKind::Nacked,
        format!("the broker nacked the message{which} on channel {channel}"),
    )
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
