//! A Stream consumer that manages its own credit, starting in the middle of a chunk.
//!
//! `cargo run --example credit [rabbitmq-stream://...]`

mod support;

use harewire_client::codec::message::Data;
use harewire_client::codec::stream::{CreditWindow, OffsetSpec, Scratch, command};
use harewire_client::stream::{Connection, Event};
use support::Result;

const START: u64 = 45;
const END: u64 = 200;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let offsets = run(&support::stream_uri()).await?;
    println!("read {} records, from {:?} to {:?}", offsets.len(), offsets.first(), offsets.last());
    Ok(())
}

async fn run(uri: &str) -> Result<Vec<u64>> {
    let name = support::fresh_name("credit");
    let stream = name.as_str().into();
    let (connection, _) = Connection::connect(&uri.parse()?).await?;
    connection.call(command::Create { stream, ..Default::default() }).await?;
    fill(&connection, &name).await?;

    // At most four chunks are ever waiting for us, however long the stream is.
    let mut window = CreditWindow::new(4);
    let request = command::Subscribe::new(0, stream, OffsetSpec::Offset(START), window.initial());
    let mut subscription = connection.subscribe(request).await?;
    let credit = subscription.manual_credit();
    let (mut offsets, mut scratch) = (Vec::new(), Scratch::new());
    while offsets.last() != Some(&(END - 1)) {
        let Some(Event::Delivery(deliver)) = subscription.next().await.transpose()? else {
            return Err("the subscription ended".into());
        };
        window.handle_delivered();
        // The broker sends the whole chunk that holds the start, and `records` skips to it.
        let mut records = deliver.view().chunk().records(&mut scratch)?;
        while let Some(record) = records.next_record()? {
            offsets.push(record.offset);
        }
        window.handle_finished();
        if let Some(chunks) = window.poll_credit() {
            credit.grant(chunks.unsigned_abs());
        }
    }
    connection.call(command::Delete { stream, ..Default::default() }).await?;
    connection.close().await?;
    Ok(offsets)
}

/// Writes ten messages at a time, so that there are many chunks.
async fn fill(connection: &Connection, stream: &str) -> Result {
    let request = command::DeclarePublisher { stream: stream.into(), ..Default::default() };
    let (publisher, mut events) = connection.publisher(request).await?;
    for first in (0..END).step_by(10) {
        publisher
            .publish(|frames| (first..first + 10).try_for_each(|id| frames.push(id, Data(b"tick"))))
            .await??;
        let mut confirmed = 0;
        while confirmed < 10 {
            let Some(Event::Confirm(confirm)) = events.next().await else {
                return Err("a message was not confirmed".into());
            };
            confirmed += confirm.view().publishing_ids.len();
        }
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn reads_every_record_from_the_start() {
    assert_eq!(
        run(&harewire_testbed::shared().stream_uri()).await.unwrap(),
        Vec::from_iter(START..END)
    );
}
