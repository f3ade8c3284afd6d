//! Finding the rows of CSV and TSV.

use super::BOM;
use super::collect::Collect;
use super::dialect::Dialect;
use super::fault::Fault;
use super::header::{is_blank, is_header};
use super::sheet::Sheet;
use super::width::{Width, check_quotes, check_separator};
use crate::Settings;

#[derive(Debug)]
pub(super) struct Fields {
    table: Dialect,
    /// In TSV of one column, a blank line is how an empty string is written.
    keeps_blank: bool,
    names: Vec<String>,
    width: Width,
    /// Set until the first row of a file, unless the settings name a separator.
    doubts_separator: bool,
    /// Set for TSV, unless the settings name a separator.
    doubts_quotes: bool,
    /// `None` for messages.
    pub(super) sheet: Option<Sheet>,
}

impl Fields {
    pub(super) fn new(table: Dialect, settings: &Settings, is_file: bool) -> Self {
        let is_one_column = settings.columns() == Some(1);
        Self {
            table,
            keeps_blank: !table.is_csv() && is_one_column && table.delimiter() == b'\n',
            names: settings.column_names.clone(),
            width: Width::new(settings, is_file),
            doubts_separator: is_file && settings.field_separator.is_none(),
            doubts_quotes: !table.is_csv() && settings.field_separator.is_none(),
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
            if let Some(sheet) = &mut self.sheet
                && let Some(len) = sheet.header_len(rest, is_last).map_err(fault)?
            {
                start += len;
                continue;
            }
            let dialect = self.sheet.as_ref().map_or(self.table, Sheet::dialect);
            let len = dialect.row_len(rest, ends_at_cr, is_last).map_err(|it| it.after(start))?;
            let Some(len) = len else { return Ok(start) };
            let row = rest[..len].trim_end_matches(['\r', '\n']);
            let is_row = self.keeps_blank || !is_blank(row);
            if is_row {
                self.add(row, rows).map_err(fault)?;
            }
            if let (Some(sheet), Width::Learnt(1), false) =
                (&mut self.sheet, self.width, dialect.is_csv())
            {
                let lines =
                    lead.matches('\n').count().saturating_sub(before.ends_with('\r').into());
                sheet.blank_lines += lines as u64 + u64::from(!is_row);
            }
            start = text.len().min(start + len + 1);
        }
    }

    #[inline]
    fn add(&mut self, row: &str, rows: &mut impl Collect) -> Result<(), String> {
        let Some(sheet) = &mut self.sheet else {
            self.width.check(row, self.table)?;
            let is_header = is_header(row, self.table, &self.names)?;
            return if is_header { Ok(()) } else { rows.push_fields(row, self.table) };
        };
        let has_header = sheet.has_header();
        if self.doubts_quotes && has_header && sheet.dialect() == self.table {
            check_quotes(row, self.table)?;
        }
        let Some(row) = sheet.row(row)? else { return Ok(()) };
        if std::mem::take(&mut self.doubts_separator) && !has_header {
            check_separator(row, self.table, self.width)?;
        }
        self.width.check(row, self.table)?;
        rows.push_fields(row, self.table)
    }
}
