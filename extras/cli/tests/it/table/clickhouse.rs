//! Rows from ClickHouse, through `insert`, RabbitMQ and `ingest --exec`, and back into ClickHouse.

use std::process::Command;
use std::{env, fs};

use harewire_codec::amqp::queue;
use harewire_ingest::client::amqp::Connection;
use harewire_testbed::wait_until;

use super::{Scratch, Table};
use crate::support::command;

const CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clickhouse.py");
const FORMATS: [&str; 3] = ["CSV", "TSV", "JSONEachRow"];

const COLUMNS: &str = "n UInt32, big Int64, wide UInt128, real Float64, price Decimal(18, 4), \
    flag Bool, maybe Nullable(Int32), text String, note Nullable(String), \
    low LowCardinality(String), fixed FixedString(3), day Date, moment DateTime('UTC'), \
    precise DateTime64(6, 'UTC'), id UUID, address IPv6, level Enum8('low' = 1, 'h,i\"gh' = 2), \
    texts Array(Nullable(String)), grid Array(Array(Int8)), labels Map(String, String), \
    pair Tuple(a Int8, b String)";

/// One text for each of the first rows, and then again.
const TEXT: &str = r#"['', ' ', 'a,b', 'a\tb', 'a\nb', 'a\r\nb\r', '"', 'say "hi"', 'it\'s', '\\',
    'C:\\new', '\\N', 'NULL', '\0\b\f\x01', 'é🐇', ' pad ', '[1]', '{"a":1}', ';|'][number % 19 + 1]"#;

const VALUES: &str = "number, -9223372036854775808 + number, toUInt128('18446744073709551616') + number, \
    number / 8 - 1, number / 4, number % 2, if(number % 3, number, NULL), t, if(number % 5, t, NULL), \
    t, 'a\\0', toDate('2024-02-29') + number, 1700000000 + number, \
    toDateTime64('2024-02-29 23:59:59.123456', 6, 'UTC') + number, generateUUIDv4(number), '::1', \
    number % 2 + 1, if(number % 4, [t, NULL], []), [[1, -1], []], map(t, t), (-1, t)";

struct ClickHouse {
    python: String,
    scratch: Scratch,
}

impl ClickHouse {
    fn new() -> Self {
        let python =
            env::var("HAREWIRE_CHDB_PYTHON").expect("this test needs chdb; run scripts/test");
        Self { python, scratch: Scratch::new() }
    }

    /// Makes the table `source` of 60 rows and an empty `target`, and gives the rows in `format`.
    fn export(&self, format: &str, columns: &str, values: &str) -> String {
        self.query(&[
            &format!("CREATE OR REPLACE TABLE source ({columns}) ENGINE MergeTree ORDER BY ()"),
            "CREATE OR REPLACE TABLE target AS source",
            &format!("INSERT INTO source WITH {TEXT} AS t SELECT {values} FROM numbers(60)"),
            &format!("SELECT * FROM source FORMAT {format}"),
        ])
    }

    fn query(&self, queries: &[&str]) -> String {
        let mut client = Command::new(&self.python);
        let output =
            client.args([CLIENT, &self.scratch.path("db")]).args(queries).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn loader(&self, format: &str) -> [String; 4] {
        let insert = format!("INSERT INTO target FORMAT {format}");
        [self.python.clone(), CLIENT.into(), self.scratch.path("db"), insert]
    }

    /// Asserts that `select` gives the rows of `source`, each as often, in ClickHouse's own bytes.
    #[track_caller]
    fn assert_equal(&self, select: &str) {
        let sorted = |select| {
            let hex = format!("SELECT hex(formatRow('RowBinary', *)) AS row FROM ({select})");
            format!(
                "SELECT count(), hex(SHA256(toString(arraySort(groupArray(row))))) FROM ({hex})"
            )
        };
        let both = self.query(&[&sorted("SELECT * FROM source"), &sorted(select)]);
        let (source, target) = both.split_once('\n').unwrap();
        assert!(source.starts_with("60,"), "{source}");
        assert_eq!(source, target.trim_end());
    }

    /// Drains `table` while the loader and `ingest` are each killed before and after a commit.
    fn load_through_kills(&self, table: &Table, emit: &str, format: &str) {
        let script = r#"echo >>"$0"
            case $(($(wc -l <"$0"))) in
                1) head -c 99 >/dev/null; kill -9 $$ ;;
                2) "$@" && kill -9 $$ ;;
                4) head -c 99 >/dev/null; kill -9 $PPID ;;
                5) "$@" && kill -9 $PPID ;;
                *) exec "$@" ;;
            esac"#;
        let calls = self.scratch.path("calls");
        fs::write(&calls, "").unwrap();
        let flags = ["--until-empty", "--emit", emit, "--exec", "sh", "-c", script, &calls];
        for expected in [None, None, Some(0)] {
            let output =
                command(&table.args("ingest", &flags)).args(self.loader(format)).output().unwrap();
            assert_eq!(
                output.status.code(),
                expected,
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            wait_until_unread(table);
        }
    }
}

/// Waits until the broker has seen a reader go, and has taken back what that held.
fn wait_until_unread(table: &Table) {
    let (uri, shard) = (&table.flags[0], format!("harewire:{}:t:1", table.flags[4]));
    let consumers = async || {
        let (connection, _) = Connection::connect(&uri.parse().unwrap()).await.unwrap();
        let ask =
            queue::Declare { queue: shard.as_str().into(), passive: true, ..Default::default() };
        connection.open_channel().await.unwrap().call(ask).await.unwrap().view().consumer_count
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    wait_until("the queue has no consumer", || runtime.block_on(consumers()) == 0);
}

/// Two batches of three messages.
fn table(flags: &str) -> Table {
    Table::slow(&format!("{flags} --rows-per-message 10 --batch-size 30"))
}

#[test]
#[ignore = "needs a broker and chdb"]
fn every_type_comes_back_equal() {
    let engine = ClickHouse::new();
    for format in FORMATS {
        for (columns, values) in [(COLUMNS, VALUES), ("text String", "t")] {
            let is_one_column = values == "t" && format == "TSV";
            let width = if is_one_column { "--num-columns 1" } else { "" };
            let table = Table::slow(&format!("--format {format} {width} --rows-per-message 7"));
            table.insert(engine.export(format, columns, values)).clean();
            let loader = engine.loader(format);
            let flags = ["--until-empty", "--emit", "rows", "--exec"];
            table.ingest(&[&flags[..], &loader.each_ref().map(String::as_str)].concat()).clean();
            engine.assert_equal("SELECT * FROM target");
        }
    }
}

#[test]
#[ignore = "needs a broker and chdb"]
fn nothing_is_missing_after_kills() {
    let engine = ClickHouse::new();
    for format in FORMATS {
        let table = table(&format!("--format {format}"));
        table.insert(engine.export(format, COLUMNS, VALUES)).clean();
        engine.load_through_kills(&table, "rows", format);
        engine.assert_equal("SELECT DISTINCT * FROM target");
    }
}

#[test]
#[ignore = "needs a broker and chdb"]
fn with_envelopes_nothing_is_doubled_either() {
    let engine = ClickHouse::new();
    let plain = ("n UInt32, note Nullable(String)", "number, if(number % 5, t, NULL)");
    for (format, names, (columns, values)) in
        [("JSONEachRow", "", (COLUMNS, VALUES)), ("CSV", "--column-names n,note", plain)]
    {
        let table = table(&format!("--format {format} {names}"));
        table.insert(engine.export(format, columns, values)).clean();
        engine.query(&[&format!(
            "CREATE OR REPLACE TABLE target (message_id String, row_number UInt32, row Tuple({columns})) \
             ENGINE ReplacingMergeTree ORDER BY (message_id, row_number)"
        )]);
        engine.load_through_kills(&table, "envelope", "JSONEachRow");
        engine.assert_equal("SELECT row.* FROM target FINAL");
    }
}

#[test]
#[ignore = "needs a broker and chdb"]
fn messages_without_an_id_are_not_taken_for_repeats() {
    let (engine, table) = (ClickHouse::new(), Table::slow(""));
    table.publish_without_ids(&[r#"{"n":1}"#, r#"{"n":1}"#, r#"{"n":2}"#]);
    engine.query(&[
        "CREATE TABLE target (message_id String, row_number UInt32, row Tuple(n UInt32)) \
        ENGINE ReplacingMergeTree ORDER BY (message_id, row_number)",
    ]);
    let loader = engine.loader("JSONEachRow");
    let flags = ["--until-empty", "--emit", "envelope", "--exec"];
    let run = table.ingest(&[&flags[..], &loader.each_ref().map(String::as_str)].concat());
    run.says(0, "no message_id");
    assert_eq!(engine.query(&["SELECT row.n FROM target FINAL ORDER BY 1"]), "1\n1\n2\n");
}

#[test]
#[ignore = "needs a broker and chdb"]
fn a_mistyped_row_costs_its_message_and_a_missing_table_costs_nothing() {
    let (engine, table) = (ClickHouse::new(), Table::slow("--format CSV --rows-per-message 2"));
    table.insert("1\n2\n3\nfour\n").clean();
    let loader = engine.loader("CSV");
    let flags = "--until-empty --sink-retries 0 --on-unparsable skip --bad-rows-status 27,117 --emit rows --exec";
    let flags: Vec<_> = flags.split(' ').chain(loader.iter().map(String::as_str)).collect();
    table.ingest(&flags).says(1, "UNKNOWN_TABLE");
    engine.query(&["CREATE TABLE target (n UInt32) ENGINE MergeTree ORDER BY n"]);
    table.ingest(&flags).says(0, "skipping the message").says(0, "four");
    assert_eq!(engine.query(&["SELECT * FROM target ORDER BY n"]), "1\n2\n");
}
