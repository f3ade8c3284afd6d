//! Publishes with confirms, then consumes and acknowledges.
//!
//! `cargo run --example confirms [amqp://...]`

mod support;

use harewire_client::amqp::Connection;
use harewire_client::codec::amqp::{PropertiesBuf, PropertyFields};
use harewire_client::codec::amqp::{basic, confirm, queue};
use support::Result;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    for body in run(&support::amqp_uri()).await? {
        println!("received {body}");
    }
    Ok(())
}

async fn run(uri: &str) -> Result<Vec<String>> {
    let (connection, _) = Connection::connect(&uri.parse()?).await?;
    let channel = connection.open_channel().await?;
    let declared = channel.call(queue::Declare { exclusive: true, ..Default::default() }).await?;
    let queue = declared.view().queue;

    channel.call(confirm::Select::default()).await?;
    let properties = PropertiesBuf::new(&PropertyFields {
        content_type: Some("text/plain".into()),
        ..Default::default()
    })?;
    // Publishing all before awaiting any costs one round trip.
    let mut confirmations = Vec::new();
    for body in ["one", "two", "three"] {
        let publish = basic::Publish { routing_key: queue, mandatory: true, ..Default::default() };
        confirmations.push(channel.publish_confirmed(publish, &properties, body).await?);
    }
    for confirmation in confirmations {
        confirmation.await?;
    }

    channel.call(basic::Qos { prefetch_count: 100, ..Default::default() }).await?;
    let mut consumer = channel.consume(basic::Consume { queue, ..Default::default() }).await?;
    let mut bodies = Vec::new();
    while bodies.len() < 3 {
        let delivery = consumer.next().await.ok_or("the consumer ended")??;
        bodies.push(delivery.body().to_string());
        channel.ack(&delivery).await?;
    }
    connection.close().await?;
    Ok(bodies)
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn receives_what_it_published() {
    assert_eq!(run(&harewire_testbed::shared().amqp_uri()).await.unwrap(), ["one", "two", "three"]);
}
