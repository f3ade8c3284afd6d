//! Cutting text into clean lines, whatever its encoding and line ends.

use std::mem;

use encoding_rs::{Decoder, UTF_8};

/// A longer line is handed on in pieces, so that memory does not follow its length.
const MAX_PIECE: usize = 64 * 1024;

/// Stands for a character that is neither printable ASCII nor a space.
pub(super) const OTHER: u8 = 0x7f;

/// A line, or a part of a long one that ends between words and between escapes.
pub(super) struct Piece {
    /// ASCII, with [`OTHER`] for any other character that is not a space.
    pub(super) text: String,
    /// Counted from 1.
    pub(super) line: u64,
    /// The column of the first character, counted from 1.
    pub(super) column: usize,
    pub(super) ends_line: bool,
}

pub(super) struct Lines {
    decoder: Decoder,
    current: Piece,
    after_return: bool,
    /// Whether this is inside a colour code, as logs have them.
    in_escape: bool,
}

impl Lines {
    pub(super) fn new() -> Self {
        let current = Piece { text: String::new(), line: 1, column: 1, ends_line: false };
        Self { decoder: UTF_8.new_decoder(), current, after_return: false, in_escape: false }
    }

    /// Returns the pieces that `bytes` complete.
    pub(super) fn feed(&mut self, bytes: &[u8], is_last: bool) -> Vec<Piece> {
        let room = self.decoder.max_utf8_buffer_length(bytes.len());
        let mut text = String::with_capacity(room.expect("the bytes fit in memory"));
        let _ = self.decoder.decode_to_string(bytes, &mut text, is_last);
        text.chars().chain(is_last.then_some('\n')).filter_map(|c| self.push(c)).collect()
    }

    fn push(&mut self, c: char) -> Option<Piece> {
        let after_return = mem::replace(&mut self.after_return, c == '\r');
        let in_escape = mem::replace(&mut self.in_escape, c == '\x1b');
        if c == '\x1b' || (in_escape && matches!(c, '[' | ';' | '0'..='9' | 'm')) {
            self.in_escape = c != 'm';
            return None;
        }
        self.current.text.push(match c {
            ' '..='~' => c,
            '\n' if after_return => return None,
            '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}' => return Some(self.cut(true)),
            // Byte order marks, marks of no width, and the end-of-file mark of DOS.
            '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{ad}' | '\x1a' => return None,
            '‘' | '’' => '\'',
            '“' | '”' => '"',
            _ if c.is_whitespace() => ' ',
            _ => OTHER.into(),
        });
        (self.current.text.len() >= MAX_PIECE).then(|| self.cut(false))
    }

    fn cut(&mut self, ends_line: bool) -> Piece {
        let Piece { text, line, column, .. } = &mut self.current;
        let (text, line, column) = if ends_line {
            (String::with_capacity(text.len()), *line + 1, 1)
        } else {
            let mark = text.rfind(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c));
            let at = mark.filter(|&at| at > MAX_PIECE / 2).unwrap_or(text.len());
            // After an odd number of backslashes, the last one starts an escape.
            let at = at - (at - text[..at].trim_end_matches('\\').len()) % 2;
            (text.split_off(at), *line, *column + at)
        };
        let done = mem::replace(&mut self.current, Piece { text, line, column, ends_line });
        Piece { ends_line, ..done }
    }
}
