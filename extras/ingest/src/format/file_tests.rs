//! Files to insert, as people save them.

use super::Splitter;
use crate::{Format, Rows, Settings};

type Given<'a> = &'a [(&'a str, &'a str)];

const NAMED: (&str, &str) = ("column_names", "page,n");
const TSV: (&str, &str) = ("format", "TSV");

/// Returns the rows and the note, or the fault, when the file comes `step` bytes at a time.
fn read_in_parts(given: Given<'_>, file: &str, step: usize) -> Result<String, String> {
    let mut settings = Settings { format: Format::Csv, ..Settings::new("t", "x") };
    given.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
    let (mut splitter, mut rows, mut done) = (Splitter::new(&settings, true), Rows::default(), 0);
    let file = file.as_bytes();
    for end in (0..file.len()).step_by(step).chain([file.len()]) {
        done +=
            splitter.split_part(&file[done..end], end == file.len(), &mut rows).map_err(|it| {
                let fault = it.after(done);
                format!("{}: {}", fault.line_number_in(file), fault.reason)
            })?;
    }
    let rows = rows.iter().map(|row| format!("{}\n", str::from_utf8(row).unwrap()));
    Ok(rows.chain(splitter.left_out().map(|note| note.to_string())).collect())
}

fn read(given: Given<'_>, file: &str) -> Result<String, String> {
    read_in_parts(given, file, usize::MAX)
}

#[track_caller]
fn reads(given: Given<'_>, file: &str, expected: &str) {
    for step in [1, 3, usize::MAX] {
        assert_eq!(read_in_parts(given, file, step).as_deref(), Ok(expected), "{file:?}");
    }
}

#[track_caller]
fn refuses(given: Given<'_>, file: &str, expected: &str) {
    let error = read(given, file).unwrap_err();
    assert!(error.starts_with(expected), "{error}");
}

#[test]
fn the_header_says_how_the_file_was_saved() {
    for rows in [[["N", "Page"], ["1", "/"], ["2", "/a"]], [["page", "n"], ["/", "1"], ["/a", "2"]]]
    {
        for separator in [",", ";", "\t", "|", ", "] {
            for (quote, trailing, end) in
                [("", "", "\n"), ("\"", "", "\n"), ("", separator, "\r\n"), ("\"", separator, "\r")]
            {
                let line = |[a, b]: [&str; 2]| {
                    format!("{quote}{a}{quote}{separator}{quote}{b}{quote}{trailing}{end}")
                };
                let file = format!("\u{feff}{}", rows.map(line).concat());
                reads(&[NAMED], &file, "/,1\n/a,2\n");
                reads(&[NAMED, TSV], &file, "/\t1\n/a\t2\n");
                reads(&[NAMED, ("field_separator", ";")], &file, "/;1\n/a;2\n");
            }
        }
    }
    reads(&[("column_names", "é,n")], "N;É\n1;x", "x,1\n");
    reads(&[("column_names", "ß,n")], "\u{a0}ẞ;N\nx;1", "x,1\n");
    reads(&[("column_names", "a,A")], "A,a\n1,2", "2,1\n");
    reads(&[NAMED], ",page,n\n,/,1\n", "/,1\n");
    reads(&[NAMED], "page,n\n/,1\n\u{feff}N;Page\n2;/a\npage,n\n/b,3", "/,1\n/a,2\n/b,3\n");
}

#[test]
fn values_keep_their_meaning_in_the_form_of_the_table() {
    let file = "n;page\n12,5;\"a;\"\"b\"\"\nc\"\n\\N;\"\\N\"\n;\"\"\n5\" disk;C:\\new\n";
    let csv = "\"a;\"\"b\"\"\nc\",\"12,5\"\n\"\\N\",\\N\n\"\",\nC:\\new,5\" disk\n";
    reads(&[NAMED], file, csv);
    let tsv = "a;\"b\"\\nc\t12,5\n\\\\N\t\\N\n\t\nC:\\\\new\t5\" disk\n";
    reads(&[NAMED, TSV], file, tsv);
    reads(&[NAMED, TSV], "n\tpage\n['it\\'s']\t\"x\"\n", "\"x\"\t['it\\'s']\n");
    reads(&[NAMED], "page,n\n\"/\", 1\n", "\"/\", 1\n");
}

#[test]
fn a_title_and_empty_rows_are_left_out_and_counted() {
    let note = "left out 1 title row and 2 empty rows (keep_empty_rows keeps those in the data)";
    let file = "Visits,\n,\npage,n\n/,1\n,\n/a,2\n";
    reads(&[NAMED], file, &format!("/,1\n/a,2\n{note}"));
    reads(&[NAMED], &file.replace(',', ";"), &format!("/,1\n/a,2\n{note}"));
    reads(&[NAMED, TSV], &file.replace(',', "\t"), &format!("/\t1\n/a\t2\n{note}"));
    let quoted = file.replacen("Visits,\n,", "\"Visits\",\"\"\n\"\",\"\"", 1);
    reads(&[NAMED], &quoted, &format!("/,1\n/a,2\n{note}"));
    let kept = read(&[NAMED, ("keep_empty_rows", "true")], file).unwrap();
    assert!(kept.starts_with("/,1\n,\n/a,2\nleft out 1 title row and 1 empty row "), "{kept}");
    for title in ["Visits\n", "sep=,\n", "\"Visits, May\", \r\n\r\n", "# Exported\n"] {
        reads(&[NAMED], &format!("{title}page,n\n/,1\n"), "/,1\nleft out 1 title row");
    }
    reads(&[NAMED], "page,n\n\"\",\"\"\nTotal,\n,kg\n", "\"\",\"\"\nTotal,\n,kg\n");
    reads(&[NAMED], "Berlin,\n/,1\n", "Berlin,\n/,1\n");
    assert!(read(&[], "1,2\n , \n").unwrap().starts_with("1,2\nleft out 1 empty row"));
}

#[test]
fn tsv_without_a_header_is_read_as_a_database_wrote_it() {
    reads(&[TSV], "\t\n\"a\tb,c\n", "\t\n\"a\tb,c\n");
    assert!(read(&[TSV, ("skip_empty_rows", "1")], "\t\n").unwrap().starts_with("left out 1"));
    reads(&[TSV, ("num_columns", "1")], "a\r\n\r\n \n", "a\n\n \n");
    reads(&[TSV], " \na\tb\n", "a\tb\n");
    reads(&[TSV], "a\r\nb\r\n\n", "a\nb\n");
    for file in ["a\n\nb\n", "a\n \nb\n", "a\r\n\r\nb\r\n"] {
        assert!(read(&[TSV], file).unwrap().starts_with("a\nb\nleft out 1 blank line"), "{file:?}");
    }
}

#[test]
fn a_spreadsheets_quotes_below_a_bare_header_do_not_become_part_of_a_tsv_value() {
    for value in [r#""/a, b""#, r#""5"" disk""#] {
        let file = format!("page\tn\n/\t1\n{value}\t2\n");
        refuses(&[NAMED, TSV], &file, "3: a field is quoted");
        reads(&[NAMED, TSV, ("field_separator", "\t")], &file, &format!("/\t1\n{value}\t2\n"));
        reads(&[NAMED], &file, &format!("/,1\n{value},2\n"));
    }
}

#[test]
fn what_could_be_data_or_does_not_fit_the_names_is_refused_with_its_line() {
    let above = "the row is above the header and could be data";
    for (file, line) in [
        ("/,1\npage,n\n", 1),
        ("Visits,\nMade by,Ann\npage,n\n", 2),
        (",\n7,\npage,n\n", 2),
        (",May\npage,n\n", 1),
        ("/,1\npage;n\n", 1),
        ("/a,1,x\npage,n\n", 1),
        ("/a;1\npage,n\n", 1),
        ("/a,\n,\npage,n\n", 1),
        ("Visits,\n,\nBerlin,\npage,n\n", 3),
        ("Berlin;1\n\npage,n\n", 1),
        ("\"a\npage,n\nb\",1\n", 1),
    ] {
        refuses(&[NAMED], file, &format!("{line}: {above}"));
    }
    refuses(&[("column_names", "page")], "home\npage\n", &format!("1: {above}"));
    refuses(&[NAMED], &("/,1\n".repeat(200) + "page,n\n"), "201: this is the header");
    refuses(&[NAMED], "page,count\n/,1\n", "1: the header has the unknown column \"count\"");
    refuses(
        &[NAMED],
        "Visits;;\nN;Page;Id\n1;/;7\n",
        "2: the header has the unknown column \"Id\"",
    );
    refuses(&[NAMED], "page\n/\n", "1: the header lacks the column \"n\"");
    refuses(&[NAMED], "page,n,n\n", "1: the header has a column twice");
    refuses(&[NAMED], "page,n,\n/,1,\n/,1,x\n", "3: field 3 has a value");
    refuses(&[NAMED], "n,page\n1\n", "2: the row ends before field 2");
    refuses(&[NAMED], "page,n\n/,1,\n", "2: the row's width is 3, but column_names has 2; it ends");
}

#[test]
fn a_row_of_words_that_could_be_a_title_or_another_header_is_refused() {
    for (file, expected) in [
        ("url,count\n/,1\n", "1: the header has the unknown column \"url\""),
        ("Visits,\n,\nurl,count\n/,1\n", "3: the header has the unknown"),
        ("Visits,\n,\n/,1\n", "1: no header follows"),
        ("page,n\n/,1\ncount,page\n", "3: the header has the unknown"),
        ("page,n\nhome,one\npage,count\n", "3: the header has the unknown"),
        ("page,n\n/,1\nVisits,\n,\npage,n\n", "5: the last row with text above"),
    ] {
        refuses(&[NAMED], file, expected);
        assert!(read(&[NAMED, ("keep_text_rows", "true")], file).is_ok(), "{file:?}");
    }
    reads(&[NAMED], "home,1\nabout,NULL\nhelp,NaN\n", "home,1\nabout,NULL\nhelp,NaN\n");
    reads(&[NAMED], "page,n\n/,1\nabout,NA\n", "/,1\nabout,NA\n");
    reads(&[NAMED], "page,n\nhome,one\nabout,two\n", "home,one\nabout,two\n");
}

#[test]
fn a_file_without_a_header_must_leave_no_doubt_about_its_separator() {
    let doubt = "1: the row could be split at ';' as well as at ','; set field_separator";
    for given in [&[][..], &[("num_columns", "2")], &[NAMED]] {
        refuses(given, "Berlin;12,5\n", doubt);
    }
    refuses(&[], "a;b\n", doubt);
    refuses(&[TSV], "a,b\n", "1: the row could be split at ','");
    refuses(&[TSV], "\"a\"\t1\n", "1: a field is quoted");
    refuses(&[], "sep=,\na,b\n", "1: \"sep=,\" is a hint");
    refuses(&[], "# Exported\na,b\n", "2: the row's width is 2, but the first row's is 1");
    refuses(&[], "a, b\n1, \"c,d\"\n", "2: a space stands between a separator and a quote");
    refuses(&[NAMED], "page,n\n/, \"1\"\n", "2: a space stands");
    refuses(&[NAMED], "page, n\n/, \"1,5\"\n", "2: a space stands");
    refuses(&[("num_columns", "3")], "a,b\n", "1: the row's width is 2, but num_columns is 3");
    for (given, file) in [
        (&[("field_separator", ",")][..], "Berlin;12,5\n"),
        (&[("field_separator", ";")], "Berlin;12,5\n"),
        (&[("num_columns", "1")], "a;b\n"),
        (&[("num_columns", "3")], "a;b,c,d\n"),
        (&[], "\"a;b\",1\nc;d,2\n"),
        (&[], "5\" disk,1\n"),
        (&[TSV, ("field_separator", "\t")], "\"a\"\t1\n"),
        (&[("field_separator", "\t")], "\"a\nb\"\tC:\\new\n"),
    ] {
        reads(given, file, file);
    }
}
