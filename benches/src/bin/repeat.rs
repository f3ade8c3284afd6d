//! Runs one contender a fixed number of times, for a profiler or an instruction count.
//!
//! ```text
//! valgrind --tool=callgrind --toggle-collect='repeat::measured' \
//!     target/release/repeat amqp/decode/small-delivery harewire 100
//! ```

use std::error::Error;
use std::process::ExitCode;

use harewire_benches::{Contender, Row, contenders};

const USAGE: &str = "usage: repeat ROW CONTENDER ITERATIONS, or repeat --list";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match arguments.as_slice() {
        [flag] if flag == "--list" => {
            contenders().iter().for_each(|each| println!("{} {}", each.row().name(), each.name()));
            Ok(())
        }
        [row, name, iterations] => repeat(row, name, iterations),
        _ => Err(USAGE.into()),
    };
    result.map_or_else(
        |error| {
            eprintln!("repeat: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Prints the number of messages that `measured` went through.
fn repeat(row: &str, name: &str, iterations: &str) -> Result<(), Box<dyn Error>> {
    let row: Row = row.parse()?;
    let iterations: u32 = iterations.parse().map_err(|error| format!("ITERATIONS: {error}"))?;
    let mut contender = contenders()
        .into_iter()
        .find(|each| each.row() == row && each.name() == name)
        .ok_or_else(|| format!("{row} has no contender named {name}; see --list"))?;
    // This also builds the data and grows the buffers, outside what is measured.
    contender.check()?;
    measured(&mut contender, iterations.into());
    println!("{}", u64::from(iterations) * row.workload().count as u64);
    Ok(())
}

#[inline(never)]
fn measured(contender: &mut Contender, iterations: u64) {
    contender.run(iterations);
    // Keeps the call above from becoming a jump, which would take this frame out of profiles.
    std::hint::black_box(contender);
}
