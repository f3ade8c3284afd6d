//! The URIs of AMQP 0-9-1.

use std::str::FromStr;

use harewire_codec::Protocol;

use super::Options;
use crate::error::Result;
use crate::{Error, uri};

impl Default for Options {
    fn default() -> Self {
        Self::on_port(Protocol::Amqp.port(false))
    }
}

impl FromStr for Options {
    type Err = Error;

    fn from_str(uri: &str) -> Result<Self> {
        uri::parse(uri, Protocol::Amqp)
    }
}
