//! Reading hex as people paste it.
//!
//! A fuzz build compiles this module without the rest of the command.

use encoding_rs::Encoding;
use regex::{Captures, regex};

use self::dump::{Dump, Line};
pub(crate) use self::error::{Error, Problem};
use self::escaped::Escaped;
use self::lines::{Lines, Piece};
use self::list::List;
pub(crate) use self::number::{Numbers, Radix};
use self::plain::Plain;

mod dump;
mod error;
mod escaped;
mod lines;
mod list;
mod number;
mod plain;

/// How many lines of other text may come before the first hex.
const MAX_PREAMBLE: u64 = 100;

pub(crate) struct Reader {
    lines: Lines,
    /// The first line of hex decides it.
    form: Option<Form>,
    /// The first of the lines that were taken for titles or remarks, and how many there are.
    pub(crate) skipped: Option<(u64, u64)>,
    /// Whose bytes these are, if they are Wireshark's C arrays.
    peer: Option<String>,
    numbers: Numbers,
    /// Whether the last line ended with an opening bracket.
    is_open: bool,
    /// The last line that was read as hex.
    line: u64,
}

enum Form {
    Plain(Plain),
    Dump(Dump),
    Escaped(Escaped),
    List(List),
}

pub(crate) enum Event<'a> {
    Bytes(&'a [u8]),
    /// The offsets start again from 0, as they do for each packet of a packet dump.
    Restart,
}

type Emit<'a> = &'a mut dyn FnMut(Event<'_>) -> anyhow::Result<()>;

/// Whether the first bytes of an input are text.
pub(crate) fn is_text(start: &[u8]) -> bool {
    let start = &start[..start.len().min(8)];
    let is_plain =
        |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace() || *byte == b'\x1b';
    let is_utf8 = str::from_utf8(start).err().is_none_or(|error| error.error_len().is_none());
    Encoding::for_bom(start).is_some() || !start.is_empty() && start.iter().all(is_plain) && is_utf8
}

impl Reader {
    pub(crate) fn new(numbers: Numbers) -> Self {
        let lines = Lines::new();
        Self { lines, form: None, skipped: None, peer: None, numbers, is_open: false, line: 0 }
    }

    /// Takes the next piece of text, cut anywhere. What precedes an error is emitted.
    pub(crate) fn feed(&mut self, text: &[u8], emit: Emit<'_>) -> anyhow::Result<()> {
        self.lines.feed(text, false).into_iter().try_for_each(|piece| self.classify(piece, emit))
    }

    pub(crate) fn finish(&mut self, emit: Emit<'_>) -> anyhow::Result<()> {
        self.lines.feed(&[], true).into_iter().try_for_each(|piece| self.classify(piece, emit))?;
        let mut bytes = Vec::new();
        let outcome = match self.form.as_mut().ok_or(Error::NoHex)? {
            Form::Plain(plain) => plain.finish(),
            Form::Dump(dump) => dump.finish(),
            Form::Escaped(_) => Ok(()),
            Form::List(list) => list.numbers.end_list(&mut bytes),
        };
        outcome.map_err(|problem| self.error(self.line, problem))?;
        emit(Event::Bytes(&bytes))
    }

    /// Skips a line that is not hex, and detects the form from the first line that is.
    fn classify(&mut self, mut piece: Piece, emit: Emit<'_>) -> anyhow::Result<()> {
        let is_whole = piece.column == 1 && piece.ends_line;
        // A comment, a Markdown fence or a shell prompt.
        if is_whole && regex!(r"^ *(#|//|```|~~~|\$ )").is_match(&piece.text) {
            return Ok(());
        }
        if self.form.is_none() {
            self.form = match is_whole && dump::is_first_row(&piece.text) {
                true => Some(Form::Dump(Dump::default())),
                false => Escaped::starting_with(&piece.text).map(Form::Escaped),
            };
        }
        if is_whole && !matches!(self.form, Some(Form::Dump(_) | Form::Escaped(_))) {
            // Blanks take the place of a comment, so that the columns stay as they are.
            let blanks = |comment: &Captures<'_>| " ".repeat(comment[0].len());
            piece.text = regex!(r"/\*.*?\*/").replace_all(&piece.text, blanks).into();
        }
        if is_whole && piece.text.trim_ascii().is_empty() {
            return Ok(());
        }
        let was_open = std::mem::replace(&mut self.is_open, list::opens(&piece.text));
        // Wireshark's arrays are plain hex, whose direction is checked below.
        if self.form.is_none() && self.peer.is_none() {
            self.form = List::starting_with(&piece, was_open, &self.numbers).map(Form::List);
        }
        match self.form {
            // A list's brackets may stand on lines of their own.
            Some(Form::List(_)) => {}
            // A string may look like anything, and a part of one may be all punctuation.
            Some(Form::Escaped(_)) if piece.text.contains(['"', '\'', '\\']) => {}
            _ if is_whole && plain::is_decoration(&piece.text) => return self.check_peer(&piece),
            None | Some(Form::Plain(_)) if is_whole => {
                piece.column += piece.text.drain(..plain::label_len(&piece.text)).count();
            }
            _ => {}
        }
        match self.form {
            Some(_) => {}
            None if is_whole && dump::is_first_row(&piece.text) => {
                self.form = Some(Form::Dump(Dump::default()));
            }
            // It may name the type of a list.
            None if is_whole && plain::is_prose(&piece.text) && self.is_open => return Ok(()),
            None if is_whole && plain::is_prose(&piece.text) => {}
            None => self.form = Some(Form::Plain(Plain::default())),
        }
        self.read(&piece, emit)
    }

    fn read(&mut self, piece: &Piece, emit: Emit<'_>) -> anyhow::Result<()> {
        let mut bytes = Vec::with_capacity(piece.text.len());
        let is_hex = match &mut self.form {
            None => Ok(false),
            Some(Form::Plain(plain)) => plain.read(piece, &mut bytes).map(|()| true),
            Some(Form::Escaped(escaped)) => escaped.read(piece, &mut bytes),
            Some(Form::List(list)) => list.read(piece, &mut bytes),
            Some(Form::Dump(_)) if !piece.ends_line => Err(Problem::LongRow),
            Some(Form::Dump(dump)) => match dump.read(&piece.text, &mut bytes) {
                Ok(Line::Restart) => emit(Event::Restart).map(|()| Ok(true))?,
                Ok(Line::Repeat(copies, row)) => {
                    (0..copies).try_for_each(|_| emit(Event::Bytes(&row)))?;
                    Ok(true)
                }
                // If a row is mistaken for a remark, the next row's offset reveals it.
                line => line.map(|line| !matches!(line, Line::Remark)),
            },
        };
        emit(Event::Bytes(&bytes))?;
        if is_hex.map_err(|problem| self.error(piece.line, problem))? {
            self.line = piece.line;
        } else {
            let (_, count) = self.skipped.get_or_insert((piece.line, 0));
            *count += 1;
            anyhow::ensure!(self.form.is_some() || *count <= MAX_PREAMBLE, Error::NoHex);
        }
        Ok(())
    }

    /// Wireshark names the end that sent each array in a line like `char peer1_7[] = {`.
    fn check_peer(&mut self, piece: &Piece) -> anyhow::Result<()> {
        if let Some(peer) = regex!("^ *char peer[01]_").find(&piece.text) {
            let peer = peer.as_str().trim_ascii();
            let is_same = self.peer.get_or_insert_with(|| peer.into()) == peer;
            anyhow::ensure!(is_same, Error::Hex(piece.line, Problem::TwoDirections));
        }
        Ok(())
    }

    fn error(&self, line: u64, problem: Problem) -> Error {
        match self.form {
            Some(Form::List(_)) => Error::List(line, problem),
            _ => Error::Hex(line, problem),
        }
    }
}
