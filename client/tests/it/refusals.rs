//! A close reports each refusal that nobody has seen, and no other.

use harewire_client::codec::amqp::{Properties, ReplyCode, TableBuf, basic, confirm, queue};
use harewire_client::codec::stream::{ResponseCode, command};
use harewire_client::{ErrorKind, amqp, stream};

use crate::support::*;

fn to_no_exchange() -> basic::Publish<'static> {
    basic::Publish { exchange: "no-such-exchange".into(), ..Default::default() }
}

fn to_no_queue() -> basic::Publish<'static> {
    basic::Publish { mandatory: true, ..to("nowhere") }
}

/// Has the broker close a channel, and waits for that without looking at the channel.
async fn lose_a_channel(
    connection: &amqp::Connection,
    relay: &harewire_testbed::Relay,
) -> amqp::Channel {
    let channel = connection.open_channel().await.unwrap();
    let answers = || {
        let sent = relay.recorded(harewire_testbed::Direction::ToServer);
        let frames = harewire_client::codec::amqp::Frames::new(&sent[0]).flatten();
        frames.filter(|frame| frame.name() == "channel.close-ok").count()
    };
    let before = answers();
    channel.publish(to_no_exchange(), Properties::EMPTY, "x").await.unwrap();
    until(|| answers() > before).await;
    channel
}

#[tokio::test]
async fn a_publish_to_a_missing_exchange_fails_the_close_unless_it_was_seen() {
    for (keeps_events, keeps_channel, is_seen) in
        [(false, false, false), (true, true, false), (true, false, true), (false, true, true)]
    {
        let relay = harewire_testbed::Relay::to(amqp_addr());
        relay.record();
        let (connection, events) =
            amqp::Connection::connect(&relay.amqp_uri().parse().unwrap()).await.unwrap();
        let mut events = keeps_events.then_some(events);
        let channel = keeps_channel.then_some(lose_a_channel(&connection, &relay).await);
        match (&mut events, &channel) {
            (Some(events), _) if is_seen => {
                event!(*events, amqp::Event::ChannelClosed { .. } => ())
            }
            (_, Some(channel)) if is_seen => _ = channel.call(inspect("q")).await.unwrap_err(),
            _ => {}
        }
        let code = connection.close().await.err().map(|error| error.reply_code().unwrap());
        assert_eq!(code, (!is_seen).then_some(ReplyCode::NOT_FOUND));
    }
}

#[tokio::test]
async fn a_return_fails_the_first_close_unless_it_was_seen() {
    for is_confirming in [false, true] {
        let (connection, channel, _) = open(&amqp_options()).await;
        if is_confirming {
            channel.call(confirm::Select::default()).await.unwrap();
        }
        let mut events = channel.events().unwrap();
        for _ in 0..2 {
            channel.publish(to_no_queue(), Properties::EMPTY, "x").await.unwrap();
        }
        event!(events, amqp::Event::Returned(_) => ());
        drop(events);
        let error = channel.close().await.unwrap_err();
        assert_eq!(
            (error.kind(), error.to_string().matches("\"nowhere\"").count()),
            (ErrorKind::Returned, 1)
        );
        connection.close().await.unwrap();
    }
}

#[tokio::test]
async fn many_unseen_returns_are_counted() {
    let (connection, channel, _) = open(&amqp_options()).await;
    channel.call(confirm::Select::default()).await.unwrap();
    for _ in 0..500 {
        drop(channel.publish_confirmed(to_no_queue(), Properties::EMPTY, "x").await.unwrap());
    }
    let awaited = channel.publish_confirmed(to_no_queue(), Properties::EMPTY, "y").await.unwrap();
    assert_eq!(awaited.await.unwrap_err().kind(), ErrorKind::Returned);
    let error = connection.close().await.unwrap_err();
    assert!(error.to_string().ends_with("; and 492 more refusals"), "{error}");
}

#[tokio::test]
async fn refused_entries_and_requests_fail_a_stream_close() {
    let (connection, _) = stream::Connection::connect(&stream_options()).await.unwrap();
    connection.publish(9, |frames| frames.push(1, "x")).await.unwrap().unwrap();
    let delete = command::Delete { correlation_id: 0, stream: "no-such-stream".into() };
    connection.call(delete).await.unwrap_err();
    connection.send(delete).await.unwrap();
    let error = connection.close().await.unwrap_err();
    assert_eq!(error.response_code(), Some(ResponseCode::PUBLISHER_DOES_NOT_EXIST));
    assert_eq!(error.to_string().matches("refused delete").count(), 1, "{error}");
}

#[tokio::test]
async fn a_close_waits_for_a_nack_that_nobody_else_can_report() {
    let (_connection, channel, _) = open(&amqp_options()).await;
    let full = TableBuf::new().with("x-max-length", 0).unwrap();
    let full = full.with("x-overflow", "reject-publish").unwrap();
    let declare = queue::Declare { exclusive: true, arguments: full.view(), ..Default::default() };
    let name = channel.call(declare).await.unwrap().view().queue.to_string();
    for closes_channel in [false, true] {
        let (connection, channel, _) = open(&amqp_options()).await;
        channel.call(confirm::Select::default()).await.unwrap();
        drop(channel.publish_confirmed(to(&name), Properties::EMPTY, "x").await.unwrap());
        let closed = if closes_channel { channel.close().await } else { connection.close().await };
        assert_eq!(closed.unwrap_err().kind(), ErrorKind::Nacked);
    }

    let mut link = amqp::Link::connect(&amqp_options()).await.unwrap();
    let (channel, _) = link.connection().open_channel().unwrap();
    link.connection().call(channel, confirm::Select::default()).unwrap();
    link.connection().publish(channel, to(&name), Properties::EMPTY, "x").unwrap();
    assert_eq!(link.close().await.unwrap_err().kind(), ErrorKind::Nacked);
}

#[test]
fn a_return_above_the_limits_fails_the_close_of_a_link() {
    let mut options = amqp_options();
    options.limits.body_size = 1000;
    let mut link = amqp::blocking::Link::connect(&options).unwrap();
    let (channel, _) = link.connection().open_channel().unwrap();
    link.connection().publish(channel, to_no_queue(), Properties::EMPTY, &[0; 5000]).unwrap();
    assert_eq!(link.close().unwrap_err().kind(), ErrorKind::Returned);
}
