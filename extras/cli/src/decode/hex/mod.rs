//! Reading hex as people paste it.
//!
//! A fuzz build compiles this module without the rest of the command, so it uses nothing but std.

use self::dump::Dump;
pub(crate) use self::dump::Event;
pub(crate) use self::error::Error;
use self::error::Problem;
use self::escaped::Escaped;
use self::lines::{Lines, Piece};
use self::list::List;
use self::number::Reading;
use self::plain::Plain;

mod dump;
mod error;
mod escaped;
mod lines;
mod list;
pub(crate) mod number;
mod plain;
pub(crate) mod radix;

/// How many lines of other text may come before the first hex.
const MAX_PREAMBLE: u64 = 100;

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
    reading: Reading,
    /// Whether the last line ended with an opening bracket.
    is_open: bool,
    line: u64,
    bytes: Vec<u8>,
}

enum Form {
    Plain(Plain),
    Dump(Dump),
    Escaped(Escaped),
    List(List),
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
    !start.is_empty() && start.iter().all(is_plain) && is_utf8
}

impl Default for Reader {
    fn default() -> Self {
        Self::new(Reading::default())
    }
}

impl Reader {
    pub(crate) fn new(reading: Reading) -> Self {
        Self { lines: Lines::default(), parser: Parser { reading, ..Parser::default() } }
    }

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
        self.parser.bytes.clear();
        match &mut self.parser.form {
            None => Err(Error { line: 1, problem: Problem::NoHex }),
            Some(Form::Plain(plain)) => plain.finish(),
            Some(Form::Dump(dump)) => dump.finish(),
            Some(Form::Escaped(_)) => Ok(()),
            Some(Form::List(list)) => list.finish(self.parser.line, &mut self.parser.bytes),
        }?;
        if !self.parser.bytes.is_empty() {
            emit(Event::Bytes(&self.parser.bytes))?;
        }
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
        let is_row = is_whole && dump::is_first_row(piece.text);
        if self.form.is_none()
            && !is_row
            && escaped::is_first_line(piece.text)
            && !is_comment(piece.text)
        {
            self.form = Some(Form::Escaped(Escaped::new(piece.text)));
        }
        let is_plain =
            is_whole && !is_row && matches!(self.form, None | Some(Form::Plain(_) | Form::List(_)));
        let code = is_plain.then(|| plain::without_comments(piece.text));
        let mut piece = Piece { text: code.as_deref().unwrap_or(piece.text), ..piece };
        let is_blank = piece.text.trim_ascii().is_empty() || is_comment(piece.text);
        if !is_blank {
            self.line = line;
            let is_open = std::mem::replace(&mut self.is_open, list::opens(piece.text));
            // Wireshark's arrays are plain hex, whose direction is checked below.
            if self.form.is_none() && !is_row && self.peer.is_none() {
                self.form = List::starting_with(&piece, is_open, self.reading).map(Form::List);
            }
        }
        // A list's brackets may stand on lines of their own.
        let is_list = matches!(self.form, Some(Form::List(_))) && !is_blank;
        // A string may look like anything, and a part of one may be all punctuation.
        let is_string = matches!(self.form, Some(Form::Escaped(_)))
            && !is_comment(piece.text)
            && piece.text.contains(['"', '\'', '\\']);
        if is_whole && !is_string && !is_list && is_decoration(piece.text) {
            if let Some(peer) = plain::peer(piece.text)
                && *self.peer.get_or_insert(peer) != peer
            {
                return Err(error(Problem::TwoDirections).into());
            }
            return Ok(());
        }
        if is_plain && !is_list {
            piece.column = plain::label_len(piece.text);
            piece.text = &piece.text[piece.column..];
        }
        let form = match &mut self.form {
            Some(form) => form,
            None if is_whole && dump::is_first_row(piece.text) => {
                self.form.insert(Form::Dump(Dump::default()))
            }
            None if is_whole && plain::is_prose(piece.text) => {
                // It may name the type of a list.
                if self.is_open {
                    return Ok(());
                }
                let is_hopeless = self.skip(piece.line) > MAX_PREAMBLE;
                return if is_hopeless { Err(error(Problem::NoHex).into()) } else { Ok(()) };
            }
            None => self.form.insert(Form::Plain(Plain::default())),
        };
        self.bytes.clear();
        let is_read = match form {
            Form::Plain(plain) => plain.read(&piece, &mut self.bytes).map(|()| true),
            Form::Escaped(escaped) => escaped.read(&piece, &mut self.bytes),
            Form::List(list) => list.read(&piece, &mut self.bytes),
            Form::Dump(_) if !is_whole => Err(error(Problem::LongRow)),
            // The offsets show up a row that is mistaken for a remark.
            Form::Dump(dump) => Ok(dump.read(piece.text, line, emit)?),
        };
        if !self.bytes.is_empty() {
            emit(Event::Bytes(&self.bytes))?;
        }
        if !is_read? {
            self.skip(line);
        }
        Ok(())
    }

    fn skip(&mut self, line: u64) -> u64 {
        let skipped = self.skipped.get_or_insert(Skipped { first: line, count: 0 });
        skipped.count += 1;
        skipped.count
    }
}

/// Whether a line is a comment, a Markdown fence or a shell prompt.
fn is_comment(line: &str) -> bool {
    ["#", "//", "```", "~~~", "$ "].iter().any(|start| line.trim_ascii().starts_with(start))
}

/// Whether a line is blank, a comment, the C around an array, or the border or ruler of a table.
fn is_decoration(line: &str) -> bool {
    let line = line.trim_ascii();
    let code = line.split_once("/*").map_or(line, |(code, _)| code.trim_ascii());
    let first_word = code.split(' ').next().unwrap_or_default();
    !code.contains(|c: char| c.is_ascii_alphanumeric() || c == '*')
        || is_comment(line)
        || line.starts_with("unsigned int ")
        || (code.ends_with("= {") && first_word.contains(plain::is_foreign_letter))
        || line.trim_start_matches('|').split_ascii_whitespace().take(4).eq(["0", "1", "2", "3"])
}
