//! Breaking a line to fit a terminal.

use unicode_width::UnicodeWidthChar;

/// A space between fields. Text from the wire cannot hold it, since controls are escaped.
pub(super) const BREAK: char = '\x1f';

/// Breaks `text` between fields where it can, and inside one that fits on no line. Lines after the
/// first start with `indent` blanks.
pub(super) fn wrap(text: &str, width: usize, indent: usize) -> String {
    let indent = indent.min(width / 2);
    let mut out = Wrapped { text: String::new(), column: 0, width, indent };
    for (index, field) in text.split(BREAK).enumerate() {
        if index > 0 && columns(field) <= width - indent {
            out.word(field, true);
        } else {
            for (inner, word) in field.split(' ').enumerate() {
                out.word(word, index + inner > 0);
            }
        }
    }
    out.text
}

struct Wrapped {
    text: String,
    column: usize,
    width: usize,
    indent: usize,
}

impl Wrapped {
    fn word(&mut self, word: &str, after_space: bool) {
        let len = columns(word);
        if after_space {
            let is_full = self.column + 1 >= self.width;
            if is_full || (self.column + 1 + len > self.width && len <= self.width - self.indent) {
                self.new_line();
            } else {
                self.text.push(' ');
                self.column += 1;
            }
        }
        for (c, len) in measured(word) {
            if len > 0 && self.column + len > self.width {
                self.new_line();
            }
            self.text.push(c);
            self.column += len;
        }
    }

    fn new_line(&mut self) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
        self.text.extend(std::iter::repeat_n(' ', self.indent));
        self.column = self.indent;
    }
}

fn columns(text: &str) -> usize {
    measured(text).map(|(_, len)| len).sum()
}

/// Each character with its columns, which for those of a colour code are none.
fn measured(text: &str) -> impl Iterator<Item = (char, usize)> {
    let mut in_code = false;
    text.chars().map(move |c| {
        let is_code = in_code || c == '\x1b';
        in_code = is_code && c != 'm';
        (c, if is_code { 0 } else { c.width().unwrap_or(0) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn breaks_between_fields_first() {
        assert_eq!(wrap("name a=1\x1fb=\"x y\"\x1fc", 14, 5), "name a=1\n     b=\"x y\" c");
    }

    #[test]
    fn breaks_a_long_field_at_spaces_and_a_long_word_anywhere() {
        assert_eq!(wrap("n\x1faaa bbb ccc", 8, 2), "n aaa\n  bbb\n  ccc");
        assert_eq!(wrap("n\x1f0123456789", 8, 2), "n 012345\n  6789");
    }

    #[test]
    fn counts_columns_and_not_bytes() {
        assert_eq!(wrap("\x1b[1m兎兎\x1b[0m\x1f兎\x1fx", 7, 0), "\x1b[1m兎兎\x1b[0m 兎\nx");
    }
}
