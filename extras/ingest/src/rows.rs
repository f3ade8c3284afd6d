//! A batch of rows as bytes.

use std::fmt;

/// A batch of rows as bytes, each as it stood in its message and without its delimiter.
///
/// The rows share one buffer of their own, so keeping a batch keeps nothing else alive.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Rows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no rows. A sink is never given an empty batch.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The rows, in the order that they arrived.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone + Send + Sync {
        self.ends.iter().enumerate().map(|(index, &end)| &self.bytes[self.start_of(index)..end])
    }

    pub(crate) fn last(&self) -> Option<&[u8]> {
        self.len().checked_sub(1).map(|index| &self.bytes[self.start_of(index)..])
    }

    #[inline]
    pub(crate) fn push(&mut self, row: &[u8]) {
        self.bytes.extend_from_slice(row);
        self.ends.push(self.bytes.len());
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.bytes.truncate(self.start_of(self.len()));
    }

    /// An empty batch with room for as much as this one holds.
    pub(crate) fn successor(&self) -> Self {
        Self { bytes: Vec::with_capacity(self.bytes.len()), ends: Vec::with_capacity(self.len()) }
    }

    #[inline]
    fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }
}

/// Makes a batch to test a sink with.
impl<R: AsRef<[u8]>> FromIterator<R> for Rows {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut batch = Self::default();
        rows.into_iter().for_each(|row| batch.push(row.as_ref()));
        batch
    }
}

/// Leaves the rows' content out.
impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("len", &self.len()).field("bytes", &self.bytes.len()).finish()
    }
}
