use proptest::prelude::*;
use serde::Deserialize;

use super::*;
use crate::Format::{Csv, JsonEachRow, Raw, Tsv};
use crate::{Format, Rows, Settings};

fn splitter(format: Format, delimiter: u8) -> Splitter {
    Splitter::for_messages(&Settings {
        format,
        row_delimiter: Some(delimiter),
        ..Settings::new("t", "x")
    })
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

/// The rows of a CSV file and the doubts about it, or its fault.
fn read_file(given: &[(&str, &str)], text: &str) -> String {
    let mut settings = Settings { format: Csv, ..Settings::new("t", "x") };
    given.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
    let (mut splitter, mut rows) = (Splitter::for_file(&settings), Vec::<Vec<String>>::new());
    let placed =
        |fault: Fault| format!("{}: {}", fault.line_number_in(text.as_bytes()), fault.reason);
    match splitter.split_part(text.as_bytes(), true, &mut rows) {
        Ok(_) => {
            let doubts = splitter.end_part().into_iter().map(placed);
            format!("{rows:?} {}.", doubts.collect::<Vec<_>>().join(" "))
        }
        Err(fault) => format!("{} after {} rows", placed(fault), rows.len()),
    }
}

#[test]
fn what_a_spreadsheet_adds_never_goes_in_unnoticed() {
    let (named, skipping) = (("column_names", "a,b"), ("skip_empty_rows", "true"));
    for title in ["Report,\n", "Report,\r\n,\r\n", "Made by,Ann\n,May\n", "sep=,\n", "\"x,y\", \n"]
    {
        let got = read_file(&[named], &format!("{title}a,b\n1,2\n"));
        assert!(got.starts_with("1: the row stands above the header"), "{got}");
        assert!(got.ends_with("after 0 rows"), "{got}");
    }
    let cases: &[(&[_], _, _)] = &[
        (&[named], ",\nTitle,\na,b", "2: the row stands above the header"),
        (&[named], ",\n,\na,b\n1,\n", r#"[["1", ""]] ."#),
        (&[named], "a,b\n1,2\n,\n", r#"[["1", "2"], ["", ""]] 3: the row has only separators"#),
        (&[], "1,2\n , \n", r#"[["1", "2"], [" ", " "]] 2: the row has only separators"#),
        (&[named, skipping], "a,b\n,\n1,2\n\"\",\"\"\n,", r#"[["1", "2"], ["", ""]] ."#),
        (&[named], "1,2\na,b\n", r#"[["1", "2"]] 2: this is the header, and the rows above"#),
        (&[named], "a,b\n1,\na,b\n", r#"[["1", ""]] ."#),
        (&[named], "a, b\n1, 2", r#"[["1", " 2"]] 1: the header has spaces"#),
        (
            &[named],
            "a,b\nTotal,1\nTotal:,",
            r#"[["Total", "1"], ["Total:", ""]] 3: the row may hold totals"#,
        ),
        (
            &[("column_names", "a,b,c")],
            "a,b,c\n,,kg",
            r#"[["", "", "kg"]] 2: the row may hold units"#,
        ),
        (
            &[named],
            "a;b\n",
            "1: the row's width is 1, but column_names has 2; it has ';' and no ','",
        ),
        (&[named], "a,b,,\n", "1: the row's width is 4, but column_names has 2; it ends with ','"),
        (&[named], "a,bee\n", r#"[["a", "bee"]] 1: the row goes in as data"#),
        (&[("format", "TSV")], "\t\n", r#"[["", ""]] ."#),
        (&[("format", "TSV")], "a\r\nb\r\n\n", r#"[["a"], ["b"]] ."#),
        (&[("format", "TSV")], "a\n\nb\n", r#"[["a"], ["b"]] 2: blank lines are left out"#),
        (&[("format", "TSV")], "a\n \nb\n", r#"[["a"], ["b"]] 2: blank lines are left out"#),
        (&[("format", "TSV")], " \na\n", r#"[["a"]] 1: blank lines are left out"#),
        (&[("format", "TSV")], " \na\tb\n", r#"[["a", "b"]] ."#),
    ];
    for (given, text, expected) in cases {
        let got = read_file(given, text);
        assert!(got.starts_with(expected), "{got}");
    }
    for rest in ["A,B\n", "Note\na,b\n"] {
        let got = read_file(&[named], &format!("Report,\n{rest}"));
        assert!(got.starts_with("2: ") && got.ends_with("after 0 rows"), "{got}");
    }
    let many = read_file(&[], &",\n".repeat(50));
    assert_eq!(many.matches("only separators").count(), 10);
    assert!(many.ends_with("later rows are not reported."));
}

#[test]
fn a_file_with_a_wrong_separator_or_lines_that_are_not_data_is_refused() {
    let cases: &[(&[_], _, _)] = &[
        (&[], "a;b\n", "1: the row has ';' and no ','; set field_separator"),
        (&[("format", "TSV")], "a,b\n", r"1: the row has ',' and no '\t'"),
        (&[], "sep=,\na,b\n", "1: \"sep=,\" is a hint"),
        (&[], "# Exported\na,b\n", "2: the row's width is 2, but the first row's is 1"),
        (&[], "a, b\n1, \"c,d\"\n", "2: the row's width is 3, but the first row's is 2"),
        (&[("num_columns", "3")], "a,b\n", "1: the row's width is 2, but num_columns is 3"),
        (&[("num_columns", "1")], "a;b\n", r#"[["a;b"]]"#),
        (&[("field_separator", ";")], "1,5;\"a;b\"\n", r#"[["1,5", "a;b"]]"#),
        (&[("format", "TSV")], "\"a\tb\nc\td\"", r#"[["\"a", "b"], ["c", "d\""]]"#),
        (&[("format", "TSV"), ("num_columns", "1")], "a\r\n\r\n \n", r#"[["a"], [""], [" "]]"#),
        (&[("field_separator", "\t")], "\"a\nb\"\tC:\\new", r#"[["a\nb", "C:\\new"]]"#),
        (&[("column_names", "a, b")], "a,b\n1,2\n\"a\",\"b\"\na,a", r#"[["1", "2"], ["a", "a"]]"#),
        (&[("column_names", "a,b"), ("format", "TSV")], "a\tb\n1\t2", r#"[["1", "2"]]"#),
        (&[("column_names", "a,b")], "b,a\n", r#"1: the header is "b,a", but column_names"#),
        (&[("column_names", "a,b")], "a,b,c\n", "1: the row's width is 3"),
        (&[], "5\",\"\"\",\"\n,\n", r#"[["5\"", "\","], ["", ""]]"#),
    ];
    for (given, text, expected) in cases {
        let got = read_file(given, text);
        assert!(got.starts_with(expected), "{got}");
    }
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
