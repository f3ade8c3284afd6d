//! Content assembly, confirm tracking and credit, under any sequence of events.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harewire_fuzz::run(data, harewire_fuzz::sessions::check));
