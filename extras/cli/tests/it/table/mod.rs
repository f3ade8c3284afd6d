//! `ingest` and `insert`.

#[cfg(unix)]
mod clickhouse;
#[cfg(unix)]
mod output;
#[cfg(unix)]
mod program;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, ops::Range};

use harewire_mock::Broker;
use harewire_testbed::{shared, unique_name, wait_until};

use crate::support::{Run, command, harewire};

struct Table {
    flags: Vec<String>,
    mock: Option<Broker>,
}

impl Table {
    fn new(flags: &str) -> Self {
        Self::on(&shared().amqp_uri(), &format!("--flush-interval 20ms {flags}"))
    }

    /// A table whose batches are never cut short by the clock.
    fn slow(flags: &str) -> Self {
        Self::on(&shared().amqp_uri(), &format!("--flush-interval 15m {flags}"))
    }

    fn mocked(flags: &str) -> Self {
        let mock = Broker::start().unwrap();
        let table = Self::on(&mock.amqp_uri(), &format!("--flush-interval 20ms {flags}"));
        Self { mock: Some(mock), ..table }
    }

    fn on(uri: &str, flags: &str) -> Self {
        let all = format!("{uri} --table t --exchange-name {} {flags}", unique_name("cli"));
        Self { flags: all.split_whitespace().map(Into::into).collect(), mock: None }
    }

    /// The messages in the mock that have not been acknowledged.
    fn queued(&self) -> usize {
        let mock = self.mock.as_ref().unwrap();
        let queues = mock.queue_names().into_iter().filter_map(|name| mock.queue(&name));
        queues.map(|queue| queue.ready.len() + queue.unacknowledged).sum()
    }

    fn args<'a>(&'a self, name: &'a str, more: &[&'a str]) -> Vec<&'a str> {
        [name]
            .into_iter()
            .chain(self.flags.iter().map(String::as_str))
            // The tests read standard output through a pipe.
            .chain((name == "ingest").then_some("--allow-pipe"))
            .chain(more.to_vec())
            .collect()
    }

    fn insert(&self, input: impl AsRef<[u8]>) -> Run {
        harewire(&self.args("insert", &[]), input.as_ref())
    }

    /// Declares the table, and publishes to its exchange as another application would.
    #[cfg(unix)]
    fn publish_without_ids(&self, bodies: &[&str]) {
        use harewire_codec::amqp::{Properties, basic, confirm};
        use harewire_ingest::client::amqp::Connection;

        self.ingest(&["--count", "0"]).clean();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (connection, _) =
                Connection::connect(&self.flags[0].parse().unwrap()).await.unwrap();
            let channel = connection.open_channel().await.unwrap();
            channel.call(confirm::Select::default()).await.unwrap();
            let publish =
                basic::Publish { exchange: self.flags[4].as_str().into(), ..Default::default() };
            for body in bodies {
                let sent = channel.publish_confirmed(publish, Properties::EMPTY, body.as_bytes());
                sent.await.unwrap().await.unwrap();
            }
        });
    }

    fn ingest(&self, more: &[&str]) -> Run {
        harewire(&self.args("ingest", more), b"")
    }
}

fn lines(numbers: Range<u32>) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

fn scratch() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(unique_name("rows"))
}

/// A directory that is removed at the end.
struct Scratch(PathBuf);

impl Scratch {
    fn new() -> Self {
        let path = scratch();
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    fn path(&self, name: &str) -> String {
        self.0.join(name).to_str().unwrap().into()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

fn signal(child: &Child, name: &str) {
    let kill = format!("kill -s {name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[test]
fn a_wrong_setting_is_a_wrong_option() {
    for name in ["ingest", "insert"] {
        let run = |uri, flag, value| {
            harewire(&[name, uri, "--table", "t", "--exchange-name", "x", flag, value], b"")
        };
        run("localhost:1", "--exchange-type", "fan").says(2, "--exchange-type");
        run("localhost:1", "--num-queues", "0").says(2, "--num-queues");
        run("localhost:1", "--exchange-type", "topic").says(2, "--routing-key-list");
        assert!(
            !run("app:hunter2@host", "--format", "CSV").says(2, "URI").stderr.contains("hunter2")
        );
        harewire(&[name, "--table", "t", "--exchange-name", "x"], b"").says(2, "HAREWIRE_AMQP_URI");
    }
}

#[test]
fn an_ignored_part_of_the_uri_is_reported() {
    let broker = Broker::start().unwrap();
    Table::on(&format!("{}?hartbeat=5", broker.amqp_uri()), "").insert("{}").says(0, "warning: ");
}

#[test]
fn the_uri_may_follow_a_flag_whose_value_is_optional() {
    let broker = Broker::start().unwrap();
    let flags = ["--table", "t", "--exchange-name", "x", "--transactional-channel"];
    let uri = broker.amqp_uri();
    let args = [&["insert"], &flags[..], &[&uri]].concat();
    harewire(&args, b"{}\n").clean();
    harewire(&args, b"{}\noops\n").says(1, "line 2");
    let queued = |name: &String| broker.queue(name).unwrap().ready.len();
    assert_eq!(broker.queue_names().iter().map(queued).sum::<usize>(), 1);
}

#[test]
#[cfg(unix)]
fn a_file_has_one_writer_at_a_time() {
    let (broker, path) = (Broker::start().unwrap(), scratch());
    let table = Table::on(&broker.amqp_uri(), "");
    let (file, written) =
        (path.to_str().unwrap(), || fs::read_to_string(&path).unwrap_or_default());
    table.insert(lines(0..1)).clean();
    let mut first = command(&table.args("ingest", &["--output", file])).spawn().unwrap();
    let is_empty = |name: &String| {
        broker.queue(name).is_some_and(|queue| queue.ready.is_empty() && queue.unacknowledged == 0)
    };
    wait_until("the row is acknowledged", || broker.queue_names().iter().all(is_empty));

    // This is how the file looks while the first run is in the middle of a write.
    let torn = lines(0..1) + "{\"n\":";
    fs::write(&path, &torn).unwrap();
    let second = table.ingest(&["--output", file, "--count", "0"]);
    first.kill().unwrap();
    first.wait().unwrap();
    second.says(1, "another process is writing it");
    assert_eq!(written(), torn);

    table.insert(lines(1..2)).clean();
    table.ingest(&["--output", file, "--count", "1"]).says(0, "unfinished row");
    assert_eq!(written(), lines(0..2));
    fs::remove_file(path).unwrap();
}

#[test]
#[ignore = "needs a broker"]
fn every_format_comes_out_as_json_lines() {
    let cases: [(&str, &[u8], &str); 6] = [
        (
            "",
            b"\xef\xbb\xbf{\"b\": 1.10, \"a\":18446744073709551616}\r\n\r\n{\r\n  \"c\": \"x y\"\r\n}",
            "{\"b\": 1.10, \"a\":18446744073709551616}\n{\"c\": \"x y\"}\n",
        ),
        (
            "--format CSV --transactional-channel",
            b"\xef\xbb\xbf007,\"a,\r\n\"\"b\"\"\"\r\n\r\n2,",
            "[\"007\",\"a,\\r\\n\\\"b\\\"\"]\n[\"2\",\"\"]\n",
        ),
        ("--format TSV", b"1\ta,b\r\n\t5\" disk\n", "[\"1\",\"a,b\"]\n[\"\",\"5\\\" disk\"]\n"),
        (
            "--format TSV --column-names a,b",
            b"a\tb\n\\N\t\n\"x\\ny\t\\\\\n",
            "[null,\"\"]\n[\"\\\"x\\ny\",\"\\\\\"]\n",
        ),
        ("--format raw", b"\"a\"\r\n\ncaf\xe9", "\"\\\"a\\\"\"\n{\"hex\":\"636166e9\"}\n"),
        (r"--format raw --row-delimiter \0", b"a\nb\0c\0", "\"a\\nb\"\n\"c\"\n"),
    ];
    for (flags, input, output) in cases {
        let table = Table::new(flags);
        table.insert(input).clean();
        assert_eq!(table.ingest(&["--count", "2"]).clean().stdout, output);
    }
}

#[test]
#[ignore = "needs a broker"]
fn count_leaves_the_other_rows_queued() {
    let table = Table::new("--rows-per-message 2");
    table.insert(lines(0..6)).clean();
    assert_eq!(table.ingest(&["--count", "0"]).clean().stdout, "");
    assert_eq!(table.ingest(&["--count", "3"]).says(0, "stays queued").stdout, lines(0..3));
    assert_eq!(table.ingest(&["--count", "4"]).clean().stdout, lines(2..6));
}

#[test]
#[ignore = "needs a broker"]
fn bad_rows_are_reported() {
    let table = Table::new("");
    table.insert("{\"n\":0}\n{'n':1}\n").says(1, "line 2: key must be a string");
    harewire(&table.args("insert", &["--format", "raw"]), b"oops").clean();
    table.insert(lines(1..2)).clean();
    assert_eq!(table.ingest(&[]).says(1, "expected a JSON object").stdout, lines(0..1));
    let skipping = table.ingest(&["--on-unparsable", "skip", "--count", "1"]);
    assert_eq!(skipping.says(0, "warning: skipping the message").stdout, lines(1..2));
}

#[test]
#[ignore = "needs a broker"]
fn an_output_that_fails_loses_nothing() {
    let table = Table::new("");
    table.insert(lines(0..10)).clean();
    if cfg!(target_os = "linux") {
        table.ingest(&["--output", "/dev/full"]).says(1, "cannot write the output");
    }
    table.ingest(&["--output", scratch().join("absent").to_str().unwrap()]).says(1, "cannot open");
    assert_eq!(table.ingest(&["--count", "10"]).clean().stdout, lines(0..10));
}

#[test]
#[cfg(unix)]
#[ignore = "needs a broker"]
fn a_failed_write_is_taken_back_and_tried_again() {
    let (table, path) = (Table::new("--rows-per-message 1000 --sink-retries 2"), scratch());
    table.insert(lines(0..1000)).clean();
    fs::write(&path, "{}\n").unwrap();
    let flags = ["--output", path.to_str().unwrap()];
    // The file may grow to one block, which is less than the message.
    let limited =
        ["-c", "trap '' XFSZ; ulimit -f 1; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_harewire")];
    let run = Command::new("sh").args(limited).args(table.args("ingest", &flags)).output().unwrap();
    let stderr = String::from_utf8_lossy(&run.stderr);
    assert_eq!(
        (run.status.code(), stderr.matches("trying again").count()),
        (Some(1), 2),
        "{stderr}"
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), "{}\n");
    assert_eq!(table.ingest(&["--count", "1000"]).clean().stdout, lines(0..1000));
    fs::remove_file(path).unwrap();
}

#[test]
#[ignore = "needs a broker"]
fn a_torn_row_is_removed_and_other_text_is_kept() {
    let (table, path) = (Table::new("--rows-per-message 1"), scratch());
    let long = format!("{{}}\n[\"{}", "x".repeat(10_000));
    let cases = [
        ("{}\n{\"n\":", "{}\n"),
        ("{\"n\":1.", ""),
        (&long, "{}\n"),
        ("{}", "{}\n"),
        ("notes", "notes\n"),
    ];
    table.insert(lines(0..5)).clean();
    for ((before, kept), n) in cases.into_iter().zip(0..) {
        fs::write(&path, before).unwrap();
        assert_eq!(table.ingest(&["--output", path.to_str().unwrap(), "--count", "1"]).status, 0);
        assert_eq!(fs::read_to_string(&path).unwrap(), kept.to_owned() + &lines(n..n + 1));
    }
    fs::remove_file(path).unwrap();
}

#[test]
#[cfg(unix)]
#[ignore = "needs a broker"]
fn no_row_is_missing_after_kill_9() {
    let flags = "--exchange-type fanout --num-consumers 2 --num-queues 2 --batch-size 20";
    let (table, path) = (Table::new(&format!("{flags} --rows-per-message 7")), scratch());
    let start =
        || command(&table.args("ingest", &["--output", path.to_str().unwrap()])).spawn().unwrap();
    let written = || fs::read_to_string(&path).unwrap_or_default();
    for round in 0..3 {
        table.insert(lines(round * 3000..(round + 1) * 3000)).clean();
        let (before, mut child) = (written().len(), start());
        wait_until("rows are being written", || written().len() > before + 1000);
        child.kill().unwrap();
        child.wait().unwrap();
    }
    table.insert(lines(9000..9001)).clean();
    let (child, expected) = (start(), lines(0..9001));
    let distinct = |text: &str| text.lines().map(String::from).collect::<BTreeSet<_>>();
    let expected = distinct(&expected);
    wait_until("every row is there, and nothing else", || distinct(&written()) == expected);

    signal(&child, "TERM");
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(0), "{}", String::from_utf8_lossy(&output.stderr));
    fs::remove_file(path).unwrap();
}
