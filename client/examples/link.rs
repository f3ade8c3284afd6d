//! Publishes with confirms, then consumes and acknowledges, on a blocking link.
//!
//! `cargo run --example link [amqp://...]`

mod support;

use harewire_client::amqp::blocking::Link;
use harewire_client::codec::amqp::{ClientEvent, Properties, basic, confirm, queue};
use support::Result;

const BODIES: [&str; 3] = ["one", "two", "three"];

fn main() -> Result {
    for body in run(&support::amqp_uri())? {
        println!("received {body}");
    }
    Ok(())
}

fn run(uri: &str) -> Result<Vec<String>> {
    let (mut link, name) = (Link::connect(&uri.parse()?)?, support::fresh_name("link"));
    let (connection, queue) = (link.connection(), name.as_str().into());

    // Nothing here waits: all of it leaves with the first exchange.
    let (channel, _) = connection.open_channel()?;
    connection.call(channel, queue::Declare { queue, exclusive: true, ..Default::default() })?;
    connection.call(channel, confirm::Select::default())?;
    connection.call(channel, basic::Qos { prefetch_count: 100, ..Default::default() })?;
    connection.consume(channel, basic::Consume { queue, ..Default::default() })?;
    for body in BODIES {
        let publish = basic::Publish { routing_key: queue, mandatory: true, ..Default::default() };
        connection.publish(channel, publish, Properties::EMPTY, body)?;
    }

    let (mut confirmed, mut bodies) = (0, Vec::new());
    while confirmed < BODIES.len() || bodies.len() < BODIES.len() {
        let mut batch = link.exchange()?;
        while let Some(event) = batch.next_event()? {
            match event {
                ClientEvent::Reply { .. } => {}
                ClientEvent::Confirm(confirm) if confirm.is_ok() => {
                    confirmed += confirm.numbers().count()
                }
                ClientEvent::Delivery(delivery) => {
                    bodies.push(String::from_utf8_lossy(&delivery.body()).into_owned());
                    batch.connection().send(channel, delivery.ack())?;
                }
                other => return Err(format!("unexpected {other:?}").into()),
            }
        }
    }
    link.close()?;
    Ok(bodies)
}

#[test]
#[ignore = "needs a broker"]
fn receives_what_it_published() {
    assert_eq!(run(&harewire_testbed::shared().amqp_uri()).unwrap(), BODIES);
}
