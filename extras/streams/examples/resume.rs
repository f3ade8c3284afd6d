//! Imports lines exactly once although the import is run twice, and reads them with a consumer that
//! goes on where its predecessor stopped.
//!
//! `cargo run --example resume [rabbitmq-stream://...]`

use std::time::UNIX_EPOCH;

use harewire_streams::codec::message::Data;
use harewire_streams::{Environment, Error, Start, StreamOptions};

const LINES: [&str; 5] = ["ant", "bee", "cat", "dog", "eel"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let uri = std::env::args().nth(1).unwrap_or("rabbitmq-stream://localhost".into());
    let [first, second] = run(&uri).await?;
    println!("the first consumer read {first:?}, and the second {second:?}");
    Ok(())
}

async fn run(uri: &str) -> Result<[Vec<String>; 2], Error> {
    // A name that is new to the broker, since the stream is deleted at the end.
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    let stream = format!("harewire-example-resume-{}", now.as_nanos());
    let environment = Environment::connect(uri).await?;
    environment.create_stream(&stream, &StreamOptions::default()).await?;

    // The first import stops early, and the second starts from the top again.
    import(&environment, &stream, &LINES[..3]).await?;
    import(&environment, &stream, &LINES).await?;
    let read = [read(&environment, &stream, 2).await?, read(&environment, &stream, 3).await?];

    environment.delete_stream(&stream).await?;
    environment.close().await;
    Ok(read)
}

/// Each line's number is its id, so the broker discards the lines that it has under this name.
async fn import(environment: &Environment, stream: &str, lines: &[&str]) -> Result<(), Error> {
    let producer = environment.deduplicating_producer("importer").open(stream).await?;
    for (id, line) in (1..).zip(lines) {
        producer.send_with_id(id, Data(line.as_bytes())).await?;
    }
    // This waits for every outcome, and fails unless all are confirms.
    producer.close().await
}

/// Reads the `count` lines that follow the last one processed under this name.
async fn read(environment: &Environment, stream: &str, count: usize) -> Result<Vec<String>, Error> {
    let mut consumer =
        environment.consumer().name("printer").stream(stream, Start::First).open().await?;
    let mut lines = Vec::new();
    while lines.len() < count
        && let Some(record) = consumer.next().await
    {
        let record = record?;
        lines.push(String::from_utf8_lossy(&record.payload()).into_owned());
        record.mark_processed();
    }
    // This stores the last mark.
    consumer.close().await?;
    Ok(lines)
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn each_line_is_stored_and_read_once() {
    let read = run(&harewire_testbed::shared().stream_uri()).await.unwrap();
    assert_eq!(read, [&LINES[..2], &LINES[2..]]);
}
