//! Cutting text into clean lines, whatever its line ends.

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
    /// Bytes that do not yet make a character.
    undecoded: Vec<u8>,
    text: String,
    lines_done: u64,
    column: usize,
    after_return: bool,
    /// Whether this is inside a colour code, as logs have them.
    in_escape: bool,
}

impl Lines {
    pub(super) fn feed<E>(
        &mut self,
        bytes: &[u8],
        emit: &mut impl FnMut(Piece<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.undecoded.extend_from_slice(bytes);
        let bytes = std::mem::take(&mut self.undecoded);
        let mut chunks = bytes.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            chunk.valid().chars().try_for_each(|c| self.push(c, emit))?;
            match chunks.peek() {
                // The last character may have been cut in two.
                None => self.undecoded = chunk.invalid().into(),
                Some(_) => self.push(OTHER.into(), emit)?,
            }
        }
        Ok(())
    }

    pub(super) fn finish<E>(
        &mut self,
        emit: &mut impl FnMut(Piece<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if !self.undecoded.is_empty() {
            self.push(OTHER.into(), emit)?;
        }
        self.flush(true, emit)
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
