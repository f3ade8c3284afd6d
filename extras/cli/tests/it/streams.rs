//! `produce` and `consume`.

use std::io::{BufRead, BufReader, Write};

use harewire_mock::Broker;
use harewire_streams::{Environment, StreamOptions, codec::message::Data};
use harewire_testbed::{shared, unique_name, wait_until};

use crate::support::{self, Run, command, harewire};

fn run(command: &str, args: &[&str], input: &[u8]) -> Run {
    harewire(&[&[command, &shared().stream_uri()], args].concat(), input)
}

fn contents(stream: &str) -> String {
    run("consume", &[stream, "--until-end"], b"").clean().stdout.clone()
}

fn with_environment<T>(work: impl AsyncFnOnce(Environment) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime
        .block_on(async { work(Environment::connect(&shared().stream_uri()).await.unwrap()).await })
}

/// Creates a stream that starts a segment with nearly every chunk.
fn segmented(max_length_bytes: Option<u64>) -> String {
    let (name, mut options) = (unique_name("cli"), StreamOptions::default());
    (options.max_segment_size_bytes, options.max_length_bytes) = (Some(5000), max_length_bytes);
    with_environment(async |it| it.create_stream(&name, &options).await.unwrap());
    name
}

#[test]
#[ignore = "needs a broker"]
fn a_named_rerun_adds_only_what_continues_the_input() {
    let stream = unique_name("cli");
    run("produce", &[&stream], b"a\n").says(1, "--create");
    let produce = |input: &[u8]| run("produce", &[&stream, "--create", "--name", "file"], input);
    produce(b"a\nb\n").clean();
    for (input, status, words) in [
        (&b"\xff\xfea\0\n\0b\0"[..], 0, "already stored: 2"),
        (b"\xef\xbb\xbfa\r\nb\r\n", 0, "already stored: 2"),
        (b"x\ny\nz\n", 1, "does not begin with the 2 lines"),
        (b"a\nbb\nc\n", 1, "does not begin with"),
        (b"x\n", 1, "does not begin with"),
        (b"a\nb\n\nd", 0, "already stored: 2"),
        (b"a\nb\n\nd\ne\n", 0, "already stored: 4"),
    ] {
        produce(input).says(status, words);
    }
    assert_eq!(contents(&stream), "a\nb\n\nd\ne\n");
}

#[test]
#[ignore = "needs a broker"]
fn a_line_that_was_caught_unfinished_is_sent_again_in_full() {
    let stream = unique_name("cli");
    let produce = |input: &[u8]| run("produce", &[&stream, "--create", "--name", "log"], input);
    produce(b"one\ntw").clean();
    produce(b"one\ntwo\nthree\n").says(0, "line 2 was stored before it was complete");
    produce(b"one\ntwo\nthree\nfour\n").says(0, "already stored: 3");
    assert_eq!(contents(&stream), "one\ntw\ntwo\nthree\nfour\n");
}

#[test]
#[ignore = "needs a broker"]
fn a_named_run_that_is_killed_or_stopped_by_a_line_can_go_on() {
    let stream = unique_name("cli");
    let produce =
        |input: &str| run("produce", &[&stream, "--create", "--name", "n"], input.as_bytes());
    produce(&format!("a\n{}\nb\n", "x".repeat(2 << 20))).says(1, "stopped at line 2");
    let mut child =
        command(&["produce", &shared().stream_uri(), &stream, "--name", "n"]).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"a\nb\nc\n").unwrap();
    wait_until("the lines are stored", || contents(&stream) == "a\nb\nc\n");
    child.kill().and_then(|()| child.wait()).unwrap();
    produce("a\nb\nother\nd\n").says(1, "does not begin with the 3 lines");
    produce("a\nb\nc\nd\n").says(0, "already stored: 3");
    assert_eq!(contents(&stream), "a\nb\nc\nd\n");
}

#[test]
#[ignore = "needs a broker"]
fn a_named_run_stops_when_another_has_used_its_name() {
    let stream = unique_name("cli");
    let produce = |input: &[u8]| run("produce", &[&stream, "--create", "--name", "n"], input);
    produce(b"a\n").clean();
    let mut child =
        command(&["produce", &shared().stream_uri(), &stream, "--name", "n"]).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"a\nb\n").unwrap();
    wait_until("the lines are stored", || contents(&stream) == "a\nb\n");
    run("produce", &[&stream, "--name", "n", "--confirm-timeout", "1s"], b"a\nb\nc\n")
        .says(1, "another run is still using");
    // This is what a run finds after it has lost its lock along with a connection.
    let ours = with_environment(async |it| {
        let ours = it.stored_offset("harewire.sent.n", &stream).await.unwrap().unwrap();
        it.store_offset("harewire.sent.n", &stream, ours + 1).await.unwrap();
        ours
    });
    child.stdin.as_mut().unwrap().write_all(b"other\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("another run"));
    with_environment(async |it| it.store_offset("harewire.sent.n", &stream, ours).await.unwrap());
    produce(b"a\nb\nc\nd\n").says(0, "already stored: 2");
    assert_eq!(contents(&stream), "a\nb\nc\nd\n");
}

#[test]
#[ignore = "needs a broker"]
fn of_named_runs_that_start_at_once_with_other_lines_only_one_sends() {
    let stream = segmented(None);
    let mut expected = String::new();
    for name in ["a", "b", "c", "d"] {
        let uri = shared().stream_uri();
        let start = |_| command(&["produce", &uri, &stream, "--name", name]).spawn().unwrap();
        let mut children = [0, 1, 2].map(start);
        // Each has connected by then, as a rule, and waits for its first line.
        contents(&stream);
        for (index, child) in children.iter_mut().enumerate() {
            writeln!(child.stdin.take().unwrap(), "{name}{index}").unwrap();
        }
        let outputs = children.map(|child| child.wait_with_output().unwrap());
        let winners = Vec::from_iter((0..3).filter(|&index| outputs[index].status.success()));
        assert_eq!(winners.len(), 1, "{outputs:?}");
        expected += &format!("{name}{}\n", winners[0]);
        assert_eq!(contents(&stream), expected);
    }
}

#[test]
#[ignore = "needs a broker"]
fn a_grown_file_goes_on_after_the_broker_has_forgotten_its_name() {
    let stream = segmented(None);
    run("produce", &[&stream, "--name", "file"], b"a\nb\n").clean();
    with_environment(async |environment| {
        let file = environment.deduplicating_producer("file").open(&stream).await.unwrap();
        for name in 0.. {
            let other = environment.deduplicating_producer(&name.to_string());
            let other = other.open(&stream).await.unwrap();
            other.send_batch_with_ids(&[(1, Data(b"-"))]).await.unwrap();
            other.close().await.unwrap();
            if name >= 255 && file.broker_sequence().await.unwrap() == 0 {
                break;
            }
        }
    });
    run("produce", &[&stream, "--name", "file"], b"x\ny\nz\n").says(1, "does not begin with");
    run("produce", &[&stream, "--name", "file"], b"a\nb\nc\n").says(0, "already stored: 2");
    assert_eq!(contents(&stream).replace("-\n", ""), "a\nb\nc\n");
}

/// Both earlier releases stored each line under its number, and a consumer's last offset.
#[test]
#[ignore = "needs a broker"]
fn what_earlier_releases_stored_under_a_name_is_understood() {
    let stream = segmented(None);
    with_environment(async |environment| {
        let producer = environment.deduplicating_producer("file").open(&stream).await.unwrap();
        producer.send_batch_with_ids(&[(1, Data(b"a")), (2, Data(b"b"))]).await.unwrap();
        producer.close().await.unwrap();
        environment.store_offset("reader", &stream, 0).await.unwrap();
    });
    let produce = |input: &[u8]| run("produce", &[&stream, "--name", "file"], input);
    produce(b"x\n").says(1, "does not begin with the 2 lines");
    produce(b"a\nb\nc\n").says(0, "has no hash of its 2 lines");
    produce(b"x\ny\nz\nw\n").says(1, "does not begin with the 3 lines");
    let args = [&stream, "--name", "reader", "--from", "next", "--until-end", "--allow-pipe"];
    assert_eq!(run("consume", &args, b"").clean().stdout, "b\nc\n");

    // This release's own format: the count, and the CRC-32 of the three lines without its last bit.
    let stored =
        |name: &str| with_environment(async |it| it.stored_offset(name, &stream).await.unwrap());
    assert_eq!(stored("harewire.confirmed.file"), Some(1 << 63 | 3));
    assert_eq!(stored("harewire.sent.file"), Some(1 << 63 | (0x0a670ed9 >> 1) << 32 | 3));
}

#[test]
#[ignore = "needs a broker"]
fn a_name_prints_what_arrived_between_two_runs() {
    let stream = unique_name("cli");
    run("produce", &[&stream, "--create"], b"old\n").clean();
    let args = [&stream, "--name", "n", "--from", "next", "--until-end", "--allow-pipe"];
    for input in ["", "a\nb\n", "", "c\n"] {
        run("produce", &[&stream, "--load-balancer"], input.as_bytes()).clean();
        assert_eq!(run("consume", &args, b"").clean().stdout, input);
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs a broker"]
fn offsets_are_stored_only_for_what_the_output_has_accepted() {
    let (stream, input) =
        (unique_name("cli"), String::from_iter((0..1000).map(|n| format!("{n}\n"))));
    run("produce", &[&stream, "--create"], input.as_bytes()).clean();
    let consume = |more: &[&str]| run("consume", &[&[&stream, "--until-end"], more].concat(), b"");
    for flag in ["--name", "--group"] {
        consume(&[flag, "n"]).says(2, "--allow-pipe");
    }
    consume(&["--name", "n", "--exec", "sh", "-c", "cat >/dev/null; exit 3"])
        .says(1, "exited with 3");
    assert_eq!(consume(&["--name", "n", "--exec", "cat"]).clean().stdout, input);
    assert_eq!(consume(&["--name", "n", "--exec", "false"]).clean().stdout, "");

    let file = format!("{}/{stream}", env!("CARGO_TARGET_TMPDIR"));
    for more in ["", "more\n"] {
        run("produce", &[&stream], more.as_bytes()).clean();
        consume(&["--name", "archive", "--output", &file]).clean();
    }
    assert_eq!(std::fs::read_to_string(&file).unwrap(), input + "more\n");
    std::fs::remove_file(file).unwrap();
}

#[test]
#[ignore = "needs a broker"]
fn records_that_expired_unread_are_a_failure_once() {
    if !shared().version().at_least(3, 11) {
        return eprintln!("left out: this needs RabbitMQ 3.11");
    }
    let (stream, line) = (segmented(Some(30_000)), "x".repeat(6000) + "\n");
    let consume = || run("consume", &[&stream, "--name", "n", "--until-end", "--allow-pipe"], b"");
    consume().clean();
    wait_until("records have expired", || {
        run("produce", &[&stream], line.as_bytes()).clean();
        with_environment(async |it| it.stats(&stream).await.unwrap().first_chunk_id > Some(3))
    });
    assert!(consume().says(1, "have expired").stdout.ends_with(&line));
    assert_eq!(consume().clean().stdout, "");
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
        let uri = "rabbitmq-stream://me:hunter2@127.0.0.1:1";
        for args in [
            &[uri, name, "s"][..],
            &[name, "s", uri],
            &[name, "s", "t", uri],
            &[name, uri, uri],
            &[name, "--count", uri, "s"],
            &[name, "--sub-batch", uri, "s"],
            &[name, &format!("--super={uri}"), "s"],
        ] {
            assert!(!harewire(args, b"").says(2, "error").stderr.contains("hunter2"), "{args:?}");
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
    produce(&csv, "1,a\n2,\"ab\"\n\n").says(0, "blank lines");
    produce(&csv, "1,a\n2,\"ab\"\n\n3,héllo\n4,a\n").says(0, "already stored: 3");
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
    let args = [
        "consume",
        &shared().stream_uri(),
        &stream,
        "--name",
        "n",
        "--allow-pipe",
        "--from",
        "1h",
        "--count",
    ];
    let with_count = |count| command(&[&args[..], &[count]].concat());
    let first = support::run(&mut with_count("1"), b"");
    assert_eq!(first.clean().stdout, "a\n");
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
    let args = [
        "consume",
        &shared().stream_uri(),
        &stream,
        "--group",
        "g",
        "--allow-pipe",
        "--count",
        "3",
    ];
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
