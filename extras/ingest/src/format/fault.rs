//! What is wrong with some text, and where.

use memchr::memchr_iter;

/// The byte-order mark, which is passed over at the start of any row.
pub(super) const BOM: &str = "\u{feff}";

/// The length of the row that some text starts with, or `None` if it may go on.
pub(super) type RowLen = Result<Option<usize>, Fault>;

/// What is wrong with some text.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(super) offset: usize,
    pub(crate) reason: String,
}

impl Fault {
    pub(super) fn new(offset: usize, reason: impl ToString) -> Self {
        Self { offset, reason: reason.to_string() }
    }

    /// The same fault, in a text that has `len` more bytes at its start.
    pub(super) fn after(self, len: usize) -> Self {
        Self { offset: self.offset + len, ..self }
    }

    /// The line of `text` that it is on, from 1.
    pub(crate) fn line_number_in(&self, text: &[u8]) -> u64 {
        count_lines(&text[..self.offset.min(text.len())]) + 1
    }
}

pub(crate) fn count_lines(text: &[u8]) -> u64 {
    // Spreadsheets on a Mac can end lines with CR alone.
    let count = |end| memchr_iter(end, text).count() as u64;
    match count(b'\n') {
        0 => count(b'\r'),
        lines => lines,
    }
}
