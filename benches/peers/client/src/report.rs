//! The figures as a table or as JSON lines.

use std::io::{self, Write};

use crate::child::{Flavor, Usage};
use crate::job::{Job, Row};

const HAREWIRE: &str = "harewire";

/// One contender's result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Figure {
    pub(crate) row: Row,
    pub(crate) name: &'static str,
    /// CPU time per message.
    pub(crate) cpu_ns: f64,
    flavor: Flavor,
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
            flavor,
            messages: job.messages,
            per_second: job.messages as f64 / usage.elapsed.as_secs_f64(),
            peak_rss_kib: usage.peak_rss_kib,
        }
    }
}

pub(crate) fn json(out: &mut dyn Write, figures: &[Figure]) -> io::Result<()> {
    for Figure { row, name, cpu_ns, per_second, peak_rss_kib, .. } in figures {
        write!(out, r#"{{"workload":"{row}","contender":"{name}","ns":{cpu_ns:.1},"#)?;
        writeln!(out, r#""peak_rss_kib":{peak_rss_kib},"per_second":{per_second:.0}}}"#)?;
    }
    Ok(())
}

pub(crate) fn table(out: &mut dyn Write, figures: &[Figure]) -> io::Result<()> {
    line(out, ["", "CPU µs/msg", "RSS MiB", "msg/s", "runtime", "ratio", ""])?;
    for figures in figures.chunk_by(|a, b| a.row == b.row) {
        let Figure { row, messages, .. } = figures[0];
        let (must, aim) = row.target();
        let peers = figures.iter().filter(|figure| !figure.name.starts_with(HAREWIRE));
        let best_peer = peers.map(|peer| peer.cpu_ns).fold(f64::INFINITY, f64::min);
        writeln!(out, "{row}: {} ({messages} messages; must {must}x, aim {aim}x)", row.work())?;

        for figure in figures {
            let ratio = best_peer / figure.cpu_ns;
            let verdict = match figure.name {
                HAREWIRE if ratio < must => "MISSED",
                HAREWIRE if ratio < aim => "must met",
                HAREWIRE => "aim met",
                _ => "",
            };
            line(
                out,
                [
                    figure.name,
                    &format!("{:.3}", figure.cpu_ns / 1000.0),
                    &format!("{:.1}", figure.peak_rss_kib as f64 / 1024.0),
                    &format!("{:.0}", figure.per_second),
                    &figure.flavor.to_string(),
                    &format!("{ratio:.2}x"),
                    verdict,
                ],
            )?;
        }
    }
    writeln!(out, "\nA ratio is the best peer's CPU time (user and system) over the line's own.")
}

fn line(out: &mut dyn Write, cells: [&str; 7]) -> io::Result<()> {
    let [name, cpu, rss, rate, flavor, ratio, verdict] = cells;
    let text = format!("  {name:<24}{cpu:>11}{rss:>9}{rate:>10}{flavor:>16}{ratio:>8}  {verdict}");
    writeln!(out, "{}", text.trim_end())
}
