//! How far one direction of a connection has been read.

use super::search::Search;
use crate::decode::splitter::Splitter;

/// How many gaps, and how many broken frames, are reported for one direction.
pub(super) const MAX_REPORTS: u64 = 10;

pub(super) struct Direction {
    pub(super) reader: Reader,
    /// Whether offset 0 is the first byte that was sent.
    pub(super) has_syn: bool,
    /// The offset of the next byte.
    pub(super) at: u64,
    pub(super) gaps: u64,
    pub(super) broken: u64,
}

pub(super) enum Reader {
    Searching(Search),
    Splitting(Splitter),
    /// It did not start with a frame.
    Foreign,
    Stopped,
}

impl Direction {
    pub(super) fn new() -> Self {
        let reader = Reader::Searching(Search::new(0));
        Self { reader, has_syn: false, at: 0, gaps: 0, broken: 0 }
    }

    /// Whether the next byte is the first that was sent, and is wanted.
    pub(super) fn is_at_start(&self) -> bool {
        self.has_syn && self.at == 0 && !matches!(self.reader, Reader::Stopped)
    }

    /// Describes the bytes that have been read but are in no frame yet.
    pub(super) fn leftover(&self) -> Option<String> {
        match &self.reader {
            Reader::Splitting(splitter) => splitter.unfinished().map(|fault| fault.to_string()),
            Reader::Searching(search) if search.origin() < self.at => {
                Some(format!("no whole frame is in the bytes from {} on", search.origin()))
            }
            _ => None,
        }
    }
}
