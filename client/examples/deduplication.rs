//! Publishes to a stream under a name, so that sending the same ids again stores nothing twice.
//!
//! `cargo run --example deduplication [rabbitmq-stream://...]`

mod support;

use harewire_client::codec::message::{Data, Message};
use harewire_client::codec::stream::{ConfirmTracker, OffsetSpec, Scratch, command};
use harewire_client::stream::{Connection, Event};
use support::Result;

const LINES: [&str; 5] = ["ant", "bee", "cat", "dog", "eel"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    println!("the stream holds {:?}", run(&support::stream_uri()).await?);
    Ok(())
}

async fn run(uri: &str) -> Result<Vec<String>> {
    let name = support::fresh_name("deduplication");
    let stream = name.as_str().into();
    let (connection, mut events) = Connection::connect(&uri.parse()?).await?;
    connection.call(command::Create { stream, ..Default::default() }).await?;

    // The first run stops early, and the second starts from the top again.
    publish(uri, &name, &LINES[..3]).await?;
    publish(uri, &name, &LINES).await?;

    connection.call(command::Subscribe::new(0, stream, OffsetSpec::First, 100)).await?;
    let (mut stored, mut scratch) = (Vec::new(), Scratch::new());
    while stored.last().is_none_or(|last| last != "eel") {
        let Some(Event::Delivery(deliver)) = events.next().await else {
            return Err("the subscription ended".into());
        };
        let mut records = deliver.view().chunk().records(&mut scratch)?;
        while let Some(record) = records.next_record()? {
            stored.push(
                String::from_utf8_lossy(&Message::from_bytes(record.data).payload()).into_owned(),
            );
        }
    }
    connection.call(command::Delete { stream, ..Default::default() }).await?;
    connection.close().await?;
    Ok(stored)
}

/// Sends each line with its number as its id, and waits until all are confirmed.
async fn publish(uri: &str, stream: &str, lines: &[&str]) -> Result {
    let (connection, _) = Connection::connect(&uri.parse()?).await?;
    let (reference, stream) = ("importer".into(), stream.into());
    let request = command::DeclarePublisher { reference, stream, ..Default::default() };
    let (publisher, mut events) = connection.publisher(request).await?;

    let mut unconfirmed = ConfirmTracker::new();
    for (id, line) in (1..).zip(lines) {
        publisher.publish(|frames| frames.push(id, Data(line.as_bytes()))).await??;
        unconfirmed.handle_publish(id, ())?;
    }
    // A duplicate is confirmed like any other message.
    while !unconfirmed.is_empty() {
        match events.next().await {
            Some(Event::Confirm(confirm)) => {
                for id in confirm.view().publishing_ids {
                    unconfirmed.handle_confirm(id);
                }
            }
            other => return Err(format!("expected a confirm, not {other:?}").into()),
        }
    }
    Ok(connection.close().await?)
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn each_line_is_stored_once() {
    assert_eq!(run(&harewire_testbed::shared().stream_uri()).await.unwrap(), LINES);
}
