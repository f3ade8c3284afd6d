//! The URIs of the Stream protocol.

use std::str::FromStr;

use super::Options;
use crate::error::Result;
use crate::{Error, uri};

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
