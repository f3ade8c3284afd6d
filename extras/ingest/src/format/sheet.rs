//! Reading a file as a person or a spreadsheet saved it.
//!
//! The header row shows the file's separator, quoting and column order, and the rows below it are
//! rewritten in the table's form. Messages are not read in this way, because programs write those.

use super::dialect::Dialect;
use super::fault::Fault;
use super::header::{Layout, is_blank, is_same, resembles_header};
use super::width::SEPARATORS;
use crate::{Notice, Settings};

/// How many lines may stand above a header.
const LOOK_AHEAD: usize = 100;

#[derive(Debug)]
pub(super) struct Sheet {
    table: Dialect,
    names: Vec<String>,
    /// Whether the place of the first header, or its absence, is known.
    has_started: bool,
    /// `None` until a header has been read.
    layout: Option<Layout>,
    has_data: bool,
    /// `None` leaves it to the kind of file.
    skips_empty_rows: Option<bool>,
    title_rows: u64,
    empty_rows: u64,
    pub(super) blank_lines: u64,
    rewritten: String,
}

impl Sheet {
    pub(super) fn new(table: Dialect, settings: &Settings) -> Self {
        let (skips, keeps) = (settings.skip_empty_rows, settings.keep_empty_rows);
        Self {
            table,
            names: settings.column_names.clone(),
            has_started: settings.column_names.is_empty(),
            layout: None,
            has_data: false,
            skips_empty_rows: (skips || keeps).then_some(skips),
            title_rows: 0,
            empty_rows: 0,
            blank_lines: 0,
            rewritten: String::new(),
        }
    }

    pub(super) fn left_out(&self) -> Option<Notice> {
        let &Self { title_rows, empty_rows, blank_lines, .. } = self;
        let notice = Notice::LeftOut { title_rows, empty_rows, blank_lines };
        (title_rows + empty_rows + blank_lines > 0).then_some(notice)
    }

    /// The dialect of the next row.
    pub(super) fn dialect(&self) -> Dialect {
        self.layout.as_ref().map_or(self.table, |layout| layout.dialect)
    }

    /// Returns the length of the title at the start of a file, or `None` if more text is needed to
    /// tell a title from data.
    pub(super) fn title_len(&mut self, text: &str, is_last: bool) -> Result<Option<usize>, Fault> {
        if self.has_started {
            return Ok(Some(0));
        }
        let (mut above, mut offset) = (Vec::<(usize, &str)>::new(), 0);
        while let Some(line) = self.table.line(&text[offset..], is_last) {
            let row = line.trim_matches(['\u{feff}', '\r', '\n', self.table.delimiter().into()]);
            if let Some(layout) = Layout::of(row, self.table, &self.names) {
                for (at, row) in above {
                    self.leave_out(row, layout.dialect).map_err(|why| Fault::new(at, why))?;
                }
                self.has_started = true;
                return Ok(Some(offset));
            }
            above.extend((!is_blank(row)).then_some((offset, row)));
            offset += line.len();
            if above.len() > LOOK_AHEAD {
                break;
            }
        }
        let mut first_data = false;
        for &(at, row) in &above {
            resembles_header(row, self.table, &self.names).map_err(|why| Fault::new(at, why))?;
            first_data = self.could_be_data(row, self.table);
            if first_data {
                break;
            }
        }
        self.has_started = first_data || is_last || above.len() > LOOK_AHEAD;
        Ok(self.has_started.then_some(0))
    }

    fn leave_out(&mut self, row: &str, saved: Dialect) -> Result<(), &'static str> {
        let is_saved_so = row.as_bytes().contains(&saved.separator());
        if is_empty(row, saved) {
            self.empty_rows += 1;
        } else if self.could_be_data(row, if is_saved_so { saved } else { self.table }) {
            return Err("the row is above the header and could be data; remove it or move it down");
        } else {
            self.title_rows += 1;
        }
        Ok(())
    }

    /// A title is too narrow or too wide for the table, or has words in its first field alone.
    fn could_be_data(&self, row: &str, dialect: Dialect) -> bool {
        let fields: Vec<_> = dialect.fields(row).collect();
        let used = fields.iter().rposition(|field| !is_blank(field)).map_or(0, |last| last + 1);
        let is_label = used == 1 && self.names.len() > 1 && row.contains(char::is_alphabetic);
        let has_open_quote = dialect.is_csv() && dialect.row_len(row, true, true).is_err();
        has_open_quote || used > 0 && !is_label && (used..=fields.len()).contains(&self.names.len())
    }

    /// Takes up the header that `text` starts with, if it does, and returns its length. Files may be
    /// joined, so each header applies to the rows below it.
    #[inline]
    pub(super) fn header_len(
        &mut self,
        text: &str,
        is_last: bool,
    ) -> Result<Option<usize>, String> {
        let is_lead = |c| matches!(c, '"' | ' ') || SEPARATORS.iter().any(|&it| c == it.into());
        let start = text.trim_start_matches(is_lead);
        // This runs for every row, and comparing ASCII is much faster.
        let starts_it = |name: &String| {
            start.get(..name.len()).is_some_and(|start| {
                start.eq_ignore_ascii_case(name) || !name.is_ascii() && is_same(start, name)
            })
        };
        let may_be_header = !self.has_data || self.names.iter().any(starts_it);
        let line =
            (may_be_header && !self.names.is_empty()).then(|| self.table.line(text, is_last));
        let Some(line) = line.flatten() else { return Ok(None) };
        let row = line.trim_end_matches(['\r', '\n', self.table.delimiter().into()]);
        let Some(layout) = Layout::of(row, self.table, &self.names) else { return Ok(None) };
        if self.has_data && self.layout.is_none() {
            return Err(
                "this is the header, and the rows above it could be data; move it up".into()
            );
        }
        self.layout = Some(layout);
        Ok(Some(line.len()))
    }

    /// Returns a row of data in the table's form, or `None` if it is left out.
    #[inline]
    pub(super) fn row<'a>(&'a mut self, row: &'a str) -> Result<Option<&'a str>, String> {
        // TSV without a header comes from a database, where such a row holds empty strings.
        let is_sheet = self.table.is_csv() || self.layout.is_some();
        if self.skips_empty_rows.unwrap_or(is_sheet) && is_empty(row, self.dialect()) {
            self.empty_rows += 1;
            return Ok(None);
        }
        self.has_data = true;
        match &self.layout {
            Some(layout) if !layout.is_plain => {
                layout.rewrite(row, self.table, &mut self.rewritten)?;
                Ok(Some(&self.rewritten))
            }
            _ => Ok(Some(row)),
        }
    }

    pub(super) fn has_header(&self) -> bool {
        self.layout.is_some()
    }
}

/// A quoted empty string is a value, so only bare separators count.
fn is_empty(row: &str, dialect: Dialect) -> bool {
    let separator = dialect.separator();
    row.bytes().all(|byte| byte == separator || byte == b' ') && row.as_bytes().contains(&separator)
}
