//! The JSON line that a row of each format becomes.

use std::io;

use harewire_ingest::Rows;

use crate::escape::Text;

/// Objects stay as they were sent, so that no number is rounded and no key moves.
pub(super) fn object_lines(rows: Rows, text: &mut Vec<u8>) -> io::Result<()> {
    for row in rows.iter() {
        if row.contains(&b'\n') || row.contains(&b'\r') {
            // In valid JSON a line break can only be spacing, and so can what is next to it.
            let lines = row.split(|byte| matches!(byte, b'\n' | b'\r'));
            text.extend(lines.flat_map(<[u8]>::trim_ascii));
        } else {
            text.extend_from_slice(row);
        }
        text.push(b'\n');
    }
    Ok(())
}

pub(super) fn field_lines<T: serde::Serialize>(
    rows: Vec<Vec<T>>,
    text: &mut Vec<u8>,
) -> io::Result<()> {
    for fields in rows {
        serde_json::to_writer(&mut *text, &fields)?;
        text.push(b'\n');
    }
    Ok(())
}

pub(super) fn raw_lines(rows: Rows, text: &mut Vec<u8>) -> io::Result<()> {
    for row in rows.iter() {
        serde_json::to_writer(&mut *text, &Text::of(row))?;
        text.push(b'\n');
    }
    Ok(())
}
