//! A batch of rows as bytes.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::Origins;

/// In `Rows::lens`, says that more of the same length follows.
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
#[derive(Clone, Default)]
pub struct Rows {
    bytes: Vec<u8>,
    /// Each row's length as a sum: any number of `MORE`, and then a smaller byte. A whole word for
    /// each would make a message of short rows take several times its size.
    lens: Vec<u8>,
    len: usize,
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
        let (mut bytes, mut lens) = (&self.bytes[..], self.lens.iter());
        (0..self.len).map(move |_| {
            let mut len = 0;
            for &part in lens.by_ref() {
                len += usize::from(part);
                if part != MORE {
                    break;
                }
            }
            let (row, rest) = bytes.split_at(len);
            bytes = rest;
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
        self.bytes.extend_from_slice(row);
        let whole = usize::from(MORE);
        if row.len() >= whole {
            self.lens.extend(std::iter::repeat_n(MORE, row.len() / whole));
        }
        self.lens.push((row.len() % whole) as u8);
        self.len += 1;
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        if len < self.len {
            let kept = self.iter().take(len).map(<[u8]>::len);
            let lens = kept.clone().map(|len| len / usize::from(MORE) + 1).sum();
            let bytes = kept.sum();
            self.bytes.truncate(bytes);
            self.lens.truncate(lens);
            self.len = len;
        }
    }

    /// An empty batch with room for as much as this one holds.
    pub(crate) fn successor(&self) -> Self {
        let (bytes, lens) = (self.bytes.len(), self.lens.len());
        Self { bytes: Vec::with_capacity(bytes), lens: Vec::with_capacity(lens), ..Self::default() }
    }
}

/// Makes a batch to test a sink with, as if from one message with no id.
impl<R: AsRef<[u8]>> FromIterator<R> for Rows {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut batch = Self::default();
        rows.into_iter().for_each(|row| batch.push(row.as_ref()));
        batch.origins.push(batch.len, None, b"", false);
        batch
    }
}

impl PartialEq for Rows {
    fn eq(&self, other: &Self) -> bool {
        (&self.lens, &self.bytes) == (&other.lens, &other.bytes)
    }
}

impl Eq for Rows {}

impl Hash for Rows {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.lens, &self.bytes).hash(state);
    }
}

/// Leaves the rows' content out.
impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("len", &self.len()).field("bytes", &self.bytes.len()).finish()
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
