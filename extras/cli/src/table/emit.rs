//! The text that a batch of rows becomes.

use std::io::{self, BufWriter, Write};
use std::sync::Once;

use harewire_ingest::{Format, Origin, Rows, Settings};

use crate::escape::Text;
use crate::output::Framing;
use crate::report::{WrongOption, say};

/// A batch can become many times its size, so its text is written in pieces and never held whole.
const PIECE_SIZE: usize = 256 * 1024;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Emit {
    /// A JSON line: the object, an array of the fields, or for raw a string
    Json,
    /// The row exactly as it came, and the row delimiter
    Rows,
    /// A JSON object, with --column-names as the keys
    Objects,
    /// A JSON object of message_id, row_number, routing_key, redelivered and row
    Envelope,
}

pub(super) struct Emitter {
    emit: Emit,
    settings: Settings,
    /// Each column's `"name":`, if fields become an object.
    keys: Vec<String>,
    missing_id: Once,
}

impl Emitter {
    pub(super) fn new(emit: Emit, settings: &Settings) -> Result<Self, WrongOption> {
        let has_keys = matches!(emit, Emit::Objects | Emit::Envelope);
        let names = if has_keys { &settings.column_names[..] } else { &[] };
        if emit == Emit::Objects && names.is_empty() && settings.format != Format::JsonEachRow {
            let why = "objects needs JSONEachRow, or CSV or TSV with --column-names";
            return Err(WrongOption::new("--emit", why));
        }
        if let Some((_, name)) = names.iter().enumerate().find(|&(at, it)| names[..at].contains(it))
        {
            let why = format!("{name:?} is given twice, and an object has each key once");
            return Err(WrongOption::new("--column-names", why));
        }
        let key = |name: &String| format!("{}:", serde_json::Value::from(name.as_str()));
        let keys = names.iter().map(key).collect();
        Ok(Self { emit, settings: settings.clone(), keys, missing_id: Once::new() })
    }

    pub(super) fn framing(&self) -> Framing {
        let Settings { format, field_separator, row_delimiter, .. } = self.settings;
        match (self.emit, format, row_delimiter) {
            (Emit::Rows, _, None) => Framing::None,
            (Emit::Rows, Format::Csv, Some(end)) => {
                Framing::Csv(field_separator.unwrap_or(b','), end)
            }
            (Emit::Rows, Format::JsonEachRow, Some(delimiter)) => Framing::JsonObjects(delimiter),
            (Emit::Rows, _, Some(delimiter)) => Framing::Delimited(delimiter),
            _ => Framing::JsonLines,
        }
    }

    pub(super) fn write(&self, rows: &Rows, out: &mut dyn Write) -> io::Result<()> {
        // With room to spare, a write ends at the end of a row, so `kill -9` seldom tears one.
        let mut out = BufWriter::with_capacity(2 * PIECE_SIZE, out);
        let (mut origins, mut new_id) = (rows.origins().iter(), String::new());
        let end = if self.emit == Emit::Rows { self.settings.row_delimiter } else { Some(b'\n') };
        let written = rows.iter().try_for_each(|row| {
            match self.emit {
                Emit::Rows => out.write_all(row)?,
                Emit::Json | Emit::Objects => self.json(row, &mut out)?,
                Emit::Envelope => {
                    let origin = origins.next().expect("one for each row");
                    if origin.message_id.is_none() && origin.row_number == 1 {
                        new_id = self.new_id();
                    }
                    envelope(origin, &new_id, &mut out)?;
                    self.json(row, &mut out)?;
                    out.write_all(b"}")?;
                }
            }
            out.write_all(end.as_slice())?;
            if out.buffer().len() < PIECE_SIZE { Ok(()) } else { out.flush() }
        });
        let written = written.and_then(|()| out.flush());
        // Dropping it would try a failed write again, and hide how that went.
        drop(out.into_parts());
        written
    }

    /// An id for a message that has none. It is random, because messages with equal content are
    /// still different messages.
    fn new_id(&self) -> String {
        let note =
            "note: a message has no message_id, so it gets a new one each time it is delivered";
        self.missing_id.call_once(|| say(note));
        format!("harewire-{}", uuid::Uuid::new_v4().simple())
    }

    fn json(&self, row: &[u8], out: &mut impl Write) -> io::Result<()> {
        match self.settings.format {
            // Objects stay as they were sent, so that no number is rounded and no key moves. In
            // valid JSON a line break can only be spacing, and so can what is next to it.
            Format::JsonEachRow if row.contains(&b'\n') || row.contains(&b'\r') => {
                let mut lines = row.split(|byte| matches!(byte, b'\n' | b'\r'));
                lines.try_for_each(|line| out.write_all(line.trim_ascii()))
            }
            Format::JsonEachRow => out.write_all(row),
            Format::Csv | Format::Tsv => {
                self.fields(str::from_utf8(row).map_err(io::Error::other)?, out)
            }
            _ => Ok(serde_json::to_writer(out, &Text::of(row))?),
        }
    }

    fn fields(&self, row: &str, out: &mut impl Write) -> io::Result<()> {
        let [open, close] = if self.keys.is_empty() { *b"[]" } else { *b"{}" };
        for (index, field) in self.settings.fields(row).enumerate() {
            out.write_all(&[if index == 0 { open } else { b',' }])?;
            if let Some(key) = self.keys.get(index) {
                out.write_all(key.as_bytes())?;
            }
            serde_json::to_writer(&mut *out, &field)?;
        }
        out.write_all(&[close])
    }
}

/// Writes an envelope up to its row.
fn envelope(origin: Origin<'_>, new_id: &str, out: &mut impl Write) -> io::Result<()> {
    out.write_all(br#"{"message_id":"#)?;
    serde_json::to_writer(&mut *out, &Text::of(origin.message_id.unwrap_or(new_id.as_bytes())))?;
    write!(out, r#","row_number":{},"routing_key":"#, origin.row_number)?;
    serde_json::to_writer(&mut *out, &Text::of(origin.routing_key))?;
    write!(out, r#","redelivered":{},"row":"#, origin.redelivered)
}
