//! Making sure that what is inserted will be read back as the same rows.

use serde::Serialize;

use super::fields;
use crate::error::BoxError;
use crate::format::{Dialect, Splitter};
use crate::{Error, ErrorKind, Format, Rows, Settings};

/// No broker takes a larger message by default, and no reader does.
pub(super) const MAX_ROW: usize = (128 << 20) - 1;
pub(super) const TOO_LONG: &str = "the row is over 128 MiB";

/// Returns `rows` as one batch, if a reader would see each of them as one row.
pub(super) fn check(
    rows: impl Iterator<Item = Result<impl AsRef<[u8]>, BoxError>>,
    settings: &Settings,
) -> Result<Rows, Error> {
    let mut splitter = Splitter::new(settings, false);
    let (mut checked, mut read) = (Rows::default(), Rows::default());
    let mut add = |row: &[u8]| -> Result<(), BoxError> {
        if row.len() > MAX_ROW {
            return Err(TOO_LONG.into());
        }
        read.truncate(0);
        splitter.split(row, &mut read).map_err(|fault| fault.reason)?;
        match (read.iter().next(), read.len()) {
            (None, _) => Err("it is blank or the header, so it would not be read")?,
            (_, count @ 2..) => Err(format!("it would be read as {count} rows"))?,
            (Some(read), _) if settings.format == Format::Raw && read != row => {
                Err("it has a byte-order mark or a delimiter at its edge, which would be lost")?
            }
            (Some(read), _) => checked.push(read),
        }
        Ok(())
    };
    for (row, number) in rows.zip(1_usize..) {
        row.and_then(|row| add(row.as_ref())).map_err(|why| {
            Error::new(ErrorKind::InvalidRow, format!("row {number}: {why}; no row was inserted"))
        })?;
    }
    Ok(checked)
}

/// Returns each of `values` as text.
pub(super) fn serialize(
    values: impl Iterator<Item: Serialize>,
    settings: &Settings,
) -> impl Iterator<Item = Result<String, BoxError>> {
    let mut first_width = None;
    values.map(move |value| match Dialect::of(settings) {
        Some(dialect) => {
            let (row, width) = fields::serialize(value, dialect)?;
            let first = *first_width.get_or_insert(width);
            if dialect.is_csv() && width != first {
                return Err(format!("its width is {width}, but the first row's is {first}").into());
            }
            Ok(row)
        }
        None if settings.format == Format::Raw => {
            Ok(serde_json::to_value(value)?.as_str().ok_or("a raw row must be a string")?.into())
        }
        None => Ok(serde_json::to_string(&value)?),
    })
}
