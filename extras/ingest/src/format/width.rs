//! Checking the number of fields in a row, which shows a title, a comment or a wrong separator.

use super::csv::Csv;
use super::dialect::Dialect;
use crate::Settings;

/// The separators that people save files with.
pub(super) const SEPARATORS: [u8; 4] = *b",;\t|";

const QUOTED: &str = "a field is quoted, and TSV has no quotes; set field_separator to \\t, and \
                      format to CSV unless the quotes are part of the value";

#[derive(Clone, Copy, Debug)]
pub(super) enum Width {
    /// For messages. Which rows share one is chance, so one row says nothing about the next.
    Any,
    Set(usize),
    Named(usize),
    /// For a file, until its first row.
    Unknown,
    Learnt(usize),
}

impl Width {
    pub(super) fn new(settings: &Settings, is_file: bool) -> Self {
        match (settings.num_columns, settings.column_names.len()) {
            (Some(width), _) => Self::Set(width),
            (None, 0) if is_file => Self::Unknown,
            (None, 0) => Self::Any,
            (None, names) => Self::Named(names),
        }
    }

    #[inline]
    pub(super) fn check(&mut self, row: &str, dialect: Dialect) -> Result<(), String> {
        let (separator, count) = (char::from(dialect.separator()), || dialect.width(row));
        let (expected, whose) = match *self {
            Self::Any => return Ok(()),
            Self::Unknown => {
                *self = Self::Learnt(count());
                return Ok(());
            }
            Self::Set(width) => (width, "num_columns is"),
            Self::Named(width) => (width, "column_names has"),
            Self::Learnt(width) => (width, "the first row's is"),
        };
        match count() {
            found if found == expected => Ok(()),
            found => {
                let advice = advice(row, separator, found, expected);
                Err(format!("the row's width is {found}, but {whose} {expected}; {advice}"))
            }
        }
    }
}

/// Fails if the first row of a file without a header could have been saved in another dialect.
pub(super) fn check_separator(row: &str, dialect: Dialect, width: Width) -> Result<(), String> {
    let (separator, fields) = (char::from(dialect.separator()), dialect.fields(row));
    if row.starts_with("sep=") && row.len() == 5 {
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
        !matches!(width, Width::Set(wanted) | Width::Named(wanted) if wanted != count)
            && fields.clone().any(|it| !is_quoted(it) && it.as_bytes().contains(&other))
    };
    SEPARATORS.into_iter().find(fits).map(char::from).map_or(Ok(()), |other| {
        Err(format!(
            "the row could be split at {other:?} as well as at {separator:?}; set field_separator"
        ))
    })
}

/// Fails if a field of TSV is quoted as by a spreadsheet, which quotes only a value that has a comma
/// or a quote. Its header is therefore bare, and does not show that.
pub(super) fn check_quotes(row: &str, dialect: Dialect) -> Result<(), &'static str> {
    let is_saved =
        |it: &str| is_quoted(it) && (it.contains(',') || it[1..it.len() - 1].contains("\"\""));
    if row.contains('"') && dialect.fields(row).any(is_saved) { Err(QUOTED) } else { Ok(()) }
}

fn is_quoted(field: &str) -> bool {
    field.len() > 1 && field.starts_with('"') && field.ends_with('"')
}

/// The likeliest cause of a wrong width, and its cure.
#[cold]
fn advice(row: &str, separator: char, found: usize, expected: usize) -> String {
    let padding = row.len() - row.trim_end_matches(separator).len();
    match row.bytes().find(|byte| SEPARATORS.contains(byte)).map(char::from) {
        Some(other) if found == 1 && other != separator => {
            format!("it has {other:?} and no {separator:?}, so check field_separator")
        }
        _ if found > expected && found - expected <= padding => {
            format!("it ends with {separator:?}, which makes an empty column")
        }
        _ => format!(
            "every line must be data, with {separator:?} between fields and no space before a quote"
        ),
    }
}
