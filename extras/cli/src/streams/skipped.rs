//! Telling the user which lines a producer's name keeps from being stored again.

use std::collections::HashMap;

use harewire_streams::{DeduplicatingProducer, Error};

use crate::report::say;

/// The lines are sent all the same, because a sequence counts writes that a failover can lose.
pub(super) struct Skipped<'a> {
    name: &'a str,
    /// The last line that each stream has under the name.
    sequences: HashMap<String, u64>,
    last: u64,
    count: u64,
}

impl<'a> Skipped<'a> {
    /// Asks the broker, and says so if it does not know the name.
    pub(super) async fn ask(
        name: &'a str,
        producers: &[DeduplicatingProducer],
    ) -> Result<Self, Error> {
        let mut sequences = HashMap::new();
        for producer in producers {
            sequences.insert(producer.stream().to_owned(), producer.broker_sequence().await?);
        }
        let unknown = sequences.values().filter(|&&sequence| sequence == 0).count();
        if unknown > 0 {
            let place = match sequences.len() {
                1 => String::new(),
                all => format!(" in {unknown} of {all} partitions"),
            };
            say(format_args!(
                "note: the broker knows no producer {name:?}{place}, so it skips no line there: \
                 the name is new, or was forgotten, as a stream keeps only its 255 most recent"
            ));
        }
        let last = sequences.values().copied().max().unwrap_or(0);
        Ok(Self { name, sequences, last, count: 0 })
    }

    /// Whether any stream may have this line. If not, the count is complete and is reported.
    pub(super) fn reaches(&mut self, number: u64) -> bool {
        if number > self.last {
            self.report();
        }
        number <= self.last
    }

    pub(super) fn handle_line(&mut self, number: u64, targets: &[&DeduplicatingProducer]) {
        let has_it = |target: &&DeduplicatingProducer| number <= self.sequences[target.stream()];
        self.count += u64::from(targets.iter().all(has_it));
    }

    pub(super) fn report(&mut self) {
        let (Self { name, last, .. }, count) = (&*self, self.count);
        if count > 0 {
            let lines = if count == 1 { "line" } else { "lines" };
            say(format_args!(
                "note: skipped {count} {lines} as already stored: {name:?} has sent up to line {last}"
            ));
        }
        self.count = 0;
    }
}
