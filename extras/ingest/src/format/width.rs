//! Checking the number of fields in a row, which shows a title, a comment or a wrong separator.

use super::dialect::Dialect;

#[derive(Clone, Copy, Debug)]
pub(super) enum Width {
    /// For messages. Which rows share one is chance, so one row says nothing about the next.
    Any,
    Set(usize),
    /// For a file, until its first row.
    Unknown,
    Learnt(usize),
}

impl Width {
    pub(super) fn new(columns: Option<usize>, is_file: bool) -> Self {
        columns.map_or(if is_file { Self::Unknown } else { Self::Any }, Self::Set)
    }

    #[inline]
    pub(super) fn check(&mut self, row: &str, dialect: Dialect) -> Result<(), String> {
        let (separator, count) = (dialect.separator(), || dialect.fields(row).count());
        let (expected, whose) = match *self {
            Self::Any => return Ok(()),
            Self::Unknown => {
                return first(row, separator, count()).map(|width| *self = Self::Learnt(width));
            }
            Self::Set(width) => (width, "num_columns is"),
            Self::Learnt(width) => (width, "the first row's is"),
        };
        match count() {
            found if found == expected => Ok(()),
            found => Err(format!(
                "the row's width is {found}, but {whose} {expected}; every line must be data, \
                 with {:?} between fields and no space before a quote",
                char::from(separator)
            )),
        }
    }
}

fn first(row: &str, separator: u8, width: usize) -> Result<usize, String> {
    if row.starts_with("sep=") && row.len() == 5 {
        return Err(format!("{row:?} is a hint for spreadsheets; remove it"));
    }
    match row.chars().find(|c| matches!(c, ',' | ';' | '\t')) {
        Some(other) if width == 1 && !row.starts_with('"') => Err(format!(
            "the row has {other:?} and no {:?}; set field_separator, or num_columns to 1",
            char::from(separator)
        )),
        _ => Ok(width),
    }
}
