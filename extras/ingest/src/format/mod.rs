//! Splitting text into rows. Message bodies and the input of inserts are both read here.

mod collect;
mod convert;
mod encoding;
mod escapes;
mod fault;
mod fields;
mod header;
mod json;
mod raw;
mod splitter;
#[cfg(test)]
mod tests;
mod tsv;
mod width;

pub(crate) use self::collect::Collect;
pub(crate) use self::encoding::{UTF16, has_utf16_mark};
pub(crate) use self::escapes::{Escapes, NULL};
pub(crate) use self::fault::{Fault, count_lines};
pub(crate) use self::splitter::Splitter;
