#![no_main]

use harewire_codec::amqp::{Delivery, from_table};

#[derive(serde::Deserialize)]
struct Headers {
    attempt: Option<u32>,
}

/// The code under test: how many seconds to wait before a message is tried again.
fn backoff(message: &Delivery<'_>) -> Option<u64> {
    let table = message.properties().headers().ok()?.unwrap_or_default();
    let headers: Headers = from_table(table).ok()?;
    Some(1 << headers.attempt.unwrap_or(0).min(10))
}

libfuzzer_sys::fuzz_target!(|message: Delivery<'static>| {
    assert!(backoff(&message).is_none_or(|seconds| seconds <= 1024));
});
