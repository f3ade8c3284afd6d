//! The figures as a table or as JSON lines.

use std::io::{self, Write};

use harewire_benches::{FLOOR, HAREWIRE};

use crate::measure::Figure;
use crate::peers::LIBRABBITMQ;

pub(crate) fn json(out: &mut dyn Write, figures: &[Figure]) -> io::Result<()> {
    for Figure { row, name, ns, allocations } in figures {
        let (ns, work) = (significant(*ns), row.work());
        let allocations = allocations.map_or("null".into(), significant);
        writeln!(
            out,
            r#"{{"workload":"{row}","contender":"{name}","ns":{ns},"allocs":{allocations},"work":"{work}"}}"#
        )?;
    }
    Ok(())
}

pub(crate) fn table(out: &mut dyn Write, figures: &[Figure]) -> io::Result<()> {
    write_row(out, ["", "ns/msg", "allocs", "ratio", "must", "aim", ""])?;
    for figures in figures.chunk_by(|a, b| a.row == b.row) {
        let row = figures[0].row;
        let best_peer = figures.iter().filter(is_rust_peer).map(|peer| peer.ns).reduce(f64::min);
        writeln!(out, "{} ({}, {row})", row.work(), row.name())?;

        let mut figures = figures.to_vec();
        figures.sort_by(|a, b| a.ns.total_cmp(&b.ns));
        for Figure { name, ns, allocations, .. } in figures {
            let ratio = best_peer.map(|peer| peer / ns);
            let target = row.target().filter(|_| name == HAREWIRE);
            let verdict = match target.zip(ratio) {
                Some((target, ratio)) if ratio < target.must => "MISSED",
                Some((target, ratio)) if target.aim.is_some_and(|aim| ratio >= aim) => "aim met",
                Some(_) => "must met",
                None => "",
            };
            let must = target.map(|target| times(target.must));
            let aim = target.map(|target| target.aim.map_or(FLOOR.into(), times));
            write_row(
                out,
                [
                    name,
                    &format!("{ns:.1}"),
                    &allocations.map_or("-".into(), significant),
                    &ratio.map(times).unwrap_or_default(),
                    &must.unwrap_or_default(),
                    &aim.unwrap_or_default(),
                    verdict,
                ],
            )?;
        }
    }
    writeln!(out, "\nA ratio is the fastest Rust peer's time over the line's own.")
}

fn write_row(out: &mut dyn Write, cells: [&str; 7]) -> io::Result<()> {
    let [name, ns, allocations, ratio, must, aim, verdict] = cells;
    let text =
        format!("  {name:<26}{ns:>10}{allocations:>8}{ratio:>9}{must:>7}{aim:>7}  {verdict}");
    writeln!(out, "{}", text.trim_end())
}

fn is_rust_peer(figure: &&Figure) -> bool {
    !figure.name.starts_with(HAREWIRE)
        && !figure.name.starts_with(FLOOR)
        && figure.name != LIBRABBITMQ
}

fn times(ratio: f64) -> String {
    format!("{}x", significant(ratio))
}

/// Three significant digits and no trailing zeros, so that a rare allocation never shows as none.
fn significant(value: f64) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let scale = 10_f64.powi((2 - value.log10().floor() as i32).max(0));
    ((value * scale).round() / scale).to_string()
}

#[cfg(test)]
mod tests {
    use harewire_benches::Row;

    use super::*;

    fn printed(print: fn(&mut dyn Write, &[Figure]) -> io::Result<()>, ours: f64) -> String {
        let figures = [
            (HAREWIRE, ours, Some(0.0)),
            ("harewire-other", 50.0, Some(0.00025)),
            (FLOOR, 7.5, Some(0.0)),
            (LIBRABBITMQ, 100.0, None),
            ("slow", 1234.56, Some(9.0)),
            ("fast", 300.0, Some(3.0)),
        ]
        .map(|(name, ns, allocations)| Figure { row: Row::A1, name, ns, allocations });
        let mut out = Vec::new();
        print(&mut out, &figures).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn json_has_a_line_per_figure() {
        let text = printed(json, 24.12);
        let lines: Vec<_> = text.lines().collect();
        assert_eq!(
            lines[0],
            r#"{"workload":"A1","contender":"harewire","ns":24.1,"allocs":0,"work":"Decode a small delivery"}"#
        );
        assert!(lines[1].contains(r#""ns":50,"allocs":0.00025,"#));
        assert!(lines[3].contains(r#""ns":100,"allocs":null,"#));
        assert!(lines[4].contains(r#""ns":1235,"allocs":9,"#));
    }

    #[test]
    fn ratios_are_over_the_fastest_rust_peer() {
        for (ours, expected) in [
            (20.0, "harewire 20.0 0 15x 18x 40x MISSED"),
            (15.0, "harewire 15.0 0 20x 18x 40x must met"),
            (7.5, "harewire 7.5 0 40x 18x 40x aim met"),
        ] {
            let words = printed(table, ours).split_whitespace().collect::<Vec<_>>().join(" ");
            assert!(words.contains(expected), "{words}");
        }
    }
}
