//! Rows that are JSON objects.

use super::collect::Collect;
use super::fault::{BOM, Fault};

/// The parser finds the end of each row, so a delimiter inside a row is only text.
#[inline]
pub(super) fn split(
    text: &str,
    delimiter: u8,
    is_in_array: &mut bool,
    is_last: bool,
    rows: &mut impl Collect,
) -> Result<usize, Fault> {
    let mut at = 0;
    while let Some(&byte) = text.as_bytes().get(at) {
        at += match byte {
            b'{' => match rows.push_json(&text[at..]) {
                Ok(len) => len,
                Err(error) if error.is_eof() && !is_last => return Ok(at),
                Err(error) => {
                    let fault = locate(&error, text, at);
                    // A number that is cut short is reported as a bad number.
                    let may_go_on = !is_last && fault.offset + 1 >= text.len();
                    return if may_go_on { Ok(at) } else { Err(fault) };
                }
            },
            b'\n' | b'\r' | b' ' | b'\t' | b',' => 1,
            _ if byte == delimiter => 1,
            b'[' | b']' if *is_in_array == (byte == b']') => {
                *is_in_array = !*is_in_array;
                1
            }
            _ if text[at..].starts_with(BOM) => BOM.len(),
            _ => {
                let found = text[at..].chars().next().unwrap_or_default();
                let reason = format!("expected a JSON object, and found {found:?}");
                return Err(Fault::new(at, reason));
            }
        };
    }
    if is_last && *is_in_array {
        return Err(Fault::new(text.trim_end().len(), "the array of rows is never closed"));
    }
    Ok(at)
}

/// The parser counts lines from the row at `start`, and a fault counts from the top.
#[cold]
fn locate(error: &serde_json::Error, text: &str, start: usize) -> Fault {
    if error.is_eof() {
        return Fault::new(start, "the JSON object is never closed");
    }
    let lines = text[start..].split_inclusive('\n').take(error.line().saturating_sub(1));
    let line_start = start + lines.map(str::len).sum::<usize>();
    let message = error.to_string();
    let place = format!(" at line {} column {}", error.line(), error.column());
    // Column 0 means the line break that ends the line before.
    let offset = (line_start + error.column()).saturating_sub(1).max(start);
    for word in ["NaN", "nan", "Infinity", "inf"] {
        // The parser takes `nan` for a misspelt `null`, and so points at its second letter.
        let at = offset.saturating_sub(usize::from(word == "nan"));
        if error.is_syntax() && text.get(at..).is_some_and(|rest| rest.starts_with(word)) {
            let reason = format!("JSON has no {word}; write null or a string in its place");
            return Fault::new(at, reason);
        }
    }
    Fault::new(offset, message.strip_suffix(&place).unwrap_or(&message))
}
