//! Breaking a line to fit a terminal.

use textwrap::WordSeparator;
use textwrap::core::{Word, break_words};
use textwrap::wrap_algorithms::wrap_first_fit;

/// A space between fields. Text from the wire cannot hold it, since controls are escaped.
pub(super) const BREAK: char = '\x1f';

/// Breaks `text` between fields where it can, and inside one that fits on no line. Lines after the
/// first start with `indent` blanks.
pub(super) fn wrap(text: &str, width: usize, indent: usize) -> String {
    let indent = indent.min(width / 2);
    let room = width - indent;
    let fields: Vec<_> = text.split(BREAK).map(|field| format!("{field} ")).collect();
    let mut words = Vec::new();
    for field in &fields {
        match Word::from(field) {
            whole if whole.width <= room => words.push(whole),
            _ => words.extend(WordSeparator::AsciiSpace.find_words(field)),
        }
    }
    let join = |line: &[Word<'_>]| {
        let text: String = line.iter().flat_map(|word| [word.word, word.whitespace]).collect();
        text.trim_end_matches(' ').to_owned()
    };
    let words = break_words(words, room);
    let lines = wrap_first_fit(&words, &[width as f64, room as f64]).into_iter().map(join);
    lines.collect::<Vec<_>>().join(&format!("\n{:indent$}", ""))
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
