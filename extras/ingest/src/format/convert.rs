//! A row of CSV or TSV as the user's type.

use std::{fmt, marker::PhantomData};

use csv::{DeserializeErrorKind, StringRecord};
use csv_core::{ReadFieldResult, Terminator};
use memchr::memchr_iter;
use serde::de::{self, Deserialize, DeserializeOwned, IgnoredAny};

use super::escapes::Escapes;
use super::fault::TOO_MANY;
use super::tsv;

#[derive(Debug)]
pub(crate) struct Converter {
    separator: u8,
    escapes: Option<Escapes>,
    /// Kept between messages: building one costs as much as reading hundreds of rows.
    reader: csv_core::Reader,
    field: Vec<u8>,
    record: StringRecord,
}

impl Converter {
    pub(super) fn new(separator: u8, delimiter: u8, escapes: Option<Escapes>) -> Self {
        let reader = csv_core::ReaderBuilder::new()
            .delimiter(separator)
            .terminator(Terminator::Any(delimiter))
            .build();
        Self { separator, escapes, reader, field: Vec::new(), record: StringRecord::new() }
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
