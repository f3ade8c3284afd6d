//! Checking that some text is UTF-8, and passing it to the reader of its format.

use super::collect::Collect;
use super::dialect::Dialect;
use super::fault::Fault;
use super::fields::Fields;
use super::{json, raw};
use crate::{Format, Notice, Settings};

/// Reads one format.
#[derive(Debug)]
pub(crate) enum Splitter {
    Json { delimiter: u8, is_in_array: bool },
    Fields(Box<Fields>),
    Raw { delimiter: Option<u8> },
}

impl Splitter {
    /// For the parts of one file if `is_file`, and otherwise for messages.
    pub(crate) fn new(settings: &Settings, is_file: bool) -> Self {
        match (Dialect::of(settings), settings.format, settings.row_delimiter) {
            (Some(dialect), ..) => Self::Fields(Fields::new(dialect, settings, is_file).into()),
            (_, Format::JsonEachRow, Some(delimiter)) => {
                Self::Json { delimiter, is_in_array: false }
            }
            (.., delimiter) => Self::Raw { delimiter },
        }
    }

    /// Adds every row of `body` to `rows`, or none.
    #[inline]
    pub(crate) fn split(&mut self, body: &[u8], rows: &mut impl Collect) -> Result<(), Fault> {
        if let Self::Json { is_in_array, .. } = self {
            *is_in_array = false;
        }
        let before = rows.len();
        self.split_part(body, true, rows).map(drop).inspect_err(|_| rows.truncate(before))
    }

    /// Returns a count of what has been left out of a file, if anything has.
    pub(crate) fn left_out(&self) -> Option<Notice> {
        if let Self::Fields(fields) = self { fields.sheet.as_ref()?.left_out() } else { None }
    }

    /// Adds the rows that are complete, up to any fault, and returns how many bytes it has consumed.
    /// The next part must start with the others.
    #[inline]
    pub(crate) fn split_part(
        &mut self,
        part: &[u8],
        is_last: bool,
        rows: &mut impl Collect,
    ) -> Result<usize, Fault> {
        match self {
            Self::Json { delimiter, is_in_array } => as_text(part, is_last, |text, is_last| {
                json::split(text, *delimiter, is_in_array, is_last, rows)
            }),
            Self::Fields(it) => as_text(part, is_last, |text, last| it.split(text, last, rows)),
            Self::Raw { delimiter } => raw::split(part, *delimiter, is_last, rows),
        }
    }
}

/// Calls `split` with as much of `part` as is UTF-8. The rest may only be the start of a character.
#[inline]
fn as_text(
    part: &[u8],
    is_last: bool,
    split: impl FnOnce(&str, bool) -> Result<usize, Fault>,
) -> Result<usize, Fault> {
    let error = match str::from_utf8(part) {
        Ok(text) => return split(text, is_last),
        Err(error) => error,
    };
    let (valid, rest) = part.split_at(error.valid_up_to());
    let done = split(str::from_utf8(valid).unwrap_or_default(), false)?;
    let reason = format!("the byte {:#04x} is not UTF-8; save the text as UTF-8", rest[0]);
    let is_cut = !is_last && error.error_len().is_none();
    if is_cut { Ok(done) } else { Err(Fault::new(valid.len(), reason)) }
}
