//! A value as a row of CSV or TSV.
//!
//! The `csv` crate cannot tell a null from an empty string, and gives a skipped field no column.

use serde::Serialize;
use serde_save::{Save, Serializer};

use crate::error::BoxError;
use crate::format::{Dialect, NULL, quote};

/// Returns the row with its delimiter, and the number of its fields.
pub(super) fn serialize(
    value: impl Serialize,
    dialect: Dialect,
) -> Result<(String, usize), BoxError> {
    let serializer = Serializer::new().check_for_protocol_errors(false);
    let mut fields = Vec::new();
    flatten(value.serialize(serializer)?, dialect.is_csv(), &mut fields)?;
    let mut row = String::new();
    for (index, field) in fields.iter().enumerate() {
        row.extend((index > 0).then_some(char::from(dialect.separator())));
        match (field, dialect) {
            (Some(text), Dialect::Csv(csv)) if text.parse::<f64>().is_ok() => {
                csv.write(text, false, &mut row);
            }
            // Unquoted, a field of spaces could pass for a blank line.
            (text, Dialect::Csv(_)) => quote(text.as_deref().unwrap_or_default(), &mut row),
            (Some(text), Dialect::Tsv(escapes)) => escapes.escape(text, &mut row),
            (None, Dialect::Tsv(_)) => row.push_str(NULL),
        }
    }
    row.push(dialect.delimiter().into());
    Ok((row, fields.len()))
}

/// Adds the fields of `value`, at any depth. A null is `None`.
fn flatten(
    value: Save<'static>,
    is_csv: bool,
    out: &mut Vec<Option<String>>,
) -> Result<(), BoxError> {
    let mut add = |value| flatten(value, is_csv, out);
    let field = match value {
        Save::Option(Some(value)) | Save::NewTypeStruct { value, .. } => return add(*value),
        Save::NewTypeVariant { value, .. } if is_csv => return add(*value),
        Save::Seq(values) | Save::Tuple(values) | Save::TupleStruct { values, .. } => {
            return values.into_iter().try_for_each(add);
        }
        // Leaving out a field that serde skips would move the later ones into other columns.
        Save::Struct { fields, .. } => {
            return fields.into_iter().try_for_each(|(_, value)| add(value.unwrap_or(Save::Unit)));
        }
        Save::UnitStruct(name) if is_csv => Some(name.into()),
        Save::Option(None) | Save::Unit | Save::UnitStruct(_) => None,
        Save::UnitVariant(variant) => Some(variant.variant.into()),
        Save::String(text) => Some(text),
        Save::ByteArray(bytes) => Some(String::from_utf8(bytes)?),
        Save::Char(c) => Some(c.into()),
        // In CSV a whole number keeps its `.0`, so that a reader which infers types sees a float.
        Save::F32(number) => Some(if is_csv { format!("{number:?}") } else { number.to_string() }),
        Save::F64(number) => Some(if is_csv { format!("{number:?}") } else { number.to_string() }),
        Save::Map(_)
        | Save::NewTypeVariant { .. }
        | Save::TupleVariant { .. }
        | Save::StructVariant { .. } => {
            return Err("a row of fields cannot hold a map, or a variant that has data".into());
        }
        // JSON spells integers and booleans in the same way.
        other => Some(serde_json::to_string(&other)?),
    };
    out.push(field);
    Ok(())
}
