//! `harewire` is a command, and this library is empty. To build on it, use `harewire-codec` or
//! `harewire-client`.
//!
//! Only under `--cfg fuzzing`, which `cargo fuzz` sets, does it let the fuzz targets reach the
//! command's parsers.

#[cfg(any(fuzzing, test))]
pub mod fuzzing;

/// The parts of the command's `decode` that are fuzzed.
#[cfg(any(fuzzing, test))]
#[allow(dead_code, unused_imports, reason = "the command uses more of them than the checks do")]
mod decode {
    pub(crate) mod capture {
        pub(crate) mod reassembly;
    }
    pub(crate) mod hex;
}
