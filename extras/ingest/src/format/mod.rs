//! Splitting text into rows. Message bodies and the input of inserts are both read here.

mod collect;
mod convert;
mod csv;
mod dialect;
mod doubts;
mod escapes;
mod fault;
mod fields;
#[cfg(test)]
mod file_tests;
mod header;
mod json;
mod raw;
mod sheet;
mod splitter;
#[cfg(test)]
mod tests;

pub(crate) use self::collect::Collect;
pub use self::csv::Csv;
pub(crate) use self::csv::quote;
pub(crate) use self::dialect::Dialect;
pub(crate) use self::escapes::NULL;
pub(crate) use self::fault::{Fault, count_lines};
pub(crate) use self::splitter::Splitter;
