//! Repairing a file that a crash left in the middle of a row, so that the next row starts cleanly.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use harewire_ingest::Csv;
use serde::de::IgnoredAny;

use crate::report::say;

/// No row is longer than this, because no message is.
const MAX_ROW: usize = 128 << 20;

/// How the rows of an output end.
#[derive(Clone, Copy)]
pub(crate) enum Framing {
    JsonLines,
    /// Each row ends with this byte.
    Delimited(u8),
    /// JSON objects that may span lines, each followed by this byte.
    JsonObjects(u8),
    /// The separator and the delimiter.
    Csv(u8, u8),
    None,
}

/// `file` is `path`, opened for reading and writing.
pub(super) fn repair(mut file: &File, path: &Path, framing: Framing) -> io::Result<()> {
    let (delimiter, (start, mut text, whole)) = match framing {
        Framing::JsonLines => (b'\n', tail(file, b'\n')?),
        Framing::Delimited(end) | Framing::JsonObjects(end) => (end, tail(file, end)?),
        Framing::Csv(separator, delimiter) => (delimiter, csv_tail(file, separator, delimiter)?),
        Framing::None => return Ok(()),
    };
    let (name, tail) = (path.display(), text.split_off(whole));
    let last = text.iter().nth_back(1);
    match framing {
        _ if tail.is_empty() => return Ok(()),
        // The start of a JSON line was never acknowledged.
        Framing::JsonLines if is_cut_json(&tail) => {
            say(format_args!("warning: removing an unfinished row from the end of {name}"));
        }
        // Anything else is someone's data, and only gets its line break.
        Framing::JsonLines => return file.write_all(b"\n"),
        Framing::JsonObjects(_) if last.is_some_and(|&byte| byte != b'}') => {
            return Err(inside_row());
        }
        // Half a row looks like a whole one, so this may be someone's data.
        _ => {
            let mut aside = path.as_os_str().to_owned();
            aside.push(".torn");
            let mut kept = File::options().create(true).append(true).open(&aside)?;
            kept.write_all(&[&tail[..], &[delimiter]].concat())?;
            kept.sync_data()?;
            let to = aside.display();
            say(format_args!("warning: moving an unfinished row from the end of {name} to {to}"));
        }
    }
    file.set_len(start + whole as u64)
}

/// Returns an offset, the bytes from there on, and how many of those are whole rows.
fn tail(mut file: &File, delimiter: u8) -> io::Result<(u64, Vec<u8>, usize)> {
    let (len, mut window) = (file.metadata()?.len(), 4096);
    loop {
        let (start, mut text) =
            (file.seek(SeekFrom::Start(len.saturating_sub(window)))?, Vec::new());
        file.read_to_end(&mut text)?;
        match text.iter().rposition(|&byte| byte == delimiter) {
            None | Some(0) if start > 0 => window *= 4,
            end => return Ok((start, text, end.map_or(0, |end| end + 1))),
        }
    }
}

/// Like [`tail`], but reads from the start: only that shows whether a delimiter is inside quotes.
fn csv_tail(file: &File, separator: u8, delimiter: u8) -> io::Result<(u64, Vec<u8>, usize)> {
    let (csv, mut start, mut text) = (Csv::new(separator, delimiter), 0, Vec::new());
    while file.take(text.len().max(1 << 20) as u64).read_to_end(&mut text)? > 0 {
        let whole = csv.whole_rows_len(&text);
        text.drain(..whole);
        start += whole as u64;
        if text.len() > MAX_ROW {
            return Err(inside_row());
        }
    }
    Ok((start, text, 0))
}

fn inside_row() -> io::Error {
    io::Error::other("it ends inside a row; remove that row, which was not acknowledged")
}

fn is_cut_json(text: &[u8]) -> bool {
    let is_cut =
        |text: &[u8]| serde_json::from_slice::<IgnoredAny>(text).is_err_and(|e| e.is_eof());
    // The parser reports a number that is cut short as a bad one, so try it with one more digit.
    matches!(text[0], b'{' | b'[' | b'"') && (is_cut(text) || is_cut(&[text, b"0"].concat()))
}
