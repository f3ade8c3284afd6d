//! Reading lines from text as people save it.

use std::io::{BufRead, Read};

use anyhow::{Context, bail, ensure};

/// Readers commonly unpack no more than this, and frames are far smaller.
const LONGEST: u64 = 64 << 20;

pub(super) struct Lines<R> {
    input: R,
    line: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, line: Vec::new(), number: 0 }
    }

    /// The next line's number, from 1, and its bytes without the ending or a byte-order mark.
    pub(super) fn next(&mut self) -> anyhow::Result<Option<(u64, &[u8])>> {
        self.line.clear();
        self.number += 1;
        let read = self.input.by_ref().take(LONGEST).read_until(b'\n', &mut self.line);
        let len = read.context("cannot read standard input")?;
        ensure!((len as u64) < LONGEST, "line {} is longer than 64 MiB", self.number);
        let mut line = &self.line[..];
        if self.number == 1 {
            check_beginning(line)?;
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        }
        if line.is_empty() {
            return Ok(None);
        }
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        Ok(Some((self.number, line.strip_suffix(b"\r").unwrap_or(line))))
    }
}

/// Refuses input whose lines would come out wrong, before anything is sent.
fn check_beginning(line: &[u8]) -> anyhow::Result<()> {
    match line {
        [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [0, 0, 0xfe, 0xff, ..]
        | [1..=0xff, 0, _, 0, ..]
        | [0, 1..=0xff, 0, ..] => {
            bail!("the input is UTF-16 or UTF-32; convert it, as with `iconv -f utf-16 -t utf-8`")
        }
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

    fn read(input: &[u8]) -> anyhow::Result<Vec<Vec<u8>>> {
        let (mut lines, mut all) = (Lines::new(input), Vec::new());
        while let Some((_, line)) = lines.next()? {
            all.push(line.into());
        }
        Ok(all)
    }

    #[test]
    fn endings_and_marks_are_not_content() {
        for input in [&b"a\n\n\xe9\n"[..], b"a\r\n\r\n\xe9\r\n", b"\xef\xbb\xbfa\n\r\n\xe9"] {
            assert_eq!(read(input).unwrap(), [&b"a"[..], b"", b"\xe9"]);
        }
        assert!(read(b"\xef\xbb\xbf").unwrap().is_empty());
    }

    #[test]
    fn other_forms_are_named() {
        for (input, cause) in [
            (&b"\xff\xfea\0\n\0"[..], "UTF-16"),
            (b"a\0b\0\n\0", "UTF-16"),
            (b"a\rb\r", "CR alone"),
        ] {
            assert!(read(input).unwrap_err().to_string().contains(cause));
        }
    }
}
