//! The tokio codecs, under any split of the bytes into reads.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harewire_fuzz::run(data, harewire_fuzz::splits::check));
