//! Gathering records as lines, and marking them only once the output has them.

use std::{io, mem};

use harewire_streams::Record;

use crate::escape::{self, Text};
use crate::output::{Failure, Output};

/// A batch is written when it has this many bytes.
const MAX_BATCH: usize = 4 << 20;

pub(super) struct Batch {
    output: Output,
    is_terminal: bool,
    is_json: bool,
    lines: Vec<u8>,
    /// The last record from each stream in `lines`.
    unmarked: Vec<Record>,
}

#[derive(serde::Serialize)]
struct Line<'a> {
    stream: &'a str,
    offset: u64,
    timestamp: i64,
    body: Text<'a>,
}

impl Batch {
    pub(super) fn new(output: Output, is_json: bool) -> Self {
        let (is_terminal, lines, unmarked) = (output.is_terminal(), Vec::new(), Vec::new());
        Self { output, is_terminal, is_json, lines, unmarked }
    }

    /// Adds a record, and returns whether the batch is full.
    pub(super) fn push(&mut self, record: Record) -> io::Result<bool> {
        let body = record.payload();
        if self.is_json {
            let (stream, offset, timestamp) =
                (record.stream(), record.offset(), record.timestamp());
            let line = Line { stream, offset, timestamp, body: Text::of(&body) };
            escape::write_json(&mut self.lines, &line)?;
        } else if self.is_terminal {
            self.lines.extend(escape::controls(&String::from_utf8_lossy(&body)).as_bytes());
        } else {
            self.lines.extend_from_slice(&body);
        }
        self.lines.push(b'\n');
        match self.unmarked.iter_mut().rfind(|last| last.stream() == record.stream()) {
            Some(last) => *last = record,
            None => self.unmarked.push(record),
        }
        Ok(self.lines.len() >= MAX_BATCH)
    }

    pub(super) async fn write(&mut self) -> Result<(), Failure> {
        let (lines, records) = (mem::take(&mut self.lines), mem::take(&mut self.unmarked));
        if !lines.is_empty() {
            self.output.write(move |out| out.write_all(&lines)).await?;
        }
        records.iter().for_each(Record::mark_processed);
        Ok(())
    }
}
