//! Streams that are deleted and created again while nobody is looking.

use std::time::Duration;

use futures_util::FutureExt;
use harewire_streams::codec::message::Message;
use harewire_streams::codec::stream::ResponseCode;
use harewire_streams::{Environment, ErrorKind, Outcome, PartitionState, Start, StreamOptions};
use harewire_testbed::Direction::ToServer;

use crate::support::*;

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
            producer.send(data(&number.to_string())).await.unwrap();
            producer.flush().await.unwrap();
            expect(&mut consumer, [number]).await;
        }

        // They never see the moment in which it does not exist.
        relay.refuse();
        relay.cut();
        let pending = producer.send(data("3")).await.unwrap();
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
        assert_eq!(producer.send(data("4")).await.unwrap_err().kind(), ErrorKind::StreamDeleted);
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
    tokio::select! {
        record = consumer.next() => panic!("{record:?}"),
        () = passed(&relay, ToServer, &[0, 0, 0, 7, 0, 9, 0, 1]) => {}
    }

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

/// The ways to be subscribed to a stream with messages, and be sent none of its chunks.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Quiet {
    LaterOffset,
    LaterTime,
    AfterStoredOffsets,
    FilteredOut,
    Standby,
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_consumer_that_was_sent_no_chunk_tells_its_stream_from_another() {
    use Quiet::*;
    fn whole(message: Message<'_>) -> Option<&[u8]> {
        message.data().ok()?
    }
    if !needs(3, 13) {
        return;
    }
    let run = async |quiet: Quiet| {
        let ((environment, relay), operator) = (relayed().await, direct().await);
        let (stream, states) = (new_stream(&operator).await, States::default());
        let producer = operator.producer().filter_value(whole).open(&stream).await.unwrap();
        producer.send(data("unwanted")).await.unwrap();
        producer.close().await.unwrap();
        let builder = environment.consumer().on_state(states.listener());
        let mut active = None;
        let builder = match quiet {
            LaterOffset => builder.stream(&stream, Start::Offset(1000)),
            LaterTime => builder.stream(&stream, Start::TimestampMillis(4_000_000_000_000)),
            AfterStoredOffsets => {
                operator.store_offset("other", &stream, 0).await.unwrap();
                let committed = async || operator.stats(&stream).await.unwrap().committed_chunk_id;
                until("the offset is the last chunk", async || committed().await == Some(1)).await;
                builder.stream(&stream, Start::Next)
            }
            FilteredOut => builder.stream(&stream, Start::First).filter(["wanted"], whole),
            Standby => {
                let member = operator.consumer().name("g").single_active();
                active = Some(member.stream(&stream, Start::First).open().await.unwrap());
                builder.name("g").single_active().stream(&stream, Start::First)
            }
        };
        let mut consumer = builder.open().await.unwrap();

        // More often than a doubt is tolerated, so that none may be left over.
        for _ in 0..5 {
            cut_off(&relay, &states, &stream).await;
            relay.accept();
            until("it is back", async || states.is_attached(&stream)).await;
        }
        assert!(consumer.next().now_or_never().is_none(), "{quiet:?}");

        cut_off(&relay, &states, &stream).await;
        create_again(&operator, &stream).await;
        drop(active);
        relay.accept();
        let error = soon("it ends", consumer.next()).await.unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StreamDeleted, "{quiet:?}");
    };
    let cases = [LaterOffset, LaterTime, AfterStoredOffsets, FilteredOut, Standby];
    futures_util::future::join_all(cases.map(run)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_consumer_of_an_empty_stream_skips_nothing_of_its_successor() {
    if !needs(3, 11) {
        return;
    }
    let ((environment, relay), operator) = (relayed().await, direct().await);
    let (stream, states) = (new_stream(&operator).await, States::default());
    let builder = environment.consumer().on_state(states.listener());
    let mut consumer = builder.stream(&stream, Start::Next).open().await.unwrap();
    cut_off(&relay, &states, &stream).await;
    create_again(&operator, &stream).await;
    relay.accept();
    expect(&mut consumer, 0..20).await;
}
