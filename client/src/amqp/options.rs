//! The URIs of AMQP 0-9-1.

use std::str::FromStr;

use super::Options;
use crate::error::Result;
use crate::{Error, uri};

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
