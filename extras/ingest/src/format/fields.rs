//! Finding the rows of CSV and TSV.

use super::BOM;
use super::collect::Collect;
use super::dialect::Dialect;
use super::fault::Fault;
use super::header::is_header;
use super::sheet::{Preamble, Sheet};
use super::width::Width;
use crate::Settings;

#[derive(Debug)]
pub(super) struct Fields {
    dialect: Dialect,
    delimiter: u8,
    /// In TSV of one column, a blank line is how an empty string is written.
    keeps_blank: bool,
    names: Vec<String>,
    width: Width,
    /// `None` for messages.
    pub(super) sheet: Option<Sheet>,
}

impl Fields {
    pub(super) fn new(dialect: Dialect, settings: &Settings, is_file: bool) -> Self {
        let (delimiter, columns) = (settings.row_delimiter.unwrap_or(b'\n'), settings.columns());
        Self {
            dialect,
            delimiter,
            keeps_blank: !dialect.is_csv() && columns == Some(1) && delimiter == b'\n',
            names: settings.column_names.clone(),
            width: Width::new(settings, is_file),
            sheet: is_file.then(|| Sheet::new(dialect, settings)),
        }
    }

    pub(super) fn split(
        &mut self,
        text: &str,
        is_last: bool,
        rows: &mut impl Collect,
    ) -> Result<usize, Fault> {
        let (mut start, mut first_blank) = (0, None);
        loop {
            // Files that were joined have a byte-order mark at the start of each.
            let is_lead = |c| !self.keeps_blank && matches!(c, '\r' | '\n') || BOM.starts_with(c);
            let rest = text[start..].trim_start_matches(is_lead);
            let lead = start..text.len() - rest.len();
            start = lead.end;
            if rest.is_empty() {
                return Ok(start);
            }
            let ends_at_cr = self.delimiter == b'\n' && !self.keeps_blank;
            let len = match self.dialect {
                Dialect::Csv(csv) => csv.row_len(rest.as_bytes(), is_last),
                Dialect::Tsv(escapes) => escapes.row_len(rest, ends_at_cr, is_last),
            };
            let Some(len) = len.map_err(|fault| fault.after(start))? else { return Ok(start) };
            let row = rest[..len].trim_end_matches(['\r', '\n']);
            if self.sheet.is_some()
                && text[lead.clone()].starts_with('\n')
                && !text[..lead.start].ends_with('\r')
            {
                first_blank.get_or_insert(lead.start);
            }
            if self.keeps_blank || !row.bytes().all(|byte| byte == b' ') {
                self.add(row, start, rows)?;
            } else {
                first_blank.get_or_insert(start);
            }
            if let (Some(offset), Some(sheet), Width::Learnt(1), Dialect::Tsv(_), b'\n') =
                (first_blank, &mut self.sheet, self.width, self.dialect, self.delimiter)
            {
                sheet.blank_line(offset);
            }
            start = text.len().min(start + len + 1);
        }
    }

    #[inline]
    fn add(&mut self, row: &str, offset: usize, rows: &mut impl Collect) -> Result<(), Fault> {
        let fault = |why| Fault::new(offset, why);
        self.width.check(row, self.dialect).map_err(fault)?;
        if is_header(row, self.dialect, &self.names).map_err(fault)? {
            return match self.sheet.as_mut().map(|sheet| sheet.header(row, offset)) {
                None | Some(Preamble::Keep) => Ok(()),
                Some(Preamble::Discard) => {
                    rows.truncate(0);
                    Ok(())
                }
                Some(Preamble::Title(fault)) => {
                    rows.truncate(0);
                    Err(fault)
                }
            };
        }
        if self.sheet.as_mut().is_none_or(|sheet| sheet.row(row, offset)) {
            rows.push_fields(row, self.dialect).map_err(fault)?;
        }
        Ok(())
    }
}
