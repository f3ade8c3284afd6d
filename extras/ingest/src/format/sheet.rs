//! Noticing what a person or a spreadsheet has put around the data of a file.
//!
//! A spreadsheet pads every line to the width of the table, so a title or an empty row has the
//! right number of fields. Messages are not looked at in this way: programs write those.

use super::dialect::Dialect;
use super::fault::Fault;
use crate::Settings;

/// How many rows may stand above a header for them to be taken for a title.
pub(crate) const LOOK_AHEAD: usize = 20;
/// A file can have any number of doubtful rows, and the first few make the point.
const MAX_DOUBTS: usize = 10;

#[derive(Debug)]
pub(super) struct Sheet {
    dialect: Dialect,
    names: Vec<String>,
    skips_empty_rows: bool,
    has_header: bool,
    is_below_header: bool,
    /// How many rows have been taken for data.
    rows: usize,
    /// What was seen above the header in the part that is being read, if it has not come yet.
    above: Above,
    doubts: Vec<Fault>,
    doubts_left: usize,
    has_blank_line: bool,
}

#[derive(Debug, Default)]
struct Above {
    rows: usize,
    /// The offset of the first row that is not empty.
    first_text: Option<usize>,
    /// Whether such a row has an empty field, as a title has.
    is_padded: bool,
}

/// What a header shows about the rows above it, none of which has been published.
pub(super) enum Preamble {
    Keep,
    /// They were all empty.
    Discard,
    Title(Fault),
}

impl Sheet {
    pub(super) fn new(dialect: Dialect, settings: &Settings) -> Self {
        Self {
            dialect,
            names: settings.column_names.clone(),
            skips_empty_rows: settings.skip_empty_rows,
            has_header: false,
            is_below_header: false,
            rows: 0,
            above: Above::default(),
            doubts: Vec::new(),
            doubts_left: MAX_DOUBTS,
            has_blank_line: false,
        }
    }

    /// Gives the doubts about the part that has been read, whose rows will now be published.
    pub(super) fn end_part(&mut self) -> Vec<Fault> {
        self.above = Above::default();
        std::mem::take(&mut self.doubts)
    }

    /// Whether the rows so far may yet turn out to be a title, and none has been published.
    pub(super) fn may_hold_title(&self) -> bool {
        !self.names.is_empty()
            && !self.has_header
            && self.above.rows == self.rows
            && self.above.is_padded
    }

    /// Looks at a row that is not the header, and says whether it is to be kept.
    pub(super) fn row(&mut self, row: &str, offset: usize) -> bool {
        let separator = self.dialect.separator();
        // A quoted empty string is a value, so only bare separators count.
        let is_empty = row.bytes().all(|byte| byte == separator || byte == b' ')
            && row.as_bytes().contains(&separator);
        if is_empty && self.skips_empty_rows {
            return false;
        }
        // Without a header, TSV comes from a database, which writes empty strings in this way.
        if is_empty && (self.dialect.is_csv() || !self.names.is_empty()) {
            let why = "the row has only separators, and goes in as data; to leave such rows out, \
                       set skip_empty_rows (--skip-empty-rows)";
            self.doubt(offset, why);
        }
        if self.rows == 0 && !self.has_header && self.resembles_header(row) {
            let names = self.names.join(",");
            self.doubt(offset, format!("the row goes in as data, as it is not exactly {names:?}"));
        }
        if self.has_header && !is_empty {
            self.look_for_labels(row, offset);
        }
        self.rows += 1;
        if !self.has_header && self.rows <= LOOK_AHEAD {
            self.above.rows += 1;
            if !is_empty {
                self.above.first_text.get_or_insert(offset);
                self.above.is_padded |= self.dialect.fields(row).any(is_blank);
            }
        }
        true
    }

    pub(super) fn header(&mut self, row: &str, offset: usize) -> Preamble {
        let is_spaced = self.dialect.fields(row).any(|name| name.trim_matches(' ') != name);
        if is_spaced && !self.has_header {
            self.doubt(
                offset,
                "the header has spaces around its names, and values keep any that they have",
            );
        }
        self.is_below_header = true;
        if std::mem::replace(&mut self.has_header, true) || self.rows == 0 {
            return Preamble::Keep;
        }
        let is_in_hand = self.above.rows == self.rows;
        let preamble = match self.above.first_text {
            None if is_in_hand => Preamble::Discard,
            Some(first) if is_in_hand && self.above.is_padded => {
                let why = "the row stands above the header and looks like a title; remove every \
                           row above the header";
                Preamble::Title(Fault::new(first, why))
            }
            // Files may be joined, and the first may have no header.
            _ => {
                self.doubt(offset, "this is the header, and the rows above it go in as data");
                return Preamble::Keep;
            }
        };
        let before = self.doubts.len();
        self.doubts.retain(|doubt| doubt.offset >= offset);
        self.doubts_left += before - self.doubts.len();
        preamble
    }

    /// Takes note of a line that was left out for being blank, in TSV of one column.
    pub(super) fn blank_line(&mut self, offset: usize) {
        if !std::mem::replace(&mut self.has_blank_line, true) {
            let why = "blank lines are left out; if they are values, set num_columns to 1";
            self.doubt(offset, why);
        }
    }

    /// Looks for the rows of units and of totals that people add to a table with a header.
    fn look_for_labels(&mut self, row: &str, offset: usize) {
        let fields = self.dialect.fields(row);
        let blanks = || fields.clone().filter(|field| is_blank(field)).count();
        let label = fields.clone().find(|field| !is_blank(field)).unwrap_or_default();
        let is_label = |word: &&str| word.eq_ignore_ascii_case(label.trim_matches([' ', '"', ':']));
        let starts_blank = fields.clone().next().is_some_and(is_blank);
        if std::mem::take(&mut self.is_below_header)
            && starts_blank
            && 2 * blanks() > self.names.len()
        {
            self.doubt(offset, "the row may hold units or more of the header, and goes in as data");
        } else if ["total", "totals", "subtotal", "grand total"].iter().any(is_label)
            && blanks() > 0
        {
            self.doubt(offset, "the row may hold totals, and goes in as data");
        }
    }

    /// Whether half the fields or more are the names of their columns.
    fn resembles_header(&self, row: &str) -> bool {
        let fields = self.dialect.fields(row).map(|field| field.trim_matches([' ', '"']));
        let same = fields.zip(&self.names).filter(|(field, name)| name.eq_ignore_ascii_case(field));
        !self.names.is_empty() && 2 * same.count() >= self.names.len()
    }

    fn doubt(&mut self, offset: usize, why: impl std::fmt::Display) {
        let Some(left) = self.doubts_left.checked_sub(1) else { return };
        self.doubts_left = left;
        let end = if left == 0 { "; later rows are not reported" } else { "" };
        self.doubts.push(Fault::new(offset, format_args!("{why}{end}")));
    }
}

fn is_blank(field: &str) -> bool {
    field.bytes().all(|byte| byte == b' ')
}
