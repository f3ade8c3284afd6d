//! One line of the transcript, and how values look in it.

use std::fmt::{self, Write};

use harewire_codec::BStr;
use jiff::Timestamp;

use super::fields::Field;
use super::wrap::{BREAK, wrap};
use crate::decode::frame::REDACTED;
use crate::decode::output::console::Console;
use crate::escape;

/// How many bytes of a body are shown.
const BODY_LIMIT: usize = 64;
/// How many bytes of any other string are shown: all of any short string, such as a reply text.
const TEXT_LIMIT: usize = 256;
/// How many items of a list are shown.
const LIST_LIMIT: usize = 16;

const RESET: &str = "\x1b[0m";

#[derive(Clone, Copy)]
pub(super) enum Style {
    Heading,
    Client,
    Server,
    Faint,
    Text,
    Number,
    Failure,
}

impl Style {
    /// Only the basic colours are used, so that the terminal's theme decides how they look.
    fn code(self) -> &'static str {
        match self {
            Self::Heading => "\x1b[1m",
            Self::Client => "\x1b[1;36m",
            Self::Server => "\x1b[1;35m",
            Self::Faint => "\x1b[2m",
            Self::Text => "\x1b[32m",
            Self::Number => "\x1b[33m",
            Self::Failure => "\x1b[1;31m",
        }
    }
}

/// Methods that take `&str` do not escape it. Bytes from the wire must go to those that take
/// `&[u8]`.
pub(in crate::decode::output) struct Line {
    text: String,
    /// The blanks that the next `space` writes. They wait so that no line ends in any.
    tab: Option<usize>,
    color: bool,
    /// The number of columns, if the output is a terminal.
    pub(super) width: Option<usize>,
    pub(super) full: bool,
}

impl Line {
    pub(in crate::decode::output) fn new(color: bool, width: Option<usize>, full: bool) -> Self {
        Self { text: String::new(), tab: None, color, width, full }
    }

    /// Ends the line. On a terminal, what does not fit goes on below, after `indent` columns.
    pub(super) fn print(&mut self, console: &mut Console, indent: usize) {
        match self.width {
            Some(width) => console.put(wrap(&self.text, width, indent).as_bytes()),
            None => console.put(self.text.as_bytes()),
        }
        console.put(b"\n");
        self.text.clear();
        self.tab = None;
    }

    pub(super) fn plain(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub(super) fn styled(&mut self, style: Style, text: &str) {
        self.paint(style, |out| out.push_str(text));
    }

    pub(super) fn display(&mut self, style: Style, value: impl fmt::Display) {
        self.paint(style, |out| write!(out, "{value}").unwrap_or_default());
    }

    /// Writes blanks: at most 32, which is more than any column is wide.
    pub(super) fn pad(&mut self, columns: usize) {
        const BLANKS: &str = "                                ";
        self.text.push_str(&BLANKS[..columns.min(BLANKS.len())]);
    }

    /// Aligns ASCII `text` to the right, and returns the columns used.
    pub(super) fn right(&mut self, style: Style, text: &str, width: usize) -> usize {
        self.pad(width.saturating_sub(text.len()));
        self.styled(style, text);
        width.max(text.len())
    }

    /// Makes the next [`space`](Self::space) this wide.
    pub(super) fn tab(&mut self, columns: usize) {
        self.tab = Some(columns);
    }

    /// A place where the line may be broken.
    pub(super) fn space(&mut self) {
        match self.tab.take() {
            Some(columns) => self.pad(columns),
            None => self.text.push(if self.width.is_some() { BREAK } else { ' ' }),
        }
    }

    pub(super) fn word(&mut self, style: Style, text: &str) {
        self.space();
        self.styled(style, text);
    }

    /// Starts a field.
    pub(super) fn key(&mut self, key: &str) {
        self.space();
        self.paint(Style::Faint, |out| {
            out.push_str(key);
            out.push('=');
        });
    }

    /// Writes a field. A flag is its bare name when set, and left out when not.
    pub(super) fn field(&mut self, key: &str, value: Field<'_>) {
        match value {
            Field::Bool(false) if !matches!(key, "active" | "requeue") => {}
            Field::Bool(true) => self.word(Style::Number, key),
            _ => {
                self.key(key);
                self.scalar(value);
            }
        }
    }

    pub(super) fn scalar(&mut self, value: Field<'_>) {
        match value {
            Field::Null => self.styled(Style::Number, "null"),
            Field::Bool(value) => self.display(Style::Number, value),
            Field::Unsigned(value) => self.number(value),
            Field::Signed(value) => self.number(value),
            Field::Bytes(REDACTED) => self.styled(Style::Faint, "<redacted>"),
            Field::Bytes(bytes) => self.string(bytes),
            Field::Nested => self.styled(Style::Faint, "…"),
        }
    }

    pub(super) fn number(&mut self, value: impl itoa::Integer) {
        self.styled(Style::Number, itoa::Buffer::new().format(value));
    }

    /// Writes a code with its name, highlighted if it reports a failure.
    pub(super) fn code(&mut self, code: impl fmt::Display, is_success: bool) {
        self.display(if is_success { Style::Number } else { Style::Failure }, code);
    }

    /// Writes a date, or the number `raw` that it came from if that cannot have been meant as one.
    pub(super) fn time(&mut self, time: Option<Timestamp>, raw: impl itoa::Integer) {
        const YEAR: i64 = 365 * 24 * 3600;
        match time.filter(|time| time.as_second() >= YEAR) {
            Some(time) => self.display(Style::Number, time),
            None => self.number(raw),
        }
    }

    pub(super) fn milliseconds(&mut self, raw: i64) {
        self.time(Timestamp::from_millisecond(raw).ok(), raw);
    }

    /// Writes bytes that are meant as text.
    pub(super) fn string(&mut self, bytes: &[u8]) {
        let shown = self.shorten(bytes, TEXT_LIMIT);
        self.quoted(shown);
        self.omitted(shown, bytes);
    }

    /// Writes bytes that may be anything: as text if they mostly are, and as hex if not.
    pub(super) fn body(&mut self, bytes: &[u8]) {
        let mut shown = self.shorten(bytes, BODY_LIMIT);
        if is_binary(shown) {
            shown = self.shorten(bytes, BODY_LIMIT / 2);
            self.hex(shown);
        } else {
            self.quoted(shown);
        }
        self.omitted(shown, bytes);
    }

    pub(super) fn hex(&mut self, bytes: &[u8]) {
        let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble & 15)]);
        self.paint(Style::Text, |out| {
            out.push_str("0x");
            out.extend(bytes.iter().flat_map(|&byte| [digit(byte >> 4), digit(byte)]));
        });
    }

    /// Writes the key of a table or map, with quotes only if it needs them.
    pub(super) fn name(&mut self, name: &[u8]) {
        let is_bare = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
        match std::str::from_utf8(name) {
            Ok(name) if (1..=TEXT_LIMIT).contains(&name.len()) && name.bytes().all(is_bare) => {
                self.plain(name);
            }
            _ => self.string(name),
        }
    }

    /// Writes the first items of a list, and how many more there are.
    pub(super) fn list<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        show: impl FnMut(&mut Self, T),
    ) {
        let limit = if self.full { usize::MAX } else { LIST_LIMIT };
        self.enclose(['[', ']'], items, limit, show);
    }

    /// Writes every entry of a table or map.
    pub(super) fn entries<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        show: impl FnMut(&mut Self, T),
    ) {
        self.enclose(['{', '}'], items, usize::MAX, show);
    }

    /// Writes every entry of a table or map whose keys are strings.
    pub(super) fn pairs<'a, T>(
        &mut self,
        pairs: impl Iterator<Item = (&'a BStr, T)>,
        mut show: impl FnMut(&mut Self, T),
    ) {
        self.entries(pairs, |line, (key, value)| {
            line.name(key);
            line.plain(": ");
            show(line, value);
        });
    }

    pub(super) fn comma(&mut self) {
        self.text.push(',');
        self.space();
    }

    pub(super) fn more(&mut self, count: impl fmt::Display) {
        self.display(Style::Faint, format_args!("… {count} more"));
    }

    fn enclose<T>(
        &mut self,
        [open, close]: [char; 2],
        mut items: impl Iterator<Item = T>,
        limit: usize,
        mut show: impl FnMut(&mut Self, T),
    ) {
        self.text.push(open);
        let mut count = 0;
        while let Some(item) = items.next() {
            if count > 0 {
                self.comma();
            }
            if count == limit {
                self.more(1 + items.count());
                break;
            }
            show(self, item);
            count += 1;
        }
        self.text.push(close);
    }

    fn quoted(&mut self, bytes: &[u8]) {
        self.paint(Style::Text, |out| {
            out.push('"');
            escape::push_quotable(out, bytes);
            out.push('"');
        });
    }

    /// At most `limit` bytes, not ending inside a character.
    fn shorten<'a>(&self, bytes: &'a [u8], limit: usize) -> &'a [u8] {
        if self.full || bytes.len() <= limit {
            return bytes;
        }
        &bytes[..(limit - 3..=limit).rfind(|&end| bytes[end] & 0xc0 != 0x80).unwrap_or(limit)]
    }

    fn omitted(&mut self, shown: &[u8], all: &[u8]) {
        if shown.len() < all.len() {
            self.paint(Style::Faint, |out| {
                out.extend(["… (", itoa::Buffer::new().format(all.len()), " bytes)"]);
            });
        }
    }

    fn paint(&mut self, style: Style, write: impl FnOnce(&mut String)) {
        if self.color {
            self.text.push_str(style.code());
        }
        write(&mut self.text);
        if self.color {
            self.text.push_str(RESET);
        }
    }
}

/// Whether over a quarter of the bytes are controls or not UTF-8.
fn is_binary(bytes: &[u8]) -> bool {
    let is_odd = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let invalid: usize = match bytes.is_ascii() {
        true => 0,
        false => bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum(),
    };
    (invalid + bytes.iter().filter(|byte| is_odd(byte)).count()) * 4 > bytes.len()
}
