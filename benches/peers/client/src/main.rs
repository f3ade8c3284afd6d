//! Measures harewire's client beside its peers. Run it through `scripts/compare --client`.
//!
//! An F row runs one child process against a peer that costs nothing.
//!
//! Each run of a C row has a fresh queue or stream and two child processes, one after the other: a publisher
//! and a consumer. One is measured, and the other is always the protocol's first contender. So
//! every consumer reads the same thing, and every publisher's output is checked by the same code.

mod broker;
mod child;
mod contender;
mod contenders;
mod free;
mod job;
mod prepared;
mod report;
mod round_trips;
mod row;
mod tls;
mod varied;
mod wire;

use std::num::{NonZeroU32, NonZeroU64};
use std::process::ExitCode;

use lexopt::prelude::*;

use crate::child::{Flavor, Usage};
use crate::contender::{Contender, FLOOR, HAREWIRE, LINK, QUEUES};
use crate::contenders::CONTENDERS;
use crate::job::{Job, Result};
use crate::report::Figure;
use crate::row::Row;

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
    for base in Row::ALL {
        // An L or Q row shares the runs of the peers with the row whose work it does.
        let rows = Row::ALL.into_iter().filter(|&row| row.base() == base && options.has_row(row));
        let rows = Vec::from_iter(rows);
        let shows = |name| rows.iter().any(|&row| name_in(row, name).is_some());
        let measured = measure(base, &options, shows)?;
        for row in rows {
            let rename = |figure: &Figure| Some(figure.renamed(row, name_in(row, figure.name)?));
            figures.extend(measured.iter().filter_map(rename));
        }
    }
    figures.sort_by_key(|figure| figure.row as u8);
    let print = if options.json { report::json } else { report::table };
    Ok(print(&mut std::io::stdout(), &figures)?)
}

/// The name under which a row shows a contender, if it does.
fn name_in(row: Row, name: &'static str) -> Option<&'static str> {
    if matches!(row, Row::Q1 | Row::Q2) {
        return [(QUEUES, HAREWIRE), (HAREWIRE, FLOOR)]
            .into_iter()
            .find_map(|(own, shown)| (own == name).then_some(shown));
    }
    match (row != row.base(), name) {
        (_, QUEUES) => None,
        (true, LINK) => Some(HAREWIRE),
        (true, "harewire-link-tokio") => Some("harewire-tokio"),
        (true, _) => Some(name).filter(|name| !name.starts_with(HAREWIRE)),
        (false, _) => Some(name).filter(|name| !name.starts_with(LINK)),
    }
}

/// Runs every contender on each kind of runtime, then again on the one that suits it, and keeps
/// its best run.
fn measure(
    row: Row,
    options: &Options,
    shows: impl Fn(&'static str) -> bool,
) -> Result<Vec<Figure>> {
    let messages = options.messages.map_or(row.messages(), NonZeroU64::get);
    let able: Vec<_> = CONTENDERS.iter().filter(|each| (each.takes)(row)).collect();
    let is_chosen = |name| options.only.is_empty() || options.only.iter().any(|only| only == name);
    let mut best: Vec<Figure> = Vec::new();
    for _ in 0..options.rounds.get() {
        for &contender in able.iter().filter(|each| is_chosen(each.name) && shows(each.name)) {
            let name = contender.name;
            let flavors = match best.iter().find(|figure| figure.name == name) {
                _ if name == FLOOR => vec![Flavor::Blocking, Flavor::Polling],
                _ if name == LINK => vec![Flavor::Polling],
                Some(figure) => vec![figure.flavor],
                None => vec![Flavor::CurrentThread, Flavor::MultiThread],
            };
            for flavor in flavors {
                let measured = |job: &Job| {
                    let usage = match row.needs_broker() {
                        true => run_on_broker(job, contender, flavor, able[0])?,
                        false => child::run(job, contender, flavor)?,
                    };
                    Ok(Figure::new(job, name, flavor, usage))
                };
                let figure = match row.needs_broker() {
                    true => measured(&Job::new(row, messages, broker::port(row.protocol())?))?,
                    false => free::serve(row, messages, measured)?,
                };
                eprintln!("{row} {name}, {flavor}: {:.0} ns", figure.cost());
                best.push(figure);
            }
            best.sort_by(|a, b| a.name.cmp(b.name).then(a.cost().total_cmp(&b.cost())));
            best.dedup_by_key(|figure| figure.name);
        }
    }
    best.sort_by(|a, b| a.cost().total_cmp(&b.cost()));
    Ok(best)
}

fn run_on_broker(
    job: &Job,
    contender: &Contender,
    flavor: Flavor,
    partner: &Contender,
) -> Result<Usage> {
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
    only: Vec<String>,
}

impl Options {
    fn has_row(&self, row: Row) -> bool {
        self.rows.is_empty() || self.rows.contains(&row)
    }

    fn parse() -> Result<Self> {
        let mut options = Self {
            json: false,
            rounds: NonZeroU32::MIN,
            messages: None,
            rows: Vec::new(),
            only: Vec::new(),
        };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("json") => options.json = true,
                Long("rounds") => options.rounds = parser.value()?.parse()?,
                Long("messages") => options.messages = Some(parser.value()?.parse()?),
                Long("only") => options.only = parser.value()?.parse_with(known_names)?,
                Value(row) => options.rows.extend(row.parse_with(Row::named)?),
                _ => return Err(argument.unexpected().into()),
            }
        }
        Ok(options)
    }
}

fn known_names(list: &str) -> std::result::Result<Vec<String>, String> {
    let known: Vec<_> = CONTENDERS.iter().map(|each| each.name).collect();
    if !list.split(',').all(|name| known.contains(&name)) {
        return Err(format!("no such contender; they are {}", known.join(", ")));
    }
    Ok(list.split(',').map(Into::into).collect())
}
