//! The AMQP 0-9-1 login, under any sequence of frames.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harewire_fuzz::run(
    data,
    harewire_fuzz::handshakes::check
));
