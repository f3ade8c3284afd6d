//! Refusing the rows of a file that could be read in more than one way.

use memchr::memchr;

use super::csv::Csv;
use super::dialect::{Dialect, SEPARATORS};

const QUOTED: &str = "a field is quoted, and TSV has no quotes; set field_separator to \\t, and \
                      format to CSV unless the quotes are part of the value";
const SPACED: &str = "a space stands between a separator and a quote, so the quote would be part \
                      of the value; remove the space, or quote the whole field";

/// Fails if the first row of a file without a header could have been saved in another dialect.
pub(super) fn check_separator(
    row: &str,
    dialect: Dialect,
    width: Option<usize>,
) -> Result<(), String> {
    let (separator, fields) = (char::from(dialect.separator()), dialect.fields(row));
    if is_hint(row) {
        return Err(format!("{row:?} is a hint for spreadsheets; remove it"));
    }
    if !dialect.is_csv() && fields.clone().any(is_quoted) {
        return Err(QUOTED.into());
    }
    // Files with other separators do not have tabs in their values.
    if !dialect.is_csv() && dialect.width(row) > 1 {
        return Ok(());
    }
    let fits = |&other: &u8| {
        let count = Dialect::Csv(Csv::new(other, dialect.delimiter())).width(row);
        width.is_none_or(|width| width == count)
            && fields.clone().any(|it| !is_quoted(it) && it.as_bytes().contains(&other))
    };
    let Some(other) = SEPARATORS.into_iter().find(fits).map(char::from) else { return Ok(()) };
    Err(format!(
        "the row could be split at {other:?} as well as at {separator:?}; set field_separator"
    ))
}

/// Fails if a field of TSV is quoted as by a spreadsheet, which quotes only a value that has a comma
/// or a quote. Its header is therefore bare, and does not show that.
pub(super) fn check_tsv_quotes(row: &str, dialect: Dialect) -> Result<(), &'static str> {
    let is_saved =
        |it: &str| is_quoted(it) && (it.contains(',') || it[1..it.len() - 1].contains("\"\""));
    if row.contains('"') && dialect.fields(row).any(is_saved) { Err(QUOTED) } else { Ok(()) }
}

/// Fails if a field of CSV has spaces before its opening quote. Where spaces `are_trimmed`, that is
/// harmless unless the quotes hold a separator or a line break.
#[inline]
pub(super) fn check_spaces(row: &str, csv: Dialect, are_trimmed: bool) -> Result<(), &'static str> {
    let is_misread = |field: &str| {
        let value = field.trim_matches(' ');
        let is_whole = || is_quoted(value) && value.matches('"').count().is_multiple_of(2);
        field.starts_with(' ') && value.starts_with('"') && !(are_trimmed && is_whole())
    };
    let may_be = memchr(b'"', row.as_bytes()).is_some() && row.contains(" \"");
    if may_be && csv.fields(row).any(is_misread) { Err(SPACED) } else { Ok(()) }
}

/// Whether `row` tells Excel the separator, as `sep=;` does.
pub(super) fn is_hint(row: &str) -> bool {
    row.starts_with("sep=") && row.len() == 5
}

fn is_quoted(field: &str) -> bool {
    field.len() > 1 && field.starts_with('"') && field.ends_with('"')
}
