//! A batch of rows as bytes.

use std::hash::{Hash, Hasher};

use crate::Origins;

/// In a length, says that more of the same length follows.
const MORE: u8 = u8::MAX;

/// A batch of rows as bytes, each as it stood in its message and without its delimiter.
///
/// The rows share one buffer of their own, so keeping a batch keeps nothing else alive. Two batches
/// are equal if their rows are, wherever those came from.
///
/// ```
/// let rows = harewire_ingest::Rows::from_iter(["/,1", "/about,2"]);
/// let body = rows.iter().collect::<Vec<_>>().join(&b'\n');
/// assert_eq!(body, b"/,1\n/about,2");
/// ```
#[derive(Clone, Default, derive_more::Debug, derive_more::PartialEq)]
#[debug("Rows {{ len: {len}, .. }}")]
pub struct Rows {
    /// Each row behind its length, which is a sum: any number of `MORE`, and then a smaller byte. A
    /// whole word for each would make a message of short rows take several times its size.
    bytes: Vec<u8>,
    len: usize,
    #[partial_eq(skip)]
    pub(crate) origins: Origins,
}

impl Rows {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows. A sink is never given an empty batch.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The rows, in the order that they arrived.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone + Send + Sync {
        let mut rest = &self.bytes[..];
        (0..self.len).map(move |_| {
            let wholes = rest.iter().take_while(|&&part| part == MORE).count();
            let len = wholes * usize::from(MORE) + usize::from(rest[wholes]);
            let row;
            (row, rest) = rest[wholes + 1..].split_at(len);
            row
        })
    }

    /// Where the rows came from.
    ///
    /// ```
    /// # let rows = harewire_ingest::Rows::from_iter(["a", "b"]);
    /// for (row, origin) in rows.iter().zip(rows.origins().iter()) {
    ///     println!("{row:?} is row {} of {:?}", origin.row_number, origin.message_id);
    /// }
    /// ```
    pub fn origins(&self) -> &Origins {
        &self.origins
    }

    #[inline]
    pub(crate) fn push(&mut self, row: &[u8]) {
        let whole = usize::from(MORE);
        if row.len() >= whole {
            self.bytes.extend(std::iter::repeat_n(MORE, row.len() / whole));
        }
        self.bytes.push((row.len() % whole) as u8);
        self.bytes.extend_from_slice(row);
        self.len += 1;
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        if len < self.len {
            let size = |row: &[u8]| row.len() / usize::from(MORE) + 1 + row.len();
            self.bytes.truncate(self.iter().take(len).map(size).sum());
            self.len = len;
        }
    }

    /// An empty batch with room for as much as this one holds.
    pub(crate) fn successor(&self) -> Self {
        Self { bytes: Vec::with_capacity(self.bytes.len()), ..Self::default() }
    }
}

/// Makes a batch to test a sink with, as if from one message with no id.
impl<R: AsRef<[u8]>> FromIterator<R> for Rows {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut batch = Self::default();
        rows.into_iter().for_each(|row| batch.push(row.as_ref()));
        batch.origins.push(batch.len, b"", b"", false);
        batch
    }
}

impl Eq for Rows {}

impl Hash for Rows {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_any_length_are_kept_apart() {
        let all = [0, 255, 1, 254, 510, 0, 256, 70_000].map(|len| vec![len as u8; len]);
        let mut rows = Rows::from_iter(&all);
        for len in (0..=all.len()).rev() {
            rows.truncate(len);
            assert!(rows.iter().eq(&all[..len]));
            assert_eq!(rows.iter().last(), all[..len].last().map(Vec::as_slice));
        }
    }
}
