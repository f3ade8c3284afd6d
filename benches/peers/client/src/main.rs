//! Measures harewire's client beside its peers. Run it through `scripts/compare --client`.
//!
//! Each run has a fresh queue or stream and two child processes, one after the other: a publisher
//! and a consumer. One is measured, and the other is always the protocol's first contender. So
//! every consumer reads the same thing, and every publisher's output is checked by the same code.

mod broker;
mod child;
mod contender;
mod contenders;
mod job;
mod report;

use std::num::{NonZeroU32, NonZeroU64};
use std::process::ExitCode;

use lexopt::prelude::*;

use crate::child::{Flavor, Usage};
use crate::contender::Contender;
use crate::contenders::CONTENDERS;
use crate::job::{Job, Result, Row};
use crate::report::Figure;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match arguments.split_first() {
        Some((flag, rest)) if flag == child::FLAG => child::main(rest),
        _ => compare(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("compare: {error}");
            ExitCode::FAILURE
        }
    }
}

fn compare() -> Result {
    let options = Options::parse()?;
    let mut figures = Vec::new();
    for row in Row::ALL {
        if options.rows.is_empty() || options.rows.contains(&row) {
            let messages = options.messages.map_or(row.messages(), NonZeroU64::get);
            figures.extend(measure(&Job::new(row, messages)?, options.rounds)?);
        }
    }
    let print = if options.json { report::json } else { report::table };
    Ok(print(&mut std::io::stdout(), &figures)?)
}

/// Runs every contender on each kind of runtime, and keeps its run of least CPU time.
fn measure(job: &Job, rounds: NonZeroU32) -> Result<Vec<Figure>> {
    let contenders: Vec<_> =
        CONTENDERS.iter().filter(|each| each.protocols.contains(&job.row.protocol())).collect();
    let mut figures = Vec::new();
    for _ in 0..rounds.get() {
        for flavor in Flavor::ALL {
            for &contender in &contenders {
                let usage = run(job, contender, flavor, contenders[0])?;
                let figure = Figure::new(job, contender.name, flavor, usage);
                eprintln!("{} {}, {flavor}: {:.0} ns", job.row, figure.name, figure.cpu_ns);
                figures.push(figure);
            }
        }
    }
    figures.sort_by(|a, b| a.name.cmp(b.name).then(a.cpu_ns.total_cmp(&b.cpu_ns)));
    figures.dedup_by_key(|figure| figure.name);
    figures.sort_by(|a, b| a.cpu_ns.total_cmp(&b.cpu_ns));
    Ok(figures)
}

fn run(job: &Job, contender: &Contender, flavor: Flavor, partner: &Contender) -> Result<Usage> {
    let counterpart = || child::run(&job.counterpart(), partner, Flavor::CurrentThread);
    broker::create(job)?;
    if !job.row.publishes() {
        counterpart()?;
    }
    let usage = child::run(job, contender, flavor)?;
    if job.row.publishes() {
        counterpart()?;
    }
    broker::delete(job)?;
    Ok(usage)
}

struct Options {
    json: bool,
    rounds: NonZeroU32,
    messages: Option<NonZeroU64>,
    rows: Vec<Row>,
}

impl Options {
    fn parse() -> Result<Self> {
        let mut options =
            Self { json: false, rounds: NonZeroU32::MIN, messages: None, rows: Vec::new() };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("json") => options.json = true,
                Long("rounds") => options.rounds = parser.value()?.parse()?,
                Long("messages") => options.messages = Some(parser.value()?.parse()?),
                Value(row) => options.rows.push(row.parse()?),
                _ => return Err(argument.unexpected().into()),
            }
        }
        Ok(options)
    }
}
