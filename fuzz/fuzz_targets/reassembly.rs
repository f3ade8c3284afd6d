//! The command's TCP reassembly.
#![cfg_attr(fuzzing, no_main)]

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|data: &[u8]| harewire_fuzz::run(
    data,
    harewire::fuzzing::reassembly::check
));

#[cfg(not(fuzzing))]
fn main() -> Result<(), &'static str> {
    Err("this target needs --cfg fuzzing; build it with cargo fuzz")
}
