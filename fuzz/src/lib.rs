//! The properties that the fuzz targets assert. Each public module has the `check` of one target.

pub mod amqp;
pub mod chunks;
pub mod connections;
pub mod handshakes;
pub mod messages;
pub mod sessions;
pub mod splits;
pub mod stream;
pub mod tables;
pub mod uris;
pub mod values;

mod framing;
mod records;

use std::alloc::System;
use std::fmt::{self, Write};
use std::panic;
use std::sync::Once;

use cap::Cap;
use harewire_codec::Limits;

// libFuzzer's own limit on allocations works only under a sanitizer, and its limit on resident
// memory does not see what is reserved and never touched.
#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

/// Runs `check`, and aborts if it holds more than 1 MiB and 256 bytes for each byte of `data`.
///
/// The allowance covers the state of the compression libraries and the copies that checks make.
pub fn run(data: &[u8], check: fn(&[u8])) {
    // A backtrace takes megabytes to print, and running out of them would hang the report.
    static LIFT_ON_PANIC: Once = Once::new();
    LIFT_ON_PANIC.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            set_cap(usize::MAX);
            report(info);
        }));
    });

    let allowance = (1 << 20) + 256 * data.len();
    set_cap(ALLOCATOR.allocated() + allowance);
    check(data);
    set_cap(usize::MAX);
}

fn set_cap(bytes: usize) {
    ALLOCATOR.set_limit(bytes).expect("the cap is above what is held");
}

/// Limits that a short input can reach.
fn limits() -> Limits {
    let mut limits = Limits::default();
    limits.body_size = 200;
    limits.assembly_size = 400;
    limits.decompressed_batch_size = 96 << 10;
    limits.decompressed_chunk_size = 160 << 10;
    limits.depth = 8;
    limits.zero_width_elements = 100;
    limits
}

/// Formats `value` and drops the text.
fn show(value: &dyn fmt::Debug) {
    struct Sink;

    impl Write for Sink {
        fn write_str(&mut self, _: &str) -> fmt::Result {
            Ok(())
        }
    }

    write!(Sink, "{value:?}").expect("`Debug` never fails");
}

/// Formats `error` both ways.
fn report(error: &dyn std::error::Error) {
    show(&format_args!("{error} {error:?}"));
}

/// Whether `value` can be written as JSON.
fn serializes(value: &impl serde::Serialize) -> bool {
    serde_json::to_writer(std::io::sink(), value).is_ok()
}
