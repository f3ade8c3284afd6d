//! Reading hex as people paste it.
//!
//! The fuzz targets include this module by its path, so it uses nothing else from the crate.

use std::fmt;

use self::dump::Dump;
use self::lines::{Lines, Piece};
use self::plain::Plain;

mod dump;
mod lines;
mod plain;

/// How many lines of other text may come before the first hex.
const MAX_PREAMBLE: u64 = 100;

pub(crate) enum Event<'a> {
    Bytes(&'a [u8]),
    /// The offsets start again from 0, as they do for each packet of a packet dump.
    Restart,
}

#[derive(Default)]
pub(crate) struct Reader {
    lines: Lines,
    parser: Parser,
}

#[derive(Default)]
struct Parser {
    /// The first line of hex decides it.
    form: Option<Form>,
    skipped: Option<Skipped>,
    /// Whose bytes these are, if they are Wireshark's C arrays.
    peer: Option<u8>,
    bytes: Vec<u8>,
}

enum Form {
    Plain(Plain),
    Dump(Dump),
}

/// Lines that were taken for titles or remarks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Skipped {
    pub(crate) first: u64,
    pub(crate) count: u64,
}

/// Whether the first bytes of an input are text.
pub(crate) fn is_text(start: &[u8]) -> bool {
    let start = &start[..start.len().min(8)];
    let is_plain =
        |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace() || *byte == b'\x1b';
    let is_utf8 = std::str::from_utf8(start).err().is_none_or(|error| error.error_len().is_none());
    let is_latin = start.iter().all(|&byte| byte.is_ascii() || byte == 0xa0);
    lines::is_utf16(start)
        || (!start.is_empty() && start.iter().all(is_plain) && (is_utf8 || is_latin))
}

impl Reader {
    /// Takes the next piece of text, cut anywhere. What precedes an error is emitted.
    pub(crate) fn feed<E: From<Error>>(
        &mut self,
        text: &[u8],
        emit: &mut impl FnMut(Event<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.lines.feed(text, &mut |piece| self.parser.piece(piece, emit))
    }

    pub(crate) fn finish<E: From<Error>>(
        &mut self,
        emit: &mut impl FnMut(Event<'_>) -> Result<(), E>,
    ) -> Result<Option<Skipped>, E> {
        self.lines.finish(&mut |piece| self.parser.piece(piece, emit))?;
        match &self.parser.form {
            None => Err(Error { line: 1, problem: Problem::NoHex }),
            Some(Form::Plain(plain)) => plain.finish(),
            Some(Form::Dump(dump)) => dump.finish(),
        }?;
        Ok(self.parser.skipped)
    }
}

impl Parser {
    fn piece<E: From<Error>>(
        &mut self,
        piece: Piece<'_>,
        emit: &mut impl FnMut(Event<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let line = piece.line;
        let error = |problem| Error { line, problem };
        let is_whole = piece.column == 0 && piece.ends_line;
        let is_plain = is_whole
            && !matches!(self.form, Some(Form::Dump(_)))
            && !dump::is_first_row(piece.text);
        let code = is_plain.then(|| plain::without_comments(piece.text));
        let mut piece = Piece { text: code.as_deref().unwrap_or(piece.text), ..piece };
        if is_whole && is_decoration(piece.text) {
            if let Some(peer) = plain::peer(piece.text)
                && *self.peer.get_or_insert(peer) != peer
            {
                return Err(error(Problem::TwoDirections).into());
            }
            return Ok(());
        }
        if is_plain {
            piece.column = plain::label_len(piece.text);
            piece.text = &piece.text[piece.column..];
        }
        let form = match &mut self.form {
            Some(form) => form,
            None if is_whole && dump::is_first_row(piece.text) => {
                self.form.insert(Form::Dump(Dump::default()))
            }
            None if is_whole && plain::is_prose(piece.text) => {
                let is_hopeless = self.skip(piece.line) > MAX_PREAMBLE;
                return if is_hopeless { Err(error(Problem::NoHex).into()) } else { Ok(()) };
            }
            None => self.form.insert(Form::Plain(Plain::default())),
        };
        match form {
            Form::Plain(plain) => {
                self.bytes.clear();
                let outcome = plain.read(&piece, &mut self.bytes);
                emit(Event::Bytes(&self.bytes))?;
                Ok(outcome?)
            }
            Form::Dump(_) if !is_whole => Err(error(Problem::LongRow).into()),
            Form::Dump(dump) => {
                // The offsets show up a row that is mistaken for a remark.
                if !dump.read(piece.text, piece.line, emit)? {
                    self.skip(piece.line);
                }
                Ok(())
            }
        }
    }

    fn skip(&mut self, line: u64) -> u64 {
        let skipped = self.skipped.get_or_insert(Skipped { first: line, count: 0 });
        skipped.count += 1;
        skipped.count
    }
}

/// Whether a line is blank, a comment, a Markdown fence, a shell prompt, the C around an array, or
/// the border or ruler of a table.
fn is_decoration(line: &str) -> bool {
    let line = line.trim_ascii();
    let code = line.split_once("/*").map_or(line, |(code, _)| code.trim_ascii());
    let first_word = code.split(' ').next().unwrap_or_default();
    !code.contains(|c: char| c.is_ascii_alphanumeric() || c == '*')
        || ["#", "//", "```", "~~~", "$ ", "unsigned int "].iter().any(|it| line.starts_with(it))
        || (code.ends_with("= {") && first_word.contains(plain::is_foreign_letter))
        || line.trim_start_matches('|').split_ascii_whitespace().take(4).eq(["0", "1", "2", "3"])
}

/// Text that cannot be read. It never quotes the text, which may spell a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Error {
    line: u64,
    problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Problem {
    NoHex,
    NotHex { column: usize },
    OddDigits { column: usize },
    Offset { expected: u64 },
    OpenRepeat,
    LongRepeat,
    LongRow,
    Words,
    TwoDirections,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.problem != Problem::NoHex {
            write!(f, "cannot read the hex in line {}", self.line)?;
        }
        match self.problem {
            Problem::NoHex => f.write_str("the input is text, but no line of it is hex"),
            Problem::NotHex { column } => write!(f, ", column {column}: this is not a hex digit"),
            Problem::OddDigits { column } => {
                write!(f, ", column {column}: an odd number of digits, where each byte needs two")
            }
            Problem::Offset { expected } => write!(
                f,
                ": its offset should be {expected:#x}, so a row is missing, repeated or damaged"
            ),
            Problem::OpenRepeat => {
                f.write_str(": a * needs a row before it and an offset after it")
            }
            Problem::LongRepeat => {
                write!(f, ": a * stands for more than the limit of {} bytes", dump::MAX_REPEAT)
            }
            Problem::LongRow => f.write_str(": it is too long to be a row of a dump"),
            Problem::Words => f.write_str(
                ": it shows little-endian words instead of bytes; use `hexdump -C` or plain `xxd`",
            ),
            Problem::TwoDirections => f.write_str(
                ": it is the other direction of the connection; show one direction in Wireshark's \
                 Follow window, or save the capture itself",
            ),
        }
    }
}

impl std::error::Error for Error {}
