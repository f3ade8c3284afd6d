//! Finding the rows of CSV and TSV, and checking their width.

use super::collect::Collect;
use super::dialect::{Dialect, SEPARATORS};
use super::fault::{BOM, Fault};
use super::header::{is_blank, is_header};
use super::sheet::Sheet;
use crate::Settings;

#[derive(Debug)]
pub(crate) struct Fields {
    table: Dialect,
    /// In TSV of one column, a blank line is how an empty string is written.
    keeps_blank: bool,
    names: Vec<String>,
    /// If the settings have none, a file takes it from its first row. Messages do not, because it
    /// is chance which rows share one.
    width: Option<usize>,
    width_source: &'static str,
    /// `None` for messages.
    pub(super) sheet: Option<Sheet>,
}

impl Fields {
    pub(super) fn new(table: Dialect, settings: &Settings, is_file: bool) -> Self {
        let width = settings.columns();
        Self {
            table,
            keeps_blank: !table.is_csv() && width == Some(1) && table.delimiter() == b'\n',
            names: settings.column_names.clone(),
            width,
            width_source: match (settings.num_columns, width) {
                (Some(_), _) => "num_columns is",
                (None, Some(_)) => "column_names has",
                (None, None) => "the first row's is",
            },
            sheet: is_file.then(|| Sheet::new(table, settings)),
        }
    }

    pub(super) fn split(
        &mut self,
        text: &str,
        is_last: bool,
        rows: &mut impl Collect,
    ) -> Result<usize, Fault> {
        let title = self.sheet.as_mut().map_or(Ok(Some(0)), |sheet| sheet.title_len(text, is_last));
        let Some(mut start) = title? else { return Ok(0) };
        let ends_at_cr = self.table.delimiter() == b'\n' && !self.keeps_blank;
        loop {
            // Files that were joined have a byte-order mark at the start of each.
            let is_lead = |c| !self.keeps_blank && matches!(c, '\r' | '\n') || BOM.starts_with(c);
            let rest = text[start..].trim_start_matches(is_lead);
            let (before, lead) = text[..text.len() - rest.len()].split_at(start);
            start += lead.len();
            if rest.is_empty() {
                return Ok(start);
            }
            let fault = |why| Fault::new(start, why);
            if let Some(sheet) = &mut self.sheet {
                // If a header is refused, so is what could be its title.
                let kept = rows.len().saturating_sub(sheet.labels);
                let len = sheet.header_len(rest, is_last).inspect_err(|_| rows.truncate(kept));
                if let Some(len) = len.map_err(fault)? {
                    start += len;
                    continue;
                }
            }
            let dialect = self.sheet.as_ref().map_or(self.table, Sheet::dialect);
            let len = dialect.row_len(rest, ends_at_cr, is_last).map_err(|it| it.after(start))?;
            let Some(len) = len else { return Ok(start) };
            let row = rest[..len].trim_end_matches(['\r', '\n']);
            let is_row = self.keeps_blank || !is_blank(row);
            if is_row {
                self.add(row, rows).map_err(fault)?;
            }
            if let (Some(sheet), Some(1), false) = (&mut self.sheet, self.width, dialect.is_csv()) {
                let lines =
                    lead.matches('\n').count().saturating_sub(before.ends_with('\r').into());
                sheet.blank_lines += lines as u64 + u64::from(!is_row);
            }
            start = text.len().min(start + len + 1);
        }
    }

    #[inline]
    fn add(&mut self, row: &str, rows: &mut impl Collect) -> Result<(), String> {
        let is_file = self.sheet.is_some();
        let data = self.sheet.as_mut().map_or(Ok(Some(row)), |sheet| sheet.row(row, self.width));
        let Some(row) = data? else { return Ok(()) };
        if is_file || self.width.is_some() {
            let found = self.table.width(row);
            let expected = *self.width.get_or_insert(found);
            if found != expected {
                let (source, why) = (self.width_source, advice(row, self.table, found, expected));
                return Err(format!("the row's width is {found}, but {source} {expected}; {why}"));
            }
        }
        let is_header = !is_file && is_header(row, self.table, &self.names)?;
        if is_header { Ok(()) } else { rows.push_fields(row, self.table) }
    }
}

/// The likeliest cause of a wrong width, and its cure.
#[cold]
fn advice(row: &str, dialect: Dialect, found: usize, expected: usize) -> String {
    let separator = char::from(dialect.separator());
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
