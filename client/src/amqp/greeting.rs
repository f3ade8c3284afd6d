//! The URIs and the handshake of AMQP 0-9-1.

use std::str::FromStr;

use bytes::BytesMut;
use harewire_codec::Limits;
use harewire_codec::amqp::{Handshake, HandshakeError, HandshakeOptions, Negotiated, OwnedFrame};

use super::Options;
use crate::connect::{Greeting, Progress};
use crate::error::{Code, Result};
use crate::{Error, ErrorKind, uri};

const SCHEMES: uri::Schemes = [("amqp", 5672), ("amqps", 5671)];

impl Default for Options {
    fn default() -> Self {
        Self::on_port(SCHEMES[0].1)
    }
}

impl FromStr for Options {
    type Err = Error;

    fn from_str(uri: &str) -> Result<Self> {
        let (mut options, login): (Self, _) = uri::parse(uri, SCHEMES)?;
        options.handshake.credentials = login.credentials;
        options.handshake.virtual_host = login.virtual_host;
        options.handshake.connection_name = login.connection_name;
        options.handshake.heartbeat = login.heartbeat;
        options.handshake.frame_max = login.frame_max;
        options.handshake.channel_max = login.channel_max;
        Ok(options)
    }
}

greeting!("AMQP 0-9-1");

fn explain(error: HandshakeError) -> Error {
    use HandshakeError as H;
    let kind = match error {
        H::ProtocolRefused { .. } => ErrorKind::WrongProtocol,
        H::MechanismNotOffered { .. } | H::UnansweredChallenge | H::LoginRefused { .. } => {
            ErrorKind::LoginRefused
        }
        H::VirtualHostRefused { .. } => ErrorKind::VirtualHostRefused,
        H::ConnectionClosed { .. } => ErrorKind::ConnectionClosed,
        H::Dropped { .. } => ErrorKind::Io,
        H::Encode(_) => ErrorKind::InvalidInput,
        _ => ErrorKind::Protocol,
    };
    match &error {
        H::LoginRefused { code, text, .. }
        | H::VirtualHostRefused { code, text, .. }
        | H::ConnectionClosed { code, text, .. } => {
            Error::from_broker(kind, &error, Code::Amqp(*code), Some(text.clone()))
        }
        _ => Error::new(kind, error),
    }
}
