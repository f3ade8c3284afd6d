//! Publishes with confirms, then consumes and acknowledges.
//!
//! `cargo run --example confirms [amqp://...]`

mod support;

use harewire_client::amqp::{Connection, Event};
use harewire_client::codec::amqp::{ConfirmTracker, PropertiesBuf, PropertyFields};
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
    let (connection, mut events) = Connection::connect(&uri.parse()?).await?;
    let channel = connection.open_channel().await?;
    let declared = channel.call(queue::Declare { exclusive: true, ..Default::default() }).await?;
    let queue = declared.view().queue;

    channel.call(confirm::Select::default()).await?;
    let properties = PropertiesBuf::new(&PropertyFields {
        content_type: Some("text/plain".into()),
        ..Default::default()
    })?;
    let mut unconfirmed = ConfirmTracker::new();
    for body in ["one", "two", "three"] {
        let publish = basic::Publish { routing_key: queue, mandatory: true, ..Default::default() };
        let number = channel.publish(publish, &properties, body.as_bytes()).await?;
        unconfirmed.handle_publish(number.ok_or("not in confirm mode")?, body)?;
    }
    while !unconfirmed.is_empty() {
        match events.next().await {
            Some(Event::Confirm(confirm)) => {
                for (_, body) in unconfirmed.handle_confirm(confirm.delivery_tag, confirm.multiple)
                {
                    if !confirm.ack {
                        return Err(format!("the broker refused {body}").into());
                    }
                }
            }
            other => return Err(format!("expected a confirm, not {other:?}").into()),
        }
    }

    channel.call(basic::Qos { prefetch_count: 100, ..Default::default() }).await?;
    channel.call(basic::Consume { queue, ..Default::default() }).await?;
    let mut bodies = Vec::new();
    while bodies.len() < 3 {
        match events.next().await {
            Some(Event::Delivery(delivery)) => {
                bodies.push(String::from_utf8_lossy(delivery.body()).into_owned());
                channel
                    .send(basic::Ack {
                        delivery_tag: delivery.view().delivery_tag,
                        multiple: false,
                    })
                    .await?;
            }
            other => return Err(format!("expected a delivery, not {other:?}").into()),
        }
    }
    connection.close().await?;
    Ok(bodies)
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn receives_what_it_published() {
    assert_eq!(run(&harewire_testbed::shared().amqp_uri()).await.unwrap(), ["one", "two", "three"]);
}
