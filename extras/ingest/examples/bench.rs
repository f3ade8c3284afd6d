//! What a row costs, against the raw client with bare parsing.
//!
//! ```text
//! scripts/rabbitmq run -- cargo run --release -p harewire-ingest --example bench [CASE...]
//! ```
//!
//! A backlog is filled first. Each contender then drains it in a process of its own, on one thread,
//! so that the CPU time and the peak memory are that contender's alone.

use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{env, future::pending, process::Command};

use cpu_time::ProcessTime;
use harewire_client::amqp::{Connection, Event};
use harewire_client::codec::amqp::{basic, queue};
use harewire_ingest::{Reader, Rows, Settings, Writer};
use serde::{Deserialize, Serialize, de::IgnoredAny};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const BATCH: usize = 4096;
const ROUNDS: usize = 3;
const QUEUE: &str = "harewire:harewire-ingest-bench:rows:1";
/// The format, the sink, the rows in a message, and the rows in the backlog. A stalled sink lets
/// every buffer fill, which shows the most memory that a reader takes.
const CASES: [(&str, &str, usize, u64); 8] = [
    ("JSONEachRow", "bytes", 100, 1_000_000),
    ("JSONEachRow", "typed", 100, 1_000_000),
    ("CSV", "typed", 100, 1_000_000),
    ("JSONEachRow", "bytes", 1, 50_000),
    ("JSONEachRow", "typed", 1, 50_000),
    ("CSV", "typed", 1, 50_000),
    ("JSONEachRow", "stalled", 100, 1_000_000),
    ("JSONEachRow", "stalled", 1, 1_000_000),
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
    let (settings, rows) = (settings(case)?, CASES[case].3);
    let mut writer = Writer::open(&settings).await?;
    let (connection, _) = Connection::connect(&settings.connection).await?;
    let purge = queue::Purge { queue: QUEUE.into(), ..Default::default() };
    connection.open_channel().await?.call(purge).await?;
    for start in (0..rows).step_by(20_000) {
        let row = |id: u64| Row {
            id,
            time: 1_700_000_000 + id,
            page: format!("/products/{}/reviews", id % 5000),
            seconds: (id % 1000) as f64 / 8.0,
            is_new: id.is_multiple_of(3),
        };
        writer.insert_serialized((start..rows.min(start + 20_000)).map(row)).await?;
    }
    Ok(())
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
    let (cpu, clock) = (ProcessTime::now(), Instant::now());
    match (contender, format, sink) {
        ("raw", "CSV", _) => raw(&settings, rows, csv_parser()).await?,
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

fn parse_json<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<u64> {
    let mut rows = serde_json::Deserializer::from_str(std::str::from_utf8(body)?).into_iter::<T>();
    Ok(rows.try_fold(0, |count, row| black_box(row).map(|_| count + 1))?)
}

/// One reader for all messages, since building one costs far more than a row.
fn csv_parser() -> impl FnMut(&[u8]) -> Result<u64> {
    let input = std::io::Cursor::new(Vec::new());
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(input);
    let mut record = csv::ByteRecord::new();
    move |body| {
        body.clone_into(reader.get_mut().get_mut());
        reader.seek_raw(std::io::SeekFrom::Start(0), csv::Position::new())?;
        let mut count = 0;
        while reader.read_byte_record(&mut record)? {
            black_box(record.deserialize::<Row>(None)?);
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
