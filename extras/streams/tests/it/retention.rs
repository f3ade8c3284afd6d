//! What a stream forgets when it starts a segment: records, stored offsets and producers' names.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use harewire_streams::codec::message::Message;
use harewire_streams::{Consumer, Environment, ErrorKind, Gap, Start, StreamOptions};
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

/// Writes `count` chunks of 500 numbers, each of which fills a third of a segment, and returns the
/// next number.
async fn fill(environment: &Environment, stream: &str, first: u64, count: u64) -> u64 {
    let producer = environment.producer().filter_value(thousands).open(stream).await.unwrap();
    for first in (first..).step_by(500).take(count as usize) {
        let texts = Vec::from_iter((first..first + 500).map(|number| format!("{number:07}")));
        producer.send_batch(&each_data(&texts)).await.unwrap();
        producer.flush().await.unwrap();
    }
    first + count * 500
}

fn thousands(message: Message<'_>) -> Option<&[u8]> {
    message.data().ok()??.get(..4)
}

/// Writes until retention has removed everything that was in the stream.
async fn push_out(environment: &Environment, stream: &str, mut next: u64) -> u64 {
    let end = environment.stats(stream).await.unwrap().last_chunk_id.unwrap() + 5000;
    until("retention has moved on", async || {
        next = fill(environment, stream, next, 4).await;
        first_kept(environment, stream).await > end
    })
    .await;
    next
}

/// Reads up to the number `last`. Checks that a gap comes exactly where numbers are missing, and
/// returns how many gaps there were.
async fn read_to(consumer: &mut Consumer, mut due: u64, last: u64) -> usize {
    let (mut gaps, mut expired) = (0, None);
    while due <= last {
        match soon("an item comes", consumer.next()).await.unwrap() {
            Ok(record) => {
                let (missing, expired) = (number(&record) - due, expired.take());
                assert_eq!(missing > 0, expired.is_some(), "at {due}: {expired:?}");
                assert!(missing <= expired.unwrap_or(0));
                due = number(&record) + 1;
                record.mark_processed();
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Expired, "{error}");
                let Some(Gap::Expired { offsets, .. }) = error.gap() else { panic!("{error}") };
                *expired.get_or_insert(0) += offsets.end - offsets.start;
                gaps += 1;
            }
        }
    }
    gaps
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn retention_that_overtakes_a_subscription_is_reported() {
    if !needs(3, 13) {
        return;
    }
    let environment = direct().await;
    let stream = segmented(&environment, Some(100_000)).await;
    let (builder, gaps) = (environment.consumer().credit(1), Arc::new(Mutex::new(Vec::new())));
    let (builder, heard) = (builder.stream(&stream, Start::First), gaps.clone());
    let listening = builder.clone().on_gap(move |_, gap| heard.lock().unwrap().push(gap.clone()));
    let all = Vec::from_iter((0..200).map(|number| format!("{number:04}")));
    let mut plain = builder.clone().open().await.unwrap();
    let mut listening = listening.open().await.unwrap();
    let mut filtered = builder.filter(all, thousands).open().await.unwrap();
    let end = fill(&environment, &stream, 0, 1).await;
    let end = push_out(&environment, &stream, end).await;

    assert!(read_to(&mut plain, 0, end - 1).await > 0);
    assert!(read_to(&mut filtered, 0, end - 1).await > 0);
    let mut read = 1;
    while number(&next(&mut listening).await) < end - 1 {
        read += 1;
    }
    let len = |gap: &Gap| {
        if let Gap::Expired { offsets, .. } = gap { offsets.clone().count() } else { 0 }
    };
    assert_eq!(read + gaps.lock().unwrap().iter().map(len).sum::<usize>(), end as usize);
}

/// The reader is in a segment that retention has removed, and every jump is a stored offset's.
#[tokio::test]
#[ignore = "needs a broker"]
async fn holes_that_stored_offsets_leave_are_not_gaps() {
    if !needs(3, 13) {
        return;
    }
    let environment = direct().await;
    let stream = segmented(&environment, Some(100_000)).await;
    for number in 0..10 {
        write(&environment, &stream, number..number + 1).await;
        environment.store_offset("other", &stream, number).await.unwrap();
    }
    let builder = environment.consumer().credit(1).stream(&stream, Start::First);
    let mut consumer = builder.open().await.unwrap();
    push_out(&environment, &stream, 10).await;
    assert_eq!(read_to(&mut consumer, 0, 9).await, 0);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn what_a_filter_has_passed_over_is_not_a_gap() {
    if !needs(3, 13) {
        return;
    }
    let environment = direct().await;
    let stream = segmented(&environment, Some(100_000)).await;
    let builder = environment.consumer().stream(&stream, Start::First).filter(["9000"], thousands);
    let mut open = builder.clone().open().await.unwrap();
    fill(&environment, &stream, 9_000_000, 1).await;
    expect(&mut open, 9_000_000..9_000_500).await;
    // This one runs now and then, and finds nothing to mark after its first run.
    let run = async || {
        let mut consumer = builder.clone().name("c").until_end().open().await.unwrap();
        while let Some(record) = soon("it ends", consumer.next()).await {
            record.unwrap().mark_processed();
        }
        consumer.close().await.unwrap();
    };
    until("its offset is dropped", async || {
        run().await;
        fill(&environment, &stream, 0, 3).await;
        environment.stored_offset("c", &stream).await.unwrap().is_none()
    })
    .await;
    run().await;
    fill(&environment, &stream, 9_000_500, 1).await;
    expect(&mut open, 9_000_500..9_001_000).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_name_whose_offset_was_dropped_reads_all_that_is_kept() {
    if !needs(3, 13) {
        return;
    }
    let environment = direct().await;
    let stream = segmented(&environment, Some(100_000)).await;
    let open = async |name: &str| {
        let builder = environment.consumer().name(name);
        let builder = if name == "group" { builder.single_active() } else { builder };
        builder.stream(&stream, Start::stored_or(Start::Next)).open().await.unwrap()
    };
    let consumers = [open("plain").await, open("group").await];
    write(&environment, &stream, 0..10).await;
    let mut due = 0;
    for mut consumer in consumers {
        read_to(&mut consumer, 0, 4).await;
        due = consumer.counters()[0].position().unwrap() + 1;
        consumer.close().await.unwrap();
    }
    // An earlier release stored this one, and this release has run once since.
    environment.store_offset("upgraded", &stream, due - 1).await.unwrap();
    open("upgraded").await.close().await.unwrap();
    let mut end = push_out(&environment, &stream, 10).await;
    until("the offsets are dropped", async || {
        end = fill(&environment, &stream, end, 1).await;
        environment.stored_offset("upgraded", &stream).await.unwrap().is_none()
    })
    .await;

    for name in ["plain", "group", "upgraded"] {
        let mut consumer = open(name).await;
        let error = soon("the gap comes", consumer.next()).await.unwrap().unwrap_err();
        let Some(Gap::Expired { offsets, .. }) = error.gap() else { panic!("{error}") };
        assert!(offsets.start == due && offsets.end <= first_kept(&environment, &stream).await);
        let first = number(&next(&mut consumer).await);
        assert_eq!(read_to(&mut consumer, first + 1, end - 1).await, 0);
    }

    // A new name has missed nothing, so only a listener hears of it.
    let (heard, gaps) = std::sync::mpsc::channel();
    let builder = environment.consumer().name("new").stream(&stream, Start::stored_or(Start::Next));
    builder.on_gap(move |_, gap| heard.send(gap.clone()).unwrap()).open().await.unwrap();
    assert!(matches!(gaps.try_recv(), Ok(Gap::NoStoredOffset { first_kept: 1.., .. })));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_name_that_starts_at_a_time_is_told_what_expired_before_its_first_mark() {
    if !needs(3, 13) {
        return;
    }
    let environment = direct().await;
    let stream = segmented(&environment, Some(100_000)).await;
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    // The first run of a name keeps its start like this if that lies in the future.
    let keep_now = async |name: &str| {
        let (name, time) = (format!("harewire.start.{name}"), now() + 1);
        environment.store_offset(&name, &stream, 3 << 60 | time).await.unwrap();
        until("the time has come", async || now() > time).await;
    };
    keep_now("early").await;
    let end = fill(&environment, &stream, 0, 1).await;
    let end = push_out(&environment, &stream, end).await;
    keep_now("late").await;
    write(&environment, &stream, end..end + 1).await;

    for (name, first, gaps) in [("early", 0, 1), ("late", end, 0)] {
        let builder = environment.consumer().name(name).stream(&stream, Start::Next);
        let mut consumer = builder.open().await.unwrap();
        assert_eq!(read_to(&mut consumer, first, end).await.min(1), gaps, "{name}");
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
