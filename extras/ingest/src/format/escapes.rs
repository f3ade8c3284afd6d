//! The backslash escapes of TSV, as ClickHouse and PostgreSQL write them.
//!
//! Those two read an unknown escape as its second character. Here it is an error, since it shows
//! text that was never escaped, such as a Windows path.

use std::borrow::Cow;

use memchr::{memchr2, memchr3};

use super::fault::{Fault, RowLen};

/// A null in TSV and CSV. The same text is escaped in TSV, and quoted in CSV.
pub(crate) const NULL: &str = r"\N";
const BOM: char = '\u{feff}';
const UNKNOWN: &str = "a backslash starts no known escape; double it, or for text that is quoted \
                       and not escaped set format to CSV and field_separator to \\t";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Escapes {
    pub(super) separator: u8,
    pub(super) delimiter: u8,
}

impl Escapes {
    pub(super) fn row_len(self, text: &str, ends_at_cr: bool, is_last: bool) -> RowLen {
        let (bytes, mut at) = (text.as_bytes(), 0);
        loop {
            let found = match ends_at_cr {
                true => memchr3(b'\\', self.delimiter, b'\r', &bytes[at..]),
                false => memchr2(b'\\', self.delimiter, &bytes[at..]),
            };
            let Some(found) = found.map(|found| at + found) else {
                return Ok(is_last.then_some(bytes.len()));
            };
            if bytes[found] != b'\\' {
                return Ok(Some(found));
            }
            let starts_field = found == 0 || found > at && bytes[found - 1] == self.separator;
            let ends = [self.separator, self.delimiter, b'\r', b'\n'];
            let ends_field = bytes.get(found + 2).is_none_or(|byte| ends.contains(byte));
            at = match text[found + 1..].chars().next() {
                None if !is_last => return Ok(None),
                Some('N') if starts_field && ends_field => found + NULL.len(),
                Some(c) if self.meaning(c).is_some() => found + 1 + c.len_utf8(),
                _ => return Err(Fault::new(found, UNKNOWN)),
            };
        }
    }

    /// The length of the field that `row` starts with.
    #[inline]
    pub(super) fn field_len(self, row: &[u8]) -> usize {
        let mut at = 0;
        while let Some(found) = row.get(at..).and_then(|rest| memchr2(b'\\', self.separator, rest))
        {
            if row[at + found] == self.separator {
                return at + found;
            }
            at += found + 2;
        }
        row.len()
    }

    /// The text of a field from a row that has been checked.
    pub(super) fn unescape(self, field: &str) -> Cow<'_, str> {
        if !field.contains('\\') {
            return field.into();
        }
        let (mut text, mut chars) = (String::with_capacity(field.len()), field.chars());
        while let Some(c) = chars.next() {
            text.extend(if c == '\\' {
                chars.next().and_then(|c| self.meaning(c))
            } else {
                Some(c)
            });
        }
        text.into()
    }

    pub(crate) fn escape(self, text: &str, row: &mut String) {
        for c in text.chars() {
            match c {
                '\t' => row.push_str(r"\t"),
                '\n' => row.push_str(r"\n"),
                '\r' => row.push_str(r"\r"),
                '\0' => row.push_str(r"\0"),
                // A bare byte-order mark is dropped from the start of a row.
                _ if c == '\\' || c == BOM && row.is_empty() || self.divides(c) => {
                    row.extend(['\\', c]);
                }
                _ => row.push(c),
            }
        }
    }

    /// What `c` stands for after a backslash.
    fn meaning(self, c: char) -> Option<char> {
        Some(match c {
            't' => '\t',
            'n' => '\n',
            'r' => '\r',
            '0' => '\0',
            'b' => '\x08',
            'v' => '\x0b',
            'f' => '\x0c',
            '\\' | '\'' | '"' | BOM => c,
            // Otherwise a value that ends in a bare backslash would swallow the next.
            '\t' | '\n' | '\r' => return None,
            _ => return self.divides(c).then_some(c),
        })
    }

    fn divides(self, c: char) -> bool {
        c == char::from(self.separator) || c == char::from(self.delimiter)
    }
}
