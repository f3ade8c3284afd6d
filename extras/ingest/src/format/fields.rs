//! Finding the rows of CSV and TSV.
//!
//! The `csv` crate unquotes and converts the fields of CSV. Where a row ends is found here, because
//! that crate accepts any quoting: after one stray quote it would join the rows that follow into one
//! field, in silence.

use memchr::{memchr, memchr2, memchr3};

use super::collect::Collect;
use super::convert::Converter;
use super::encoding::BOM;
use super::escapes::Escapes;
use super::fault::Fault;
use super::header::is_header;
use super::width::{self, Width};
use crate::Settings;

#[derive(Debug)]
pub(super) struct Fields {
    separator: u8,
    delimiter: u8,
    /// TSV has these in place of quotes.
    escapes: Option<Escapes>,
    /// In TSV of one column, a blank line is how an empty string is written.
    keeps_blank: bool,
    names: Vec<String>,
    pub(super) width: Width,
    converter: Converter,
}

impl Fields {
    pub(super) fn new(separator: u8, settings: &Settings) -> Self {
        let delimiter = settings.row_delimiter.unwrap_or(b'\n');
        let (escapes, columns) = (Escapes::of(settings), settings.columns());
        Self {
            separator,
            delimiter,
            escapes,
            keeps_blank: escapes.is_some() && columns == Some(1) && delimiter == b'\n',
            names: settings.column_names.clone(),
            width: Width::new(columns),
            converter: Converter::new(separator, delimiter, escapes),
        }
    }

    pub(super) fn split(
        &mut self,
        text: &str,
        is_last: bool,
        rows: &mut impl Collect,
    ) -> Result<usize, Fault> {
        let mut start = 0;
        loop {
            // Files that were joined have a byte-order mark at the start of each.
            let is_lead = |c| !self.keeps_blank && matches!(c, '\r' | '\n') || BOM.starts_with(c);
            let rest = text[start..].trim_start_matches(is_lead);
            start = text.len() - rest.len();
            if rest.is_empty() {
                return Ok(start);
            }
            let ends_at_cr = self.delimiter == b'\n' && !self.keeps_blank;
            let len = match self.escapes {
                Some(escapes) => escapes.row_len(rest, ends_at_cr, is_last),
                None => self.row_len(rest.as_bytes(), is_last),
            };
            let Some(len) = len.map_err(|(at, why)| Fault::new(start + at, why))? else {
                return Ok(start);
            };
            let row = rest[..len].trim_end_matches(['\r', '\n']);
            if self.keeps_blank || !row.bytes().all(|byte| byte == b' ') {
                self.add(row, rows).map_err(|why| Fault::new(start, why))?;
            }
            start = text.len().min(start + len + 1);
        }
    }

    #[inline]
    fn add(&mut self, row: &str, rows: &mut impl Collect) -> Result<(), String> {
        let (separator, escapes) = (self.separator, self.escapes);
        self.width.check(row, separator, || match escapes {
            Some(escapes) => escapes.fields(row).count(),
            None => width::count_quoted(row, separator),
        })?;
        if is_header(row, separator, &self.names)? {
            Ok(())
        } else {
            rows.push_fields(row, &mut self.converter)
        }
    }

    /// The length of the row of CSV that `text` starts with, or `None` if it may go on.
    fn row_len(&self, text: &[u8], is_last: bool) -> Result<Option<usize>, (usize, &'static str)> {
        let mut at = 0;
        loop {
            let found = match self.delimiter {
                b'\n' => memchr3(b'"', b'\n', b'\r', &text[at..]),
                delimiter => memchr2(b'"', delimiter, &text[at..]),
            };
            let Some(found) = found.map(|found| at + found) else {
                return Ok(is_last.then_some(text.len()));
            };
            if text[found] != b'"' {
                return Ok(Some(found));
            }
            at = found + 1;
            // A quote is special only at the start of a field.
            if found > 0 && text[found - 1] != self.separator {
                continue;
            }
            loop {
                match memchr(b'"', &text[at..]) {
                    Some(len) => at += len + 1,
                    None if is_last => return Err((found, "a quote is never closed")),
                    None => return Ok(None),
                }
                if text.get(at) != Some(&b'"') {
                    break;
                }
                at += 1;
            }
            let after = text[at..].iter().position(|&byte| {
                byte == self.delimiter || self.delimiter == b'\n' || !matches!(byte, b'\r' | b'\n')
            });
            let is_proper = after.is_none_or(|gap| match text[at + gap] {
                byte if byte == self.delimiter => true,
                byte => gap == 0 && (byte == self.separator || byte == b'\r'),
            });
            if !is_proper {
                let why = "text follows a closing quote; double a quote that is part of a field, \
                           and check what separates the fields";
                return Err((found, why));
            }
        }
    }
}
