//! What rows become, and outputs that do not hold them.

use std::fs;
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::process::{Command, Output, Stdio};

use harewire_testbed::wait_until;
use serde_json::json;

use super::{Scratch, Table, lines, signal};
use crate::support::{command, run};

#[test]
fn a_row_is_emitted_in_the_form_that_was_asked_for() {
    let csv = "1,\\N\n\"2\",\"\\N\"\n3,\"a,\r\n\"\"b\"\"\"\n4,\n";
    let (named, tsv) = ("--format CSV --column-names n,é", "['C:\\\\new']\t\\N\n");
    let cases = [
        (
            named,
            csv,
            "json",
            "[\"1\",null]\n[\"2\",\"\\\\N\"]\n[\"3\",\"a,\\r\\n\\\"b\\\"\"]\n[\"4\",\"\"]\n",
        ),
        (named, csv, "rows", csv),
        (named, "n,é\n1,\\N\n", "objects", "{\"n\":\"1\",\"é\":null}\n"),
        ("--format TSV", tsv, "rows", tsv),
        ("--format TSV --num-columns 1", "\n \n\n", "rows", "\n \n\n"),
        (r"--format CSV --field-separator \0", "a\0b\0c\n", "json", "[\"a\",\"b\",\"c\"]\n"),
        ("", "{\n \"a\": 1.10 }", "rows", "{\n \"a\": 1.10 }\n"),
        ("", "{\n \"a\": 1.10 }", "objects", "{\"a\": 1.10 }\n"),
        (r"--format raw --row-delimiter \0", "a\nb\0c", "rows", "a\nb\0c\0"),
        ("--format raw --row-delimiter none", "a\n\n", "rows", "a\n\n"),
    ];
    for (flags, input, emit, output) in cases {
        let table = Table::mocked(flags);
        table.insert(input).clean();
        assert_eq!(table.ingest(&["--until-empty", "--emit", emit]).clean().stdout, output);
    }
}

#[test]
fn an_envelope_names_a_row_in_the_same_way_when_it_comes_again() {
    let table = Table::mocked("--format CSV --column-names n --rows-per-message 2");
    table.insert("n\n7\n8\n9\n").clean();
    let first = table.ingest(&["--emit", "envelope", "--count", "1"]).json();
    let again = table.ingest(&["--emit", "envelope", "--until-empty"]).clean().json();
    let envelope = |id, number, redelivered, n| json!({"message_id": id, "row_number": number, "routing_key": "1", "redelivered": redelivered, "row": {"n": n}});
    let (id, next) = (&first[0]["message_id"], &again[2]["message_id"]);
    assert!(id.is_string() && id != next);
    assert_eq!(first, [envelope(id, 1, false, "7")]);
    assert_eq!(again[..2], [envelope(id, 1, true, "7"), envelope(id, 2, true, "8")]);
    assert_eq!(again[2]["row_number"], 1);
}

#[test]
fn messages_without_an_id_never_share_one_in_their_envelopes() {
    let table = Table::mocked("");
    let mut ids = Vec::new();
    for _ in 0..2 {
        table.publish_without_ids(&["{}\n{}", "{}\n{}"]);
        let run = table.ingest(&["--emit", "envelope", "--until-empty"]).says(0, "no message_id");
        ids.extend(run.json().iter().map(|it| it["message_id"].as_str().unwrap().to_owned()));
    }
    assert!(ids.len() == 8 && ids.chunks(2).all(|pair| pair[0] == pair[1]), "{ids:?}");
    assert_eq!(std::collections::BTreeSet::from_iter(ids).len(), 4);
}

#[test]
fn a_file_is_read_as_a_spreadsheet_saves_it() {
    let table = Table::mocked("--format CSV --column-names a,b");
    table.insert("1,2\r\n,\r\na,b\r\n1,2\r\n").says(1, "line 1: the row is above the header");
    table.insert("Sales;\r\nb;c\r\n1;2\r\n").says(1, "line 2: the header has the unknown column");
    assert_eq!(table.queued(), 0);
    let saved = "\u{feff}Sales;\r\n;\r\nB;A\r\n1;é\r\n;\r\n";
    let utf16: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    table.insert(utf16).says(0, "note: left out 1 title row and 2 empty rows");
    let keeping =
        crate::support::harewire(&table.args("insert", &["--keep-empty-rows"]), saved.as_bytes());
    keeping.says(0, "and 1 empty row ");
    assert_eq!(table.ingest(&["--until-empty", "--emit", "rows"]).clean().stdout, "é,1\né,1\n,\n");

    table.insert("a,b\n1,2\nSales,\n,\na,b\n3,4\n").says(1, "rows inserted before it: 1");
    table.insert("x,y\n").says(1, "keep_text_rows");
    crate::support::harewire(&table.args("insert", &["--keep-text-rows"]), b"x,y\n").clean();
    assert_eq!(table.ingest(&["--until-empty", "--emit", "rows"]).clean().stdout, "1,2\nx,y\n");

    let raw = Table::mocked("--format raw");
    raw.insert(b"\xff\xfea\n").clean();
    assert_eq!(raw.ingest(&["--count", "1"]).clean().stdout, "{\"hex\":\"fffe61\"}\n");
}

#[test]
fn half_a_row_that_is_not_json_is_set_aside() {
    let (table, scratch) = (Table::mocked("--format CSV"), Scratch::new());
    let path = scratch.path("rows");
    let flags = ["--emit", "rows", "--until-empty", "--output", &path];
    for (before, kept, torn) in [
        ("1,\"a\"\n2,", "1,\"a\"\n", "2,"),
        ("1,a\n2,\"b\nb", "1,a\n", "2,\"b\nb"),
        ("1,a\n2,\"b\n", "1,a\n", "2,\"b\n"),
        ("5\" disk,1\n2,", "5\" disk,1\n", "2,"),
        ("\"a\"b,1\n2,", "\"a\"b,1\n", "2,"),
    ] {
        table.insert("3,c\n").clean();
        fs::write(&path, before).unwrap();
        table.ingest(&flags).says(0, "rows.torn");
        assert_eq!(scratch.read("rows"), format!("{kept}3,c\n"));
        assert_eq!(scratch.read("rows.torn"), format!("{torn}\n"));
        fs::remove_file(scratch.path("rows.torn")).unwrap();
    }
}

#[test]
fn a_pipe_or_socket_is_refused_before_anything_is_read() {
    let (table, scratch) = (Table::mocked("--rows-per-message 1"), Scratch::new());
    table.insert(lines(0..500)).clean();
    let args = |more| {
        let mut args = table.args("ingest", more);
        args.retain(|&arg| arg != "--allow-pipe");
        args
    };
    let fifo = scratch.path("fifo");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let (socket, _peer) = UnixStream::pair().unwrap();
    let to_fifo = ["--until-empty", "--output", &fifo];
    for (flags, stdout) in [
        (&["--until-empty"][..], Stdio::piped()),
        (&["--until-empty"], OwnedFd::from(socket).into()),
        (&["--until-empty", "--output", "/dev/stdout"], Stdio::piped()),
        (&to_fifo, Stdio::null()),
    ] {
        let refused = run(command(&args(flags)).stdout(stdout), b"");
        refused.says(2, "--exec").says(2, "--output").says(2, "--allow-pipe");
        assert_eq!(table.queued(), 500);
    }
    run(&mut command(&args(&["--count", "0"])), b"").clean();
    let file = fs::File::create(scratch.path("file")).unwrap();
    run(command(&args(&["--until-empty"])).stdout(file), b"").clean();
    assert_eq!(scratch.read("file"), lines(0..500));
}

/// Runs the command with `rest` as the end of its line in a shell.
fn in_shell(args: &[&str], rest: &str, scratch: &Scratch) -> Output {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec \"$0\" \"$@\" {rest}"), env!("CARGO_BIN_EXE_harewire")]);
    shell.args(args).current_dir(scratch.path("")).output().unwrap()
}

#[test]
fn a_standard_input_that_cannot_be_read_is_not_an_empty_one() {
    let (table, scratch) = (Table::mocked(""), Scratch::new());
    for rest in ["0>file", "<&-"] {
        let output = in_shell(&table.args("insert", &[]), rest, &scratch);
        assert!(String::from_utf8_lossy(&output.stderr).contains("not open for reading"));
        assert_eq!(output.status.code(), Some(1));
    }
    assert!(in_shell(&table.args("insert", &[]), "</dev/null", &scratch).status.success());
}

#[test]
fn a_closed_standard_output_is_not_a_wish_to_discard_the_rows() {
    let (table, scratch) = (Table::mocked(""), Scratch::new());
    let args = table.args("ingest", &["--until-empty"]);
    for (closed, deliberate) in [
        (">&-", ">/dev/null"),
        (">&-", "--output /dev/null >&-"),
        ("--exec cat >&-", "--exec cat >/dev/null"),
    ] {
        table.insert(lines(0..3)).clean();
        let output = in_shell(&args, closed, &scratch);
        assert!(String::from_utf8_lossy(&output.stderr).contains("it is closed"));
        assert_eq!((output.status.code(), table.queued()), (Some(2), 1));
        let status = in_shell(&args, deliberate, &scratch).status;
        assert_eq!((status.code(), table.queued()), (Some(0), 0), "{deliberate}");
    }
}

#[test]
fn a_standard_output_that_holds_nothing_gets_nothing_acknowledged() {
    let (table, scratch) = (Table::mocked(""), Scratch::new());
    table.insert(lines(0..3)).clean();
    fs::write(scratch.path("file"), "").unwrap();
    for rest in ["1<file", "--exec cat 1<file"] {
        let args = table.args("ingest", &["--count", "3", "--sink-retries", "0"]);
        let status = in_shell(&args, rest, &scratch).status;
        assert_eq!((status.code(), table.queued()), (Some(1), 1), "{rest}");
    }

    let file = fs::File::create(scratch.path("file")).unwrap();
    let child = command(&table.args("ingest", &[])).stdout(file).spawn().unwrap();
    wait_until("the rows are acknowledged", || table.queued() == 0);
    fs::remove_file(scratch.path("file")).unwrap();
    table.insert(lines(3..4)).clean();
    let output = child.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("has been removed"));
    assert_eq!((output.status.code(), table.queued()), (Some(1), 1));
}

#[test]
fn a_file_is_followed_when_it_is_rotated_or_removed() {
    let (table, scratch) = (Table::mocked(""), Scratch::new());
    let path = scratch.path("rows");
    let mut child = command(&table.args("ingest", &["--output", &path])).spawn().unwrap();
    let add = |n| {
        table.insert(lines(n..n + 1)).clean();
        wait_until("the row is acknowledged", || table.queued() == 0);
        assert_eq!(scratch.read("rows"), lines(n..n + 1));
    };
    add(0);
    fs::rename(&path, scratch.path("old")).unwrap();
    add(1);
    fs::remove_file(&path).unwrap();
    add(2);
    fs::remove_file(&path).unwrap();
    signal(&child, "HUP");
    wait_until("the file is made again", || fs::exists(&path).unwrap());
    add(3);
    assert_eq!(scratch.read("old"), lines(0..1));
    signal(&child, "TERM");
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
#[cfg(target_os = "linux")]
fn memory_follows_the_size_of_a_message_and_not_its_rows() {
    let (table, scratch) = (Table::mocked(""), Scratch::new());
    let whole = table.args("insert", &["--format", "raw", "--row-delimiter", "none"]);
    crate::support::harewire(&whole, "1\n".repeat(1 << 20).as_bytes()).clean();
    let flags = ["--format", "CSV", "--output", &scratch.path("rows")];
    let mut child = command(&table.args("ingest", &flags)).spawn().unwrap();
    wait_until("the message is acknowledged", || table.queued() == 0);
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1).unwrap();
    // As lists of strings, these two megabytes would take 170.
    assert!(peak.parse::<u32>().unwrap() < 60_000, "{peak} kB");
    assert_eq!(scratch.read("rows").len(), 6 << 20);
}
