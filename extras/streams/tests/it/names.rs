//! What a name does for a consumer and a producer by default, and what earlier releases stored under one.

use std::time::Duration;

use futures_util::future::join_all;
use harewire_streams::client::stream::Event;
use harewire_streams::codec::stream::command;
use harewire_streams::{Consumer, Environment, ErrorKind, Outcome, Record, Start};

use crate::support::*;

/// Runs a named consumer to the end of the stream, and returns what it read and marked.
async fn run(environment: &Environment, stream: &str, name: &str, start: Start) -> Vec<u64> {
    let builder = environment.consumer().name(name).stream(stream, start).until_end();
    let mut consumer = builder.open().await.unwrap();
    let records = rest(&mut consumer).await;
    records.iter().for_each(Record::mark_processed);
    consumer.close().await.unwrap();
    records.iter().map(number).collect()
}

async fn rest(consumer: &mut Consumer) -> Vec<Record> {
    let mut records = Vec::new();
    while let Some(record) = soon("it ends", consumer.next()).await {
        records.push(record.unwrap());
    }
    records
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_name_keeps_its_first_start_and_resumes() {
    let environment = direct().await;
    let check = async |(kind, is_empty): (usize, bool)| {
        let stream = new_stream(&environment).await;
        let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        if !is_empty {
            write(&environment, &stream, 0..5).await;
        }
        let written = now();
        until("the clock has moved", async || now() > written).await;
        let start = || {
            [Start::Next, Start::stored_or(Start::Next), Start::TimestampMillis(now())][kind]
                .clone()
        };
        assert!(run(&environment, &stream, "c", start()).await.is_empty());
        for numbers in [5..10, 10..20, 20..20] {
            write(&environment, &stream, numbers.clone()).await;
            assert_eq!(run(&environment, &stream, "c", start()).await, Vec::from_iter(numbers));
        }
    };
    join_all((0..3).flat_map(|kind| [(kind, false), (kind, true)]).map(check)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_name_stores_its_marks_by_time() {
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    write(&environment, &stream, 0..5).await;
    let builder = environment.consumer().name("c").stream(&stream, Start::First);
    let mut consumer = builder.open().await.unwrap();
    next(&mut consumer).await.mark_processed();
    let stored = async || environment.stored_offset("c", &stream).await.unwrap();
    until("it is stored", async || stored().await == Some(0)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn the_stored_offset_never_passes_a_record_that_is_not_done() {
    let environment = direct().await;
    let check = async |is_group| {
        let stream = new_stream(&environment).await;
        for numbers in [0..3, 3..6] {
            write(&environment, &stream, numbers).await;
            // This leaves a hole in the offsets.
            environment.store_offset("other", &stream, 0).await.unwrap();
        }
        let builder = environment.consumer().name("c").stream(&stream, Start::Offset(1));
        let builder = if is_group { builder.single_active() } else { builder };
        let (mut consumer, mut records) = (builder.open().await.unwrap(), Vec::new());
        for _ in 1..6 {
            let record = next(&mut consumer).await;
            records.push(if number(&record).is_multiple_of(2) { record.detach() } else { record });
        }
        for (done, stored) in [(1, None), (3, None), (0, Some(1)), (4, Some(1)), (2, Some(4))] {
            records[done].mark_done();
            consumer.store_offsets().await.unwrap();
            let expected = stored.map(|index: usize| records[index].offset());
            assert_eq!(environment.stored_offset("c", &stream).await.unwrap(), expected);
        }
        write(&environment, &stream, 6..9).await;
        let first = next(&mut consumer).await;
        let others = consumer.next_chunk().await.unwrap().unwrap();
        others.mark_done();
        drop((first, others));
        consumer.close().await.unwrap();
        assert_eq!(run(&environment, &stream, "c", Start::First).await, [6, 7, 8]);
    };
    check(false).await;
    if needs(3, 11) {
        check(true).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a broker"]
async fn a_task_for_each_record_finishes_them_all() {
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    write(&environment, &stream, 0..20_000).await;
    let builder = environment.consumer().name("c").stream(&stream, Start::First).until_end();
    let mut consumer = builder.store_after(1000).open().await.unwrap();
    let mut records = rest(&mut consumer).await;
    records.sort_by_key(|record| std::cmp::Reverse(record.offset() % 2));
    join_all(records.into_iter().map(|it| tokio::spawn(async move { it.mark_done() }))).await;
    consumer.close().await.unwrap();
    assert_eq!(environment.stored_offset("c", &stream).await.unwrap(), Some(19_999));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn members_of_a_group_all_reach_the_end() {
    if !needs(3, 11) {
        return;
    }
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    write(&environment, &stream, 0..5).await;
    let member = environment.consumer().name("g").single_active().until_end();
    let member = member.handover_timeout(Duration::from_secs(40)).stream(&stream, Start::First);
    let (mut one, mut other) = (member.clone().open().await.unwrap(), member.open().await.unwrap());
    write(&environment, &stream, 5..10).await;
    let records = rest(&mut one).await;
    assert!(records.iter().map(number).eq(0..5));
    records[4].mark_processed();
    assert!(rest(&mut other).await.is_empty());
    one.close().await.and(other.close().await).unwrap();
}

/// The values are written out, so that they stay those of the releases.
#[tokio::test]
#[ignore = "needs a broker"]
async fn offsets_and_starts_of_earlier_releases_are_understood() {
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    write(&environment, &stream, 0..5).await;
    let mut consumer = environment.consumer().stream(&stream, Start::First).open().await.unwrap();
    let later = next(&mut consumer).await.timestamp() as u64 + 1;
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    until("the clock has moved", async || now() > later).await;
    write(&environment, &stream, 5..10).await;
    for (name, stored, value, first) in [
        ("plain", "plain", 6, 7),
        ("offset", "harewire.start.offset", 0x1000_0000_0000_0003, 3),
        ("after", "harewire.start.after", 0x2000_0000_0000_0000, 5),
        ("time", "harewire.start.time", 0x3000_0000_0000_0000 + later, 5),
    ] {
        environment.store_offset(stored, &stream, value).await.unwrap();
        let read = run(&environment, &stream, name, Start::Next).await;
        assert_eq!(read, Vec::from_iter(first..10), "{name}");
        assert_eq!(environment.stored_offset(name, &stream).await.unwrap(), Some(9));
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn ids_of_earlier_releases_are_understood() {
    let (environment, (connection, _)) = (direct().await, raw().await);
    let stream = new_stream(&environment).await;
    let (reference, name) = ("p".into(), stream.as_str().into());
    let declare = command::DeclarePublisher { reference, stream: name, ..Default::default() };
    let (publisher, mut events) = connection.publisher(declare).await.unwrap();
    publisher.publish(|frames| frames.push(2, data("2"))).await.unwrap().unwrap();
    assert!(matches!(events.next().await, Some(Event::Confirm(_))));

    let producer = environment.deduplicating_producer("p").open(&stream).await.unwrap();
    producer.send_batch_with_ids(&[(2, data("2")), (3, data("3"))]).await.unwrap();
    producer.send(data("4")).await.unwrap();
    producer.close().await.unwrap();
    assert_eq!(log(&environment, &stream).await, texts(2..5));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn of_two_producers_that_number_their_own_messages_one_ends() {
    let check = async |opens_together: bool| {
        let (one, other) = (direct().await, direct().await);
        let stream = new_stream(&one).await;
        let old = one.deduplicating_producer("p").open(&stream).await.unwrap();
        if !opens_together {
            old.send(data("first")).await.unwrap().outcome().await;
        }
        let new = other.deduplicating_producer("p").open(&stream).await.unwrap();
        let mut confirmed = Vec::new();
        for (text, producer) in texts(0..200).into_iter().zip([&old, &new].into_iter().cycle()) {
            match producer.send(data(&text)).await {
                Ok(receipt) if receipt.outcome().await == Outcome::Confirmed => {
                    confirmed.push(text)
                }
                Ok(_) => {}
                Err(error) => assert_eq!(error.kind(), ErrorKind::Superseded),
            }
        }
        let mut closed =
            [old.close().await, new.close().await].map(|it| it.err().map(|e| e.kind()));
        if opens_together {
            closed.sort_by_key(Option::is_none);
        }
        assert_eq!(closed, [Some(ErrorKind::Superseded), None]);
        let stored = log(&one, &stream).await;
        assert!(confirmed.len() >= 100 && confirmed.iter().all(|text| stored.contains(text)));

        // The application's ids lie below the name's sequence now.
        let late = one.deduplicating_producer("p").open(&stream).await.unwrap();
        let receipt = late.send_with_id(1000, data("late")).await.unwrap();
        // An id of its own, right behind it, must not hide that.
        assert_eq!(late.send(data("own")).await.unwrap_err().kind(), ErrorKind::Superseded);
        assert_eq!(receipt.outcome().await, Outcome::Unknown);
        assert_eq!(late.close().await.unwrap_err().kind(), ErrorKind::Superseded);
    };
    join_all([false, true].map(check)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn twins_may_send_the_same_input_with_ids() {
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    let twin = async |step: u64| {
        let producer = direct().await.deduplicating_producer("p").open(&stream).await.unwrap();
        for id in 1..=200 {
            producer.send_with_id(id, data(&id.to_string())).await.unwrap();
            if id % step == 0 {
                producer.flush().await.unwrap();
            }
        }
        producer.close().await.unwrap();
    };
    join_all([7, 50].map(twin)).await;
    assert_eq!(log(&environment, &stream).await, texts(1..=200));
}
