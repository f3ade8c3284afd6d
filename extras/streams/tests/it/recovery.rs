//! Faults that a relay in front of one node can make.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use harewire_streams::{Environment, ErrorKind, Outcome, PartitionState, ProducerCounters, Start};
use harewire_testbed::Direction::{ToClient, ToServer};
use harewire_testbed::{Relay, shared};

use crate::support::*;

/// The property that a consumer's own subscription has, and the probe before it lacks.
const NAMED: &[u8] = b"\0\x04name\0\x01c";

/// Like `cut_on`, for what the broker sends once the consumer's own subscription has been made.
fn cut_past_the_probe(relay: &Relay, pattern: &[u8]) {
    let end =
        |read: &[u8], of: &[u8]| Some(read.windows(of.len()).position(|w| w == of)? + of.len());
    let (is_past, pattern) = (Arc::new(AtomicBool::new(false)), pattern.to_vec());
    let seen = is_past.clone();
    relay.cut_when(ToServer, move |read| {
        seen.fetch_or(end(read, NAMED).is_some(), SeqCst);
        None
    });
    relay.cut_when(ToClient, move |read| {
        Some(end(read, &pattern).filter(|_| is_past.load(SeqCst))? - 1)
    });
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_cut_at_any_stage_of_a_subscription_skips_and_repeats_nothing() {
    if !needs(3, 11) {
        return;
    }
    type Cut = fn(&Relay, &[u8]);
    let to_server: Cut = |relay, pattern| relay.cut_on(ToServer, pattern);
    let to_client: Cut = |relay, pattern| relay.cut_on(ToClient, pattern);
    let stages: [(Cut, &[u8]); 12] = [
        (to_client, &frame(0x800f, 1)),          // metadata
        (to_server, &frame(0x0011, 1)),          // the greeting
        (to_client, &frame(0x8015, 1)),          // open
        (to_client, &frame(0x801c, 1)),          // stats
        (to_server, &frame(0x0007, 1)),          // subscribe, for the starts that probe first
        (to_client, &frame(0x8007, 1)),          // its response
        (to_client, &frame(0x0008, 2)),          // its chunk
        (to_server, NAMED),                      // the subscription itself
        (cut_past_the_probe, &frame(0x8007, 1)), // its response
        (cut_past_the_probe, &frame(0x0008, 2)), // its first chunk
        (to_client, b"\xa0\x0235"),              // the middle of a later one
        (to_server, &frame(0x0009, 1)),          // credit
    ];
    let writer = direct().await;
    let run = async |kind: usize| {
        let stream = new_stream(&writer).await;
        write(&writer, &stream, 0..10).await;
        let mut probe = writer.consumer().stream(&stream, Start::First).open().await.unwrap();
        let after_first = next(&mut probe).await.timestamp() + 1;
        let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        until("the clock has moved", async || now() > after_first).await;
        writer.store_offset(if kind == 5 { "c" } else { "other" }, &stream, 3).await.unwrap();
        write(&writer, &stream, 10..20).await;
        let (start, first) = match kind {
            0 => (Start::First, 0),
            1 => (Start::Last, 10),
            2 => (Start::Next, 20),
            3 => (Start::Offset(7), 7),
            4 => (Start::TimestampMillis(after_first), 10),
            _ => (Start::stored_or(Start::Next), 4),
        };

        // Each is cut once while it opens or reads, and again while it resubscribes.
        let mut subjects = Vec::new();
        for (cut, pattern) in stages {
            let (environment, relay) = relayed().await;
            cut(&relay, pattern);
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
        for ((mut consumer, relay), (cut, pattern)) in subjects.into_iter().zip(stages) {
            let cuts = relay.cuts();
            cut(&relay, pattern);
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
    let [counters] = &consumer.counters()[..] else { panic!("there is one stream") };
    assert_eq!((counters.delivered(), counters.position()), (40, Some(39)));
    assert!((1..=4).contains(&counters.recoveries()), "{counters:?}");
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
        exact.send(data(&text)).await.unwrap();
        control.send(data(&text)).await.unwrap();
    }
    for stream in [&named, &plain] {
        let mut consumer = reader.consumer().stream(stream, Start::First).open().await.unwrap();
        expect(&mut consumer, 0..5).await;
    }
    relay.cut();
    relay.resume(ToClient);
    exact.send(data("5")).await.unwrap();
    control.send(data("5")).await.unwrap();
    exact.close().await.and(control.close().await).unwrap();
    for counters in [exact.counters(), control.counters()] {
        let ProducerCounters { sent, confirmed, in_flight, resent, recoveries, .. } = counters;
        assert_eq!((sent, confirmed, in_flight, recoveries), (6, 6, 0, 1));
        // The last may have been written before the cut was noticed.
        assert!((5..=6).contains(&resent), "{counters:?}");
    }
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
    for receipt in [exact.send_with_id(1, data("1")).await, plain.send(data("1")).await] {
        assert_eq!(soon("it expires", receipt.unwrap().outcome()).await, Outcome::Unknown);
    }
    assert_eq!(exact.send_with_id(2, data("2")).await.unwrap_err().kind(), ErrorKind::Unconfirmed);
    assert_eq!(exact.last_confirmed_id(), None);
    assert_eq!(plain.flush().await.unwrap_err().kind(), ErrorKind::Unconfirmed);
    assert_eq!((plain.counters().unknown, plain.counters().confirmed), (1, 0));
    plain.send(data("2")).await.unwrap();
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
