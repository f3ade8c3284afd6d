//! `produce` and `consume`.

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
    for input in ["a\nb\n", "\u{feff}a\r\nb\r\n", "a\nb\n\nd"] {
        run("produce", &[&stream, "--create", "--name", "file"], input.as_bytes()).clean();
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
    broker.block_publishers();
    let args = ["produce", &broker.stream_uri(), "s", "--create", "--confirm-timeout", "50ms"];
    harewire(&args, b"a\n").says(1, "1 message was not confirmed");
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
