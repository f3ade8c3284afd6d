//! Reading a file as a person or a spreadsheet saved it.
//!
//! The header row shows the file's separator, quoting and column order, and the rows below it are
//! rewritten in the table's form. Messages are not read in this way, because programs write those.

use super::dialect::{Dialect, SEPARATORS};
use super::doubts::{check_separator, check_spaces, check_tsv_quotes, is_hint};
use super::fault::Fault;
use super::header::{Layout, Shape, check_names, dialects, is_blank, is_same};
use crate::{Notice, Settings};

/// How many lines may stand above a header.
const LOOK_AHEAD: usize = 100;

const ABOVE: &str = "the row is above the header and could be data; remove it or move it down, or \
                     put an empty row below a title";
const TITLE: &str = "could be a title as well as data; remove it, or set keep_text_rows";

#[derive(Debug)]
pub(super) struct Sheet {
    table: Dialect,
    settings: Settings,
    /// Whether the place of the first header, or its absence, is known.
    has_started: bool,
    /// `None` until a header has been read.
    layout: Option<Layout>,
    has_data: bool,
    /// How many of the last rows of data could be the title of a file that was joined on.
    pub(super) labels: usize,
    title_rows: u64,
    empty_rows: u64,
    pub(super) blank_lines: u64,
    rewritten: String,
}

impl Sheet {
    pub(super) fn new(table: Dialect, settings: &Settings) -> Self {
        Self {
            table,
            settings: settings.clone(),
            has_started: settings.column_names.is_empty(),
            layout: None,
            has_data: false,
            labels: 0,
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
        let (table, names) = (self.table, &self.settings.column_names);
        // A title that is padded with separators is also a valid row, until an empty row sets it off.
        let (mut titles, mut padded, mut data) = (Vec::new(), None, None);
        let (mut at, mut lines, mut empty_rows) = (0, 0, 0);
        while lines <= LOOK_AHEAD
            && let Some((row, len)) = table.line(&text[at..], is_last)
        {
            // Some programs quote every cell, the empty ones too.
            let bare = row.replace("\"\"", "");
            let shapes = || dialects(table).map(|dialect| Shape::of(&bare, dialect, names));
            let is_closed = row.matches('"').count().is_multiple_of(2);
            if Layout::of(row, table, names).is_some() {
                if let Some(at) = data.map(|(at, _)| at).or(padded) {
                    return Err(Fault::new(at, ABOVE));
                }
                (self.title_rows, self.empty_rows) = (titles.len() as u64, empty_rows);
                self.has_started = true;
                return Ok(Some(at));
            } else if data.is_some() {
                // Only a header below it still matters.
            } else if shapes().any(|shape| shape == Shape::Empty) {
                (empty_rows, padded) = (empty_rows + u64::from(!is_blank(row)), None);
            } else if is_hint(row) || is_closed && shapes().all(|shape| shape == Shape::Label) {
                let is_padded = !is_hint(row) && dialects(table).any(|it| it.width(row) > 1);
                padded = padded.or(is_padded.then_some(at));
                titles.push((at, row));
            } else {
                data = Some((at, row));
            }
            (at, lines) = (at + len, lines + usize::from(!is_blank(row)));
        }
        self.has_started = data.is_some() || is_last || lines > LOOK_AHEAD;
        if self.has_started && !self.settings.keep_text_rows {
            for &(at, row) in titles.iter().chain(&data) {
                let is_words = Shape::of(row, table, names) == Shape::Words;
                check_names(row, table, names, is_words).map_err(|why| Fault::new(at, why))?;
            }
            if let (Some(&(at, _)), None) = (titles.first(), padded) {
                return Err(Fault::new(at, format!("no header follows, so the row {TITLE}")));
            }
        }
        Ok(self.has_started.then_some(0))
    }

    /// Takes up the header that `text` starts with, if it does, and returns its length. Files may be
    /// joined, so each header applies to the rows below it.
    #[inline]
    pub(super) fn header_len(
        &mut self,
        text: &str,
        is_last: bool,
    ) -> Result<Option<usize>, String> {
        let names = &self.settings.column_names;
        let line = if names.is_empty() { None } else { self.table.line(text, is_last) };
        let Some((row, len)) = line else { return Ok(None) };
        let is_lead = |c| matches!(c, '"' | ' ') || SEPARATORS.iter().any(|&it| c == it.into());
        let start = row.trim_start_matches(is_lead);
        // This runs for every row, and comparing ASCII is much faster.
        let starts_it = |name: &String| {
            start.get(..name.len()).is_some_and(|start| {
                start.eq_ignore_ascii_case(name) || !name.is_ascii() && is_same(start, name)
            })
        };
        if self.has_data && !names.iter().any(starts_it) {
            return Ok(None);
        }
        let Some(layout) = Layout::of(row, self.table, names) else { return Ok(None) };
        if self.has_data && self.layout.is_none() {
            return Err("this is the header, and the rows above could be data; move it up".into());
        }
        if self.labels > 0 && !self.settings.keep_text_rows {
            return Err(format!("the last row with text above this header {TITLE}"));
        }
        self.layout = Some(layout);
        Ok(Some(len))
    }

    /// Returns a row of data in the table's form, or `None` if it is left out.
    #[inline]
    pub(super) fn row<'a>(
        &'a mut self,
        row: &'a str,
        width: Option<usize>,
    ) -> Result<Option<&'a str>, String> {
        let (saved, settings, has_header) = (self.dialect(), &self.settings, self.layout.is_some());
        let has_doubts = settings.field_separator.is_none();
        let (names, shape) =
            (&settings.column_names, Shape::of(row, saved, &settings.column_names));
        let is_name = |field: &str| {
            names.iter().any(|name| name.eq_ignore_ascii_case(field.trim_matches([' ', '"'])))
        };
        if shape == Shape::Words && !settings.keep_text_rows && saved.fields(row).any(is_name) {
            check_names(row, self.table, names, false)?;
        }
        // TSV without a header comes from a database, where an empty row holds empty strings.
        let is_sheet = (saved.is_csv() || has_header) && !settings.keep_empty_rows;
        if shape == Shape::Empty && !is_blank(row) && (is_sheet || settings.skip_empty_rows) {
            self.empty_rows += 1;
            return Ok(None);
        }
        self.labels = match shape {
            Shape::Label => self.labels + 1,
            Shape::Empty if self.labels > 0 => self.labels + 1,
            _ => 0,
        };
        if saved.is_csv() {
            check_spaces(row, saved, self.layout.as_ref().is_some_and(|it| it.is_spaced))?;
        } else if has_doubts && has_header {
            check_tsv_quotes(row, saved)?;
        }
        if !std::mem::replace(&mut self.has_data, true) && has_doubts && !has_header {
            check_separator(row, saved, width)?;
        }
        let Some(layout) = self.layout.as_ref().filter(|it| !it.is_plain) else {
            return Ok(Some(row));
        };
        layout.rewrite(row, &mut self.rewritten)?;
        Ok(Some(&self.rewritten))
    }
}
