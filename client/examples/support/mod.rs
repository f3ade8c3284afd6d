//! What the examples share.

#![allow(dead_code, reason = "each example speaks one protocol")]

use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The first argument, or a broker on this machine.
pub(crate) fn amqp_uri() -> String {
    std::env::args().nth(1).unwrap_or_else(|| "amqp://localhost".into())
}

/// The first argument, or a broker on this machine.
pub(crate) fn stream_uri() -> String {
    std::env::args().nth(1).unwrap_or_else(|| "rabbitmq-stream://localhost".into())
}

/// A name that is new to the broker, since the examples delete what they declare.
pub(crate) fn fresh_name(prefix: &str) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    format!("harewire-example-{prefix}-{}", now.as_nanos())
}
