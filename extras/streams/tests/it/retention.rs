//! What a stream forgets when it starts a segment: records, stored offsets and producers' names.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use harewire_streams::{Environment, ErrorKind, Gap, Start, StreamOptions};
use harewire_testbed::unique_name;

use crate::support::*;

/// A stream that starts a segment with nearly every chunk.
async fn segmented(environment: &Environment, max_length_bytes: Option<u64>) -> String {
    let (name, mut options) = (unique_name("streams"), StreamOptions::default());
    (options.max_segment_size_bytes, options.max_length_bytes) = (Some(20_000), max_length_bytes);
    environment.create_stream(&name, &options).await.unwrap();
    name
}

/// Fills a segment.
async fn pad(environment: &Environment, stream: &str) {
    write(environment, stream, 1_000_000..1_002_000).await;
}

async fn first_kept(environment: &Environment, stream: &str) -> u64 {
    environment.stats(stream).await.unwrap().first_chunk_id.unwrap()
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn what_has_expired_is_reported_and_a_group_skips_no_more() {
    if !needs(3, 11) {
        return;
    }
    let environment = direct().await;
    let stream = segmented(&environment, Some(100_000)).await;
    let gaps = Arc::new(Mutex::new(Vec::new()));
    let open = async |name, is_group, start| {
        let (builder, gaps) = (environment.consumer().name(name), gaps.clone());
        let builder = builder.on_gap(move |_, gap| gaps.lock().unwrap().push(gap.clone()));
        let builder = if is_group { builder.single_active() } else { builder };
        builder.stream(&stream, start).open().await.unwrap()
    };
    let reported = || std::mem::take(&mut *gaps.lock().unwrap());
    let resume = || Start::stored_or(Start::Next);
    open("group", true, resume()).await.close().await.unwrap();
    write(&environment, &stream, 0..10).await;
    for name in ["group", "dropped"] {
        environment.store_offset(name, &stream, 4).await.unwrap();
    }
    assert_eq!(reported(), []);
    until("the offsets are dropped", async || {
        pad(&environment, &stream).await;
        environment.stored_offset("dropped", &stream).await.unwrap().is_none()
    })
    .await;

    open("dropped", false, resume()).await;
    assert!(matches!(reported()[..], [Gap::NoStoredOffset { first_kept: 1.., .. }]));
    open("new", false, Start::First).await;
    assert_eq!(reported(), []);
    environment.store_offset("low", &stream, 4).await.unwrap();
    for (name, is_group, due) in [("low", false, 5), ("group", true, 0)] {
        let offset = next(&mut open(name, is_group, resume()).await).await.offset();
        let [Gap::Expired { offsets, .. }] = &reported()[..] else { panic!("{name}") };
        assert!(offsets.start == due && offsets.end <= offset, "{offsets:?}");
        // A segment may begin with what the broker tracks.
        assert!(offset <= first_kept(&environment, &stream).await + 3);
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_forgotten_name_is_told_from_a_replaced_stream() {
    if !needs(3, 11) {
        return;
    }
    let run = async |is_replaced| {
        let ((environment, relay), operator) = (relayed().await, direct().await);
        let (stream, states) = (segmented(&operator, None).await, States::default());
        relay.record();
        let producer = environment.deduplicating_producer("idle").on_state(states.listener());
        let producer = producer.open(&stream).await.unwrap();
        producer.send(data("1")).await.unwrap();
        producer.flush().await.unwrap();
        passed(&relay, harewire_testbed::Direction::ToClient, &frame(0x800c, 1)).await;
        until("it has looked at a chunk", async || relay.open_connections() == 2).await;

        cut_off(&relay, &states, &stream).await;
        if is_replaced {
            operator.delete_stream(&stream).await.unwrap();
            operator.create_stream(&stream, &StreamOptions::default()).await.unwrap();
            pad(&operator, &stream).await;
        } else {
            let other = async |name: usize| {
                let other = operator.deduplicating_producer(&name.to_string());
                let other = other.open(&stream).await.unwrap();
                other.send(data("0")).await.unwrap();
                other.close().await.unwrap();
            };
            join_all((0..255).map(other)).await;
        }
        let asker = operator.deduplicating_producer("idle").open(&stream).await.unwrap();
        until("the name is forgotten", async || {
            pad(&operator, &stream).await;
            asker.broker_sequence().await.unwrap() == 0
        })
        .await;
        relay.accept();
        producer.send(data("2")).await.unwrap();
        let closed =
            soon("it has an outcome", producer.close()).await.map_err(|error| error.kind());
        assert_eq!(closed, if is_replaced { Err(ErrorKind::StreamDeleted) } else { Ok(()) });
    };
    join_all([false, true].map(run)).await;
}
