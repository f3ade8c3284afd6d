//! `produce` and `consume`.

use std::io::{BufRead, BufReader, Write};

use harewire_mock::Broker;
use harewire_streams::Environment;
use harewire_testbed::{shared, unique_name, wait_until};

use crate::support::{self, Run, command, harewire};

fn run(command: &str, args: &[&str], input: &[u8]) -> Run {
    harewire(&[&[command, &shared().stream_uri()], args].concat(), input)
}

#[test]
#[ignore = "needs a broker"]
fn a_named_rerun_adds_nothing() {
    let stream = unique_name("cli");
    run("produce", &[&stream], b"a\n").says(1, "--create");
    for (input, note) in [
        (&b"a\nb\n"[..], "knows no producer \"file\""),
        (b"\xff\xfea\0\n\0", "skipped 1 line as already stored"),
        (b"\xef\xbb\xbfa\r\nb\r\n", "skipped 2 lines"),
        (b"a\nb\n\nd", "skipped 2 lines"),
    ] {
        run("produce", &[&stream, "--create", "--name", "file"], input).says(0, note);
    }
    run("produce", &[&stream], b"end\n").clean();
    assert_eq!(run("consume", &[&stream, "--count", "5"], b"").clean().stdout, "a\nb\n\nd\nend\n");
}

#[test]
#[ignore = "needs a broker"]
fn each_stream_is_read_from_its_own_start() {
    let (one, two) = (unique_name("cli"), unique_name("cli"));
    run("produce", &[&one, "--create", "--compression", "zstd"], b"a\nb\n\xff\n").clean();
    run("produce", &[&two, "--create", "--sub-batch", "2"], b"c\nd\n").clean();
    let args =
        [&format!("{one}@2"), &two, "--from", "2001-01-01T00:00:00Z", "--count", "3", "--json"];
    let mut lines = run("consume", &args, b"").clean().json();
    lines.sort_by_key(|line| line["offset"].as_u64());
    assert_eq!((&lines[1]["stream"], &lines[1]["body"]), (&two.into(), &"d".into()));
    assert_eq!((&lines[2]["stream"], &lines[2]["body"]["hex"]), (&one.into(), &"ff".into()));
}

#[test]
#[ignore = "needs a broker"]
fn a_line_that_cannot_fit_stops_the_run_after_those_before_it() {
    let (stream, input) = (unique_name("cli"), format!("a\n{}\nb\n", "x".repeat(2 << 20)));
    run("produce", &[&stream, "--create"], input.as_bytes()).says(1, "stopped at line 2");
    assert_eq!(run("consume", &[&stream, "--count", "1"], b"").clean().stdout, "a\n");
}

#[test]
fn what_cannot_work_is_refused_before_connecting() {
    harewire(&["produce", "uri", "s", "--name", "n", "--sub-batch", "9"], b"")
        .says(2, "cannot be used");
    harewire(&["consume", "uri", "s@yesterday"], b"").says(2, "a start is");
    harewire(&["consume", "amqp://host", "s"], b"").says(2, "rabbitmq-stream://");
    for from in ["12:00:00", "1 month"] {
        harewire(&["consume", "uri", "s", "--from", from], b"").says(2, "a start is");
    }
    for (options, words) in [
        (&["--super"][..], "--key-field"),
        (&["--key-field", "id"], "--super"),
        (&["--super", "--key-field", "2"], "needs --field-separator"),
        (&["--filter-field", "0", "--field-separator", ","], "from 1"),
        (&["--filter-field", "id", "--compression", "zstd"], "cannot be used"),
    ] {
        harewire(&[&["produce", "uri", "s"], options].concat(), b"").says(2, words);
    }
    for time in ["30", "0s"] {
        harewire(&["produce", "uri", "s", "--confirm-timeout", time], b"").says(2, "has a unit");
    }
    for name in ["produce", "consume"] {
        harewire(&[name, "s"], b"").says(2, "HAREWIRE_STREAM_URI");
        for args in
            [&[name, "rabbitmq-stream://me:hunter2@host"][..], &[name, "me:hunter2@host", "s"]]
        {
            assert!(!harewire(args, b"").says(2, "URI").stderr.contains("hunter2"));
        }
    }
}

#[test]
fn the_environment_names_the_node_unless_the_command_does() {
    let (usual, other) = (Broker::start().unwrap(), Broker::start().unwrap());
    let run = |args: &[&str], input: &[u8]| {
        support::run(command(args).env("HAREWIRE_STREAM_URI", usual.stream_uri()), input)
    };
    run(&["produce", "a", "--create"], b"").clean();
    run(&["produce", "b", "--create", "--confirm-timeout", "1.5m"], b"1\n").clean();
    run(&["produce", &other.stream_uri(), "--create", "c"], b"2\n").clean();
    run(&["produce", "a", "b"], b"").says(2, "name one stream");
    assert_eq!(run(&["consume", "a", "b", "--count", "1"], b"").clean().stdout, "1\n");
    assert_eq!(usual.stream_names(), ["a", "b"]);
    assert_eq!(other.stream_names(), ["c"]);
}

#[test]
fn a_line_that_is_not_confirmed_in_time_is_a_failure() {
    let broker = Broker::start().unwrap();
    let args = ["produce", &broker.stream_uri(), "s", "--create", "--confirm-timeout", "2s"];
    let mut child = command(&args).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"first\n").unwrap();
    wait_until("it has a publisher", || broker.stream("s").is_some_and(|s| !s.records.is_empty()));
    broker.block_publishers();
    input.write_all(b"second\n").unwrap();
    drop(input);
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && stderr.contains("not confirmed"), "{stderr}");
}

#[tokio::test]
async fn consume_fails_when_its_stream_is_deleted_and_not_when_its_pipe_is_closed() {
    let broker = Broker::start().unwrap();
    let uri = broker.stream_uri();
    harewire(&["produce", &uri, "s", "--create"], b"").clean();
    let start = || command(&["consume", &uri, "s"]).spawn().unwrap();
    let (mut unread, read) = (start(), start());
    drop(unread.stdout.take());
    wait_until("both have subscribed", || broker.stream("s").unwrap().consumers == 2);

    // A process that another test is starting may hold the pipe open for a moment.
    wait_until("a write meets the closed pipe", || {
        harewire(&["produce", &uri, "s"], b"a\n").clean();
        unread.try_wait().unwrap().is_some()
    });
    let output = unread.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));

    Environment::connect(&uri).await.unwrap().delete_stream("s").await.unwrap();
    let output = read.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{stderr}");
    assert!(stderr.contains("deleted"), "{stderr}");
}

#[test]
#[ignore = "needs a broker"]
fn lines_go_to_the_partitions_of_their_keys() {
    if !shared().version().at_least(3, 13) {
        return eprintln!("left out: this needs RabbitMQ 3.13");
    }
    let name = unique_name("cli");
    let produce = |options: &[&str], input: &str| {
        run("produce", &[&[&name, "--super"], options].concat(), input.as_bytes())
    };
    produce(&["--key-field", "k"], "").says(1, "--create");
    let csv = ["--create", "--name", "n", "--key-field", "2", "--field-separator", ","];
    produce(&csv, "1,a\n2,\"ab\"\n\n").says(0, "3 of 3 partitions").says(0, "blank lines");
    produce(&csv, "1,a\n2,ab\n3,héllo\n4,a\n").says(0, "skipped 2 lines");
    let json = ["--key-field", "/to/0", "--routing", "binding-key", "--sub-batch", "5"];
    produce(&json, "{\"to\":[2]}\n{}\n").says(1, "line 2: it has no field /to/0");
    for (partition, expected) in
        ["2,\"ab\"\n", "1,a\n4,a\n", "3,héllo\n{\"to\":[2]}\n"].iter().enumerate()
    {
        let args =
            [&format!("{name}-{partition}"), "--count", &expected.lines().count().to_string()];
        assert_eq!(run("consume", &args, b"").clean().stdout, *expected);
    }

    run("produce", &[&name, "--create"], b"a\n").says(1, "--super");
    run("consume", &[&name], b"").says(1, "--super");
    let args = [&format!("{name}-0"), "--create", "--super", "--key-field", "k"];
    run("produce", &args, b"").says(1, "plain stream");
}

#[test]
#[ignore = "needs a broker"]
fn a_name_resumes_after_what_was_written_out() {
    let stream = unique_name("cli");
    run("produce", &[&stream, "--create"], b"a\nb\nc\nd\n").clean();
    let args =
        ["consume", &shared().stream_uri(), &stream, "--name", "n", "--from", "1h", "--count"];
    let with_count = |count| command(&[&args[..], &[count]].concat());
    let first = support::run(&mut with_count("1"), b"");
    assert_eq!(first.says(0, "takes its start anew").stdout, "a\n");
    #[cfg(unix)]
    {
        let unwritable = std::fs::File::open("/dev/null").unwrap();
        support::run(with_count("2").stdout(unwritable), b"").says(1, "cannot write the output");
    }
    assert_eq!(support::run(&mut with_count("2"), b"").clean().stdout, "b\nc\n");
}

#[cfg(unix)]
#[test]
#[ignore = "needs a broker"]
fn a_group_goes_on_where_a_stopped_member_left_off() {
    if !shared().version().at_least(3, 11) {
        return eprintln!("left out: this needs RabbitMQ 3.11");
    }
    let stream = unique_name("cli");
    run("produce", &[&stream, "--create"], b"a\nb\n").clean();
    let args = ["consume", &shared().stream_uri(), &stream, "--group", "g", "--count", "3"];
    let mut first = command(&args).spawn().unwrap();
    let mut lines = BufReader::new(first.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.by_ref().take(2).eq(["a", "b"]));
    let second = command(&args).spawn().unwrap();
    assert!(
        std::process::Command::new("kill").arg(first.id().to_string()).status().unwrap().success()
    );
    assert_eq!((first.wait().unwrap().code(), lines.next()), (Some(0), None));
    run("produce", &[&stream], b"c\nd\ne\n").clean();
    assert_eq!(second.wait_with_output().unwrap().stdout, b"c\nd\ne\n");
}

#[test]
#[ignore = "needs a broker"]
fn a_filter_prints_the_lines_with_its_values() {
    if !shared().version().at_least(3, 13) {
        return eprintln!("left out: this needs RabbitMQ 3.13");
    }
    let stream = unique_name("cli");
    let args = [&stream, "--create", "--filter-field", "2", "--field-separator", "tab"];
    run("produce", &args, b"1\teu\n2\tus\n3\t\n4\tasia\n").says(0, "no filter value: 1");
    let args = [&stream, "--filter", "eu", "--filter", "asia", "--count", "2"];
    assert_eq!(run("consume", &args, b"").stdout, "1\teu\n4\tasia\n");
    let args = [&stream, "--filter", "us", "--match-unfiltered", "--count", "2"];
    assert_eq!(run("consume", &args, b"").clean().stdout, "2\tus\n3\t\n");
}
