//! Reading lines, with any byte-order mark and line ending.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The longest line. Readers commonly unpack no more than this, and frames are far smaller.
const MAX_LINE: u64 = 64 << 20;

pub(super) struct Line {
    /// From 1.
    pub(super) number: u64,
    /// Without its ending.
    pub(super) text: Vec<u8>,
    /// Whether it has an ending, which only the last line can lack.
    pub(super) is_ended: bool,
}

pub(super) struct Lines<'r> {
    input: BufReader<Box<dyn Read + 'r>>,
    is_raw: bool,
    number: u64,
}

impl<'r> Lines<'r> {
    /// Text loses its byte-order mark, and is turned into UTF-8 if the mark says UTF-16. Raw input
    /// loses only the LF after each line.
    pub(super) fn new(input: impl Read + 'r, is_raw: bool) -> Self {
        let input: Box<dyn Read> = match is_raw {
            true => Box::new(input),
            false => Box::new(
                DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input),
            ),
        };
        Self { input: BufReader::with_capacity(1 << 20, input), is_raw, number: 0 }
    }

    /// Returns whether the next line can be read without waiting for more input.
    pub(super) fn has_buffered(&self) -> bool {
        self.input.buffer().contains(&b'\n')
    }

    pub(super) fn next(&mut self) -> anyhow::Result<Option<Line>> {
        let (number, mut text) = (self.number + 1, Vec::new());
        let read = self.input.by_ref().take(MAX_LINE).read_until(b'\n', &mut text);
        let len = read.context("cannot read standard input")?;
        ensure!((len as u64) < MAX_LINE, "line {number} is longer than 64 MiB");
        if !self.is_raw && number == 1 {
            check_first_line(&text)?;
        }
        let is_ended = text.pop_if(|byte| *byte == b'\n').is_some();
        text.pop_if(|byte| *byte == b'\r' && !self.is_raw);
        self.number = number;
        Ok((len > 0).then_some(Line { number, text, is_ended }))
    }
}

/// Refuses input whose lines would come out wrong, before anything is sent.
fn check_first_line(line: &[u8]) -> anyhow::Result<()> {
    match line {
        [0x1f, 0x8b, ..] => bail!("the input is compressed with gzip; pass it through `zcat`"),
        [before @ .., last] if *last != b'\n' && before.contains(&b'\r') => {
            bail!("the input's lines end in CR alone; convert it, as with `tr '\\r' '\\n'`")
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(input: &[u8], is_raw: bool) -> anyhow::Result<Vec<Vec<u8>>> {
        let (mut lines, mut all) = (Lines::new(input, is_raw), Vec::new());
        while let Some(line) = lines.next()? {
            all.push(line.text);
        }
        Ok(all)
    }

    #[test]
    fn endings_and_marks_are_not_content() {
        for input in [&b"a\n\n\xe9\n"[..], b"a\r\n\r\n\xe9\r\n", b"\xef\xbb\xbfa\n\r\n\xe9"] {
            assert_eq!(read(input, false).unwrap(), [&b"a"[..], b"", b"\xe9"]);
        }
        assert!(read(b"\xef\xbb\xbf", false).unwrap().is_empty());
    }

    #[test]
    fn utf16_with_a_mark_reads_like_utf8() {
        for input in [b"\xff\xfe\xe9\0\r\0\n\0b\0", b"\xfe\xff\0\xe9\0\r\0\n\0b"] {
            assert_eq!(read(input, false).unwrap(), ["é".as_bytes(), b"b"]);
        }
    }

    #[test]
    fn nothing_is_guessed() {
        assert_eq!(read(b"a\0b\0\n", false).unwrap(), [b"a\0b\0"]);
        assert_eq!(
            read(b"\xff\xfea\r\n\x1f\x8b", true).unwrap(),
            [&b"\xff\xfea\r"[..], b"\x1f\x8b"]
        );
    }

    #[test]
    fn other_forms_are_named() {
        for (input, cause) in [(&b"\x1f\x8b\x08"[..], "gzip"), (b"a\rb\r", "CR alone")] {
            assert!(read(input, false).unwrap_err().to_string().contains(cause));
        }
    }
}
