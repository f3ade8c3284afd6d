//! Times harewire's codec beside its peers. Run it through `scripts/compare`.

mod measure;
mod peers;
mod report;

use std::error::Error;
use std::io::{self, ErrorKind};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use harewire_benches::{Contender, Row};
use lexopt::prelude::*;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("compare: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let options = Options::parse()?;
    let mut contenders = harewire_benches::contenders();
    contenders.extend(peers::contenders());
    contenders.retain(|each| options.rows.is_empty() || options.rows.contains(&each.row()));
    contenders.sort_by_key(Contender::row);

    let wrong: Vec<_> = contenders.iter_mut().filter_map(|each| each.check().err()).collect();
    if !wrong.is_empty() {
        wrong.iter().for_each(|mismatch| eprintln!("{mismatch}"));
        return Err("the contenders disagree, so nothing was timed".into());
    }

    let figures = measure::measure(contenders, options.rounds);
    let print = if options.json { report::json } else { report::table };
    match print(&mut io::stdout(), &figures) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

struct Options {
    json: bool,
    rounds: NonZeroUsize,
    rows: Vec<Row>,
}

impl Options {
    fn parse() -> Result<Self, lexopt::Error> {
        let mut options = Self { json: false, rounds: measure::ROUNDS, rows: Vec::new() };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("json") => options.json = true,
                Long("rounds") => options.rounds = parser.value()?.parse()?,
                Value(row) => options.rows.push(row.parse()?),
                _ => return Err(argument.unexpected()),
            }
        }
        Ok(options)
    }
}
