//! The quotes of CSV.
//!
//! The `csv` crate is no use here, since it does not say what was quoted. It cannot tell the null
//! `\N` from the text `"\N"`, and after one stray quote it joins the rows that follow into one
//! field, in silence.

use std::borrow::Cow;

use memchr::{memchr, memchr3};

use super::fault::Fault;

const STRAY: &str = "text follows a closing quote; double a quote that is part of a field, and \
                     check what separates the fields";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Quotes {
    pub(super) separator: u8,
    pub(super) delimiter: u8,
}

impl Quotes {
    /// The length of the row that `text` starts with, or `None` if it may go on.
    pub(super) fn row_len(self, text: &[u8], is_last: bool) -> Result<Option<usize>, Fault> {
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
                None if is_last => return Err(Fault::new(found, "a quote is never closed")),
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
        memchr(self.separator, &row[quoted..]).map_or(row.len(), |len| quoted + len)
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

/// The text of a field from a row that has been checked.
#[inline]
pub(super) fn unquote(field: &str) -> Cow<'_, str> {
    match field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.contains('"') => inner.replace("\"\"", "\"").into(),
        Some(inner) => inner.into(),
        None => field.into(),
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
