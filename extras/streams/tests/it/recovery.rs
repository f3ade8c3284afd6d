//! Faults that a relay in front of one node can make.

use std::time::Duration;

use futures_util::FutureExt;
use harewire_streams::codec::stream::ResponseCode;
use harewire_streams::{Environment, ErrorKind, Outcome, PartitionState, Start, StreamOptions};
use harewire_testbed::Direction::{ToClient, ToServer};
use harewire_testbed::{Relay, shared};

use crate::support::*;

/// The key and version that a frame starts with.
const fn frame(key: u16, version: u8) -> [u8; 4] {
    [(key >> 8) as u8, key as u8, 0, version]
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_cut_at_any_stage_of_a_subscription_skips_and_repeats_nothing() {
    if !needs(3, 11) {
        return;
    }
    let stages = [
        (ToClient, &frame(0x800f, 1)[..]), // metadata
        (ToServer, &frame(0x0011, 1)),     // the greeting
        (ToClient, &frame(0x8015, 1)),     // open
        (ToClient, &frame(0x801c, 1)),     // stats
        (ToServer, &frame(0x0007, 1)),     // subscribe
        (ToClient, &frame(0x8007, 1)),     // its response
        (ToClient, &frame(0x0008, 2)),     // the first chunk
        (ToClient, b"\xa0\x0235"),         // the middle of a later one
        (ToServer, &frame(0x0009, 1)),     // credit
    ];
    let writer = direct().await;
    let run = async |kind: usize| {
        let stream = new_stream(&writer).await;
        write(&writer, &stream, 0..10).await;
        let mut probe = writer.consumer().stream(&stream, Start::First).open().await.unwrap();
        let after_first = next(&mut probe).await.timestamp() + 1;
        let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        until("the clock has moved", async || now() > after_first).await;
        writer.store_offset("c", &stream, 3).await.unwrap();
        write(&writer, &stream, 10..20).await;
        let (start, first) = match kind {
            0 => (Start::First, 0),
            1 => (Start::Last, 10),
            2 => (Start::Next, 20),
            3 => (Start::Offset(7), 7),
            4 => (Start::Timestamp(after_first), 10),
            _ => (Start::stored_or(Start::Next), 4),
        };

        // Each is cut once while it opens or reads, and again while it resubscribes.
        let mut subjects = Vec::new();
        for (direction, pattern) in stages {
            let (environment, relay) = relayed().await;
            relay.cut_on(direction, pattern);
            let builder = environment.consumer().name("c").credit(2).stream(&stream, start.clone());
            subjects.push((builder.open().await.unwrap(), relay));
        }
        for (_, relay) in &subjects {
            relay.refuse();
            relay.cut();
        }
        for chunk in [20..30, 30..40, 40..50] {
            write(&writer, &stream, chunk).await;
        }
        for ((mut consumer, relay), (direction, pattern)) in subjects.into_iter().zip(stages) {
            let cuts = relay.cuts();
            relay.cut_on(direction, pattern);
            relay.accept();
            expect(&mut consumer, first..50).await;
            until("the cut was made", async || relay.cuts() > cuts).await;
            consumer.close().await.unwrap();
        }
    };
    futures_util::future::join_all((0..6).map(run)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn reading_resumes_after_the_last_record_handed_over() {
    let ((environment, relay), writer) = (relayed().await, direct().await);
    let (stream, states) = (new_stream(&writer).await, States::default());
    let builder = environment.consumer().stream(&stream, Start::Next).on_state(states.listener());
    let mut consumer = builder.open().await.unwrap();
    relay.split(ToClient, 7);
    for round in 0..4 {
        relay.cut();
        write(&writer, &stream, round * 10..round * 10 + 10).await;
        expect(&mut consumer, round * 7..round * 7 + 7).await;
    }
    expect(&mut consumer, 28..40).await;
    assert!(states.setbacks(&stream) > 0);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn lost_confirms_are_resent_and_only_a_name_keeps_them_from_repeating() {
    let ((environment, relay), reader) = (relayed().await, direct().await);
    let (named, plain) = (new_stream(&reader).await, new_stream(&reader).await);
    let exact = environment.deduplicating_producer("p").open(&named).await.unwrap();
    let control = environment.producer().open(&plain).await.unwrap();
    relay.stall(ToClient);
    for text in texts(0..5) {
        exact.send(&text).await.unwrap();
        control.send(&text).await.unwrap();
    }
    for stream in [&named, &plain] {
        let mut consumer = reader.consumer().stream(stream, Start::First).open().await.unwrap();
        expect(&mut consumer, 0..5).await;
    }
    relay.cut();
    relay.resume(ToClient);
    exact.send("5").await.unwrap();
    control.send("5").await.unwrap();
    exact.close().await.and(control.close().await).unwrap();
    assert_eq!(log(&reader, &named).await, texts(0..6));
    assert_eq!(log(&reader, &plain).await, texts((0..5).chain(0..6)));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn silence_ends_in_unknown_and_stops_a_deduplicating_producer() {
    let (environment, relay) = relayed().await;
    let (stream, limit) = (new_stream(&environment).await, Duration::from_millis(200));
    let exact = environment.deduplicating_producer("p").confirm_timeout(limit);
    let exact = exact.open(&stream).await.unwrap();
    let plain = environment.producer().confirm_timeout(limit).open(&stream).await.unwrap();
    relay.stall(ToServer);
    for receipt in [exact.send_with_id(1, "1").await, plain.send("1").await] {
        assert_eq!(soon("it expires", receipt.unwrap().outcome()).await, Outcome::Unknown);
    }
    assert_eq!(exact.send_with_id(2, "2").await.unwrap_err().kind(), ErrorKind::Unconfirmed);
    assert_eq!(exact.last_confirmed_id(), None);
    assert_eq!(plain.flush().await.unwrap_err().kind(), ErrorKind::Unconfirmed);
    plain.send("2").await.unwrap();
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_stream_that_is_created_again_is_another_stream() {
    if !needs(3, 13) {
        return;
    }
    let run = async |refill: u64| {
        let ((environment, relay), operator) = (relayed().await, direct().await);
        let (stream, other) = (new_stream(&operator).await, new_stream(&operator).await);
        let producer = environment.deduplicating_producer("p").open(&stream).await.unwrap();
        let states = States::default();
        let builder =
            environment.consumer().stream(&stream, Start::First).stream(&other, Start::First);
        let mut consumer = builder.on_state(states.listener()).open().await.unwrap();
        for number in 0..3 {
            producer.send(number.to_string()).await.unwrap();
            producer.flush().await.unwrap();
            expect(&mut consumer, [number]).await;
        }

        // They never see the moment in which it does not exist.
        relay.refuse();
        relay.cut();
        let pending = producer.send("3").await.unwrap();
        operator.delete_stream(&stream).await.unwrap();
        operator.create_stream(&stream, &StreamOptions::default()).await.unwrap();
        for number in 0..refill {
            write(&operator, &stream, number..number + 1).await;
        }
        relay.accept();

        let error = soon("it ends", consumer.next()).await.unwrap().unwrap_err();
        assert_eq!((error.kind(), error.stream()), (ErrorKind::StreamDeleted, Some(&*stream)));
        assert!(matches!(states.last(&stream), Some(PartitionState::Ended { .. })));
        assert_eq!(pending.outcome().await, Outcome::Refused(ResponseCode::STREAM_DOES_NOT_EXIST));
        assert_eq!(producer.send("4").await.unwrap_err().kind(), ErrorKind::StreamDeleted);
        write(&operator, &other, 9..10).await;
        expect(&mut consumer, [9]).await;
    };
    futures_util::future::join_all([0, 1, 6].map(run)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_consumer_that_starts_at_the_end_notices_another_stream() {
    if !needs(3, 11) {
        return;
    }
    let ((environment, relay), operator) = (relayed().await, direct().await);
    let (stream, states) = (new_stream(&operator).await, States::default());
    write(&operator, &stream, 0..3).await;
    operator.store_offset("c", &stream, 2).await.unwrap();
    relay.record();
    let builder = environment.consumer().name("c").credit(1).on_state(states.listener());
    let mut consumer =
        builder.stream(&stream, Start::stored_or(Start::First)).open().await.unwrap();
    // The credit for the chunk that it passes over.
    passed(&relay, ToServer, &[0, 0, 0, 7, 0, 9, 0, 1]).await;

    cut_off(&relay, &states, &stream).await;
    create_again(&operator, &stream).await;
    relay.accept();
    let error = soon("it ends", consumer.next()).await.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StreamDeleted);
}

/// Replaces a stream with one whose last chunk starts at offset 10.
async fn create_again(operator: &Environment, stream: &str) {
    operator.delete_stream(stream).await.unwrap();
    operator.create_stream(stream, &StreamOptions::default()).await.unwrap();
    write(operator, stream, 0..10).await;
    write(operator, stream, 10..20).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_close_during_a_recovery_stores_its_marks_only_in_the_same_stream() {
    if !needs(3, 11) {
        return;
    }
    let run = async |(is_group, is_replaced): (bool, bool)| {
        let ((environment, relay), operator) = (relayed().await, direct().await);
        let (stream, states) = (new_stream(&operator).await, States::default());
        write(&operator, &stream, 0..3).await;
        let builder = environment.consumer().name("c").on_state(states.listener());
        let builder =
            if is_group { builder.single_active() } else { builder.store_every(Duration::MAX) };
        let mut consumer = builder.stream(&stream, Start::First).open().await.unwrap();
        next(&mut consumer).await.mark_processed();

        cut_off(&relay, &states, &stream).await;
        if is_replaced {
            create_again(&operator, &stream).await;
        }
        let mut close = std::pin::pin!(consumer.close());
        assert!(close.as_mut().now_or_never().is_none());
        relay.accept();
        let closed = soon("it is closed", close).await;
        assert_eq!(closed.is_err(), is_replaced, "{closed:?}");
        let stored = operator.stored_offset("c", &stream).await.unwrap();
        assert_eq!(stored, (!is_replaced).then_some(0));
    };
    let cases = [(false, false), (false, true), (true, false), (true, true)];
    futures_util::future::join_all(cases.map(run)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_chunk_over_the_receive_limit_is_reported_and_not_fetched_for_ever() {
    let writer = direct().await;
    let stream = new_stream(&writer).await;
    let mut seed: harewire_streams::client::stream::Options =
        shared().stream_uri().parse().unwrap();
    seed.limits.stream_frame_size = 4096;
    let environment =
        Environment::builder().seed(seed).timeout(Duration::MAX).connect().await.unwrap();
    let mut consumer = environment.consumer().stream(&stream, Start::First).open().await.unwrap();
    let other = new_stream(&writer).await;
    let mut bystander = environment.consumer().stream(&other, Start::First).open().await.unwrap();
    write(&writer, &stream, 0..1000).await;
    let error = soon("it ends", consumer.next()).await.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connection, "{error}");
    assert!(consumer.next().await.is_none());
    write(&writer, &other, 0..3).await;
    expect(&mut bystander, 0..3).await;
}

/// The cluster's proof calls this, since it takes nodes that differ.
pub(crate) async fn a_balancer_is_redialled(
    cluster: &harewire_testbed::Cluster,
    streams: &[String],
) {
    let nodes = Vec::from_iter(cluster.nodes().iter().map(|node| node.stream_addr()));
    let balancer = Relay::to(nodes[0]);
    balancer.redirect_in_turn(&nodes);
    let builder = Environment::builder().seed(balancer.stream_uri().parse().unwrap());
    let environment =
        builder.timeout(Duration::from_secs(60)).load_balancer(6).connect().await.unwrap();
    let (states, mut producers) = (States::default(), Vec::new());
    for stream in streams {
        producers
            .push(environment.producer().on_state(states.listener()).open(stream).await.unwrap());
    }
    assert!(streams.iter().all(|stream| states.setbacks(stream) == 0));

    let wanted = states.node(&streams[0]).unwrap();
    let other = (cluster.node_at(wanted.port).unwrap() + 1) % nodes.len();
    balancer.redirect(nodes[other]);
    balancer.cut();
    let expected = format!("did not reach {wanted}, only {}", cluster.relay(other).addr());
    until("it says who answered", async || {
        matches!(states.last(&streams[0]), Some(PartitionState::Recovering { cause: e, .. }) if e.to_string().ends_with(&expected))
    })
    .await;
}
