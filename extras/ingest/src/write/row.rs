//! Making sure that what is inserted will be read back as the same rows.

use csv::{QuoteStyle, Terminator};
use serde::Serialize;

use super::tsv;
use crate::format::{Escapes, Splitter};
use crate::{Format, Rows, Settings};

/// No broker takes a larger message by default, and no reader does.
pub(super) const MAX_ROW: usize = (128 << 20) - 1;
pub(super) const TOO_LONG: &str = "the row is over 128 MiB";

/// Adds `row` to `rows` if a reader would see it as one row.
pub(super) fn check(
    row: &[u8],
    format: Format,
    splitter: &mut Splitter,
    rows: &mut Rows,
) -> Result<(), String> {
    if row.len() > MAX_ROW {
        return Err(TOO_LONG.into());
    }
    let before = rows.len();
    splitter.split(row, rows).map_err(|fault| fault.reason)?;
    match rows.len() - before {
        0 => Err("it is blank or the header, so it would not be read".into()),
        1 if format == Format::Raw && rows.last() != Some(row) => {
            Err("it has a byte-order mark or a delimiter at its edge, which would be lost".into())
        }
        1 => Ok(()),
        count => Err(format!("it would be read as {count} rows")),
    }
}

/// The values as text, or the index of one that cannot be written and the reason.
pub(super) fn serialize(
    values: impl IntoIterator<Item: Serialize>,
    settings: &Settings,
) -> Result<Rows, (usize, String)> {
    let mut rows = Rows::default();
    let mut text = Vec::new();
    let delimiter = settings.row_delimiter.unwrap_or(b'\n');
    let escapes = Escapes::of(settings);
    let mut fields = settings.separator().filter(|_| escapes.is_none()).map(|separator| {
        csv::WriterBuilder::new()
            .has_headers(false)
            .delimiter(separator)
            .terminator(Terminator::Any(delimiter))
            // Unquoted, a field of spaces or line breaks could pass for a blank line.
            .quote_style(QuoteStyle::NonNumeric)
            .from_writer(Shared::default())
    });
    for value in values {
        text.clear();
        let written = match (&mut fields, escapes) {
            (Some(fields), _) => {
                let written = fields.serialize(value).and_then(|()| Ok(fields.flush()?));
                text.append(&mut fields.get_ref().0.borrow_mut());
                written.map_err(|error| error.to_string())
            }
            (None, Some(escapes)) => tsv::serialize(value, escapes).map(|row| text = row.into()),
            _ if settings.format == Format::Raw => match serde_json::to_value(value) {
                Ok(serde_json::Value::String(string)) => {
                    text = string.into_bytes();
                    Ok(())
                }
                _ => Err("a raw row must be a string".into()),
            },
            _ => serde_json::to_writer(&mut text, &value).map_err(|error| error.to_string()),
        };
        written.map_err(|why| (rows.len(), why))?;
        rows.push(&text);
    }
    Ok(rows)
}

/// A buffer that can be emptied while a `csv::Writer` owns it.
#[derive(Default)]
struct Shared(std::cell::RefCell<Vec<u8>>);

impl std::io::Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
