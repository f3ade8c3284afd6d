//! Printing records, and marking each only once it has been written out.

use std::io::{self, IsTerminal, Write};

use harewire_streams::Record;

use crate::escape::{self, Text};

/// This much is gathered for one write.
const FULL: usize = 64 << 10;

pub(super) struct Output {
    out: Box<dyn Write>,
    is_terminal: bool,
    is_json: bool,
    gathered: Vec<u8>,
    /// The last record of each run from one stream in `gathered`.
    unmarked: Vec<Record>,
}

#[derive(serde::Serialize)]
struct Line<'a> {
    stream: &'a str,
    offset: u64,
    timestamp: i64,
    body: Text<'a>,
}

impl Output {
    pub(super) fn new(is_json: bool) -> io::Result<Self> {
        // `Stdout` takes a descriptor that cannot be written for one that takes everything.
        #[cfg(unix)]
        let out =
            std::fs::File::from(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?);
        #[cfg(not(unix))]
        let out = io::stdout();
        let (is_terminal, gathered, unmarked) = (out.is_terminal(), Vec::new(), Vec::new());
        Ok(Self { out: Box::new(out), is_terminal, is_json, gathered, unmarked })
    }

    pub(super) fn print(&mut self, record: Record) -> io::Result<()> {
        let body = record.payload();
        if self.is_json {
            let (stream, offset, timestamp) =
                (record.stream(), record.offset(), record.timestamp());
            let line = Line { stream, offset, timestamp, body: Text::of(&body) };
            escape::write_json(&mut self.gathered, &line)?;
        } else if self.is_terminal {
            self.gathered.extend(escape::controls(&String::from_utf8_lossy(&body)).as_bytes());
        } else {
            self.gathered.extend_from_slice(&body);
        }
        self.gathered.push(b'\n');
        match self.unmarked.last_mut() {
            Some(last) if last.stream() == record.stream() => *last = record,
            _ => self.unmarked.push(record),
        }
        if self.gathered.len() >= FULL { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(&self.gathered)?;
        self.out.flush()?;
        self.gathered.clear();
        self.unmarked.drain(..).for_each(|record| record.mark_processed());
        Ok(())
    }
}
