//! The figures of `docs/robustness.md`: how cost grows with size, and what damaged frames do.
//!
//! ```text
//! cargo run --release -p harewire-benches --bin robustness [scaling | damage]
//! ```

mod damage;
mod memory;
mod scaling;

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (scaling, damage) = match arguments.as_slice() {
        [] => (true, true),
        [part] if part == "scaling" => (true, false),
        [part] if part == "damage" => (false, true),
        _ => {
            eprintln!("usage: robustness [scaling | damage]");
            return ExitCode::from(2);
        }
    };
    if scaling {
        scaling::report();
    }
    if damage && !damage::report() {
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
