//! Lists of bytes as programs print them: `[]byte{0x0, 0x53}`, `[0, 83]`, `<<0,83>>`, `[0 -96]`.
//!
//! One rule covers every language: a list is four or more consecutive numbers between brackets of
//! any kind. The text around it, a word before its first number, casts and suffixes only name
//! types, and are skipped.

use std::mem;

use regex::regex;

use super::error::Problem;
use super::lines::Piece;
use super::number::{Number, Numbers, Radix};
use super::plain;

const OPENERS: [char; 4] = ['[', '{', '(', '<'];
const CLOSERS: [char; 4] = [']', '}', ')', '>'];
/// No frame or message is shorter. The lengths, ids and pairs printed around a list are.
const SHORTEST: usize = 4;

pub(super) struct List {
    pub(super) numbers: Numbers,
    run: Run,
    /// Whether this is after a `(` among the numbers.
    in_cast: bool,
    in_comment: bool,
    line_has_list: bool,
}

/// The numbers since the last opening bracket.
enum Run {
    /// Something else has come since.
    Ended,
    /// They are too few to be a list so far.
    Short(Vec<Number>),
    List,
}

/// Whether a line ends where a list may go on in the next.
pub(super) fn opens(line: &str) -> bool {
    line.trim_ascii_end().ends_with(OPENERS)
}

impl List {
    /// Returns a reader for `first` and what follows, if that is the first line of a list.
    pub(super) fn starting_with(first: &Piece, is_open: bool, numbers: &Numbers) -> Option<Self> {
        let text = &first.text;
        // Hex may have brackets around a part of it, and a log's label may hold numbers.
        let digit_outside =
            regex!(r"^[^\[{(<]*[[:xdigit:]].*[\[{(<]|[\]})>][^\]})>]*[[:xdigit:]][^\]})>]*$");
        let is_grouped = !text.contains(plain::is_foreign) && digit_outside.is_match(text);
        let label = plain::label_len(text);
        if is_grouped || label > 0 && !text[label..].contains(OPENERS) {
            return None;
        }
        // Without brackets, it takes the flag, or commas around what cannot be pairs of digits.
        let is_odd = |item: &str| matches!(item.len(), 1 | 3) && Number::parse(item, 0).is_some();
        let is_bare = !text.contains(OPENERS)
            && (numbers.radix == Some(Radix::Decimal)
                || text.contains(',') && text.split(',').map(str::trim_ascii).any(is_odd));
        let new = || Self {
            numbers: numbers.clone(),
            run: if is_open || is_bare { Run::Short(Vec::new()) } else { Run::Ended },
            in_cast: false,
            in_comment: false,
            line_has_list: false,
        };
        // Only a list can have an error in it.
        let mut trial = new();
        (trial.read(first, &mut Vec::new()).is_err() || trial.line_has_list).then(new)
    }

    /// Returns `false` at the end of a line that has words and no part of a list.
    pub(super) fn read(&mut self, piece: &Piece, out: &mut Vec<u8>) -> Result<bool, Problem> {
        if piece.column == 1 {
            (self.line_has_list, self.in_comment) = (false, false);
        }
        for token in regex!(r"[[:word:].-]+|[^ ,;|]").find_iter(&piece.text) {
            if !self.in_comment {
                self.push(token.as_str(), piece.column + token.start(), out)?;
            }
        }
        // A list may have as little as one number on each line.
        if piece.ends_line && matches!(&self.run, Run::Short(numbers) if !numbers.is_empty()) {
            match regex!("^[^#/]*, *($|[#/])").is_match(&piece.text) {
                true => self.begin(out)?,
                false => self.run = Run::Ended,
            }
        }
        let is_remark = !opens(&piece.text) && !plain::is_decoration(&piece.text);
        Ok(!piece.ends_line || self.line_has_list || !is_remark)
    }

    /// Takes a word or a punctuation mark.
    fn push(&mut self, token: &str, column: usize, out: &mut Vec<u8>) -> Result<(), Problem> {
        let is_word = token.starts_with(|c: char| c.is_ascii_alphanumeric() || "_.-".contains(c));
        match (&mut self.run, Number::parse(token, column)) {
            (Run::List, _) if token.contains("..") => return Err(Problem::Shortened),
            (Run::List, Some(number)) => {
                self.line_has_list = true;
                self.numbers.push(number, out)?;
            }
            (Run::Short(numbers), Some(number)) => {
                // The `(` was not a cast, but the start of a list.
                if mem::take(&mut self.in_cast) {
                    numbers.clear();
                }
                numbers.push(number);
                if numbers.len() == SHORTEST {
                    self.begin(out)?;
                }
            }
            (Run::Short(_) | Run::List, _) if matches!(token, "#" | "/") => self.in_comment = true,
            (Run::Short(_) | Run::List, _) if token == "(" => self.in_cast = true,
            _ if self.in_cast && (is_word || token == ")") => self.in_cast = is_word,
            (Run::List, _) if token.starts_with(CLOSERS) => {
                self.run = Run::Ended;
                self.numbers.end_list(out)?;
            }
            (Run::List, _) => return Err(Problem::NotByte { column }),
            (Run::Short(numbers), _)
                if numbers.is_empty() && token.contains(plain::is_foreign_letter) => {}
            _ => {
                self.in_cast = false;
                self.run =
                    if token.starts_with(OPENERS) { Run::Short(Vec::new()) } else { Run::Ended };
            }
        }
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<u8>) -> Result<(), Problem> {
        self.line_has_list = true;
        let Run::Short(numbers) = mem::replace(&mut self.run, Run::List) else { return Ok(()) };
        numbers.into_iter().try_for_each(|number| self.numbers.push(number, out))
    }
}
