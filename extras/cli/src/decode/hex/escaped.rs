//! Strings as Python, Rust, Go, C and strace print bytes: `b'AMQP\x00\x00\t\x01'`.
//!
//! A letter here is a byte of its own, and never a hex digit.

use super::error::{Error, Problem};
use super::lines::{OTHER, Piece};
use super::plain;

/// Whether a line holds such a string, and not hex that has `\x` for a prefix.
pub(super) fn is_first_line(line: &str) -> bool {
    let code = line.split(['#', '/']).next().unwrap_or_default();
    let is_remark = !code.contains('\\')
        && code.contains(|c: char| c.is_ascii_hexdigit())
        && !plain::is_prose(code);
    numeric_escapes(line) >= 2 && !is_remark && !is_list(line)
}

/// Counts each `\xNN` and, between quotes, each `\N`: a Windows path has those too.
fn numeric_escapes(text: &str) -> usize {
    let is_quoted = opening_quote(text).is_some();
    let is_numeric = |after: &&str| match after.as_bytes() {
        [b'x', high, low, ..] => high.is_ascii_hexdigit() && low.is_ascii_hexdigit(),
        after => is_quoted && matches!(after, [b'0'..=b'7', ..]),
    };
    text.split(r"\\").flat_map(|part| part.split('\\').skip(1)).filter(is_numeric).count()
}

/// Whether separators stand between all the bytes, as in `\x0a \x1b`.
fn is_list(line: &str) -> bool {
    let is_gap = |gap: &str| !gap.is_empty() && gap.bytes().all(|byte| b" ,:".contains(&byte));
    let items: Vec<_> = line.split(r"\x").collect();
    let [_label, between @ .., _last] = &items[..] else { return false };
    !between.is_empty() && between.iter().all(|item| item.get(2..).is_some_and(is_gap))
}

pub(super) struct Escaped {
    layout: Layout,
    /// Whether the strings are Rust's `b"…"`, where a digit after `\0` is not octal.
    is_rust: bool,
    /// The byte that ends the string that is being read.
    end: Option<u8>,
    /// An escape that may go on, and its column.
    escape: Option<(Escape, usize)>,
    has_string: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Quoted,
    /// Each line is a string.
    Bare,
    /// Each line ends in a string, after words such as a log's time and level.
    Labelled,
}

#[derive(Clone, Copy)]
enum Escape {
    Begun,
    Hex(Option<u8>),
    Octal { value: u8, digits: u8 },
}

impl Escaped {
    pub(super) fn new(first_line: &str) -> Self {
        let quote = opening_quote(first_line);
        let layout = match (quote, label_len(first_line.trim_ascii_start())) {
            (Some(_), _) => Layout::Quoted,
            (None, Some(1..)) => Layout::Labelled,
            (None, _) => Layout::Bare,
        };
        let is_rust = quote.is_some_and(|at| first_line[..=at].ends_with("b\""));
        Self { layout, is_rust, end: None, escape: None, has_string: false }
    }

    /// Returns `false` at the end of a line that held no string.
    pub(super) fn read(&mut self, piece: &Piece<'_>, out: &mut Vec<u8>) -> Result<bool, Error> {
        let error = |problem| Error { line: piece.line, problem };
        let text = if piece.ends_line { piece.text.trim_ascii_end() } else { piece.text };
        let mut at = 0;
        while at < text.len() {
            if self.end.is_none() {
                let Some((start, end)) = self.next_string(&text[at..]).map_err(error)? else {
                    break;
                };
                (at, self.end, self.has_string) = (at + start, Some(end), true);
                continue;
            }
            self.push(text.as_bytes()[at], piece.column + at + 1, out).map_err(error)?;
            at += 1;
        }
        if !piece.ends_line {
            return Ok(true);
        }
        if self.layout != Layout::Quoted && self.end.is_some() {
            self.push(b'\n', 0, out).map_err(error)?;
        }
        match self.end {
            Some(_) => Err(error(Problem::OpenString)),
            None => Ok(std::mem::take(&mut self.has_string)),
        }
    }

    /// Where in `rest` the bytes of the next string start, and what will end them.
    fn next_string(&self, rest: &str) -> Result<Option<(usize, u8)>, Problem> {
        let after = |glue: &[char]| rest.len() - rest.trim_start_matches(glue).len();
        Ok(match self.layout {
            Layout::Bare => Some((after(&[' ']), b'\n')),
            Layout::Labelled => label_len(rest).map(|len| (len, b'\n')),
            Layout::Quoted if self.has_string && rest.starts_with("...") => {
                return Err(Problem::Shortened);
            }
            Layout::Quoted => {
                // A string that is joined to the one before it counts even with no escape.
                let next = after(&[' ', ',', '+', '(', '[', '{', 'b']);
                let joined = rest[next..].starts_with(['"', '\'']).then_some(next);
                let joined = joined.filter(|&at| !is_key(&rest[at..]));
                joined.or_else(|| opening_quote(rest)).map(|at| (at + 1, rest.as_bytes()[at]))
            }
        })
    }

    fn push(&mut self, byte: u8, column: usize, out: &mut Vec<u8>) -> Result<(), Problem> {
        let Some((escape, column)) = self.escape.take() else {
            match byte {
                _ if self.end == Some(byte) => self.end = None,
                b'\\' => self.escape = Some((Escape::Begun, column)),
                OTHER => return Err(Problem::NotAscii { column }),
                _ => out.push(byte),
            }
            return Ok(());
        };
        let bad = Problem::Escape { column };
        let digit = |radix| char::from(byte).to_digit(radix).map(|digit| digit as u8);
        match (escape, digit(8)) {
            (Escape::Begun, _) if byte == b'x' => self.escape = Some((Escape::Hex(None), column)),
            (Escape::Begun, Some(0)) if self.is_rust => out.push(0),
            (Escape::Begun, Some(value)) => {
                self.escape = Some((Escape::Octal { value, digits: 1 }, column));
            }
            (Escape::Begun, None) => out.push(named(byte).ok_or(bad)?),
            (Escape::Hex(None), _) => {
                self.escape = Some((Escape::Hex(Some(digit(16).ok_or(bad)?)), column));
            }
            (Escape::Hex(Some(high)), _) => out.push(high << 4 | digit(16).ok_or(bad)?),
            (Escape::Octal { value, digits: digits @ ..3 }, Some(digit)) => {
                let value = value.checked_mul(8).ok_or(bad)? + digit;
                self.escape = Some((Escape::Octal { value, digits: digits + 1 }, column));
            }
            (Escape::Octal { value, digits }, _) => {
                out.push(value);
                return self.push(byte, column + 1 + usize::from(digits), out);
            }
        }
        Ok(())
    }
}

fn named(letter: u8) -> Option<u8> {
    Some(match letter {
        b'a' => 7,
        b'b' => 8,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 11,
        b'f' => 12,
        b'r' => b'\r',
        b'\\' | b'"' | b'\'' | b'?' => letter,
        _ => return None,
    })
}

/// Where the first string that holds an escape is opened.
fn opening_quote(text: &str) -> Option<usize> {
    let before = &text.as_bytes()[..text.find('\\')?];
    let mut open: Option<usize> = None;
    for (at, &byte) in before.iter().enumerate() {
        let is_apostrophe = || match before[..at] {
            [.., letter, b'b'] => letter.is_ascii_alphabetic(),
            [.., last] => last != b'b' && last.is_ascii_alphabetic(),
            [] => false,
        };
        match open {
            Some(start) if before[start] == byte => open = None,
            None if byte == b'"' || (byte == b'\'' && !is_apostrophe()) => open = Some(at),
            _ => {}
        }
    }
    open
}

/// Whether `text` starts like the `'name':` of a dictionary.
fn is_key(text: &str) -> bool {
    let (quote, rest) = text.split_at(1);
    rest.split_once(quote)
        .is_some_and(|(name, after)| !name.contains('\\') && after.starts_with(':'))
}

/// The length of what comes before the word with the first escape, if there is one.
fn label_len(line: &str) -> Option<usize> {
    Some(line[..line.find('\\')?].rfind([' ', '=']).map_or(0, |end| end + 1))
}
