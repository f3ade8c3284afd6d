//! What the examples share.

#![allow(dead_code, reason = "each example speaks one protocol")]

use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use harewire_mock::Broker;

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The first argument, or a mock broker in this process.
pub(crate) fn amqp_uri() -> String {
    argument().unwrap_or_else(|| MOCK.amqp_uri())
}

/// The first argument, or a mock broker in this process.
pub(crate) fn stream_uri() -> String {
    argument().unwrap_or_else(|| MOCK.stream_uri())
}

/// A test's arguments belong to its harness.
fn argument() -> Option<String> {
    std::env::args().nth(1).filter(|_| !cfg!(test))
}

static MOCK: LazyLock<Broker> = LazyLock::new(|| {
    eprintln!("No URI was given, so this runs against a mock broker.");
    Broker::builder().deny_deprecated().start().expect("the mock broker needs two loopback ports")
});

/// A name that is new to the broker, since the examples delete what they declare.
pub(crate) fn fresh_name(prefix: &str) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    format!("harewire-example-{prefix}-{}", now.as_nanos())
}

#[test]
fn the_example_runs_with_no_broker() {
    crate::main().unwrap();
}
