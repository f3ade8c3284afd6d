//! Reads a stream queue over AMQP 0-9-1 from each kind of offset, and resumes where it left off.
//!
//! `cargo run --example stream_queue [amqp://...]`

mod support;

use std::time::{SystemTime, UNIX_EPOCH};

use harewire_client::amqp::{Channel, Connection, Event, Events};
use harewire_client::codec::amqp::{OffsetSpec, Properties, TableBuf, basic, confirm, queue};
use support::Result;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    for (start, offset) in run(&support::amqp_uri()).await? {
        println!("{start:>8} begins at offset {offset}");
    }
    Ok(())
}

async fn run(uri: &str) -> Result<Vec<(&'static str, u64)>> {
    let name = support::fresh_name("stream-queue");
    let (publishing, mut confirms) = Connection::connect(&uri.parse()?).await?;
    let publisher = publishing.open_channel().await?;
    let kind = TableBuf::new().with("x-queue-type", "stream")?;
    let queue = name.as_str().into();
    publisher
        .call(queue::Declare { queue, durable: true, arguments: kind.view(), ..Default::default() })
        .await?;
    publisher.call(confirm::Select::default()).await?;
    // Waiting for each confirm puts every message in a chunk of its own.
    for _ in 0..5 {
        append(&publisher, &mut confirms, &name).await?;
    }

    let a_minute_ago = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() - 60;
    let mut begins = Vec::new();
    for (label, start) in [
        ("first", OffsetSpec::First),
        ("last", OffsetSpec::Last),
        ("time", OffsetSpec::TimestampSecs(a_minute_ago)),
        ("interval", "1D 20h 15m 22s".parse()?),
        ("offset", OffsetSpec::Offset(2)),
    ] {
        begins.push((label, Reader::start(uri, &name, start).await?.read().await?));
    }

    // The broker remembers nothing for a consumer, so it keeps the last offset that it finished.
    let finished = begins.last().map_or(0, |begin| begin.1);
    begins.push((
        "resumed",
        Reader::start(uri, &name, OffsetSpec::Offset(finished + 1)).await?.read().await?,
    ));

    let mut reader = Reader::start(uri, &name, OffsetSpec::Next).await?;
    append(&publisher, &mut confirms, &name).await?;
    begins.push(("next", reader.read().await?));

    publisher.call(queue::Delete { queue, ..Default::default() }).await?;
    publishing.close().await?;
    Ok(begins)
}

async fn append(channel: &Channel, confirms: &mut Events, queue: &str) -> Result {
    let publish = basic::Publish { routing_key: queue.into(), ..Default::default() };
    channel.publish(publish, Properties::EMPTY, b"entry").await?;
    match confirms.next().await {
        Some(Event::Confirm(confirm)) if confirm.ack => Ok(()),
        other => Err(format!("expected a confirm, not {other:?}").into()),
    }
}

/// Dropping it closes its channel and connection.
struct Reader {
    channel: Channel,
    events: Events,
}

impl Reader {
    async fn start(uri: &str, queue: &str, start: OffsetSpec) -> Result<Self> {
        let (connection, events) = Connection::connect(&uri.parse()?).await?;
        let channel = connection.open_channel().await?;
        // A stream refuses a consumer that has no prefetch, or that does not acknowledge.
        channel.call(basic::Qos { prefetch_count: 100, ..Default::default() }).await?;
        let mut arguments = TableBuf::new();
        start.push_to(&mut arguments)?;
        channel
            .call(basic::Consume {
                queue: queue.into(),
                arguments: arguments.view(),
                ..Default::default()
            })
            .await?;
        Ok(Self { channel, events })
    }

    /// Gives the offset of the next message.
    async fn read(&mut self) -> Result<u64> {
        let Some(Event::Delivery(delivery)) = self.events.next().await else {
            return Err("the consumer ended".into());
        };
        // On a stream this only frees prefetch: the message stays.
        self.channel
            .send(basic::Ack { delivery_tag: delivery.view().delivery_tag, multiple: false })
            .await?;
        Ok(OffsetSpec::of_delivery(delivery.properties())?.ok_or("the delivery has no offset")?)
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn each_start_begins_where_it_should() {
    assert_eq!(
        run(&harewire_testbed::shared().amqp_uri()).await.unwrap(),
        [
            ("first", 0),
            ("last", 4),
            ("time", 0),
            ("interval", 0),
            ("offset", 2),
            ("resumed", 3),
            ("next", 5)
        ]
    );
}
