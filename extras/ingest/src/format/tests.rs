use proptest::prelude::*;
use serde::Deserialize;

use super::*;
use crate::Format::{Csv, JsonEachRow, Raw, Tsv};
use crate::{Format, Rows, Settings};

fn splitter(format: Format, delimiter: u8) -> Splitter {
    let settings = Settings { format, row_delimiter: Some(delimiter), ..Settings::new("t", "x") };
    Splitter::new(&settings, false)
}

fn read<B: Collect>(format: Format, delimiter: u8, body: &[u8]) -> Result<B, String> {
    let mut rows = B::default();
    match splitter(format, delimiter).split(body, &mut rows) {
        Ok(()) => Ok(rows),
        Err(fault) => {
            assert_eq!(rows.len(), 0, "a faulty message gives no row");
            Err(format!("{}: {}", fault.line_number_in(body), fault.reason))
        }
    }
}

/// Reads `body` as it would come from a pipe, `step` bytes at a time.
fn read_in_parts(format: Format, delimiter: u8, body: &[u8], step: usize) -> Option<Rows> {
    let (mut splitter, mut rows, mut text) = (splitter(format, delimiter), Rows::default(), vec![]);
    for part in body.chunks(step) {
        text.extend_from_slice(part);
        text.drain(..splitter.split_part(&text, false, &mut rows).ok()?);
    }
    splitter.split_part(&text, true, &mut rows).ok().map(|_| rows)
}

#[track_caller]
fn splits(format: Format, delimiter: u8, body: &str, expected: &[&str]) {
    let rows: Rows = read(format, delimiter, body.as_bytes()).unwrap();
    assert_eq!(rows.iter().map(|row| str::from_utf8(row).unwrap()).collect::<Vec<_>>(), expected);
    assert_eq!(rows, Rows::from_iter(expected));
    assert_eq!(read_in_parts(format, delimiter, body.as_bytes(), 1), Some(rows));
}

#[track_caller]
fn refuses(format: Format, body: &[u8], expected: &str) {
    let error = read::<Rows>(format, b'\n', body).unwrap_err();
    assert!(error.starts_with(expected), "{error}");
}

#[test]
fn every_format_reads_text_as_people_save_it() {
    let samples = [
        (JsonEachRow, [r#"{"a":-1.5e3}"#, r#"{"é":"\n"}"#]),
        (Csv, ["1,é", "2,\"x\r\n\n\"\"y\"\"\""]),
        (Tsv, ["\t5\" disk\t", "\"x\\ny\ta\\tb\\\\"]),
        (Raw, [" \"a ", "é"]),
    ];
    for (format, rows @ [a, b]) in samples {
        for body in [
            format!("{a}\n{b}\n"),
            format!("{a}\n{b}"),
            format!("{a}\r\n{b}\r\n"),
            format!("{a}\r\r\n{b}\r\r\n"),
            format!("\u{feff}{a}\r\n\u{feff}{b}"),
            format!("\n\r\n{a}\n\n\r\n{b}\n\n"),
        ] {
            splits(format, b'\n', &body, &rows);
        }
        for delimiter in ['|', ';', '\0', '\x1e'] {
            splits(format, delimiter as u8, &format!("{a}{delimiter}{b}{delimiter}\n"), &rows);
            splits(format, delimiter as u8, &format!("{a}{delimiter}{delimiter}{b}"), &rows);
        }
        splits(format, b'\n', "", &[]);
        splits(format, b'\n', "\u{feff}\r\n", &[]);
    }
}

#[test]
fn a_delimiter_inside_a_value_is_text() {
    splits(JsonEachRow, b'|', r#"{"a":"|"}|{"b":2}"#, &[r#"{"a":"|"}"#, r#"{"b":2}"#]);
    splits(Csv, b';', "1,\"a;b\"\r\n;\n2,c\n", &["1,\"a;b\"", "2,c"]);
}

#[test]
fn json_may_be_indented_joined_or_in_an_array() {
    splits(
        JsonEachRow,
        b'\n',
        "[\n {\n  \"a\": [1]\n },\n {}\n]\n",
        &["{\n  \"a\": [1]\n }", "{}"],
    );
    splits(JsonEachRow, b'\n', "{}{} {},\n", &["{}"; 3]);
}

#[test]
fn csv_takes_old_line_ends_and_keeps_rows_of_empty_fields() {
    splits(Csv, b'\n', "a,\"b\"\r,\r  \r\"\"", &["a,\"b\"", ",", "\"\""]);
}

#[test]
fn faults_name_their_line_and_cause() {
    refuses(JsonEachRow, b"{}\n{\"a\":\n tru}\n{}", "3: expected ident");
    refuses(JsonEachRow, b"{}\n{\"a\":\"x\n{}", "2: control character");
    refuses(JsonEachRow, b"{}\n{\"a\":1\n\n", "2: the JSON object is never closed");
    refuses(JsonEachRow, b"{}\n{\"a\": NaN}", "2: JSON has no NaN");
    refuses(JsonEachRow, b"{\"a\":[nan]}", "1: JSON has no nan");
    refuses(JsonEachRow, b"{\"a\":-Infinity}", "1: JSON has no Infinity");
    refuses(JsonEachRow, b"{}\n12", "2: expected a JSON object, and found '1'");
    refuses(JsonEachRow, b"[{},\n{}\n", "2: the array of rows is never closed");
    refuses(JsonEachRow, b"[[{}]]", "1: expected a JSON object");
    refuses(JsonEachRow, b"{}\n{\"a\":\"\xe9\"}", "2: the byte 0xe9 is not UTF-8");
    refuses(Csv, b"1,a\n2,\"b\n3,c\n", "2: a quote is never closed");
    refuses(Csv, b"1,a\n2,\"b\n3,\"c\"\n", "2: text follows a closing quote");
    refuses(Csv, b"1,caf\xe9", "1: the byte 0xe9 is not UTF-8");
    refuses(Csv, b"a\rb\r\"c", "3: a quote is never closed");
    for format in [JsonEachRow, Csv, Tsv] {
        refuses(format, b"\xff\xfe{\0}\0", "1: the byte 0xff is not UTF-8");
    }
}

#[test]
fn a_body_is_never_guessed_at() {
    splits(Csv, b'\n', "a\0b\0c\n\0d\0e", &["a\0b\0c", "\0d\0e"]);
    assert_eq!(read(Raw, b'\n', b"\xff\xfea\0"), Ok(Rows::from_iter([b"\xff\xfea\0"])));
}

#[test]
fn a_bare_backslash_n_is_null_in_csv_and_a_quoted_one_is_text() {
    let body = b"1,\\N\n2,\"\\N\"\n3,\n4,\"\"";
    let texts = vec![(1, None), (2, Some(r"\N".to_owned())), (3, None), (4, None)];
    assert_eq!(read(Csv, b'\n', body), Ok(texts));
    assert_eq!(read(Csv, b'\n', br"\N,7"), Ok(vec![(None::<i32>, Some(7))]));
    assert_eq!(read(Csv, b'\n', br"\N"), Ok(vec![r"\N".to_owned()]));
    let error = read::<Vec<(i32, i32)>>(Csv, b'\n', br"1,\N").unwrap_err();
    assert_eq!(error, r"1: field 2: it is \N, and its type has no null");
}

#[test]
fn csv_converts_as_the_csv_crate_does() {
    fn same<T>(row: &str)
    where
        T: serde::de::DeserializeOwned + PartialEq + std::fmt::Debug + Send + 'static,
    {
        let mut theirs = ::csv::ReaderBuilder::new().has_headers(false).from_reader(row.as_bytes());
        let theirs: Vec<T> = theirs.deserialize().collect::<Result<_, _>>().unwrap();
        assert_eq!(read(Csv, b'\n', row.as_bytes()), Ok(theirs));
    }
    #[derive(Debug, Deserialize, PartialEq)]
    enum Level {
        Low,
    }
    same::<Vec<serde_json::Value>>("1,-2,1.5,true,\"7\",007,x,");
    same::<(u8, i64, f32, bool, char, Level)>("0x1f,\"-3\",1e3,false,7,Low");
    same::<(u8, (), (String, String), Vec<u8>)>("1,5\",\"a\"\"\",2,3");
    same::<(std::ffi::CString, serde::de::IgnoredAny, Option<u8>)>("12,x,\"\"");
}

#[test]
fn rows_become_the_users_type() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Row {
        id: u32,
        note: Option<String>,
    }
    let rows = || Ok(vec![Row { id: 1, note: Some("a\n\"b\"".into()) }, Row { id: 2, note: None }]);
    assert_eq!(read(JsonEachRow, b'\n', br#"{"id":1,"note":"a\n\"b\""} {"id":2}"#), rows());
    assert_eq!(read(Csv, b'\n', b"\xef\xbb\xbf1,\"a\n\"\"b\"\"\"\r\n2,"), rows());
    assert_eq!(read(Tsv, b'|', b"1\ta\\n\"b\"|2\t\\N|"), rows());
    assert_eq!(read(Raw, b'\n', b"a\r\nb"), Ok(vec!["a".to_owned(), "b".to_owned()]));

    let error = |format, body| read::<Vec<Row>>(format, b'\n', body).unwrap_err();
    assert_eq!(error(JsonEachRow, b"{\"id\":1}\n{}"), "2: missing field `id`");
    assert_eq!(error(Csv, b"1,a\nid,note"), "2: field 1: invalid digit found in string");
    assert_eq!(error(Csv, b"1,a\n2,b,c"), "2: the row has more fields than its type");
    assert_eq!(error(Tsv, b"1\ta\t"), "1: the row has more fields than its type");
    assert_eq!(error(Tsv, b"\\N\ta"), r"1: field 1: it is \N, and its type has no null");
    assert!(error(Tsv, b"1").contains("invalid length 1"));
}

#[test]
fn tsv_is_read_as_databases_write_it() {
    let body = [r"a\tb\r\n\\n\0\b\f\v\'", r"\N", r"\\N", "", "\"x\" y", "\"", "t"].join("\t");
    let texts = [
        Some("a\tb\r\n\\n\0\x08\x0c\x0b'"),
        None,
        Some(r"\N"),
        Some(""),
        Some("\"x\" y"),
        Some("\""),
    ];
    let expected = (texts.map(|text| text.map(String::from)), true);
    assert_eq!(read(Tsv, b'\n', body.as_bytes()), Ok(vec![expected]));
    splits(Tsv, b'|', r"a\|b\\|c", &[r"a\|b\\", "c"]);
    for row in [r"C:\Users", r"C:\New", r"\Nx", "a\\\nb", "a\\\tb", "a\\", r"\."] {
        refuses(Tsv, format!("1\n{row}").as_bytes(), "2: a backslash starts no known escape");
    }
}

#[test]
fn a_message_may_have_a_header_only_in_the_form_of_the_table() {
    let read = |format, body: &str| {
        let settings = Settings {
            format,
            column_names: vec!["a".into(), "b".into()],
            ..Settings::new("t", "x")
        };
        let mut rows = Rows::default();
        let split = Splitter::new(&settings, false).split(body.as_bytes(), &mut rows);
        split.map(|()| rows).map_err(|fault| fault.reason)
    };
    assert_eq!(
        read(Csv, "a,b\n1,2\n\"a\",\"b\"\na,a\n,"),
        Ok(Rows::from_iter(["1,2", "a,a", ","]))
    );
    assert_eq!(read(Tsv, "a\tb\n1\t2"), Ok(Rows::from_iter(["1\t2"])));
    assert!(read(Csv, "b,a\n").unwrap_err().starts_with("the header is \"b,a\", but"));
    assert!(
        read(Tsv, "\"a\"\t\"b\"\n\"1\"\t\"2\"").unwrap_err().starts_with("the header is quoted")
    );
    assert!(
        read(Csv, "1;2").unwrap_err().ends_with("it has ';' and no ',', so check field_separator")
    );
}

#[test]
fn a_deep_row_is_no_danger_to_the_stack() {
    let body = format!("{{\"a\":{}{}}}", "[".repeat(200_000), "]".repeat(200_000));
    assert_eq!(read::<Rows>(JsonEachRow, b'\n', body.as_bytes()).unwrap().len(), 1);
    let error = read::<Vec<serde_json::Value>>(JsonEachRow, b'\n', body.as_bytes()).unwrap_err();
    assert_eq!(error, "1: recursion limit exceeded");
}

fn config() -> ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases: 2000, failure_persistence: None, rng_seed, ..Default::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn how_input_arrives_makes_no_difference(
        pieces in prop::collection::vec(prop::sample::select(&[
            "{", "}", "{}", "{\"a\":-1.5e+3}", "{\"b\":[true,\"\\u00e9\"]}", "[", "]", "\"", "\"\"",
            ",", "\t", "\n", "\r", "|", " ", "é", "\u{feff}", "a", "\\", "\\N",
        ][..]), 0..10),
        format in prop::sample::select(&[JsonEachRow, Csv, Tsv, Raw][..]),
        delimiter in prop::sample::select(&b"\n\r|"[..]),
        step in 1..5usize,
    ) {
        let body = pieces.concat().into_bytes();
        let whole = read::<Rows>(format, delimiter, &body).ok();
        prop_assert_eq!(read_in_parts(format, delimiter, &body, step), whole);
    }

    #[test]
    fn fields_are_read_as_the_csv_crate_wrote_them(
        rows in prop::collection::vec(prop::collection::vec("[a,\"\r\n é]{0,4}", 2), 0..4),
    ) {
        let mut writer = ::csv::Writer::from_writer(Vec::new());
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        prop_assert_eq!(read(Csv, b'\n', &writer.into_inner().unwrap()), Ok(rows));
    }
}
