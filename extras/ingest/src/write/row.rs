//! Making sure that what is inserted will be read back as the same rows.

use serde::Serialize;

use super::fields;
use crate::error::BoxError;
use crate::format::{Dialect, Splitter};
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
    let (mut rows, mut text, mut first_width) = (Rows::default(), Vec::new(), None);
    let mut write = |value| -> Result<(), BoxError> {
        if let Some(dialect) = Dialect::of(settings) {
            let (row, width) = fields::serialize(value, dialect)?;
            let first = *first_width.get_or_insert(width);
            if dialect.is_csv() && width != first {
                return Err(format!("its width is {width}, but the first row's is {first}").into());
            }
            rows.push(row.as_bytes());
        } else if settings.format == Format::Raw {
            let value = serde_json::to_value(value)?;
            rows.push(value.as_str().ok_or("a raw row must be a string")?.as_bytes());
        } else {
            text.clear();
            serde_json::to_writer(&mut text, &value)?;
            rows.push(&text);
        }
        Ok(())
    };
    for (index, value) in values.into_iter().enumerate() {
        write(value).map_err(|why| (index, why.to_string()))?;
    }
    Ok(rows)
}
