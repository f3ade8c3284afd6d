//! The CSV scanner.
//!
//! The `csv` crate does not report what was quoted, so it cannot tell the null `\N` from the text
//! `"\N"`. After a stray quote it also joins the following rows into one field without an error.

use std::borrow::Cow;

use bstr::ByteSlice;
use memchr::{memchr, memchr3};

use super::fault::{Fault, RowLen};
use crate::{Error, ErrorKind};

const UNCLOSED: &str = "a quote is never closed";
const STRAY: &str = "text follows a closing quote; double a quote that is part of a field, and \
                     check what separates the fields";

/// The scanner with which tables read CSV. Fields are quoted as in RFC 4180, and a quote that does
/// not start a field is an ordinary character.
///
/// ```
/// let csv = harewire_ingest::Csv::new(b',', b'\n');
/// assert_eq!(csv.split(br#"5" disk,"a,""b""""#)?, [&b"5\" disk"[..], b"a,\"b\""]);
/// assert_eq!(csv.whole_rows_len(b"1,a\n2,\"b\nc"), 4);
/// # Ok::<(), harewire_ingest::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Csv {
    pub(super) separator: u8,
    pub(super) delimiter: u8,
}

impl Csv {
    /// A scanner for rows that have `separator` between their fields and end with `delimiter`.
    pub fn new(separator: u8, delimiter: u8) -> Self {
        Self { separator, delimiter }
    }

    /// Returns the fields of one row without their quotes. It fails if a quote is never closed or
    /// is followed by text.
    pub fn split(self, mut row: &[u8]) -> Result<Vec<Cow<'_, [u8]>>, Error> {
        let mut fields = Vec::new();
        loop {
            let (field, rest) = row.split_at(self.field_len(row));
            self.row_len(field, true).map_err(|it| Error::new(ErrorKind::InvalidRow, it.reason))?;
            fields.push(match field {
                [b'"', inner @ .., b'"'] => inner.replace("\"\"", "\"").into(),
                _ => field.into(),
            });
            let Some(next) = rest.get(1..) else { return Ok(fields) };
            row = next;
        }
    }

    /// Returns how many bytes at the start of `text` are whole rows with their delimiters. A row
    /// with text after a closing quote ends at the next delimiter.
    pub fn whole_rows_len(self, text: &[u8]) -> usize {
        let (mut at, mut whole) = (0, 0);
        loop {
            let rest = &text[at..];
            let len = self.row_len(rest, false).unwrap_or_else(|fault| {
                memchr(self.delimiter, &rest[fault.offset..]).map(|len| fault.offset + len)
            });
            let Some(len) = len else { return whole };
            at += len + 1;
            if rest[len] == self.delimiter {
                whole = at;
            }
        }
    }

    pub(super) fn row_len(self, text: &[u8], is_last: bool) -> RowLen {
        let other_end = if self.delimiter == b'\n' { b'\r' } else { self.delimiter };
        let mut at = 0;
        while let Some(found) = memchr3(b'"', self.delimiter, other_end, &text[at..]) {
            let found = at + found;
            if text[found] != b'"' {
                return Ok(Some(found));
            }
            // A quote is special only at the start of a field.
            if found > 0 && text[found - 1] != self.separator {
                at = found + 1;
                continue;
            }
            at = match quoted_len(&text[found..]) {
                Some(len) => found + len,
                None if is_last => return Err(Fault::new(found, UNCLOSED)),
                None => return Ok(None),
            };
            if !self.ends_field(&text[at..]) {
                return Err(Fault::new(found, STRAY));
            }
        }
        Ok(is_last.then_some(text.len()))
    }

    /// The length of the field that `row` starts with.
    #[inline]
    pub(super) fn field_len(self, row: &[u8]) -> usize {
        let quoted = quoted_len(row).unwrap_or(0);
        // Most unquoted fields are too short to repay a call of `memchr`.
        let len = row[quoted..].iter().position(|&byte| byte == self.separator);
        len.map_or(row.len(), |len| quoted + len)
    }

    /// Appends a field. It is quoted if it must be, or if it `was_quoted` and databases read it
    /// differently without quotes: as a null, trimmed, or with quotes or escapes of their own.
    pub(crate) fn write(self, text: &str, was_quoted: bool, row: &mut String) {
        let specials = [self.separator, self.delimiter, b'\r', b'\n'];
        let is_delicate = matches!(text, "" | "NULL")
            || text.trim() != text
            || text.contains(['"', '\\'])
            || text.starts_with(['\'', '\u{feff}']);
        if was_quoted && is_delicate || text.bytes().any(|byte| specials.contains(&byte)) {
            quote(text, row);
        } else {
            row.push_str(text);
        }
    }

    /// Whether a closing quote may stand before `rest`.
    fn ends_field(self, rest: &[u8]) -> bool {
        // People break the line before a delimiter of their own.
        let is_gap = |byte: u8| byte != self.delimiter && matches!(byte, b'\r' | b'\n');
        match rest.first() {
            Some(&byte) if byte == self.separator => true,
            Some(b'\r') if self.delimiter == b'\n' => true,
            _ => rest.iter().find(|&&byte| !is_gap(byte)).is_none_or(|&it| it == self.delimiter),
        }
    }
}

/// Appends a field in quotes.
pub(crate) fn quote(text: &str, row: &mut String) {
    row.extend(["\"", &text.replace('"', "\"\""), "\""]);
}

/// The text of a field from a row that has been checked.
#[inline]
pub(super) fn unquote(field: &str) -> Cow<'_, str> {
    if field.starts_with('"') { strip_quotes(field) } else { field.into() }
}

fn strip_quotes(field: &str) -> Cow<'_, str> {
    match field[1..].strip_suffix('"') {
        Some(inner) if memchr(b'"', inner.as_bytes()).is_some() => {
            inner.replace("\"\"", "\"").into()
        }
        inner => inner.unwrap_or(field).into(),
    }
}

/// The length of the quoted field that `text` starts with, if it starts with one that is closed.
#[inline]
fn quoted_len(text: &[u8]) -> Option<usize> {
    let mut len = None;
    // A doubled quote closes and opens again.
    while let [b'"', rest @ ..] = &text[len.unwrap_or(0)..] {
        len = Some(len.unwrap_or(0) + memchr(b'"', rest)? + 2);
    }
    len
}
