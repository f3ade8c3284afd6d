//! AMQP 0-9-1 tables, arrays and properties.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harewire_fuzz::run(data, harewire_fuzz::tables::check));
