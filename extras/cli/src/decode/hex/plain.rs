//! Hex without offsets: `0a1b`, `0a 1b`, `0a:1b`, `0xa, 0x1b`, `\x0a \x1b`.

use std::borrow::Cow;

use super::error::{Error, Problem};
use super::lines::Piece;

const SEPARATORS: &[u8] = b" ,:;-_|\\\"'`[]{}()<>";

/// Whether a line is words, and not hex with a slip in it.
pub(super) fn is_prose(line: &str) -> bool {
    let line = line.split(['#', '/']).next().unwrap_or_default();
    let count = |test: fn(&u8) -> bool| line.bytes().filter(test).count();
    count(|&byte| is_foreign(byte)) * 8 > count(u8::is_ascii_hexdigit)
}

/// Whether a line has nothing but what may stand in hex.
pub(super) fn is_all_hex(line: &str) -> bool {
    !line.bytes().any(is_foreign)
}

fn is_foreign(byte: u8) -> bool {
    !byte.is_ascii_hexdigit() && !SEPARATORS.contains(&byte) && byte | 32 != b'x'
}

/// A line with spaces in place of each `/* … */`, so that its columns stay as they are.
pub(super) fn without_comments(line: &str) -> Cow<'_, str> {
    let (mut code, mut rest) = (String::new(), line);
    while let Some((before, after)) = rest.split_once("/*")
        && let Some((comment, after)) = after.split_once("*/")
    {
        code.push_str(before);
        code.extend(std::iter::repeat_n(' ', comment.len() + "/**/".len()));
        rest = after;
    }
    if code.is_empty() { line.into() } else { (code + rest).into() }
}

/// The end of the connection that a line like `char peer1_7[] = {` names, as Wireshark writes it.
pub(super) fn peer(line: &str) -> Option<u8> {
    match line.trim_ascii().strip_prefix("char peer")?.as_bytes() {
        [peer @ (b'0' | b'1'), b'_', ..] => Some(*peer),
        _ => None,
    }
}

/// Whether a letter has no place in hex.
pub(super) fn is_foreign_letter(c: char) -> bool {
    matches!(c.to_ascii_lowercase(), 'g'..='w' | 'y' | 'z')
}

/// The length of what a log puts before the hex, as in `12:00:01 DEBUG sent: 01 00 …`, or 0.
///
/// That ends at the colon, `=` or `]` after its last letter that is no hex digit. It has several
/// such letters, so that a slip in the hex is not taken for one, and at least a frame's worth of
/// hex follows.
pub(super) fn label_len(line: &str) -> usize {
    let code = line.split('#').next().unwrap_or_default();
    let code = code.split("//").next().unwrap_or_default();
    let Some(last) = code.rfind(is_foreign_letter) else { return 0 };
    let Some(len) = code[last..].find([':', '=', ']']).map(|end| last + end + 1) else { return 0 };
    let (label, hex) = code.split_at(len);
    let is_label = label.matches(is_foreign_letter).count() >= 2
        && hex.bytes().filter(u8::is_ascii_hexdigit).count() >= 16
        && (label.ends_with('=') || hex.starts_with(' '));
    if is_label { len } else { 0 }
}

#[derive(Default)]
pub(super) struct Plain {
    /// The first digit of a byte.
    high: Option<u8>,
    /// The digits of the current run, and the line and column where it starts.
    digits: usize,
    start: (u64, usize),
    /// Whether the run came after `0x`, so that one digit is a byte.
    is_prefixed: bool,
    /// Whether the run came after `\x`.
    is_escaped: bool,
    /// How many runs have ended in this line.
    runs: usize,
    previous: u8,
    in_comment: bool,
}

impl Plain {
    pub(super) fn read(&mut self, piece: &Piece<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        for (byte, column) in piece.text.bytes().zip(piece.column + 1..) {
            if self.in_comment {
                break;
            }
            let previous = std::mem::replace(&mut self.previous, byte);
            if let Some(digit) = char::from(byte).to_digit(16) {
                if self.digits == 0 {
                    self.start = (piece.line, column);
                }
                self.digits += 1;
                match self.high.take() {
                    Some(high) => out.push(high << 4 | digit as u8),
                    None => self.high = Some(digit as u8),
                }
            } else if byte | 32 == b'x'
                && (previous == b'\\' || (previous, self.high) == (b'0', Some(0)))
            {
                (self.high, self.digits, self.is_prefixed) = (None, 0, true);
                self.is_escaped = previous == b'\\';
            } else if byte == b'#' || piece.text[column - piece.column - 1..].starts_with("//") {
                self.in_comment = true;
            } else if piece.text == "*" {
                return Err(Error { line: piece.line, problem: Problem::OpenRepeat });
            } else if !SEPARATORS.contains(&byte) {
                return Err(Error { line: piece.line, problem: Problem::NotHex { column } });
            } else if self.digits > 0 {
                self.end_run(out)?;
            }
        }
        if piece.ends_line {
            // A line that is one long run may have been wrapped in the middle of a byte.
            if self.runs > 0 || self.digits < 16 {
                self.end_run(out)?;
            }
            (self.digits, self.runs, self.previous, self.in_comment) = (0, 0, 0, false);
        }
        Ok(())
    }

    pub(super) fn finish(&self) -> Result<(), Error> {
        self.high.map_or(Ok(()), |_| Err(self.odd()))
    }

    fn end_run(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        // PostgreSQL puts one `\x` before all the digits. Elsewhere a third one may well be text.
        let is_bytea = self.runs == 0 && self.digits >= 16;
        if std::mem::take(&mut self.is_escaped) && self.digits > 2 && !is_bytea {
            return Err(Error {
                line: self.start.0,
                problem: Problem::Mixed { column: self.start.1 },
            });
        }
        match self.high.take() {
            Some(digit) if self.is_prefixed && self.digits == 1 => out.push(digit),
            Some(_) => return Err(self.odd()),
            None => {}
        }
        (self.digits, self.is_prefixed) = (0, false);
        self.runs += 1;
        Ok(())
    }

    fn odd(&self) -> Error {
        Error { line: self.start.0, problem: Problem::OddDigits { column: self.start.1 } }
    }
}
