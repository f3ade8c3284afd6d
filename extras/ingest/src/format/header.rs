//! Recognising a header row by its names, and what it shows about the rows below it.

use super::csv::Csv;
use super::dialect::{Dialect, SEPARATORS};
use super::escapes::NULL;

/// What a row could be, judging by which of its fields start with a letter or `#`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// Only bare separators and spaces. A quoted empty string is a value.
    Empty,
    /// A word in the first of several columns and nothing else, like a title.
    Label,
    /// A word in every column, like a header.
    Words,
    Data,
}

impl Shape {
    #[inline]
    pub(super) fn of(row: &str, dialect: Dialect, names: &[String]) -> Self {
        let used = row.trim_end_matches([' ', dialect.separator().into()]);
        let is_word = |field: &str| {
            let text = field.trim_matches([' ', '"']);
            let is_value = || text.eq_ignore_ascii_case("null") || text.parse::<f64>().is_ok();
            text.starts_with(|c: char| c.is_alphabetic() || c == '#') && !is_value()
        };
        match used {
            "" => Self::Empty,
            _ if names.is_empty() || !dialect.fields(used).all(is_word) => Self::Data,
            _ if dialect.width(used) >= names.len() => Self::Words,
            _ if dialect.width(used) == 1 => Self::Label,
            _ => Self::Data,
        }
    }
}

/// How the rows of a file were saved.
#[derive(Debug)]
pub(super) struct Layout {
    table: Dialect,
    pub(super) dialect: Dialect,
    /// For each of the table's columns, its place in the file.
    places: Vec<usize>,
    /// Whether spaces pad the fields.
    pub(super) is_spaced: bool,
    /// Whether the rows are in the table's form already.
    pub(super) is_plain: bool,
}

impl Layout {
    /// Returns the layout that `row` shows, if it has each of `names` and nothing else.
    pub(super) fn of(row: &str, table: Dialect, names: &[String]) -> Option<Self> {
        dialects(table).find_map(|dialect| {
            let found = names_in(row, dialect);
            let mut places = Vec::new();
            for name in names {
                let is_free = |at: &usize| !places.contains(at);
                let free = || (0..found.len()).filter(is_free);
                let exact = free().find(|&at| found[at] == *name);
                places.push(exact.or_else(|| free().find(|&at| is_same(&found[at], name)))?);
            }
            let is_extra = |at| !places.contains(&at) && !found[at].is_empty();
            if (0..found.len()).any(is_extra) {
                return None;
            }
            let is_spaced = dialect.fields(row).any(|field| field.trim_matches(' ') != field);
            let is_in_order = places.iter().copied().eq(0..found.len());
            let is_plain = dialect == table && is_in_order && !is_spaced && !row.contains('"');
            Some(Self { table, dialect, places, is_spaced, is_plain })
        })
    }

    /// Replaces `out` with `row` in the table's form.
    pub(super) fn rewrite(&self, row: &str, out: &mut String) -> Result<(), String> {
        let mut fields: Vec<_> = self.dialect.fields(row).map(Some).collect();
        out.clear();
        for (column, &place) in self.places.iter().enumerate() {
            let Some(field) = fields.get_mut(place).and_then(Option::take) else {
                return Err(format!("the row ends before field {}", place + 1));
            };
            out.extend((column > 0).then_some(char::from(self.table.separator())));
            let field = if self.is_spaced { field.trim_matches(' ') } else { field };
            match self.table {
                _ if field == NULL => out.push_str(NULL),
                Dialect::Csv(csv) => {
                    csv.write(&self.dialect.text(field), field.starts_with('"'), out)
                }
                // Nested values have escapes of their own, which unescaping would not restore.
                Dialect::Tsv(_) if self.dialect == self.table => out.push_str(field),
                Dialect::Tsv(escapes) => escapes.escape(&self.dialect.text(field), out),
            }
        }
        let extra = fields.iter().position(|field| field.is_some_and(|it| !is_blank(it)));
        let Some(at) = extra else { return Ok(()) };
        Err(format!("field {} has a value, and the header has no name for it", at + 1))
    }
}

/// Whether a message's `row` is the header. Fields are taken by position there, so a header in any
/// other form is an error.
#[inline]
pub(super) fn is_header(row: &str, table: Dialect, names: &[String]) -> Result<bool, String> {
    let fields = || table.fields(row).map(|field| field.trim_matches([' ', '"']));
    let is_name = |field: &str| names.iter().any(|name| name.eq_ignore_ascii_case(field));
    if names.is_empty() || !fields().all(is_name) {
        return Ok(false);
    }
    if !table.is_csv() && row.contains('"') {
        return Err("the header is quoted, and TSV has no quotes; set format to CSV and \
                    field_separator to \\t"
            .into());
    }
    if fields().eq(names.iter().map(String::as_str)) {
        return Ok(true);
    }
    if names.iter().all(|name| fields().any(|field| name.eq_ignore_ascii_case(field))) {
        return Err(format!("the header is {row:?}, but column_names is {:?}", names.join(",")));
    }
    Ok(false)
}

/// Fails if `row`, which is not the header, has at least half of `names`, has nothing but names, or
/// `is_suspect` for another reason.
pub(super) fn check_names(
    row: &str,
    table: Dialect,
    names: &[String],
    is_suspect: bool,
) -> Result<(), String> {
    let has = |all: &[String], one: &String| all.iter().any(|it| is_same(it, one));
    let missing = |found: &[String]| names.iter().filter(|it| !has(found, it)).collect::<Vec<_>>();
    let readings = dialects(table).map(|dialect| names_in(row, dialect));
    let found = readings.min_by_key(|found| missing(found).len()).unwrap_or_default();
    let missing = missing(&found);
    let why = match (found.iter().find(|it| !it.is_empty() && !has(names, it)), missing.first()) {
        (Some(_), _) if !is_suspect && 2 * missing.len() > names.len() => return Ok(()),
        (Some(name), _) => format!("has the unknown column {name:?}"),
        (None, _) if missing.len() == names.len() => return Ok(()),
        (None, Some(name)) => format!("lacks the column {name:?}"),
        (None, None) => "has a column twice".into(),
    };
    let names = names.join(",");
    Err(format!("the header {why}; column_names is {names:?}; if it is data, set keep_text_rows"))
}

pub(super) fn is_blank(field: &str) -> bool {
    field.bytes().all(|byte| byte == b' ')
}

/// The dialects that a file for the table may be in, with the table's own first.
pub(super) fn dialects(table: Dialect) -> impl Iterator<Item = Dialect> {
    let delimiter = table.delimiter();
    let separators = [table.separator()].into_iter().chain(SEPARATORS);
    let quoted =
        separators.filter(move |&it| it != delimiter).map(move |it| Csv::new(it, delimiter));
    [table].into_iter().chain(quoted.map(Dialect::Csv))
}

fn names_in(row: &str, dialect: Dialect) -> Vec<String> {
    dialect.fields(row).map(|field| dialect.text(field.trim()).trim().to_owned()).collect()
}

pub(super) fn is_same(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}
