//! Splitting text into rows. Message bodies and the input of inserts are both read here.

mod collect;
mod escapes;
mod fields;
mod header;
mod json;
#[cfg(test)]
mod tests;
mod tsv;
mod width;

use std::str;

use memchr::{memchr, memchr_iter};

pub(crate) use self::collect::Collect;
pub(crate) use self::escapes::{Escapes, NULL};
use self::fields::Fields;
use crate::{Format, Settings};

const BOM: &str = "\u{feff}";

/// What is wrong with some text.
#[derive(Debug)]
pub(crate) struct Fault {
    offset: usize,
    pub(crate) reason: String,
}

impl Fault {
    fn new(offset: usize, reason: impl ToString) -> Self {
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
            return split_raw(part, self.delimiter, is_last, rows);
        };
        if self.is_at_start {
            // Without a byte-order mark, UTF-16 shows in the zero halves of its first characters.
            if has_utf16_mark(part)
                || delimiter != 0 && matches!(part, [0, _, 0, _, ..] | [_, 0, _, 0, ..])
            {
                return Err(Fault::new(0, UTF16));
            }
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

pub(crate) const UTF16: &str = "the text is UTF-16; save it as UTF-8";

pub(crate) fn has_utf16_mark(text: &[u8]) -> bool {
    matches!(text, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

fn split_raw(
    part: &[u8],
    delimiter: Option<u8>,
    is_last: bool,
    rows: &mut impl Collect,
) -> Result<usize, Fault> {
    let Some(delimiter) = delimiter else {
        if !is_last {
            return Ok(0);
        }
        return rows.push_raw(part).map(|()| part.len()).map_err(|why| Fault::new(0, why));
    };
    let mut start = 0;
    while start < part.len() {
        let rest = &part[start..];
        let Some(len) = memchr(delimiter, rest).or(is_last.then_some(rest.len())) else {
            return Ok(start);
        };
        let mut row = &rest[..len];
        while let Some(after) = row.strip_prefix(BOM.as_bytes()) {
            row = after;
        }
        while let (b'\n', [before @ .., b'\r']) = (delimiter, row) {
            row = before;
        }
        if !row.iter().all(|byte| matches!(byte, b'\r' | b'\n')) {
            rows.push_raw(row).map_err(|why| Fault::new(start, why))?;
        }
        start += len + 1;
    }
    Ok(part.len())
}
