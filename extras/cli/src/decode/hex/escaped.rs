//! Strings as Python, Rust, Go, C and strace print bytes: `b'AMQP\x00\x00\t\x01'`.
//!
//! A letter here is a byte of its own, and never a hex digit.

use regex::regex;

use super::error::Problem;
use super::lines::{OTHER, Piece};
use super::plain;

pub(super) struct Escaped {
    layout: Layout,
    /// Whether the strings are Rust's `b"…"`, where a digit after `\0` is not octal.
    is_rust: bool,
    /// The byte that ends the string that is being read.
    end: Option<u8>,
    has_string: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Quoted,
    /// Each line is a string.
    Bare,
    /// Each line ends in a string, after words such as a log's time and level.
    Labelled,
}

impl Escaped {
    /// Returns a reader if `line` holds such a string, and not hex that has `\x` for a prefix.
    pub(super) fn starting_with(line: &str) -> Option<Self> {
        let quote = opening_quote(line);
        // `\N` counts only between quotes, because a Windows path has those too.
        let escapes = regex!(r"\\(\\|x[[:xdigit:]]{2}|[0-7])").find_iter(line);
        let numeric =
            escapes.filter(|it| it.len() > 2 || (quote.is_some() && it.as_str() != r"\\"));
        let code = line.split(['#', '/']).next().unwrap_or_default();
        let is_remark =
            regex!(r"^[^\\]*[[:xdigit:]][^\\]*$").is_match(code) && !plain::is_prose(code);
        let is_separated = regex!(r"^[^\\]*(\\x..[ ,:]+)+\\x[^\\]*$").is_match(line);
        if numeric.count() < 2 || is_remark || is_separated {
            return None;
        }
        let layout = match (quote, label_len(line.trim_ascii_start())) {
            (Some(_), _) => Layout::Quoted,
            (None, Some(1..)) => Layout::Labelled,
            (None, _) => Layout::Bare,
        };
        let is_rust = quote.is_some_and(|at| line[..=at].ends_with("b\""));
        Some(Self { layout, is_rust, end: None, has_string: false })
    }

    /// Returns `false` at the end of a line that held no string.
    pub(super) fn read(&mut self, piece: &Piece, out: &mut Vec<u8>) -> Result<bool, Problem> {
        let text = if piece.ends_line { piece.text.trim_ascii_end() } else { &piece.text };
        let mut at = 0;
        while let Some(&byte) = text.as_bytes().get(at) {
            let column = piece.column + at;
            at += 1;
            match (self.end, byte) {
                (None, _) => {
                    let Some((start, end)) = self.next_string(&text[at - 1..])? else { break };
                    (at, self.end, self.has_string) = (at - 1 + start, Some(end), true);
                }
                (Some(end), _) if end == byte => self.end = None,
                (_, b'\\') => {
                    let (byte, len) =
                        self.unescape(&text[at..]).ok_or(Problem::Escape { column })?;
                    out.push(byte);
                    at += len;
                }
                (_, OTHER) => return Err(Problem::NotAscii { column }),
                _ => out.push(byte),
            }
        }
        if piece.ends_line && self.end.take().is_some() && self.layout == Layout::Quoted {
            return Err(Problem::OpenString);
        }
        Ok(!piece.ends_line || std::mem::take(&mut self.has_string))
    }

    /// Where in `rest` the bytes of the next string start, and what will end them.
    fn next_string(&self, rest: &str) -> Result<Option<(usize, u8)>, Problem> {
        Ok(match self.layout {
            Layout::Bare => Some((rest.len() - rest.trim_ascii_start().len(), b'\n')),
            Layout::Labelled => label_len(rest).map(|len| (len, b'\n')),
            Layout::Quoted if self.has_string && rest.starts_with("...") => {
                return Err(Problem::Shortened);
            }
            Layout::Quoted => {
                // A string that is joined to the one before it counts even with no escape, unless
                // it is the `'name':` of a dictionary.
                let joined = regex!(r#"^[ ,+(\[{b]*["']"#).find(rest).map(|it| it.end() - 1);
                let is_key = |at| regex!(r#"^("[^"\\]*"|'[^'\\]*'):"#).is_match(&rest[at..]);
                let quote = joined.filter(|&at| !is_key(at)).or_else(|| opening_quote(rest));
                quote.map(|at| (at + 1, rest.as_bytes()[at]))
            }
        })
    }

    /// Reads what follows a backslash, and returns the byte and the length that was read.
    fn unescape(&self, text: &str) -> Option<(u8, usize)> {
        let byte = match *text.as_bytes().first()? {
            b'x' => return Some((plain::byte(text.get(1..3)?)?, 3)),
            b'0' if self.is_rust => 0,
            b'0'..=b'7' => {
                let len = text.chars().take(3).take_while(|c| c.is_digit(8)).count();
                return Some((u8::from_str_radix(&text[..len], 8).ok()?, len));
            }
            b'a' => 7,
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 11,
            b'f' => 12,
            b'r' => b'\r',
            mark @ (b'\\' | b'"' | b'\'' | b'?') => mark,
            _ => return None,
        };
        Some((byte, 1))
    }
}

/// Where the first string that holds an escape is opened. An apostrophe in a word opens none.
fn opening_quote(text: &str) -> Option<usize> {
    let strings = regex!(r#""[^"]*"?|(?-u:\B|\bb)'[^']*'?"#).find_iter(&text[..=text.find('\\')?]);
    let open = strings.last().filter(|it| it.as_str().ends_with('\\'))?;
    Some(open.start() + usize::from(open.as_str().starts_with('b')))
}

/// The length of what comes before the word with the first escape, if there is one.
fn label_len(line: &str) -> Option<usize> {
    Some(line[..line.find('\\')?].rfind([' ', '=']).map_or(0, |end| end + 1))
}
