//! Lists of bytes as programs print them: `[]byte{0x0, 0x53}`, `[0, 83]`, `<<0,83>>`, `[0 -96]`.
//!
//! One rule serves every language: a list is four or more numbers in a row between brackets of any
//! kind. What stands around it, a word before its first number, a cast and a number's suffix all
//! name types, and are passed over.

use super::error::{Error, Problem};
use super::lines::Piece;
use super::number::{Numbers, Reading};
use super::plain;
use super::radix::{Radix, is_number};

const OPENERS: [char; 4] = ['[', '{', '(', '<'];
const CLOSERS: [char; 4] = [']', '}', ')', '>'];
/// No frame or message is shorter, and the lengths, ids and pairs around a list are.
const SHORTEST: usize = 4;
/// No number is as long as this, so the rest of a word is not kept.
const MAX_WORD: usize = 32;

pub(super) struct List {
    numbers: Numbers,
    run: Run,
    word: String,
    word_column: usize,
    /// Whether this is after a `(` among the numbers.
    in_cast: bool,
    in_comment: bool,
    line_has_list: bool,
}

/// The numbers since the last opening bracket.
enum Run {
    /// Something else has come since.
    Ended,
    /// They are too few to be a list so far. Each has its column.
    Short(Vec<(String, usize)>),
    List,
}

/// Whether a line ends where a list may go on in the next.
pub(super) fn opens(line: &str) -> bool {
    line.trim_ascii_end().ends_with(OPENERS)
}

impl List {
    /// A reader for `first` and what follows, if that is the first line of a list.
    pub(super) fn starting_with(
        first: &Piece<'_>,
        is_open: bool,
        reading: Reading,
    ) -> Option<Self> {
        let text = first.text;
        let (open, close) = (text.find(OPENERS), text.rfind(CLOSERS));
        // Hex may have brackets around a part of it, and a log's label may hold numbers.
        let has_digit = |part: &str| part.contains(|c: char| c.is_ascii_hexdigit());
        let is_grouped = plain::is_all_hex(text)
            && (open.is_some_and(|at| has_digit(&text[..at]))
                || close.is_some_and(|at| has_digit(&text[at..])));
        let label = plain::label_len(text);
        if is_grouped || label > 0 && !text[label..].contains(OPENERS) {
            return None;
        }
        // Without brackets, it takes the flag, or commas around what cannot be pairs of digits.
        let is_odd =
            |item: &str| matches!(item.trim_ascii().len(), 1 | 3) && is_number(item.trim_ascii());
        let is_bare = open.is_none()
            && (reading.radix == Some(Radix::Decimal)
                || text.contains(',') && text.split(',').any(is_odd));
        let new = || Self {
            numbers: Numbers::new(reading),
            run: if is_open || is_bare { Run::Short(Vec::new()) } else { Run::Ended },
            word: String::new(),
            word_column: 0,
            in_cast: false,
            in_comment: false,
            line_has_list: false,
        };
        // Only a list can have an error in it.
        let mut trial = new();
        (trial.read(first, &mut Vec::new()).is_err() || trial.line_has_list).then(new)
    }

    /// Returns `false` at the end of a line that has words and no part of a list.
    pub(super) fn read(&mut self, piece: &Piece<'_>, out: &mut Vec<u8>) -> Result<bool, Error> {
        let error = |problem| Error { line: piece.line, problem };
        if piece.column == 0 {
            self.line_has_list = false;
        }
        for (c, column) in piece.text.chars().zip(piece.column + 1..) {
            if !self.in_comment {
                self.push(c, column, out).map_err(error)?;
            }
        }
        if !piece.ends_line {
            return Ok(true);
        }
        self.end_word(out).map_err(error)?;
        self.in_comment = false;
        // A list may have as little as one number on each line.
        if matches!(&self.run, Run::Short(numbers) if !numbers.is_empty()) {
            let code = piece.text.split(['#', '/']).next().unwrap_or_default();
            if code.trim_ascii_end().ends_with(',') {
                self.begin(out).map_err(error)?;
            } else {
                self.run = Run::Ended;
            }
        }
        Ok(self.line_has_list || opens(piece.text) || super::is_decoration(piece.text))
    }

    pub(super) fn finish(&mut self, line: u64, out: &mut Vec<u8>) -> Result<(), Error> {
        self.numbers.end_list(out).map_err(|problem| Error { line, problem })
    }

    fn push(&mut self, c: char, column: usize, out: &mut Vec<u8>) -> Result<(), Problem> {
        if c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-') {
            if self.word.is_empty() {
                self.word_column = column;
            }
            if self.word.len() < MAX_WORD {
                self.word.push(c);
            }
            return Ok(());
        }
        self.end_word(out)?;
        match (c, &self.run) {
            (' ' | ',' | ';' | '|', _) => {}
            ('#' | '/', Run::Short(_) | Run::List) => self.in_comment = true,
            ('(', Run::Short(_) | Run::List) => self.in_cast = true,
            (')', _) if self.in_cast => self.in_cast = false,
            (_, Run::List) if CLOSERS.contains(&c) => {
                self.run = Run::Ended;
                self.numbers.end_list(out)?;
            }
            (_, Run::List) => return Err(Problem::NotByte { column, radix: None }),
            _ => {
                self.in_cast = false;
                self.run = if OPENERS.contains(&c) { Run::Short(Vec::new()) } else { Run::Ended };
            }
        }
        Ok(())
    }

    fn end_word(&mut self, out: &mut Vec<u8>) -> Result<(), Problem> {
        let (word, column) = (std::mem::take(&mut self.word), self.word_column);
        match &mut self.run {
            _ if word.is_empty() => {}
            Run::Ended => {}
            Run::List if word.contains("..") => return Err(Problem::Shortened),
            _ if self.in_cast && !is_number(&word) => {}
            Run::List => {
                self.line_has_list = true;
                self.numbers.push(&word, column, out)?;
            }
            Run::Short(numbers) if is_number(&word) => {
                // It was no cast, but a bracket of its own.
                if std::mem::take(&mut self.in_cast) {
                    numbers.clear();
                }
                numbers.push((word, column));
                if numbers.len() == SHORTEST {
                    self.begin(out)?;
                }
            }
            Run::Short(numbers)
                if numbers.is_empty() && word.contains(plain::is_foreign_letter) => {}
            Run::Short(_) => self.run = Run::Ended,
        }
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<u8>) -> Result<(), Problem> {
        let Run::Short(numbers) = std::mem::replace(&mut self.run, Run::List) else {
            return Ok(());
        };
        self.line_has_list = true;
        numbers.iter().try_for_each(|(word, column)| self.numbers.push(word, *column, out))
    }
}
