//! Rows of an offset, hex and perhaps the same bytes as text: `xxd`, `hexdump -C`, `od`, Wireshark,
//! Netty and `tcpdump -X`.

use regex::regex;

use super::error::{MAX_REPEAT, Problem};
use super::lines::OTHER;
use super::plain;

/// The most groups in a row, as in `xxd -c 256 -g 1`.
const MAX_GROUPS: usize = 256;

/// Whether a line starts with an offset, and not with the first of its bytes.
pub(super) fn is_first_row(line: &str) -> bool {
    let start = regex!(
        r"(?xi-u) ^ \ * \|? (0x)? (
            [0-9a-f]{4,16} : \ + ([0-9a-f]{2})+
            | 0{4,16} \|? \ + [0-9a-f]{2}
            | 0{6,16} \|? \ + [0-9a-f]{4}
            | [0-9a-f]{3,15} 0 \|? \  (\ + [0-9a-f]{2}){8}  # An excerpt from the middle of a dump
        ) ($ | \ )"
    );
    start.is_match(line)
}

#[derive(Default)]
pub(super) struct Dump {
    /// The offset that the next row must have.
    next: Option<u64>,
    is_octal: bool,
    indent: usize,
    /// The bytes of the last row.
    row: Vec<u8>,
    /// Whether the last line was a `*`.
    is_repeating: bool,
}

/// What a line of a dump was.
pub(super) enum Line {
    Remark,
    Row,
    /// The row after a `*`, which stands for this many copies of these bytes.
    Repeat(u64, Vec<u8>),
    /// A row whose offset is 0 again.
    Restart,
}

impl Dump {
    pub(super) fn read(&mut self, text: &str, out: &mut Vec<u8>) -> Result<Line, Problem> {
        let words: Vec<_> = words(text).take(MAX_GROUPS + 2).collect();
        let Some((first, words)) = words.split_first() else { return Ok(Line::Remark) };
        if text.trim_ascii() == "*" {
            self.is_repeating = true;
            return Ok(Line::Row);
        }
        let offset = regex!(r"^[:|]*(?:0[xX])?([[:xdigit:]]{4,16})[:|]*$").captures(first.text);
        let Some((whole, [digits])) = offset.map(|it| it.extract()) else {
            return Ok(Line::Remark);
        };
        // Seven digits and no colon are `od`, or `hexdump` without options.
        let is_od = whole == digits && digits.len() == 7;
        if is_od && words.first().is_some_and(|word| word.text.len() > 2) {
            return Err(Problem::Words);
        }
        if self.next.is_none() {
            self.is_octal = is_od;
        }
        let offset = u64::from_str_radix(digits, if self.is_octal { 8 } else { 16 }).ok();
        let before = std::mem::take(&mut self.row);
        let line = match (offset, self.next, std::mem::take(&mut self.is_repeating)) {
            (Some(offset), Some(next), true) if offset >= next => match offset - next {
                len if len > MAX_REPEAT => return Err(Problem::LongRepeat),
                len if len.checked_rem(before.len() as u64) != Some(0) => {
                    return Err(Problem::OpenRepeat);
                }
                len => Line::Repeat(len / before.len() as u64, before),
            },
            (Some(offset), next, false) if next.is_none_or(|it| it == offset) => Line::Row,
            (Some(0), _, false) if first.gap.abs_diff(self.indent) == 4 => {
                return Err(Problem::TwoDirections);
            }
            (Some(0), _, false) => Line::Restart,
            (_, next, _) => return Err(Problem::Offset { expected: next.unwrap_or(0) }),
        };
        // A paste often loses the indentation of its first line.
        self.indent = first.gap;
        self.row = row(text, words)?;
        self.next = offset.map(|offset| offset.saturating_add(self.row.len() as u64));
        out.extend_from_slice(&self.row);
        Ok(line)
    }

    pub(super) fn finish(&self) -> Result<(), Problem> {
        if self.is_repeating { Err(Problem::OpenRepeat) } else { Ok(()) }
    }
}

/// The bytes of a row, from the words after its offset.
///
/// The text column can look like hex, so it is recognised by the wider gap before it. If pasting
/// has collapsed the gaps, it is recognised by matching the bytes before it.
fn row(line: &str, words: &[Word<'_>]) -> Result<Vec<u8>, Problem> {
    let width = words.first().map_or(0, |word| word.text.len());
    let mut bytes: Vec<u8> = Vec::new();
    // For each word, how many bytes come before it.
    let mut starts = Vec::new();
    for word in words {
        let is_hex = word.text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_second_half = word.gap == 2 && width == 2 && bytes.len().is_multiple_of(8);
        let is_group = is_hex && word.text.len() <= width && word.text.len().is_multiple_of(2);
        if !bytes.is_empty() && word.gap > 1 && !(is_second_half && is_group) {
            let is_reversed = width >= 8 && !is_text_column(&line[word.start..], &bytes);
            return if is_reversed { Err(Problem::Words) } else { Ok(bytes) };
        }
        starts.push((word.start, bytes.len()));
        if !is_group || starts.len() > MAX_GROUPS {
            let text = starts
                .iter()
                .rfind(|&&(at, len)| len > 0 && is_text_column(&line[at..], &bytes[..len]));
            let column = word.start + 1;
            let is_odd = is_hex && word.text.len() < width;
            let problem =
                if is_odd { Problem::OddDigits { column } } else { Problem::NotHex { column } };
            bytes.truncate(text.ok_or(problem)?.1);
            break;
        }
        let byte = |at| plain::byte(&word.text[at..at + 2]);
        bytes.extend((0..word.text.len()).step_by(2).filter_map(byte));
    }
    Ok(bytes)
}

/// Whether `text` is the text column for `bytes`, spaces aside.
fn is_text_column(text: &str, bytes: &[u8]) -> bool {
    let is_column = |text: &str| {
        let mut shown = text.bytes().filter(|&shown| shown != b' ');
        let mut is_next = |&byte: &u8| match shown.next() {
            Some(shown) if byte.is_ascii_graphic() => shown == byte,
            shown => matches!(shown, Some(b'.' | b'?' | OTHER)),
        };
        bytes.iter().filter(|&&byte| byte != b' ').all(&mut is_next) && shown.next().is_none()
    };
    let text = text.trim_ascii();
    let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    is_column(text) || inside('|', '|').or(inside('>', '<')).is_some_and(is_column)
}

struct Word<'a> {
    text: &'a str,
    start: usize,
    /// The spaces before it.
    gap: usize,
}

fn words(line: &str) -> impl Iterator<Item = Word<'_>> {
    regex!(" *[^ ]+").find_iter(line).map(|found| {
        let text = found.as_str().trim_ascii_start();
        Word { text, start: found.end() - text.len(), gap: found.len() - text.len() }
    })
}
