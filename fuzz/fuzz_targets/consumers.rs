//! An AMQP 0-9-1 client's consumers and confirms, with the broker's frames in any order.
#![no_main]

#[path = "../../codec/tests/it/connection/amqp/model.rs"]
mod model;

libfuzzer_sys::fuzz_target!(|data: &[u8]| harewire_fuzz::run(data, model::check));
