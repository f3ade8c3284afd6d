//! What CSV and TSV have in common: a row is a list of fields, each some text or null.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memchr2};

use super::csv::{Csv, unquote};
use super::escapes::{Escapes, NULL};
use super::fault::{BOM, RowLen};
use crate::{Format, Settings};

/// The separators that people save files with.
pub(super) const SEPARATORS: [u8; 4] = *b",;\t|";

impl Settings {
    /// Returns the fields of a row that a reader with these settings passed on as bytes, without their quotes or
    /// escapes. A null is `None`. Only CSV and TSV have fields.
    ///
    /// ```
    /// let mut settings = harewire_ingest::Settings::new("visits", "events");
    /// settings.format = harewire_ingest::Format::Csv;
    /// let fields: Vec<_> = settings.fields(r#"1,\N,"a,b""#).collect();
    /// assert_eq!(fields, [Some("1".into()), None, Some("a,b".into())]);
    /// ```
    #[inline]
    pub fn fields<'a>(&self, row: &'a str) -> impl Iterator<Item = Option<Cow<'a, str>>> + use<'a> {
        let fields = move |dialect: Dialect| dialect.fields(row).map(move |it| dialect.value(it));
        Dialect::of(self).into_iter().flat_map(fields)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Csv(Csv),
    Tsv(Escapes),
}

impl Dialect {
    /// `None` if the format has no fields.
    pub(crate) fn of(settings: &Settings) -> Option<Self> {
        let (separator, delimiter) = (settings.separator()?, settings.row_delimiter?);
        Some(match settings.format {
            Format::Tsv => Self::Tsv(Escapes { separator, delimiter }),
            _ => Self::Csv(Csv { separator, delimiter }),
        })
    }

    pub(crate) fn separator(self) -> u8 {
        match self {
            Self::Csv(Csv { separator, .. }) | Self::Tsv(Escapes { separator, .. }) => separator,
        }
    }

    pub(crate) fn delimiter(self) -> u8 {
        match self {
            Self::Csv(Csv { delimiter, .. }) | Self::Tsv(Escapes { delimiter, .. }) => delimiter,
        }
    }

    #[inline]
    pub(super) fn row_len(self, text: &str, ends_at_cr: bool, is_last: bool) -> RowLen {
        match self {
            Self::Csv(csv) => csv.row_len(text.as_bytes(), is_last),
            Self::Tsv(escapes) => escapes.row_len(text, ends_at_cr, is_last),
        }
    }

    /// The start of `text` up to the first delimiter, whatever is quoted or escaped, and its length
    /// with that delimiter.
    pub(super) fn line(self, text: &str, is_last: bool) -> Option<(&str, usize)> {
        let other_end = if self.delimiter() == b'\n' { b'\r' } else { self.delimiter() };
        let end = memchr2(self.delimiter(), other_end, text.as_bytes());
        let end = end.or((is_last && !text.is_empty()).then_some(text.len()))?;
        let len = if text[end..].starts_with("\r\n") { end + 2 } else { text.len().min(end + 1) };
        Some((text[..end].trim_matches(['\r', '\n']).trim_start_matches(BOM), len))
    }

    #[inline]
    pub(crate) fn is_csv(self) -> bool {
        matches!(self, Self::Csv(_))
    }

    /// The first field of `row`, still quoted or escaped, and the rest if a separator follows.
    #[inline]
    pub(super) fn first_field(self, row: &str) -> (&str, Option<&str>) {
        let len = match self {
            Self::Csv(csv) => csv.field_len(row.as_bytes()),
            Self::Tsv(escapes) => escapes.field_len(row.as_bytes()),
        };
        (&row[..len], row.get(len + 1..))
    }

    /// The fields of `row`, still quoted or escaped.
    #[inline]
    pub(super) fn fields(self, row: &str) -> impl Iterator<Item = &str> + Clone {
        let mut rest = Some(row);
        std::iter::from_fn(move || {
            let field;
            (field, rest) = self.first_field(rest?);
            Some(field)
        })
    }

    /// The number of fields in `row`.
    #[inline]
    pub(super) fn width(self, row: &str) -> usize {
        let (separator, special) = (self.separator(), if self.is_csv() { b'"' } else { b'\\' });
        match memchr(special, row.as_bytes()) {
            None => memchr_iter(separator, row.as_bytes()).count() + 1,
            Some(_) => self.fields(row).count(),
        }
    }

    /// The text of a field, with its quotes or escapes taken off.
    #[inline]
    pub(super) fn text(self, field: &str) -> Cow<'_, str> {
        match self {
            Self::Csv(_) => unquote(field),
            Self::Tsv(escapes) => escapes.unescape(field),
        }
    }

    #[inline]
    pub(crate) fn value(self, field: &str) -> Option<Cow<'_, str>> {
        (field != NULL).then(|| self.text(field))
    }
}
