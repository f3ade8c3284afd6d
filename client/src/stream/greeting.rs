//! The URIs and the handshake of the Stream protocol.

use std::str::FromStr;

use bytes::BytesMut;
use harewire_codec::Limits;
use harewire_codec::stream::{
    Handshake, HandshakeError, HandshakeOptions, Negotiated, OwnedFrame, Side,
};

use super::Options;
use crate::connect::{Greeting, Progress};
use crate::error::{Code, Result};
use crate::{Error, ErrorKind, uri};

const SCHEMES: uri::Schemes = [("rabbitmq-stream", 5552), ("rabbitmq-stream+tls", 5551)];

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
        options.handshake.heartbeat = login.heartbeat.map(Into::into);
        options.handshake.frame_max = login.frame_max;
        Ok(options)
    }
}

greeting!("the Stream protocol", Side::Server);

fn explain(error: HandshakeError) -> Error {
    use HandshakeError as H;
    let coded = |kind, code, text| Error::from_broker(kind, &error, Code::Stream(code), text);
    match &error {
        H::MechanismNotOffered { .. } | H::UnansweredChallenge => {
            Error::new(ErrorKind::LoginRefused, &error)
        }
        H::LoginRefused { code, .. } => coded(ErrorKind::LoginRefused, *code, None),
        H::VirtualHostRefused { code, .. } => coded(ErrorKind::VirtualHostRefused, *code, None),
        H::Refused { code, .. } => coded(ErrorKind::Refused, *code, None),
        H::ConnectionClosed { code, text, .. } => {
            coded(ErrorKind::ConnectionClosed, *code, Some(text.clone()))
        }
        H::Dropped { .. } => Error::new(ErrorKind::Io, &error),
        H::Encode(_) => Error::new(ErrorKind::InvalidInput, &error),
        _ => Error::new(ErrorKind::Protocol, &error),
    }
}
