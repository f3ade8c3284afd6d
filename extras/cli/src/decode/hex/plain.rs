//! Hex without offsets (`0a1b`, `0a 1b`, `0a:1b`, `0xa, 0x1b`, `\x0a \x1b`), and what is not hex.

use std::mem;

use regex::regex;

use super::error::Problem;
use super::lines::Piece;

const SEPARATORS: &[u8] = b" ,:;-_|\\\"'`[]{}()<>";

#[derive(Default)]
pub(super) struct Plain {
    /// The first digit of a byte.
    high: Option<u8>,
    /// The number of digits in the current run, and the column where it starts.
    digits: usize,
    start: usize,
    /// The `0` of a `0x` or the backslash of a `\x` before the run.
    prefix: Option<u8>,
    /// How many runs have ended in this line.
    runs: usize,
    in_comment: bool,
}

impl Plain {
    pub(super) fn read(&mut self, piece: &Piece, out: &mut Vec<u8>) -> Result<(), Problem> {
        if piece.text == "*" {
            return Err(Problem::OpenRepeat);
        }
        let code = if self.in_comment { "" } else { before_comment(&piece.text) };
        self.in_comment = code.len() < piece.text.len() && !piece.ends_line;
        let mut previous = 0;
        for (byte, column) in code.bytes().zip(piece.column..) {
            if let Some(digit) = char::from(byte).to_digit(16) {
                if self.digits == 0 {
                    self.start = column;
                }
                self.digits += 1;
                match self.high.take() {
                    Some(high) => out.push(high << 4 | digit as u8),
                    None => self.high = Some(digit as u8),
                }
            } else if let (b'x', b'\\', _) | (b'x', b'0', Some(0)) =
                (byte | 32, previous, self.high)
            {
                (self.high, self.digits, self.prefix) = (None, 0, Some(previous));
            } else if !SEPARATORS.contains(&byte) {
                return Err(Problem::NotHex { column });
            } else if self.digits > 0 {
                self.end_run(out)?;
            }
            previous = byte;
        }
        if piece.ends_line {
            // A line that is one long run may have been wrapped in the middle of a byte.
            if self.runs > 0 || self.digits < 16 {
                self.end_run(out)?;
            }
            (self.digits, self.runs) = (0, 0);
        }
        Ok(())
    }

    pub(super) fn finish(&self) -> Result<(), Problem> {
        self.high.map_or(Ok(()), |_| Err(Problem::OddDigits { column: self.start }))
    }

    fn end_run(&mut self, out: &mut Vec<u8>) -> Result<(), Problem> {
        // PostgreSQL puts one `\x` before all the digits. Elsewhere a third one may well be text.
        let is_bytea = self.runs == 0 && self.digits >= 16;
        match (self.prefix.take(), mem::take(&mut self.digits)) {
            (Some(b'\\'), 3..) if !is_bytea => return Err(Problem::Mixed { column: self.start }),
            (Some(_), 1) => out.extend(self.high.take()),
            _ => {}
        }
        self.runs += 1;
        self.finish()
    }
}

/// The byte that two hex digits stand for.
pub(super) fn byte(digits: &str) -> Option<u8> {
    u8::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// Whether a line is prose, and not hex with a typo in it.
pub(super) fn is_prose(line: &str) -> bool {
    let line = line.split(['#', '/']).next().unwrap_or_default();
    line.matches(is_foreign).count() * 8 > line.bytes().filter(u8::is_ascii_hexdigit).count()
}

/// Whether a character has no place in hex.
pub(super) fn is_foreign(c: char) -> bool {
    !c.is_ascii_hexdigit() && !SEPARATORS.contains(&(c as u8)) && !matches!(c, 'x' | 'X')
}

pub(super) fn is_foreign_letter(c: char) -> bool {
    matches!(c.to_ascii_lowercase(), 'g'..='w' | 'y' | 'z')
}

/// Whether a line is blank, the C around an array, or the border or ruler of a table.
pub(super) fn is_decoration(line: &str) -> bool {
    let decoration = regex!(
        r"(?x) ^ \ * (
            [^[:alnum:]*]* ($ | /\*)
            | unsigned\ int\                          # The length that `xxd -i` adds
            | [^\ ]* [g-wyzG-WYZ] .* =\ \{ \ * ($ | /\*)  # A declaration
            | \|* \ * 0 \ + 1 \ + 2 \ + 3 ($ | \ )
        )"
    );
    decoration.is_match(line)
}

/// The length of what a log puts before the hex, as in `12:00:01 DEBUG sent: 01 00 …`, or 0.
///
/// The label ends at the colon, `=` or `]` after its last letter that is not a hex digit. It must
/// have several such letters, so that a typo in the hex is not taken for a label, and be followed
/// by at least a frame's worth of hex.
pub(super) fn label_len(line: &str) -> usize {
    let code = before_comment(line);
    let Some(last) = code.rfind(is_foreign_letter) else { return 0 };
    let Some(len) = code[last..].find([':', '=', ']']).map(|end| last + end + 1) else { return 0 };
    let (label, hex) = code.split_at(len);
    let is_label = label.matches(is_foreign_letter).count() >= 2
        && hex.bytes().filter(u8::is_ascii_hexdigit).count() >= 16
        && (label.ends_with('=') || hex.starts_with(' '));
    if is_label { len } else { 0 }
}

fn before_comment(line: &str) -> &str {
    regex!("#|//").find(line).map_or(line, |comment| &line[..comment.start()])
}
