//! AMQP 1.0 messages and values.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harewire_fuzz::run(data, harewire_fuzz::messages::check));
