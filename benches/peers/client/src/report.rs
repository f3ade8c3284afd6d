//! The figures as a table or as JSON lines.

use std::io::{self, Write};

use crate::child::{Flavor, Usage};
use crate::contender::{FLOOR, HAREWIRE};
use crate::job::Job;
use crate::row::Row;

/// One contender's result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Figure {
    pub(crate) row: Row,
    pub(crate) name: &'static str,
    /// CPU time per message.
    cpu_ns: f64,
    /// The median and the 99th percentile.
    round_trip_ns: Option<[f64; 2]>,
    pub(crate) flavor: Flavor,
    messages: u64,
    per_second: f64,
    peak_rss_kib: u64,
}

impl Figure {
    pub(crate) fn new(job: &Job, name: &'static str, flavor: Flavor, usage: Usage) -> Self {
        Self {
            row: job.row,
            name,
            cpu_ns: usage.cpu.as_nanos() as f64 / job.messages as f64,
            round_trip_ns: usage.round_trip.map(|times| times.map(|time| time.as_nanos() as f64)),
            flavor,
            messages: job.messages,
            per_second: job.messages as f64 / usage.elapsed.as_secs_f64(),
            peak_rss_kib: usage.peak_rss_kib,
        }
    }

    pub(crate) fn renamed(&self, row: Row, name: &'static str) -> Self {
        Self { row, name, ..*self }
    }

    /// What the row is judged by: the median round trip if it has one, or else the CPU time.
    pub(crate) fn cost(&self) -> f64 {
        self.round_trip_ns.map_or(self.cpu_ns, |[median, _]| median)
    }

    fn tail(&self) -> f64 {
        self.round_trip_ns.map_or(self.cpu_ns, |[_, tail]| tail)
    }
}

pub(crate) fn json(out: &mut dyn Write, figures: &[Figure]) -> io::Result<()> {
    for Figure { row, name, cpu_ns, round_trip_ns, per_second, peak_rss_kib, .. } in figures {
        write!(out, r#"{{"workload":"{row}","contender":"{name}","ns":{cpu_ns:.1},"#)?;
        if let Some([median, tail]) = round_trip_ns {
            write!(out, r#""median_ns":{median},"p99_ns":{tail},"#)?;
        }
        writeln!(out, r#""peak_rss_kib":{peak_rss_kib},"per_second":{per_second:.0}}}"#)?;
    }
    Ok(())
}

pub(crate) fn table(out: &mut dyn Write, figures: &[Figure]) -> io::Result<()> {
    write_row(out, ["", "CPU ns/msg", "RSS MiB", "msg/s", "runtime", "ratio", "floors", ""])?;
    for figures in figures.chunk_by(|a, b| a.row == b.row) {
        let Figure { row, messages, .. } = figures[0];
        let (must, aim) = row.targets();
        writeln!(out, "{row}: {} ({messages} messages; must {must}, aim {aim})", row.work())?;

        for figure in figures {
            let (ratio, floors) = standing(figure, figures, Figure::cost);
            let (tail_ratio, _) = standing(figure, figures, Figure::tail);
            let least_ratio = ratio.zip(tail_ratio).map(|(a, b)| a.min(b));
            let verdict = match (
                must.is_met(least_ratio, floors, figure.cpu_ns),
                aim.is_met(ratio, floors, figure.cpu_ns),
            ) {
                _ if figure.name != HAREWIRE => "",
                (Some(false), _) => "MISSED",
                (Some(true), Some(true)) => "aim met",
                (Some(true), _) => "must met",
                (None, _) => "",
            };
            let round_trip = figure.round_trip_ns.map(|[median, tail]| {
                format!("median {:.1} µs, p99 {:.1} µs  ", median / 1000.0, tail / 1000.0)
            });
            write_row(
                out,
                [
                    figure.name,
                    &format!("{:.1}", figure.cpu_ns),
                    &format!("{:.1}", figure.peak_rss_kib as f64 / 1024.0),
                    &format!("{:.0}", figure.per_second),
                    &figure.flavor.to_string(),
                    &ratio.map(|ratio| format!("{ratio:.2}x")).unwrap_or_default(),
                    &floors.map(|floors| format!("{floors:.2}")).unwrap_or_default(),
                    &(round_trip.unwrap_or_default() + verdict),
                ],
            )?;
        }
    }
    writeln!(
        out,
        "\nA ratio is the best peer's CPU time (user and system) over the line's own, and"
    )?;
    writeln!(out, "floors are the line's own over the floor's. F6 compares round trips instead.")
}

/// The best peer's time over the figure's, and the figure's over the floor's.
fn standing(
    figure: &Figure,
    row: &[Figure],
    time: fn(&Figure) -> f64,
) -> (Option<f64>, Option<f64>) {
    let peers = row.iter().filter(|each| !each.name.starts_with(HAREWIRE) && each.name != FLOOR);
    let floor = row.iter().find(|each| each.name == FLOOR);
    let ratio = peers.map(time).reduce(f64::min).map(|peer| peer / time(figure));
    (ratio, floor.map(|floor| time(figure) / time(floor)))
}

fn write_row(out: &mut dyn Write, cells: [&str; 8]) -> io::Result<()> {
    let [name, cpu, rss, rate, flavor, ratio, floors, note] = cells;
    let text =
        format!("  {name:<24}{cpu:>11}{rss:>9}{rate:>10}{flavor:>16}{ratio:>8}{floors:>8}  {note}");
    writeln!(out, "{}", text.trim_end())
}
