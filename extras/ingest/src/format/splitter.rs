//! Checking that some text is UTF-8, and passing it to the reader of its format.

use super::collect::Collect;
use super::dialect::Dialect;
use super::fault::Fault;
use super::fields::Fields;
use super::{json, raw};
use crate::{Format, Notice, Settings};

/// Reads one format.
#[derive(Debug)]
pub(crate) struct Splitter {
    delimiter: Option<u8>,
    syntax: Syntax,
}

#[derive(Debug)]
enum Syntax {
    Json { is_in_array: bool },
    Fields(Box<Fields>),
    Raw,
}

impl Splitter {
    pub(crate) fn for_messages(settings: &Settings) -> Self {
        Self::new(settings, false)
    }

    /// For the parts of one file.
    pub(crate) fn for_file(settings: &Settings) -> Self {
        Self::new(settings, true)
    }

    fn new(settings: &Settings, is_file: bool) -> Self {
        let syntax = match (Dialect::of(settings), settings.format) {
            (Some(dialect), _) => Syntax::Fields(Fields::new(dialect, settings, is_file).into()),
            (None, Format::Raw) => Syntax::Raw,
            (None, _) => Syntax::Json { is_in_array: false },
        };
        Self { delimiter: settings.row_delimiter, syntax }
    }

    /// Adds every row of `body` to `rows`, or none.
    #[inline]
    pub(crate) fn split(&mut self, body: &[u8], rows: &mut impl Collect) -> Result<(), Fault> {
        if let Syntax::Json { is_in_array } = &mut self.syntax {
            *is_in_array = false;
        }
        let before = rows.len();
        self.split_part(body, true, rows).map(drop).inspect_err(|_| rows.truncate(before))
    }

    /// Returns a count of what has been left out of a file, if anything has.
    pub(crate) fn left_out(&self) -> Option<Notice> {
        if let Syntax::Fields(fields) = &self.syntax {
            fields.sheet.as_ref()?.left_out()
        } else {
            None
        }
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
        let (Some(delimiter), false) = (self.delimiter, matches!(self.syntax, Syntax::Raw)) else {
            return raw::split(part, self.delimiter, is_last, rows);
        };
        let (text, is_broken) = match str::from_utf8(part) {
            Ok(text) => (text, false),
            Err(error) => {
                let valid = str::from_utf8(&part[..error.valid_up_to()]).unwrap_or_default();
                (valid, is_last || error.error_len().is_some())
            }
        };
        let is_last = is_last && !is_broken;
        let done = match &mut self.syntax {
            Syntax::Json { is_in_array } => {
                json::split(text, delimiter, is_in_array, is_last, rows)
            }
            Syntax::Fields(fields) => fields.split(text, is_last, rows),
            Syntax::Raw => unreachable!("raw rows were split above"),
        }?;
        if is_broken {
            let byte = part[text.len()];
            let reason = format!("the byte {byte:#04x} is not UTF-8; save the text as UTF-8");
            return Err(Fault::new(text.len(), reason));
        }
        Ok(done)
    }
}
