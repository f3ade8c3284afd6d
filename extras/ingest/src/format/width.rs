//! Checking the number of fields in a row, which shows a title, a comment or a wrong separator.

use super::dialect::Dialect;
use crate::Settings;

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
        let (separator, count) = (char::from(dialect.separator()), || dialect.fields(row).count());
        let (expected, whose) = match *self {
            Self::Any => return Ok(()),
            Self::Unknown => {
                return first(row, separator, count()).map(|it| *self = Self::Learnt(it));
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

fn first(row: &str, separator: char, width: usize) -> Result<usize, String> {
    if let Some(advice) = spreadsheet_hint(row) {
        return Err(advice);
    }
    match other_separator(row) {
        Some(other) if width == 1 && !row.starts_with('"') => Err(format!(
            "the row has {other:?} and no {separator:?}; set field_separator, or num_columns to 1"
        )),
        _ => Ok(width),
    }
}

/// The likeliest cause of a wrong width, and its cure.
#[cold]
fn advice(row: &str, separator: char, found: usize, expected: usize) -> String {
    let padding = row.len() - row.trim_end_matches(separator).len();
    match (spreadsheet_hint(row), other_separator(row)) {
        (Some(advice), _) => advice,
        (_, Some(other)) if found == 1 && other != separator => {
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

fn spreadsheet_hint(row: &str) -> Option<String> {
    (row.starts_with("sep=") && row.len() == 5)
        .then(|| format!("{row:?} is a hint for spreadsheets; remove it"))
}

fn other_separator(row: &str) -> Option<char> {
    row.chars().find(|c| matches!(c, ',' | ';' | '\t'))
}
