//! Taking one field from a line of JSON, CSV or TSV.

use anyhow::{Context, bail};
use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};
use serde_json::Value;

use crate::report::WrongOption;

pub(super) struct Field {
    /// As it was typed.
    pub(super) name: String,
    place: Place,
}

enum Place {
    Member,
    Pointer,
    /// Counted from 0.
    Column {
        index: usize,
        reader: Box<Reader>,
        separator: u8,
    },
}

impl Field {
    pub(super) fn new(
        option: &str,
        name: &str,
        separator: Option<u8>,
    ) -> Result<Self, WrongOption> {
        let place = match (name.parse::<usize>(), separator) {
            (Ok(number @ 1..), Some(separator)) => {
                let mut reader = ReaderBuilder::new();
                // TSV has no quoting, and a CR is content since the line's ending is gone.
                reader.delimiter(separator).quoting(separator != b'\t');
                let reader = Box::new(reader.terminator(Terminator::Any(b'\n')).build());
                Place::Column { index: number - 1, reader, separator }
            }
            (_, Some(_)) => {
                let why = "with --field-separator a field is given by its number, from 1";
                return Err(WrongOption::new(option, why));
            }
            (Ok(_), None) => {
                let why = "a numbered field needs --field-separator, such as `,` or `tab`";
                return Err(WrongOption::new(option, why));
            }
            (Err(_), None) if name.starts_with('/') => Place::Pointer,
            (Err(_), None) => Place::Member,
        };
        Ok(Self { name: name.into(), place })
    }

    /// The field's text, or `None` if the line lacks it or it is null.
    pub(super) fn of(&mut self, line: &[u8]) -> anyhow::Result<Option<String>> {
        if let Place::Column { index, reader, separator } = &mut self.place {
            let field = column(reader, line, *index, *separator)?;
            return field
                .map(|field| String::from_utf8(field).context("its field is not UTF-8"))
                .transpose();
        }
        let json: Value = serde_json::from_slice(line).map_err(|error| {
            anyhow::anyhow!(
                "it is not JSON (at column {}); for CSV or TSV, give --field-separator and the \
                 field's number",
                error.column()
            )
        })?;
        let is_pointer = matches!(self.place, Place::Pointer);
        match if is_pointer { json.pointer(&self.name) } else { json.get(&self.name) } {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone())),
            Some(Value::Array(_) | Value::Object(_)) => {
                bail!("its field {} is an array or an object", self.name)
            }
            Some(other) => Ok(Some(other.to_string())),
        }
    }
}

/// The whole line is read, because a row that goes on in the next would be torn apart.
fn column(
    reader: &mut Reader,
    line: &[u8],
    index: usize,
    separator: u8,
) -> anyhow::Result<Option<Vec<u8>>> {
    if line.is_empty() {
        return Ok(None);
    }
    let (line, mut out) = ([line, b"\n"].concat(), vec![0; line.len() + 1]);
    let (mut rest, mut found, mut count) = (&line[..], None, 0);
    reader.reset();
    loop {
        let (result, read, written) = reader.read_field(rest, &mut out);
        let ReadFieldResult::Field { record_end } = result else {
            bail!("it has a quote that is not closed, and a message is one line");
        };
        if count == index {
            found = Some(out[..written].to_vec());
        }
        (rest, count) = (&rest[read..], count + 1);
        match (record_end, count) {
            (true, 1) => bail!("it has no {:?} between fields", char::from(separator)),
            (true, _) => return Ok(found),
            (false, _) => {}
        }
    }
}

pub(super) fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"\\0" => Ok(0),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("a separator is `tab`, or an ASCII character other than a quote or a line break"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(name: &str, separator: Option<u8>, line: &str) -> Result<Option<String>, String> {
        Field::new("", name, separator).unwrap().of(line.as_bytes()).map_err(|e| e.to_string())
    }

    #[test]
    fn a_field_is_its_text_however_it_is_written() {
        for (name, separator, line, expected) in [
            ("2", Some(b','), r#""a,b","c""d",e"#, Some("c\"d")),
            ("2", Some(b';'), "a;", Some("")),
            ("3", Some(b','), "a,b", None),
            ("1", Some(b'\t'), "\"a\tb", Some("\"a")),
            ("id", None, r#"{"id": "\u00e9"}"#, Some("é")),
            ("id", None, r#"{"id": 7}"#, Some("7")),
            ("id", None, r#"{"id": null}"#, None),
            ("/user/id", None, r#"{"user": {"id": true}}"#, Some("true")),
        ] {
            assert_eq!(field(name, separator, line).unwrap().as_deref(), expected, "{line}");
        }
    }

    #[test]
    fn a_line_of_another_form_is_named() {
        for (name, separator, line, cause) in [
            ("1", Some(b','), "a,\"b", "not closed"),
            ("1", Some(b','), "a;b", "no ','"),
            ("id", None, "a,b", "--field-separator"),
            ("id", None, r#"{"id": []}"#, "an array"),
        ] {
            assert!(field(name, separator, line).unwrap_err().contains(cause), "{line}");
        }
    }
}
