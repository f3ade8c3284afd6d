//! Rows of CSV and TSV.
//!
//! The `csv` crate unquotes and converts the fields of CSV. Where a row ends is found here, because
//! that crate accepts any quoting: after one stray quote it would join the rows that follow into one
//! field, in silence.

use std::{fmt, marker::PhantomData};

use csv::{DeserializeErrorKind, StringRecord};
use csv_core::{ReadFieldResult, Terminator};
use memchr::{memchr, memchr_iter, memchr2, memchr3};
use serde::de::{self, Deserialize, DeserializeOwned, IgnoredAny};

use super::header::is_header;
use super::width::{self, Width};
use super::{BOM, Collect, Escapes, Fault, tsv};
use crate::Settings;

pub(super) const TOO_MANY: &str = "the row has more fields than its type";

#[derive(Debug)]
pub(crate) struct Fields {
    separator: u8,
    delimiter: u8,
    /// TSV has these in place of quotes.
    escapes: Option<Escapes>,
    /// In TSV of one column, a blank line is how an empty string is written.
    keeps_blank: bool,
    names: Vec<String>,
    pub(super) width: Width,
    /// Kept between messages: building one costs as much as reading hundreds of rows.
    reader: csv_core::Reader,
    field: Vec<u8>,
    record: StringRecord,
}

impl Fields {
    pub(super) fn new(separator: u8, settings: &Settings) -> Self {
        let delimiter = settings.row_delimiter.unwrap_or(b'\n');
        let (escapes, columns) = (settings.escapes(), settings.columns());
        let reader = csv_core::ReaderBuilder::new()
            .delimiter(separator)
            .terminator(Terminator::Any(delimiter))
            .build();
        Self {
            separator,
            delimiter,
            escapes,
            keeps_blank: escapes.is_some() && columns == Some(1) && delimiter == b'\n',
            names: settings.column_names.clone(),
            width: Width::new(columns),
            reader,
            field: Vec::new(),
            record: StringRecord::new(),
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
        if is_header(row, separator, &self.names)? { Ok(()) } else { rows.push_fields(row, self) }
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

    /// Takes the quotes off the fields of `row`.
    fn unquote(&mut self, row: &str) {
        self.reader.reset();
        if self.field.len() <= row.len() {
            self.field.resize(row.len() + 1, 0);
        }
        let (mut input, mut len) = (row.as_bytes(), 0);
        loop {
            let (result, read, written) = self.reader.read_field(input, &mut self.field[len..]);
            (input, len) = (&input[read..], len + written);
            match result {
                // Empty input tells the reader that the row has ended.
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => {
                    let field = str::from_utf8(&self.field[..std::mem::take(&mut len)]);
                    self.record.push_field(field.expect("only ASCII was taken out"));
                }
                ReadFieldResult::End | ReadFieldResult::OutputFull => return,
            }
        }
    }

    pub(super) fn deserialize<T: DeserializeOwned>(&mut self, row: &str) -> Result<T, String> {
        if let Some(escapes) = self.escapes {
            return tsv::deserialize(row, escapes);
        }
        self.record.clear();
        // Most fields need no parser: they have no quote, or just one at each end.
        let mut start = 0;
        for end in memchr_iter(self.separator, row.as_bytes()).chain([row.len()]) {
            let field = &row[start..end];
            start = end + 1;
            let Some(quoted) = field.strip_prefix('"') else {
                self.record.push_field(field);
                continue;
            };
            match quoted.strip_suffix('"').filter(|inner| !inner.contains('"')) {
                Some(inner) => self.record.push_field(inner),
                None => {
                    self.record.clear();
                    self.unquote(row);
                    break;
                }
            }
        }
        self.record.deserialize(None).map(|Whole(value)| value).map_err(|error| {
            match error.kind() {
                csv::ErrorKind::Deserialize { err, .. } => match (err.field(), err.kind()) {
                    (_, DeserializeErrorKind::UnexpectedEndOfRow) => "too few fields".into(),
                    (Some(index), kind) => format!("field {}: {kind}", index + 1),
                    (None, kind) => kind.to_string(),
                },
                _ => error.to_string(),
            }
        })
    }
}

/// A value that takes every field. The `csv` crate would drop those that are left over.
struct Whole<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Whole<T> {
    fn deserialize<D: de::Deserializer<'de>>(fields: D) -> Result<Self, D::Error> {
        fields.deserialize_seq(WholeVisitor(PhantomData))
    }
}

struct WholeVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for WholeVisitor<T> {
    type Value = Whole<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut fields: A) -> Result<Whole<T>, A::Error> {
        let value = fields.next_element()?.ok_or_else(|| de::Error::invalid_length(0, &self))?;
        match fields.next_element()? {
            Some(IgnoredAny) => Err(de::Error::custom(TOO_MANY)),
            None => Ok(Whole(value)),
        }
    }
}
