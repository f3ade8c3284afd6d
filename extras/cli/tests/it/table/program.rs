//! `ingest --exec`, and signals.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Stdio};

use harewire_testbed::wait_until;

use super::{Scratch, Table, lines, signal};
use crate::support::{Run, command, harewire};

fn filled(rows: u32, flags: &str) -> Table {
    let table = Table::mocked(flags);
    table.insert(lines(0..rows)).clean();
    table
}

fn exec(table: &Table, flags: &str, script: &str, scratch: &Scratch) -> Run {
    let file = scratch.path("file");
    let flags = flags.split_whitespace().chain(["--exec", "sh", "-c", script, &file]);
    table.ingest(&flags.collect::<Vec<_>>())
}

/// Starts `ingest` with a program that has a child, and waits until that is running.
fn stalled(table: &Table, flags: &[&str], script: &str) -> Child {
    let flags = [flags, &["--exec", "sh", "-c", script]].concat();
    let mut child = command(&table.args("ingest", &flags)).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "running\n");
    child
}

/// The program's children share the standard output of `ingest`, which ends only once all have.
const STALL: &str = "trap '' TERM; sleep 600 & echo running; wait";

#[test]
fn the_rest_of_the_line_is_the_program_s() {
    let table = filled(3, "");
    let script = r#"printf '<%s>' "$0" "$@"; cat; echo 'a notice' >&2"#;
    let flags =
        ["--count", "3", "--exec", "sh", "-c", script, "--count", "--", "$HOME *", "--help"];
    let run = table.ingest(&flags).says(0, "sh: a notice");
    assert_eq!(run.stdout, format!("<--count><--><$HOME *><--help>{}", lines(0..3)));
    assert_eq!(table.queued(), 0);
}

#[test]
fn nothing_is_acknowledged_unless_the_program_took_it_all_and_succeeded() {
    let scratch = Scratch::new();
    // One batch fits into a pipe, and the other does not.
    for rows in [3, 30_000] {
        let table = filled(rows, "--rows-per-message 30000");
        for (script, words) in [
            ("true", "exited with 0, but did not read all its input"),
            ("dd bs=1 count=5 2>/dev/null", "did not read all"),
            ("cat; echo no such >&2; echo table >&2; exit 60", "exited with 60: no such | table"),
            ("cat; kill -9 $$", "was ended by signal: 9"),
            ("yes noise | head -c 999999 >&2; echo cause >&2; exit 1", "cause"),
        ] {
            let run = exec(&table, "--sink-retries 1", script, &scratch).says(1, words);
            assert_eq!(run.stderr.matches("trying again").count(), 1);
            assert!(run.stderr.len() < 20_000);
        }
        table
            .ingest(&["--sink-retries", "0", "--exec", "/absent", "hunter2"])
            .says(1, "/absent cannot be run");
        exec(&table, "--sink-retries 0 --exec-timeout 50ms", STALL, &scratch)
            .says(1, "--exec-timeout");
        assert_eq!(table.ingest(&["--until-empty"]).clean().stdout, lines(0..rows));
    }
}

#[test]
fn the_last_batch_of_a_count_is_tried_again_too() {
    let (table, scratch) = (filled(6, "--rows-per-message 2"), Scratch::new());
    let script = r#"test -e "$0" && exec cat; : >"$0"; exit 1"#;
    assert_eq!(
        exec(&table, "--count 4", script, &scratch).says(0, "trying again").stdout,
        lines(0..4)
    );
    assert_eq!(table.queued(), 1);
}

#[test]
fn only_a_status_that_blames_the_rows_leads_to_a_message() {
    let scratch = Scratch::new();
    let picky =
        r#"cat >"$0"; if grep -q ':[47]}' "$0"; then echo bad value >&2; exit 27; fi; cat "$0""#;
    let table = filled(10, "--rows-per-message 1 --sink-retries 0");
    let flags = "--until-empty --bad-rows-status 26,27 --on-unparsable";
    for down in ["cat >/dev/null; exit 210", "cat >/dev/null; exit 27", "kill -9 $$"] {
        exec(&table, &format!("{flags} skip"), down, &scratch).says(1, "the sink failed");
    }
    exec(&table, "--until-empty --on-unparsable skip", picky, &scratch).says(1, "the sink failed");
    assert_eq!(table.queued(), 10);

    let stopped = exec(&table, &format!("{flags} stop"), picky, &scratch).says(1, "27: bad value");
    assert_eq!((stopped.stdout, table.queued()), (lines(0..4), 6));
    let skipping = exec(&table, &format!("{flags} skip"), picky, &scratch).says(0, "skipping");
    assert_eq!((skipping.stdout, table.queued()), (lines(5..7) + &lines(8..10), 0));
}

#[test]
fn no_program_outlives_the_command() {
    for (signals, flags, status) in [
        (&["TERM"][..], &["--shutdown-timeout", "50ms"][..], Some(1)),
        (&["TERM", "INT"], &["--shutdown-timeout", "1h"], Some(1)),
        (&["KILL"], &[], None),
    ] {
        // This one leaves for a process group of its own.
        let leaving = format!("exec timeout 600 sh -c \"{STALL}\"");
        for script in [STALL].into_iter().chain(cfg!(target_os = "linux").then_some(&*leaving)) {
            let table = filled(1, "");
            let child = stalled(&table, flags, script);
            signals.iter().for_each(|name| signal(&child, name));
            assert_eq!(child.wait_with_output().unwrap().status.code(), status);
            assert_eq!(table.queued(), 1);
        }
    }
}

#[test]
fn a_program_never_sees_the_end_of_half_a_batch() {
    let (table, scratch) = (filled(30_000, "--rows-per-message 30000"), Scratch::new());
    let stored = scratch.path("stored");
    // It starts to read once the command has gone, and so has only what the pipe could hold.
    let script =
        format!("echo running; while kill -0 $PPID; do :; done; cat >/dev/null; : >{stored}");
    let mut child = stalled(&table, &[], &script);
    child.kill().unwrap();
    child.wait().unwrap();
    child.wait_with_output().unwrap();
    assert!(!fs::exists(stored).unwrap());
}

#[test]
fn a_signal_lets_the_program_finish_its_batch() {
    let (table, scratch) = (filled(3, ""), Scratch::new());
    let go = scratch.path("go");
    let script = format!("echo running; until test -e {go}; do sleep 0.01; done; cat");
    let child = stalled(&table, &[], &script);
    signal(&child, "TERM");
    fs::write(go, "").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stdout), (Some(0), lines(0..3).into_bytes()));
    assert_eq!(table.queued(), 0);
}

#[test]
fn a_signal_while_connecting_is_an_orderly_stop() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let table = Table::on(&silent.local_addr().unwrap().to_string(), "");
    let mut child = command(&table.args("ingest", &[])).stderr(Stdio::inherit()).spawn().unwrap();
    let mut socket = None;
    wait_until("it connects", || {
        socket = silent.accept().ok();
        socket.is_some()
    });
    signal(&child, "TERM");
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn options_that_do_not_fit_together_are_wrong() {
    for (flags, words) in [
        ("--output x --exec cat", "cannot be used with"),
        ("--bad-rows-status 1", "--exec"),
        ("--bad-rows-status 0 --exec cat", "--bad-rows-status"),
        ("--exec-timeout 5 --exec cat", "has a unit"),
        ("--format CSV --emit objects", "--column-names"),
        ("--format CSV --column-names a,a --emit objects", "twice"),
    ] {
        let line = format!("ingest 127.0.0.1:1 --table t --exchange-name x --allow-pipe {flags}");
        harewire(&line.split(' ').collect::<Vec<_>>(), b"").says(2, words);
    }
}
