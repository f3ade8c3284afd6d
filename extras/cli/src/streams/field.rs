//! Taking one field from a line of JSON, CSV or TSV.

use std::collections::HashMap;

use anyhow::{Context, bail, ensure};
use harewire_ingest::Csv;
use serde_json::value::RawValue;

use crate::report::WrongOption;

pub(super) struct Field {
    /// The value of the flag.
    pub(super) name: String,
    place: Place,
}

enum Place {
    Member,
    Pointer,
    /// Counted from 0.
    Column {
        index: usize,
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
            (Ok(number @ 1..), Some(separator)) => Place::Column { index: number - 1, separator },
            (_, Some(_)) => {
                let why = "with --field-separator a field is named by its number, from 1";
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

    /// Returns the field's text, or `None` if the line lacks it or it is null.
    pub(super) fn of(&self, line: &[u8]) -> anyhow::Result<Option<String>> {
        if let Place::Column { index, separator } = self.place {
            return column(line, index, separator);
        }
        let json: &RawValue = serde_json::from_slice(line).map_err(|error| {
            anyhow::anyhow!(
                "it is not JSON (at column {}); for CSV or TSV, pass --field-separator and the \
                 field's number",
                error.column()
            )
        })?;
        let found = match self.place {
            Place::Pointer => self.name.split('/').skip(1).try_fold(json, |parent, token| {
                let token = token.replace("~1", "/").replace("~0", "~");
                member(parent, &token).or_else(|| element(parent, token.parse().ok()?))
            }),
            _ => member(json, &self.name),
        };
        match found.map(RawValue::get) {
            None | Some("null") => Ok(None),
            Some(text) if text.starts_with('"') => {
                serde_json::from_str(text).context("its field is not valid Unicode")
            }
            Some(text) if text.starts_with(['[', '{']) => {
                bail!("its field {} is an array or an object", self.name)
            }
            // A number stays as it is written: parsing would change 1.50, and merge long ids.
            Some(text) => Ok(Some(text.into())),
        }
    }
}

fn member<'j>(object: &'j RawValue, name: &str) -> Option<&'j RawValue> {
    serde_json::from_str::<HashMap<String, &RawValue>>(object.get()).ok()?.remove(name)
}

fn element(array: &RawValue, index: usize) -> Option<&RawValue> {
    serde_json::from_str::<Vec<&RawValue>>(array.get()).ok()?.get(index).copied()
}

/// The whole line is read, because a row that goes on in the next would be split between two
/// messages.
fn column(line: &[u8], index: usize, separator: u8) -> anyhow::Result<Option<String>> {
    let fields = match separator {
        // TSV has no quoting.
        b'\t' => line.split(|&byte| byte == separator).map(Into::into).collect(),
        _ => Csv::new(separator, b'\n').split(line).context("it is not one whole row of CSV")?,
    };
    ensure!(fields.len() > 1, "it has no {:?} between fields", char::from(separator));
    let field = fields.into_iter().nth(index).map(|field| String::from_utf8(field.into()));
    field.transpose().context("its field is not UTF-8")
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
            ("id", None, r#"{"id": 1.50 }"#, Some("1.50")),
            ("id", None, r#"{"id": 123456789012345678901}"#, Some("123456789012345678901")),
            ("id", None, r#"{"id": null}"#, None),
            ("id", None, "[1]", None),
            ("/a~1b/1", None, r#" {"a/b": [0, 1e3]}"#, Some("1e3")),
            ("/user/id", None, r#"{"user": {"id": true}}"#, Some("true")),
        ] {
            assert_eq!(field(name, separator, line).unwrap().as_deref(), expected, "{line}");
        }
    }

    #[test]
    fn a_line_of_another_form_is_named() {
        for (name, separator, line, cause) in [
            ("1", Some(b','), "a,\"b", "whole row"),
            ("1", Some(b','), "a;b", "no ','"),
            ("id", None, "a,b", "--field-separator"),
            ("id", None, r#"{"id": []}"#, "an array"),
        ] {
            assert!(field(name, separator, line).unwrap_err().contains(cause), "{line}");
        }
    }
}
