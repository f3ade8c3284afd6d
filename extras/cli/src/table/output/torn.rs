//! Making a file end with a whole row, so that the next row does not run into half of one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use harewire_ingest::Format;
use serde::de::IgnoredAny;

use crate::report::say;
use crate::table::emit::Framing;

pub(super) fn mend(path: &Path, framing: Framing) -> io::Result<()> {
    let delimiter = match framing {
        Framing::JsonLines => b'\n',
        Framing::Rows { delimiter, .. } => delimiter,
        Framing::None => return Ok(()),
    };
    let mut file = File::options().read(true).write(true).open(path)?;
    let (start, tail) = tail(&mut file, delimiter)?;
    match framing {
        _ if tail.is_empty() => return Ok(()),
        // Half a row of CSV looks like a whole one, so this may be someone's data.
        Framing::Rows { format, .. } => {
            if !ends_row(&file, start, format)? {
                let why = "it ends inside a row; remove that row, which was not acknowledged";
                return Err(io::Error::other(why));
            }
            let mut aside = path.as_os_str().to_owned();
            aside.push(".torn");
            let mut kept = File::options().create(true).append(true).open(&aside)?;
            kept.write_all(&[&tail[..], &[delimiter]].concat())?;
            kept.sync_data()?;
            let (from, to) = (path.display(), aside.display());
            say(format_args!("warning: moving an unfinished row from the end of {from} to {to}"));
        }
        // The start of a row, as a crash leaves it, was never acknowledged.
        _ if is_cut_json(&tail) => {
            say(format_args!(
                "warning: removing an unfinished row from the end of {}",
                path.display()
            ));
        }
        // Anything else is someone's data, and only gets its line break.
        _ => return file.write_all(b"\n"),
    }
    file.set_len(start)
}

/// What follows the last `delimiter`, and where that starts.
fn tail(file: &mut File, delimiter: u8) -> io::Result<(u64, Vec<u8>)> {
    let (len, mut window) = (file.metadata()?.len(), 4096);
    loop {
        let (start, mut text) =
            (file.seek(SeekFrom::Start(len.saturating_sub(window)))?, Vec::new());
        file.read_to_end(&mut text)?;
        match text.iter().rposition(|&byte| byte == delimiter) {
            Some(end) => return Ok((start + end as u64 + 1, text.split_off(end + 1))),
            None if start == 0 => return Ok((0, text)),
            None => window *= 4,
        }
    }
}

/// Whether the delimiter before `end` is the end of a row, and not text inside one.
fn ends_row(mut file: &File, end: u64, format: Format) -> io::Result<bool> {
    match format {
        Format::Csv => {
            file.rewind()?;
            let (mut text, mut quotes) = (BufReader::new(file.take(end)), 0);
            while let piece @ [_, ..] = text.fill_buf()? {
                quotes += piece.iter().filter(|&&byte| byte == b'"').count();
                let len = piece.len();
                text.consume(len);
            }
            Ok(quotes % 2 == 0)
        }
        Format::JsonEachRow if end >= 2 => {
            let mut last = [0];
            file.seek(SeekFrom::Start(end - 2))?;
            file.read_exact(&mut last).map(|()| last == *b"}")
        }
        _ => Ok(true),
    }
}

fn is_cut_json(text: &[u8]) -> bool {
    let is_cut =
        |text: &[u8]| serde_json::from_slice::<IgnoredAny>(text).is_err_and(|e| e.is_eof());
    // The parser takes a number that is cut short for a bad one, so that gets a digit.
    matches!(text[0], b'{' | b'[' | b'"') && (is_cut(text) || is_cut(&[text, b"0"].concat()))
}
