//! Checking the encoding of some text, and passing it to the reader of its format.

use super::collect::Collect;
use super::encoding::{UTF16, has_utf16_mark};
use super::fault::Fault;
use super::fields::Fields;
use super::{json, raw};
use crate::{Format, Settings};

/// Reads one format.
#[derive(Debug)]
pub(crate) struct Splitter {
    delimiter: Option<u8>,
    syntax: Syntax,
    is_at_start: bool,
}

#[derive(Debug)]
enum Syntax {
    Json { is_in_array: bool },
    Fields(Box<Fields>),
    Raw,
}

impl Splitter {
    pub(crate) fn new(settings: &Settings) -> Self {
        let delimiter = settings.row_delimiter;
        let syntax = match (settings.separator(), settings.format) {
            (Some(separator), _) => Syntax::Fields(Fields::new(separator, settings).into()),
            (None, Format::Raw) => Syntax::Raw,
            (None, _) => Syntax::Json { is_in_array: false },
        };
        Self { delimiter, syntax, is_at_start: true }
    }

    /// Adds every row of `body` to `rows`, or none.
    #[inline]
    pub(crate) fn split(&mut self, body: &[u8], rows: &mut impl Collect) -> Result<(), Fault> {
        self.restart(false);
        let before = rows.len();
        self.split_part(body, true, rows).map(drop).inspect_err(|_| rows.truncate(before))
    }

    /// Prepares for the first part of a file.
    pub(crate) fn start_file(&mut self) {
        self.restart(true);
    }

    #[inline]
    fn restart(&mut self, is_file: bool) {
        self.is_at_start = true;
        match &mut self.syntax {
            Syntax::Json { is_in_array } => *is_in_array = false,
            Syntax::Fields(fields) => fields.width.restart(is_file),
            Syntax::Raw => {}
        }
    }

    /// Adds the rows that are complete, up to any fault, and gives how many bytes it is done with.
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
        // Without a byte-order mark, UTF-16 shows in the zero halves of its first characters.
        let has_zeros = || delimiter != 0 && matches!(part, [0, _, 0, _, ..] | [_, 0, _, 0, ..]);
        if self.is_at_start && (has_utf16_mark(part) || has_zeros()) {
            return Err(Fault::new(0, UTF16));
        }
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
        self.is_at_start &= done == 0;
        Ok(done)
    }
}
