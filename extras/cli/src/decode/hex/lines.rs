//! Cutting text into clean lines, whatever its encoding and line ends.

/// A longer line is handed on in pieces, so that memory does not follow its length.
const MAX_PIECE: usize = 64 * 1024;

/// Stands for a character that is neither printable ASCII nor a space.
pub(super) const OTHER: u8 = 0x7f;

pub(super) struct Piece<'a> {
    /// ASCII, with [`OTHER`] for any other character that is not a space.
    pub(super) text: &'a str,
    /// Counted from 1.
    pub(super) line: u64,
    /// How many characters of the line came before.
    pub(super) column: usize,
    pub(super) ends_line: bool,
}

#[derive(Default)]
pub(super) struct Lines {
    encoding: Option<Encoding>,
    /// Bytes that do not yet make a character, or tell the encoding.
    undecoded: Vec<u8>,
    text: String,
    lines_done: u64,
    column: usize,
    after_return: bool,
    /// Whether this is inside a colour code, as logs have them.
    in_escape: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

fn encoding(start: &[u8]) -> Encoding {
    match start {
        [0xff, 0xfe, ..] | [9..=0x7e, 0, 9..=0x7e, 0, 9..=0x7e, 0, ..] => Encoding::Utf16Le,
        [0xfe, 0xff, ..] | [0, 9..=0x7e, 0, 9..=0x7e, 0, 9..=0x7e, ..] => Encoding::Utf16Be,
        _ => Encoding::Utf8,
    }
}

pub(super) fn is_utf16(start: &[u8]) -> bool {
    encoding(start) != Encoding::Utf8
}

impl Lines {
    pub(super) fn feed<E>(
        &mut self,
        bytes: &[u8],
        emit: &mut impl FnMut(Piece<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.undecoded.extend_from_slice(bytes);
        if self.encoding.is_none() && self.undecoded.len() < 6 {
            return Ok(());
        }
        self.decode(emit)
    }

    pub(super) fn finish<E>(
        &mut self,
        emit: &mut impl FnMut(Piece<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.decode(emit)?;
        if !self.undecoded.is_empty() {
            self.push(OTHER.into(), emit)?;
        }
        self.flush(true, emit)
    }

    fn decode<E>(&mut self, emit: &mut impl FnMut(Piece<'_>) -> Result<(), E>) -> Result<(), E> {
        let mut bytes = std::mem::take(&mut self.undecoded);
        let encoding = *self.encoding.get_or_insert_with(|| encoding(&bytes));
        let mut rest = &bytes[..];
        while let Some((c, len)) = next_char(rest, encoding) {
            self.push(c, emit)?;
            rest = &rest[len..];
        }
        bytes.drain(..bytes.len() - rest.len());
        self.undecoded = bytes;
        Ok(())
    }

    fn push<E>(
        &mut self,
        c: char,
        emit: &mut impl FnMut(Piece<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let after_return = std::mem::replace(&mut self.after_return, c == '\r');
        let in_escape = std::mem::replace(&mut self.in_escape, c == '\x1b');
        if c == '\x1b' || (in_escape && matches!(c, '[' | ';' | '0'..='9' | 'm')) {
            self.in_escape = c != 'm';
            return Ok(());
        }
        self.text.push(match c {
            ' '..='~' => c,
            '\n' if after_return => return Ok(()),
            '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}' => return self.flush(true, emit),
            // Byte order marks, marks of no width, and the end-of-file mark of DOS.
            '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{ad}' | '\x1a' => return Ok(()),
            '‘' | '’' => '\'',
            '“' | '”' => '"',
            _ if c.is_whitespace() => ' ',
            _ => OTHER.into(),
        });
        if self.text.len() < MAX_PIECE { Ok(()) } else { self.flush(false, emit) }
    }

    fn flush<E>(
        &mut self,
        ends_line: bool,
        emit: &mut impl FnMut(Piece<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        emit(Piece {
            text: &self.text,
            line: self.lines_done + 1,
            column: self.column,
            ends_line,
        })?;
        self.column = if ends_line { 0 } else { self.column + self.text.len() };
        self.lines_done += u64::from(ends_line);
        self.text.clear();
        Ok(())
    }
}

/// The first character and its length, if all of it is there. A byte that is not UTF-8 is Latin-1.
fn next_char(bytes: &[u8], encoding: Encoding) -> Option<(char, usize)> {
    let unit = match encoding {
        Encoding::Utf16Le => u16::from_le_bytes(*bytes.first_chunk()?),
        Encoding::Utf16Be => u16::from_be_bytes(*bytes.first_chunk()?),
        Encoding::Utf8 => {
            let first = *bytes.first()?;
            if first.is_ascii() {
                return Some((first.into(), 1));
            }
            let len = (first.leading_ones() as usize).min(bytes.len());
            return match std::str::from_utf8(&bytes[..len]) {
                Ok(text) => text.chars().next().map(|c| (c, len)),
                Err(error) => error.error_len().map(|_| (first.into(), 1)),
            };
        }
    };
    Some((char::from_u32(unit.into()).unwrap_or(OTHER.into()), 2))
}
