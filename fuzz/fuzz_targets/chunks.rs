//! Chunks, with batches in every compression.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| harewire_fuzz::run(data, harewire_fuzz::chunks::check));
