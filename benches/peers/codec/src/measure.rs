//! Timing that holds on a busy machine.
//!
//! Every round takes one short sample of every contender, so a slow spell falls on all of them
//! alike. A sample is far shorter than a scheduler's time slice, so most run undisturbed, and as
//! disturbance only ever adds time, the figure is a low percentile of the samples.

use std::num::NonZeroUsize;
use std::time::Duration;

use harewire_benches::{Contender, Row};

use crate::peers::LIBRABBITMQ;

pub(crate) const ROUNDS: NonZeroUsize = NonZeroUsize::new(200).unwrap();
const SAMPLE: Duration = Duration::from_micros(200);
const PERCENTILE: usize = 5;

/// One contender's result, per message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Figure {
    pub(crate) row: Row,
    pub(crate) name: &'static str,
    pub(crate) ns: f64,
    /// Unknown for C code, which does not go through Rust's allocator.
    pub(crate) allocations: Option<f64>,
}

/// Times the contenders. Where several forms share a row and a name, the fastest stands for it.
pub(crate) fn measure(contenders: Vec<Contender>, rounds: NonZeroUsize) -> Vec<Figure> {
    let mut trials: Vec<_> = contenders.into_iter().map(Trial::new).collect();
    for round in 0..rounds.get() {
        // Alternating the direction keeps a contender from always following the same neighbour.
        if round % 2 == 0 {
            trials.iter_mut().for_each(Trial::sample);
        } else {
            trials.iter_mut().rev().for_each(Trial::sample);
        }
    }
    fastest_forms(trials.into_iter().map(Trial::finish))
}

fn fastest_forms(forms: impl IntoIterator<Item = Figure>) -> Vec<Figure> {
    let mut figures: Vec<Figure> = Vec::new();
    for form in forms {
        match figures.iter_mut().find(|kept| (kept.row, kept.name) == (form.row, form.name)) {
            Some(kept) if form.ns < kept.ns => *kept = form,
            Some(_) => {}
            None => figures.push(form),
        }
    }
    figures
}

struct Trial {
    contender: Contender,
    iterations: u64,
    samples: Vec<Duration>,
}

impl Trial {
    fn new(mut contender: Contender) -> Self {
        let once = (0..10).map(|_| contender.run(1)).min().unwrap_or_default();
        let iterations = (SAMPLE.as_nanos() / once.as_nanos().max(1)).max(1) as u64;
        Self { contender, iterations, samples: Vec::new() }
    }

    fn sample(&mut self) {
        // The others have had the caches and the branch predictor since the last sample.
        self.contender.run(self.iterations.div_ceil(4));
        self.samples.push(self.contender.run(self.iterations));
    }

    fn finish(mut self) -> Figure {
        let (row, name) = (self.contender.row(), self.contender.name());
        self.samples.sort_unstable();
        let time = self.samples[self.samples.len() * PERCENTILE / 100];
        let messages = self.iterations as f64 * row.workload().count as f64;
        let allocations = (name != LIBRABBITMQ).then(|| self.contender.allocations_per_message());
        Figure { row, name, ns: time.as_nanos() as f64 / messages, allocations }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_form_stands_for_its_name() {
        let figure = |row, ns| Figure { row, name: "peer", ns, allocations: Some(ns) };
        let forms = [(Row::E1, 9.0), (Row::E1, 5.0), (Row::E1, 7.0), (Row::S3, 8.0)];
        assert_eq!(
            fastest_forms(forms.map(|(row, ns)| figure(row, ns))),
            [figure(Row::E1, 5.0), figure(Row::S3, 8.0)]
        );
    }
}
