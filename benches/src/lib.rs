//! The codec's workloads, and what is timed on them.
//!
//! A [`Row`] is one piece of work, with fixed bytes and a known answer. A [`Contender`] is one way
//! of doing it. [`contenders`] lists harewire's own and the floors, and three programs run that
//! list: `cargo bench`, the comparison with other libraries in `peers/`, and `repeat`, which is for
//! profilers and instruction counts.
//!
//! The inputs and answers come from a small writer in this crate that shares no code with the
//! codec.

mod allocations;
mod checksum;
mod compression;
mod contender;
mod corpus;
mod floors;
mod framed;
mod ours;
mod row;
pub mod values;
mod wire;
mod workload;

pub use checksum::Checksum;
pub use compression::Compression;
pub use contender::{Buffer, Contender, FLOOR, HAREWIRE, Mismatch};
pub use corpus::{Protocol, Recording, Side};
pub use row::{Row, Target};
pub use workload::Workload;

/// harewire's contenders and the floors, in the order of the rows.
pub fn contenders() -> Vec<Contender> {
    let mut all = ours::contenders();
    all.extend(Row::ALL.iter().map(|&row| floors::floor(row)));
    all.extend([Row::W6, Row::E1, Row::E2Pre].map(floors::pieces));
    all.push(floors::relayed_pieces());
    all.sort_by_key(Contender::row);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_contender_gives_the_right_answer() {
        for mut contender in contenders() {
            contender.check().unwrap();
        }
    }

    #[test]
    fn nothing_allocates_for_each_message_but_compression_and_interleaving() {
        for mut contender in contenders() {
            let (row, allocations) = (contender.row(), contender.allocations_per_message());
            // A tracker grows again for each burst, since it releases its memory in between.
            if contender.name() == "harewire-tracker" {
                assert!(allocations < 0.01, "{allocations}");
            } else if row.compression().is_none() && row != Row::W1Mixed {
                assert_eq!(allocations, 0.0, "{contender:?}");
            }
        }
    }
}
