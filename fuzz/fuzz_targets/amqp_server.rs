//! An AMQP 0-9-1 server's connection, under any bytes, calls and times.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harewire_fuzz::run(
    data,
    harewire_fuzz::connections::amqp_server::check
));
