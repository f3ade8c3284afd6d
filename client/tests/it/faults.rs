//! A broker behind a relay that cuts, stalls and splits.

use std::time::Duration;

use harewire_client::codec::amqp::{ConfirmTracker, Frame, Frames, Properties, confirm};
use harewire_client::codec::stream::{OffsetSpec, command};
use harewire_client::{ErrorKind, amqp, stream};
use harewire_testbed::{Direction, Relay};

use crate::support::*;

fn amqp_relay() -> (Relay, amqp::Options) {
    let relay = Relay::to(amqp_addr());
    let options = relay.amqp_uri().parse().unwrap();
    (relay, options)
}

fn stream_relay() -> (Relay, stream::Options) {
    let relay = Relay::to(stream_addr());
    let options = relay.stream_uri().parse().unwrap();
    (relay, options)
}

#[tokio::test]
async fn traffic_split_into_single_bytes_reads_the_same() {
    let ((amqp_relay, amqp_options), (stream_relay, stream_options)) =
        (amqp_relay(), stream_relay());
    // A broker allows a login only seconds, which single bytes can outlast on a busy machine.
    amqp_relay.split(Direction::ToClient, 61);
    stream_relay.split(Direction::ToClient, 61);

    let (_connection, channel, mut events) = open(&amqp_options).await;
    amqp_relay.split(Direction::ToClient, 1);
    let queue = new_queue(&channel).await;
    put(&channel, &queue, "in pieces").await;
    channel.call(from(&queue)).await.unwrap();
    assert_eq!(event!(events, amqp::Event::Delivery(delivery) => delivery).body(), "in pieces");

    let (connection, mut events) = stream::Connection::connect(&stream_options).await.unwrap();
    stream_relay.split(Direction::ToClient, 1);
    let name = new_stream(&connection, "").await;
    connection.publish(0, |frames| frames.push(1, "in pieces")).await.unwrap().unwrap();
    confirmed(&mut events, 1).await;
    connection.call(command::Subscribe::new(0, &name, OffsetSpec::First, 1)).await.unwrap();
    assert!(
        event!(events, stream::Event::Delivery(deliver) => deliver)
            .view()
            .chunk()
            .data()
            .ends_with(b"in pieces")
    );
}

#[tokio::test]
async fn a_cut_in_mid_frame_wakes_every_amqp_waiter_and_leaves_publishes_unknown() {
    let (relay, options) = amqp_relay();
    let (connection, channel, mut events) = open(&options).await;
    let queue = new_queue(&channel).await;
    channel.call(confirm::Select::default()).await.unwrap();
    relay.cut_after(Direction::ToClient, 3);
    let mut unconfirmed = ConfirmTracker::new();
    put(&channel, &queue, "fate unknown").await;
    unconfirmed.handle_publish(1, ()).unwrap();

    let (first, queued, opening, closed) = tokio::join!(
        channel.call(inspect(&queue)),
        channel.call(inspect(&queue)),
        connection.open_channel(),
        connection.closed(),
    );
    let later = channel.publish(to(&queue), Properties::EMPTY, b"").await.unwrap_err();
    let last = event!(events, amqp::Event::Closed(cause) => cause);
    for cause in [first.unwrap_err(), queued.unwrap_err(), opening.unwrap_err(), later, last] {
        assert_eq!((cause.kind(), cause.to_string()), (ErrorKind::Io, closed.to_string()));
    }
    assert_eq!((unconfirmed.drain().count(), relay.cuts()), (1, 1));
}

#[tokio::test]
async fn a_cut_in_mid_frame_wakes_every_stream_waiter() {
    let (relay, options) = stream_relay();
    let (connection, mut events) = stream::Connection::connect(&options).await.unwrap();
    relay.cut_after(Direction::ToClient, 5);
    let query = || connection.call(command::Metadata::default());
    let (first, second) = tokio::join!(query(), query());
    let later = connection.publish(0, |frames| frames.push(1, "")).await.unwrap_err();
    for cause in [
        first.unwrap_err(),
        second.unwrap_err(),
        later,
        event!(events, stream::Event::Closed(cause) => cause),
    ] {
        assert_eq!(cause.kind(), ErrorKind::Io, "{cause}");
    }
}

#[tokio::test]
async fn a_silent_broker_is_given_up() {
    let ((amqp_relay, mut amqp_options), (stream_relay, mut stream_options)) =
        (amqp_relay(), stream_relay());
    (amqp_options.handshake.heartbeat, stream_options.handshake.heartbeat) = (Some(1), Some(1));
    let (amqp, _events) = amqp::Connection::connect(&amqp_options).await.unwrap();
    amqp_relay.stall(Direction::ToClient);
    let (stream, _events) = stream::Connection::connect(&stream_options).await.unwrap();
    stream_relay.stall(Direction::ToClient);
    let (opening, calling) =
        tokio::join!(amqp.open_channel(), stream.call(command::Metadata::default()));
    for cause in [opening.unwrap_err(), calling.unwrap_err()] {
        assert_eq!(cause.kind(), ErrorKind::HeartbeatMissed, "{cause}");
    }
}

#[tokio::test]
async fn a_consumer_that_stops_reading_keeps_its_connection_and_loses_nothing() {
    let (relay, mut options) = amqp_relay();
    relay.record();
    (options.handshake.heartbeat, options.event_buffer) = (Some(3), 10_000);
    let (connection, channel, mut events) = open(&options).await;
    let queue = new_queue(&channel).await;
    channel.call(from(&queue)).await.unwrap();
    for index in 0..200u8 {
        put(&channel, &queue, [index; 1000]).await;
    }

    // More than three intervals, after which the broker would have dropped a silent client.
    let is_heartbeat = |frame: &Frame<'_>| *frame == Frame::HEARTBEAT;
    until(|| {
        Frames::new(&relay.recorded(Direction::ToServer)[0]).flatten().filter(is_heartbeat).count()
            >= 7
    })
    .await;
    for index in 0..200u8 {
        assert_eq!(event!(events, amqp::Event::Delivery(delivery) => delivery).body()[0], index);
    }
    connection.close().await.unwrap();
}

#[tokio::test]
async fn a_stalled_link_holds_the_sender_back_and_every_admitted_message_arrives_whole() {
    let (relay, mut options) = amqp_relay();
    options.write_buffer = 64 * 1024;
    let (_connection, channel, _events) = open(&options).await;
    let queue = new_queue(&channel).await;
    relay.stall(Direction::ToServer);
    let (body, mut admitted) = (vec![0; 256 * 1024], 0);
    let patience = Duration::from_millis(300);
    while tokio::time::timeout(patience, put(&channel, &queue, &body)).await.is_ok() {
        admitted += 1;
        assert!(admitted < 400, "more was admitted than the sockets' buffers can hold");
    }
    relay.resume(Direction::ToServer);
    await_ready(&channel, &queue, admitted).await;
}

#[tokio::test]
async fn reading_at_intervals_gets_through_idleness_a_blocked_write_and_a_cut() {
    let (relay, mut options) = amqp_relay();
    options.read_interval = Duration::from_millis(5);
    let (connection, channel, mut events) = open(&options).await;
    let queue = new_queue(&channel).await;
    channel.call(from(&queue)).await.unwrap();

    // A message arrives while ours, which is more than the sockets hold, is stuck.
    relay.stall(Direction::ToServer);
    let large = vec![7; 15 << 20];
    put(&channel, &queue, &large).await;
    put(&open(&amqp_options()).await.1, &queue, "small").await;
    assert_eq!(event!(events, amqp::Event::Delivery(delivery) => delivery).body(), "small");
    relay.resume(Direction::ToServer);
    assert!(*event!(events, amqp::Event::Delivery(delivery) => delivery).body() == large);

    relay.cut();
    assert_eq!(connection.closed().await.kind(), ErrorKind::Io);
}

#[tokio::test]
async fn dropping_the_handles_delivers_what_was_sent_and_closes_the_sockets() {
    let ((amqp_relay, options), (stream_relay, stream_options)) = (amqp_relay(), stream_relay());
    let (connection, channel, events) = open(&options).await;
    let queue = new_queue(&channel).await;
    put(&channel, &queue, "last words").await;
    drop((connection, channel, events));
    drop(stream::Connection::connect(&stream_options).await.unwrap());
    until(|| amqp_relay.open_connections() + stream_relay.open_connections() == 0).await;
    await_ready(&open(&amqp_options()).await.1, &queue, 1).await;
}
