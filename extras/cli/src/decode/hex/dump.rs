//! Rows of an offset, hex and perhaps the same bytes as text: `xxd`, `hexdump -C`, `od`, Wireshark,
//! Netty and `tcpdump -X`.

use super::error::{Error, MAX_REPEAT, Problem};
use super::lines::OTHER;

/// The most groups in a row, as in `xxd -c 256 -g 1`.
const MAX_GROUPS: usize = 256;

pub(crate) enum Event<'a> {
    Bytes(&'a [u8]),
    /// The offsets start again from 0, as they do for each packet of a packet dump.
    Restart,
}

/// Whether a line starts with an offset, and not with the first of its bytes.
pub(super) fn is_first_row(line: &str) -> bool {
    let mut words = words(line);
    let (Some(first), Some(second)) = (words.next(), words.next()) else { return false };
    let Some(offset) = offset_digits(first.text) else { return false };
    let width = second.text.len();
    if !second.is_hex() {
        false
    } else if first.text.ends_with(':') {
        true
    } else if offset.bytes().all(|digit| digit == b'0') {
        width == 2 || (width == 4 && offset.len() >= 6)
    } else {
        // An excerpt from the middle of a dump.
        let is_byte = |word: &Word<'_>| word.is_hex() && word.text.len() == 2;
        offset.ends_with('0')
            && second.gap > 1
            && width == 2
            && words.take_while(is_byte).count() >= 7
    }
}

#[derive(Default)]
pub(super) struct Dump {
    /// The offset that the next row must have.
    next: Option<u64>,
    is_octal: bool,
    indent: usize,
    row: Vec<u8>,
    /// The line of a `*` whose end is not yet known.
    repeat: Option<u64>,
}

impl Dump {
    /// Returns whether the line was part of the dump.
    pub(super) fn read<E: From<Error>>(
        &mut self,
        text: &str,
        line: u64,
        emit: &mut impl FnMut(Event<'_>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let error = |problem| Error { line, problem };
        let mut words = words(text);
        let Some(first) = words.next() else { return Ok(true) };
        if text.trim_ascii() == "*" {
            self.repeat = Some(line);
            return Ok(true);
        }
        let Some(digits) = offset_digits(first.text) else { return Ok(false) };
        let words: Vec<_> = words.take(MAX_GROUPS + 1).collect();
        // Seven digits and no colon are `od`, or `hexdump` without options.
        if first.text.len() == 7
            && first.text == digits
            && words.first().is_some_and(|word| word.text.len() > 2)
        {
            return Err(error(Problem::Words).into());
        }
        if self.next.is_none() {
            (self.is_octal, self.indent) = (first.text == digits && digits.len() == 7, first.gap);
        }
        let offset = u64::from_str_radix(digits, if self.is_octal { 8 } else { 16 }).ok();

        match (offset, self.next, self.repeat.take()) {
            (Some(offset), Some(next), Some(star)) if offset >= next => {
                self.repeat_row(offset - next, star, emit)?;
            }
            (Some(_), None, None) => {}
            (Some(offset), Some(next), None) if offset == next => {}
            (Some(0), _, None) if first.gap.abs_diff(self.indent) == 4 => {
                return Err(error(Problem::TwoDirections).into());
            }
            (Some(0), _, None) => emit(Event::Restart)?,
            (_, next, _) => {
                return Err(error(Problem::Offset { expected: next.unwrap_or(0) }).into());
            }
        }
        // A paste often loses the indentation of its first line.
        self.indent = first.gap;
        self.row = row(text, &words).map_err(error)?;
        self.next = offset.map(|offset| offset.saturating_add(self.row.len() as u64));
        emit(Event::Bytes(&self.row))?;
        Ok(true)
    }

    pub(super) fn finish(&self) -> Result<(), Error> {
        self.repeat.map_or(Ok(()), |line| Err(Error { line, problem: Problem::OpenRepeat }))
    }

    fn repeat_row<E: From<Error>>(
        &self,
        len: u64,
        line: u64,
        emit: &mut impl FnMut(Event<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let row_len = self.row.len() as u64;
        if len > MAX_REPEAT {
            return Err(Error { line, problem: Problem::LongRepeat }.into());
        }
        if len.checked_rem(row_len) != Some(0) {
            return Err(Error { line, problem: Problem::OpenRepeat }.into());
        }
        (0..len / row_len).try_for_each(|_| emit(Event::Bytes(&self.row)))
    }
}

/// The bytes of a row, from the words after its offset.
///
/// The text column can look like hex, so it is told by the wider gap before it. Where a paste has
/// squeezed the gaps, it is told by being the bytes before it.
fn row(line: &str, words: &[Word<'_>]) -> Result<Vec<u8>, Problem> {
    let width = words.first().map_or(0, |word| word.text.len());
    let mut bytes: Vec<u8> = Vec::new();
    // For each word, how many bytes come before it.
    let mut starts = Vec::new();
    for word in words {
        let is_second_half = word.gap == 2 && width == 2 && bytes.len().is_multiple_of(8);
        let is_group = word.is_hex() && word.text.len() <= width;
        if !bytes.is_empty() && word.gap > 1 && !(is_second_half && is_group) {
            let is_reversed = width >= 8 && !spells(&line[word.start..], &bytes);
            return if is_reversed { Err(Problem::Words) } else { Ok(bytes) };
        }
        starts.push((word.start, bytes.len()));
        if !is_group || starts.len() > MAX_GROUPS {
            let text =
                starts.iter().rfind(|&&(at, len)| len > 0 && spells(&line[at..], &bytes[..len]));
            let column = word.start + 1;
            let is_odd =
                word.text.len() < width && word.text.bytes().all(|it| it.is_ascii_hexdigit());
            let problem =
                if is_odd { Problem::OddDigits { column } } else { Problem::NotHex { column } };
            bytes.truncate(text.ok_or(problem)?.1);
            break;
        }
        let byte = |at| u8::from_str_radix(&word.text[at..at + 2], 16).ok();
        bytes.extend((0..word.text.len()).step_by(2).filter_map(byte));
    }
    Ok(bytes)
}

/// Whether `text` is the text column for `bytes`, spaces aside.
fn spells(text: &str, bytes: &[u8]) -> bool {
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

fn offset_digits(word: &str) -> Option<&str> {
    let word = word.trim_matches([':', '|']);
    let digits = word.strip_prefix("0x").or(word.strip_prefix("0X")).unwrap_or(word);
    ((4..=16).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then_some(digits)
}

struct Word<'a> {
    text: &'a str,
    start: usize,
    /// The spaces before it.
    gap: usize,
}

impl Word<'_> {
    fn is_hex(&self) -> bool {
        self.text.len().is_multiple_of(2) && self.text.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}

fn words(line: &str) -> impl Iterator<Item = Word<'_>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let gap = line[end..].bytes().position(|byte| byte != b' ')?;
        let start = end + gap;
        end = line[start..]
            .bytes()
            .position(|byte| byte == b' ')
            .map_or(line.len(), |len| start + len);
        Some(Word { text: &line[start..end], start, gap })
    })
}
