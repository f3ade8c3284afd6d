//! What is wrong with some text, and where.

use memchr::memchr_iter;

pub(super) const TOO_MANY: &str = "the row has more fields than its type";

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

    /// The line of `text` that it is on, from 1.
    pub(crate) fn line(&self, text: &[u8]) -> u64 {
        count_lines(&text[..self.offset.min(text.len())]) + 1
    }
}

pub(crate) fn count_lines(text: &[u8]) -> u64 {
    memchr_iter(b'\n', text).count() as u64
}
