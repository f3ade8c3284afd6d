//! Confirms, returns and failed publishes over AMQP 0-9-1.

use harewire_client::ErrorKind;
use harewire_client::amqp::Event;
use harewire_client::codec::amqp::{
    ConfirmTracker, Properties, PropertiesBuf, PropertyFields, ReplyCode, TableBuf,
};
use harewire_client::codec::amqp::{basic, confirm, queue};

use crate::support::*;

#[tokio::test]
async fn every_publish_gets_exactly_one_outcome() {
    let (_connection, channel, mut events) = open(&amqp_options()).await;
    let durable = new_queue(&channel).await;
    let limit = TableBuf::new()
        .with("x-max-length", 0)
        .unwrap()
        .with("x-overflow", "reject-publish")
        .unwrap();
    let full = queue::Declare { exclusive: true, arguments: limit.view(), ..Default::default() };
    let full = channel.call(full).await.unwrap().view().queue.to_string();
    channel.call(confirm::Select::default()).await.unwrap();

    // Those that wait for the disk are confirmed late and together, and the others at once.
    let persistent =
        PropertiesBuf::new(&PropertyFields { delivery_mode: Some(2), ..Default::default() })
            .unwrap();
    let mut unconfirmed = ConfirmTracker::new();
    let targets = [(&*durable, true), ("nowhere", true), (&*full, false)].repeat(300);
    for (expected, (queue, accepted)) in (1..).zip(targets) {
        let number = channel.publish(to(queue), &persistent, b"x").await.unwrap();
        assert_eq!(number, Some(expected));
        unconfirmed.handle_publish(expected, accepted).unwrap();
    }
    let mut order = Vec::new();
    while !unconfirmed.is_empty() {
        let confirm = event!(events, Event::Confirm(confirm) => confirm);
        for (number, accepted) in unconfirmed.handle_confirm(confirm.delivery_tag, confirm.multiple)
        {
            assert_eq!(confirm.ack, accepted, "publish {number}");
            order.push(number);
        }
    }
    order.sort();
    assert_eq!(order, Vec::from_iter(1..=900));
}

#[tokio::test]
async fn a_return_comes_whole_before_its_confirm_and_for_no_other_publish() {
    let (_connection, channel, mut events) = open(&amqp_options()).await;
    let queue = new_queue(&channel).await;
    channel.call(confirm::Select::default()).await.unwrap();
    abandon(channel.call(inspect(&queue))).await;
    let mut unconfirmed = ConfirmTracker::new();
    for (queue, body) in [(&*queue, "a"), ("nowhere", "b"), (&*queue, "c")] {
        let publish = basic::Publish { mandatory: true, ..to(queue) };
        let number = channel.publish(publish, Properties::EMPTY, body.as_bytes()).await.unwrap();
        unconfirmed.handle_publish(number.unwrap(), body).unwrap();
    }

    let (mut returned, mut routed) = (Vec::new(), Vec::new());
    while !unconfirmed.is_empty() {
        match next(&mut events).await {
            Event::Returned(message) => {
                assert_eq!(
                    (message.view().reply_code, message.view().routing_key),
                    (ReplyCode::NO_ROUTE, "nowhere".into())
                );
                returned.push(message.into_body());
            }
            Event::Confirm(confirm) => {
                let settled = unconfirmed.handle_confirm(confirm.delivery_tag, confirm.multiple);
                routed.extend(
                    settled
                        .map(|(_, body)| body)
                        .filter(|body| !returned.iter().any(|r| r == body)),
                );
            }
            other => panic!("{other:?}"),
        }
    }
    assert_eq!((returned, routed), (vec!["b".into()], vec!["a", "c"]));
}

#[tokio::test]
async fn a_publish_that_cannot_be_written_fails_alone_and_takes_no_number() {
    let (_connection, channel, mut events) = open(&amqp_options()).await;
    channel.call(confirm::Select::default()).await.unwrap();
    let headers = TableBuf::new().with("big", &[0; 200_000][..]).unwrap();
    let huge =
        PropertiesBuf::new(&PropertyFields { headers: Some(headers.view()), ..Default::default() })
            .unwrap();
    for (error, expected) in [
        (channel.publish(to("q"), &huge, b"").await, "frame maximum of 131072"),
        (
            channel.publish(to(&"é".repeat(130)), Properties::EMPTY, b"").await,
            "basic.publish routing_key",
        ),
    ] {
        let error = error.unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(expected),
            "{error}"
        );
    }
    assert_eq!(put(&channel, "nowhere", "").await, Some(1));
    event!(events, Event::Confirm(confirm) if confirm.delivery_tag == 1 => ());
}

#[tokio::test]
async fn publishing_goes_on_when_nobody_wants_the_confirms() {
    let mut options = amqp_options();
    (options.event_buffer, options.write_buffer) = (1000, 10_000);
    let (connection, channel, events) = open(&options).await;
    drop(events);
    channel.call(confirm::Select::default()).await.unwrap();
    for number in 1..=20_000 {
        assert_eq!(put(&channel, "nowhere", "x").await, Some(number));
    }
    connection.close().await.unwrap();
}
