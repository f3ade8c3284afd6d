//! What a row costs to read and to insert, against the raw client with bare parsing.
//!
//! ```text
//! scripts/rabbitmq run -- cargo run --release -p harewire-ingest --example bench [CASE...]
//! ```
//!
//! Each contender drains a backlog, or inserts a file, in a process of its own and on one thread,
//! so that the CPU time and the peak memory are that contender's alone.

use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{env, future::pending, process::Command};

use cpu_time::ProcessTime;
use harewire_client::amqp::{Connection, Event};
use harewire_client::codec::amqp::{PropertyFields, basic, confirm, queue};
use harewire_ingest::{Reader, Rows, Settings, Writer};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const BATCH: usize = 4096;
const ROUNDS: usize = 5;
const EXCHANGE: &str = "harewire:harewire-ingest-bench:rows:shards";
const QUEUE: &str = "harewire:harewire-ingest-bench:rows:1";
/// The format, the sink, the rows in a message, and the rows in the backlog. A stalled sink lets
/// every buffer fill, which shows the most memory that a reader takes.
const CASES: [(&str, &str, usize, u64); 13] = [
    ("JSONEachRow", "bytes", 100, 1_000_000),
    ("JSONEachRow", "typed", 100, 1_000_000),
    ("CSV", "typed", 100, 1_000_000),
    ("JSONEachRow", "bytes", 1, 50_000),
    ("JSONEachRow", "typed", 1, 50_000),
    ("CSV", "typed", 1, 50_000),
    ("JSONEachRow", "stalled", 100, 1_000_000),
    ("JSONEachRow", "stalled", 1, 1_000_000),
    ("JSONEachRow", "bytes", 1, 1),
    ("JSONEachRow", "insert", 100, 1_000_000),
    ("CSV", "insert", 100, 1_000_000),
    ("JSONEachRow", "insert", 1, 50_000),
    ("JSONEachRow", "insert", 1, 1),
];

#[derive(Deserialize, Serialize)]
struct Row {
    id: u64,
    time: u64,
    page: String,
    seconds: f64,
    is_new: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    if let [drain_as, contender, case] = &args[..]
        && drain_as == "drain-as"
    {
        return drain(contender, case.parse()?).await;
    }
    println!(
        "| Case | Format | Sink | Rows/message | Reader | CPU ns/row | Ratio | Rows/s | MiB |"
    );
    println!("|--:|---|---|--:|---|--:|--:|--:|--:|");
    for case in 0..CASES.len() {
        if args.is_empty() || args.contains(&(case + 1).to_string()) {
            compare(case).await?;
        }
    }
    Ok(())
}

fn settings(case: usize) -> Result<Settings> {
    let uri = env::var("HAREWIRE_AMQP_URI").map_err(|_| "run this under `scripts/rabbitmq run`")?;
    let mut settings = Settings::new("rows", "harewire-ingest-bench");
    settings.set("uri", &uri)?;
    settings.set("format", CASES[case].0)?;
    (settings.batch_size, settings.rows_per_message) = (BATCH, CASES[case].2);
    Ok(settings)
}

async fn compare(case: usize) -> Result<()> {
    let (format, sink, packed, _) = CASES[case];
    let (contenders, rounds) =
        if sink == "stalled" { (&["ingest"][..], 1) } else { (&["raw", "ingest"][..], ROUNDS) };
    let mut runs = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        for (contender, runs) in contenders.iter().zip(&mut runs) {
            fill(case).await?;
            runs.push(measure(contender, case)?);
        }
    }
    runs.iter_mut().for_each(|runs| runs.sort_by(|a, b| a[0].total_cmp(&b[0])));
    for (name, own) in contenders.iter().zip(&runs) {
        let [cpu, speed, peak] = own[rounds / 2];
        let ratio = if *name == contenders[0] {
            String::new()
        } else {
            format!("{:.2}", cpu / runs[0][rounds / 2][0])
        };
        let figures = format!("{cpu:.0} | {ratio} | {speed:.0} | {peak:.0}");
        println!("| {} | {format} | {sink} | {packed} | {name} | {figures} |", case + 1);
    }
    Ok(())
}

async fn fill(case: usize) -> Result<()> {
    let (settings, (_, sink, _, rows)) = (settings(case)?, CASES[case]);
    let mut writer = Writer::open(&settings).await?;
    let (connection, _) = Connection::connect(&settings.connection).await?;
    let purge = queue::Purge { queue: QUEUE.into(), ..Default::default() };
    connection.open_channel().await?.call(purge).await?;
    for start in (0..rows).step_by(20_000).filter(|_| sink != "insert") {
        writer.insert_serialized((start..rows.min(start + 20_000)).map(row)).await?;
    }
    Ok(())
}

fn row(id: u64) -> Row {
    Row {
        id,
        time: 1_700_000_000 + id,
        page: format!("/products/{}/reviews", id % 5000),
        seconds: (id % 1000) as f64 / 8.0,
        is_new: id.is_multiple_of(3),
    }
}

fn file(format: &str, rows: u64) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    if format == "CSV" {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(text);
        (0..rows).try_for_each(|id| writer.serialize(row(id)))?;
        return Ok(writer.into_inner()?);
    }
    for id in 0..rows {
        serde_json::to_writer(&mut text, &row(id))?;
        text.push(b'\n');
    }
    Ok(text)
}

/// Nanoseconds of CPU for a row, rows in a second, and peak MiB.
fn measure(contender: &str, case: usize) -> Result<[f64; 3]> {
    let args = ["drain-as", contender, &case.to_string()];
    let output = Command::new(env::current_exe()?).args(args).output()?;
    serde_json::from_slice::<[Option<f64>; 3]>(&output.stdout)
        .map(|figures| figures.map(|figure| figure.unwrap_or(f64::NAN)))
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into())
}

async fn drain(contender: &str, case: usize) -> Result<()> {
    let (settings, (format, sink, _, rows)) = (settings(case)?, CASES[case]);
    let text = file(format, if sink == "insert" { rows } else { 0 })?;
    let (cpu, clock) = (ProcessTime::now(), Instant::now());
    match (contender, format, sink) {
        ("raw", "CSV", "insert") => raw_insert(&settings, &text, csv_parser::<()>()).await?,
        ("raw", _, "insert") => raw_insert(&settings, &text, parse_json::<IgnoredAny>).await?,
        (.., "insert") => {
            let mut writer = Writer::open(&settings).await?;
            writer.insert_from(&text[..]).await?;
            writer.close().await;
        }
        ("raw", "CSV", _) => raw(&settings, rows, csv_parser::<Row>()).await?,
        ("raw", _, "typed") => raw(&settings, rows, parse_json::<Row>).await?,
        ("raw", ..) => raw(&settings, rows, parse_json::<IgnoredAny>).await?,
        (.., "stalled") => {
            let until = tokio::time::Instant::now() + Duration::from_secs(10);
            let stalled = move |rows: Rows| async move {
                tokio::time::sleep_until(until).await;
                discard(rows).await
            };
            Reader::open(&settings).await?.max_rows(rows).run(stalled, pending()).await?;
        }
        (.., "typed") => {
            let reader = Reader::open(&settings).await?.max_rows(rows);
            reader.run_deserialized(discard::<Vec<Row>>, pending()).await?;
        }
        _ => {
            _ = Reader::open(&settings)
                .await?
                .max_rows(rows)
                .run(discard::<Rows>, pending())
                .await?
        }
    }
    let (cpu, clock, rows) = (cpu.elapsed(), clock.elapsed(), rows as f64);
    let figures = (cpu.as_nanos() as f64 / rows, rows / clock.as_secs_f64(), peak_mib());
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}

async fn discard<B>(batch: B) -> std::io::Result<()> {
    black_box(batch);
    Ok(())
}

/// The least that a consumer can do: the same prefetch and acknowledgements, and each row parsed
/// and dropped.
async fn raw(
    settings: &Settings,
    rows: u64,
    mut parse: impl FnMut(&[u8]) -> Result<u64>,
) -> Result<()> {
    let (connection, mut events) = Connection::connect(&settings.connection).await?;
    let channel = connection.open_channel().await?;
    channel.call(basic::Qos { prefetch_count: 2 * BATCH as u16, ..Default::default() }).await?;
    channel.call(basic::Consume { queue: QUEUE.into(), ..Default::default() }).await?;
    let (mut read, mut acknowledged) = (0, 0);
    while read < rows {
        let event = events.next().await;
        let Some(Event::Delivery(message)) = event else { return Err(format!("{event:?}").into()) };
        read += parse(message.body())?;
        if read - acknowledged >= BATCH as u64 || read == rows {
            let delivery_tag = message.view().delivery_tag;
            channel.send(basic::Ack { delivery_tag, multiple: true }).await?;
            acknowledged = read;
        }
    }
    channel.close().await?;
    Ok(connection.close().await?)
}

/// The least that a publisher can do: the same messages, each row parsed, and one wait for confirms.
async fn raw_insert(
    settings: &Settings,
    text: &[u8],
    mut parse: impl FnMut(&[u8]) -> Result<u64>,
) -> Result<()> {
    let (connection, mut events) = Connection::connect(&settings.connection).await?;
    let channel = connection.open_channel().await?;
    channel.call(confirm::Select::default()).await?;
    let (exchange, routing_key) = (EXCHANGE.into(), "1".into());
    let to = basic::Publish { exchange, routing_key, mandatory: true, ..Default::default() };
    let (mut rest, mut unconfirmed) = (text, 0);
    while !rest.is_empty() {
        let end = memchr::memchr_iter(b'\n', rest).nth(settings.rows_per_message - 1);
        let body = rest.split_off(..end.map_or(rest.len(), |end| end + 1)).expect("within it");
        parse(body)?;
        let id = format!("{unconfirmed:034}");
        let message_id = Some(id.as_str().into());
        let properties =
            PropertyFields { message_id, delivery_mode: Some(2), ..Default::default() };
        channel.publish(to, &properties, body).await?;
        unconfirmed += 1;
    }
    while unconfirmed > 0 {
        match events.next().await {
            Some(Event::Confirm(confirm)) if confirm.is_ok() => {
                unconfirmed -= confirm.numbers().count()
            }
            event => return Err(format!("{event:?}").into()),
        }
    }
    Ok(connection.close().await?)
}

fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<u64> {
    let mut rows = serde_json::Deserializer::from_str(std::str::from_utf8(body)?).into_iter::<T>();
    Ok(rows.try_fold(0, |count, row| black_box(row).map(|_| count + 1))?)
}

/// One reader for all messages, since building one costs far more than a row.
fn csv_parser<T: DeserializeOwned>() -> impl FnMut(&[u8]) -> Result<u64> {
    let input = std::io::Cursor::new(Vec::new());
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(input);
    let mut record = csv::ByteRecord::new();
    move |body| {
        body.clone_into(reader.get_mut().get_mut());
        reader.seek_raw(std::io::SeekFrom::Start(0), csv::Position::new())?;
        let mut count = 0;
        while reader.read_byte_record(&mut record)? {
            black_box(record.deserialize::<T>(None)?);
            count += 1;
        }
        Ok(count)
    }
}

/// Known on Linux only.
fn peak_mib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().trim_end_matches(" kB").parse::<f64>().ok()? / 1024.0)
}
