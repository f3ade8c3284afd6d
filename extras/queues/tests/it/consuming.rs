//! Settling, recovering and stopping.

use std::time::{Duration, UNIX_EPOCH};

use futures_util::StreamExt;
use harewire_mock::Version;
use harewire_queues::client::amqp::Options;
use harewire_queues::codec::amqp::{OffsetSpec, ReplyCode, TableBuf, basic, queue};
use harewire_queues::{Batch, ErrorKind, Message, Session};
use harewire_testbed::{unique_name, wait_until};

use crate::support::*;

on_every_broker!(
    a_dropped_delivery_goes_back_and_its_attempts_are_counted,
    attempts_are_counted_through_dead_letters,
    a_delivery_from_before_a_recovery_settles_nothing,
    a_deleted_queue_is_declared_and_read_again,
    a_stream_resumes_behind_the_last_offset_that_was_yielded,
    a_stream_that_was_added_as_a_queue_resumes_too,
    a_stream_that_was_added_as_a_queue_skips_nothing_before_its_first_delivery,
    a_stream_that_was_replaced_during_a_loss_is_read_from_its_start,
    a_copy_from_a_stream_does_not_make_its_queue_one,
    closing_waits_for_what_is_in_hand_and_returns_what_is_unread,
    a_batch_settles_only_its_own_deliveries,
    several_queues_are_read_through_a_small_buffer,
    the_prefetch_has_a_default,
    a_wrong_consumer_fails_to_open,
    an_oversized_message_is_an_error_and_stays_in_its_queue,
    oversized_messages_that_fill_the_prefetch_end_the_consumer,
    an_oversized_message_of_a_lost_channel_does_not_move_the_offset,
);

async fn a_dropped_delivery_goes_back_and_its_attempts_are_counted(site: Site) {
    let session = site.session().await;
    for (kind, expected) in [("quorum", [1, 2, 3, 4]), ("classic", [1, 2, 2, 2])] {
        let queue = new_queue(&session, kind).await;
        fill(&session, &queue, [7]).await;
        let mut consumer = consume(&session, &queue).await;
        for (round, attempt) in expected.into_iter().enumerate() {
            let delivery = next(&mut consumer).await;
            assert_eq!(
                (number(&delivery), delivery.attempt(), delivery.queue()),
                (7, attempt, &*queue)
            );
            if round == 1 {
                delivery.requeue().await.unwrap();
            }
        }
    }
}

async fn attempts_are_counted_through_dead_letters(site: Site) {
    let session = site.session().await;
    for kinds in [["classic", "classic"], ["quorum", "classic"], ["quorum", "quorum"]] {
        let (queue, retry) = (unique_name("queues"), unique_name("queues"));
        let to = |kind, next: &str| {
            let arguments = of_type(kind).with("x-dead-letter-exchange", "").unwrap();
            arguments.with("x-dead-letter-routing-key", next).unwrap()
        };
        session.declare_queue(&queue, to(kinds[0], &retry).view()).await.unwrap();
        let delayed = to(kinds[1], &queue).with("x-message-ttl", 1).unwrap();
        session.declare_queue(&retry, delayed.view()).await.unwrap();
        fill(&session, &queue, [7]).await;
        let mut consumer = consume(&session, &queue).await;
        for attempt in 1..=4 {
            let delivery = next(&mut consumer).await;
            assert_eq!(delivery.attempt(), attempt, "{kinds:?}");
            delivery.reject().await.unwrap();
        }
    }
}

async fn a_delivery_from_before_a_recovery_settles_nothing(site: Site) {
    let session = site.session().await;
    let queue = new_queue(&session, "classic").await;
    fill(&session, &queue, [1]).await;
    let mut consumer = consume(&session, &queue).await;
    let old = next(&mut consumer).await;
    site.relay.cut();
    let new = next(&mut consumer).await;
    assert!(old.is_stale() && !new.is_stale() && new.attempt() == 2);
    assert_eq!(old.view().delivery_tag, new.view().delivery_tag);
    assert_eq!(old.ack().await.unwrap_err().kind(), ErrorKind::Stale);
    assert_eq!((consumer.counters().delivered, consumer.counters().recoveries), (2, 1));
    let closing = tokio::spawn(consumer.close());
    drop(new);
    closing.await.unwrap().unwrap();
    await_ready(&session, &queue, 1).await;
}

async fn a_deleted_queue_is_declared_and_read_again(site: Site) {
    let (session, outsider) = (site.session().await, site.outsider().await);
    let (queue, key) = (new_queue(&session, "quorum").await, unique_name("key"));
    session.bind(&queue, "amq.direct", &key).await.unwrap();
    let mut consumer = consume(&session, &queue).await;
    delete(&outsider, &queue).await;
    until(|| consumer.try_next().is_none() && consumer.counters().recoveries == 1).await;
    let publisher = outsider.publisher().open().await.unwrap();
    publisher.send(Message::new("amq.direct", &key, "1")).await.unwrap();
    publisher.close().await.unwrap();
    assert_eq!(take(&mut consumer, 1).await, [1]);
}

async fn a_stream_resumes_behind_the_last_offset_that_was_yielded(site: Site) {
    let session = site.session().await;
    let stream = new_queue(&session, "stream").await;
    fill(&session, &stream, 0..300).await;
    let mut consumer =
        session.consumer().stream(&stream, OffsetSpec::Offset(5)).open().await.unwrap();
    for expected in 5..300 {
        let delivery = next(&mut consumer).await;
        assert_eq!(number(&delivery), expected);
        if expected % 100 == 30 {
            site.relay.cut();
            until(|| delivery.is_stale()).await;
        }
    }
    assert_eq!(consumer.counters().recoveries, 3);
}

async fn a_stream_that_was_added_as_a_queue_resumes_too(site: Site) {
    let (session, outsider) = (site.session().await, site.outsider().await);
    let stream = new_queue(&session, "stream").await;
    let mut consumer = consume(&session, &stream).await;
    fill(&outsider, &stream, 0..3).await;
    assert_eq!(take(&mut consumer, 3).await, [0, 1, 2]);
    site.relay.cut();
    fill(&outsider, &stream, 3..6).await;
    assert_eq!(take(&mut consumer, 3).await, [3, 4, 5]);
}

/// Finding out which of the queues are streams must not cost the others an attempt.
async fn a_stream_that_was_added_as_a_queue_skips_nothing_before_its_first_delivery(site: Site) {
    let (session, outsider) = (site.session().await, site.outsider().await);
    let (mut builder, mut queues) = (session.consumer(), Vec::new());
    for kind in ["quorum", "stream", "classic", "stream"] {
        queues.push(new_queue(&session, kind).await);
        builder = builder.queue(&queues[queues.len() - 1]);
    }
    let mut consumer = builder.open().await.unwrap();
    site.relay.cut();
    for (name, number) in queues.iter().zip(0..) {
        let ask =
            queue::Declare { queue: name.as_str().into(), passive: true, ..Default::default() };
        while outsider.call(ask).await.unwrap().view().consumer_count > 0 {}
        fill(&outsider, name, [number]).await;
    }
    let mut seen = Vec::new();
    for _ in &queues {
        let delivery = next(&mut consumer).await;
        assert_eq!(
            (delivery.queue(), delivery.attempt()),
            (&*queues[number(&delivery) as usize], 1)
        );
        seen.push(number(&delivery));
        delivery.ack().await.unwrap();
    }
    seen.sort();
    assert_eq!(seen, [0, 1, 2, 3]);
}

/// The new stream reaches beyond the old position, or ends before it.
async fn a_stream_that_was_replaced_during_a_loss_is_read_from_its_start(site: Site) {
    let (outsider, seed) = (site.outsider().await, site.relay.amqp_uri().parse().unwrap());
    let builder = Session::builder().seed(seed).timeout(Duration::from_secs(2));
    let session = loop {
        if let Ok(session) = builder.clone().connect().await {
            break session;
        }
    };
    let stream = new_queue(&outsider, "stream").await;
    fill(&outsider, &stream, 0..3).await;
    let mut consumer = session.consumer().stream(&stream, OffsetSpec::First).open().await.unwrap();
    assert_eq!(take(&mut consumer, 3).await, [0, 1, 2]);
    for numbers in [10..15, 20..22] {
        site.relay.refuse();
        site.relay.cut();
        delete(&outsider, &stream).await;
        outsider.declare_queue(&stream, of_type("stream").view()).await.unwrap();
        fill(&outsider, &stream, numbers.clone()).await;
        site.relay.accept();
        for expected in numbers {
            assert_eq!(number(&next(&mut consumer).await), expected);
        }
    }
}

async fn a_copy_from_a_stream_does_not_make_its_queue_one(site: Site) {
    let session = site.session().await;
    let (queue, publisher) =
        (new_queue(&session, "quorum").await, session.publisher().open().await.unwrap());
    let copied = TableBuf::new().with("x-stream-offset", 17_i64).unwrap();
    publisher.send(Message::new("", &queue, "1").headers(copied.view())).await.unwrap();
    publisher.close().await.unwrap();
    let mut consumer = consume(&session, &queue).await;
    drop(next(&mut consumer).await);
    let _held = next(&mut consumer).await;
    site.relay.cut();
    assert_eq!(take(&mut consumer, 1).await, [1]);
}

async fn closing_waits_for_what_is_in_hand_and_returns_what_is_unread(site: Site) {
    let session = site.session().await;
    let queue = new_queue(&session, "classic").await;
    fill(&session, &queue, 0..10).await;
    let mut consumer = consume(&session, &queue).await;
    let in_hand = next(&mut consumer).await;
    await_ready(&session, &queue, 0).await;
    let closing = tokio::spawn(consumer.close());
    await_ready(&session, &queue, 9).await;
    assert!(!closing.is_finished());
    in_hand.ack().await.unwrap();
    closing.await.unwrap().unwrap();
    assert_eq!(take(&mut consume(&session, &queue).await, 9).await, Vec::from_iter(1..10));
}

async fn a_batch_settles_only_its_own_deliveries(site: Site) {
    let session = site.session().await;
    let queue = new_queue(&session, "classic").await;
    fill(&session, &queue, 0..12).await;
    let (mut consumer, mut batch, mut held) =
        (consume(&session, &queue).await, Batch::new(), Vec::new());
    for index in 0..12 {
        let delivery = next(&mut consumer).await;
        if index == 5 {
            held.push(delivery)
        } else {
            batch.push(delivery)
        }
        if index == 3 || index == 9 {
            batch.ack().await.unwrap();
        }
    }
    assert_eq!(batch.len(), 2);
    let closing = tokio::spawn(consumer.close());
    drop((batch, held));
    closing.await.unwrap().unwrap();
    await_ready(&session, &queue, 3).await;
    assert_eq!(take(&mut consume(&session, &queue).await, 3).await, [5, 10, 11]);
}

async fn several_queues_are_read_through_a_small_buffer(site: Site) {
    let seed = site.relay.amqp_uri().parse().unwrap();
    let session = Session::builder().seed(seed).event_buffer(1024).connect().await.unwrap();
    let (mut builder, mut queues) = (session.consumer().prefetch(1000), Vec::new());
    for first in [0, 1000, 2000] {
        queues.push(new_queue(&session, "classic").await);
        fill(&session, &queues[queues.len() - 1], first..first + 1000).await;
        builder = builder.queue(&queues[queues.len() - 1]);
    }
    let (mut deliveries, mut count) = (builder.open().await.unwrap().take(2500), 0);
    while let Some(delivery) = deliveries.next().await.transpose().unwrap() {
        assert_eq!(delivery.queue(), queues[number(&delivery) as usize / 1000]);
        delivery.ack().await.unwrap();
        count += 1;
    }
    assert_eq!(count, 2500);
    deliveries.into_inner().close().await.unwrap();
}

async fn the_prefetch_has_a_default(site: Site) {
    let session = site.session().await;
    let queue = new_queue(&session, "classic").await;
    fill(&session, &queue, 0..150).await;
    let consumer = consume(&session, &queue).await;
    await_ready(&session, &queue, 50).await;
    assert_eq!(consumer.inspect_queue(&queue).await.unwrap().view().consumer_count, 1);
    drop(consumer);
    await_ready(&session, &queue, 150).await;
}

async fn a_wrong_consumer_fails_to_open(site: Site) {
    let session = site.session().await;
    let missing = session.consumer().queue(unique_name("missing")).open().await.unwrap_err();
    assert_eq!(missing.reply_code(), Some(ReplyCode::NOT_FOUND));
    let queue = new_queue(&session, "classic").await;
    for builder in [session.consumer(), session.consumer().queue(&queue).prefetch(0)] {
        assert_eq!(builder.open().await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    let _first = session.consumer().queue(&queue).exclusive(true).open().await.unwrap();
    let second = session.consumer().queue(&queue).open().await.unwrap_err();
    assert_eq!(second.reply_code(), Some(ReplyCode::ACCESS_REFUSED));
}

/// A session to which a number of four digits is oversized.
async fn narrow_session(site: &Site) -> Session {
    let mut seed: Options = site.relay.amqp_uri().parse().unwrap();
    seed.limits.body_size = 3;
    Session::builder().seed(seed).connect().await.unwrap()
}

async fn oversized_messages_that_fill_the_prefetch_end_the_consumer(site: Site) {
    let session = narrow_session(&site).await;
    let queue = new_queue(&session, "classic").await;
    fill(&session, &queue, [1000, 1, 1001, 2]).await;
    let mut consumer = session.consumer().queue(&queue).prefetch(2).open().await.unwrap();
    assert_eq!(consumer.next().await.unwrap().unwrap_err().kind(), ErrorKind::Unreadable);
    assert_eq!(take(&mut consumer, 1).await, [1]);
    assert_eq!(consumer.next().await.unwrap().unwrap_err().kind(), ErrorKind::Unreadable);
    let last = consumer.next().await.unwrap().unwrap_err();
    assert!(last.to_string().contains("prefetch") && consumer.next().await.is_none(), "{last}");
    await_ready(&session, &queue, 3).await;
}

async fn an_oversized_message_of_a_lost_channel_does_not_move_the_offset(site: Site) {
    let session = narrow_session(&site).await;
    let stream = new_queue(&session, "stream").await;
    fill(&session, &stream, [0, 1, 1000, 3]).await;
    let builder = session.consumer().stream(&stream, OffsetSpec::First);
    let mut consumer = builder.open().await.unwrap();
    let first = next(&mut consumer).await;
    // Its answer comes behind the other deliveries.
    consumer.inspect_queue(&stream).await.unwrap();
    site.relay.cut();
    until(|| first.is_stale()).await;
    assert_eq!(take(&mut consumer, 1).await, [1]);
    assert_eq!(consumer.next().await.unwrap().unwrap_err().kind(), ErrorKind::Unreadable);
    assert_eq!(take(&mut consumer, 1).await, [3]);
}

async fn an_oversized_message_is_an_error_and_stays_in_its_queue(site: Site) {
    let session = narrow_session(&site).await;
    let (queue, stream) =
        (new_queue(&session, "quorum").await, new_queue(&session, "stream").await);
    let from_stream = session.consumer().stream(&stream, OffsetSpec::First);
    for (name, builder) in [(&queue, session.consumer().queue(&queue)), (&stream, from_stream)] {
        fill(&session, name, [1000, 1, 2]).await;
        let (mut consumer, mut batch) = (builder.open().await.unwrap(), Batch::new());
        assert_eq!(consumer.next().await.unwrap().unwrap_err().kind(), ErrorKind::Unreadable);
        batch.push(next(&mut consumer).await);
        batch.push(next(&mut consumer).await);
        batch.ack().await.unwrap();
        consumer.close().await.unwrap();
    }
    assert_eq!(take(&mut consume(&site.outsider().await, &queue).await, 1).await, [1000]);
}

/// RabbitMQ finds a time exactly only once the stream has a message from that time on.
#[tokio::test]
async fn a_time_at_which_a_stream_was_resumed_is_looked_up_again_once() {
    let broker = mock(Version::V4_2);
    let site = Site::new(broker.amqp_addr());
    let (session, outsider) = (site.session().await, site.outsider().await);
    let stream = new_queue(&session, "stream").await;
    fill(&outsider, &stream, [0]).await;
    let soon = broker.now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 1;
    let builder = session.consumer().stream(&stream, OffsetSpec::TimestampSecs(soon));
    let mut consumer = builder.open().await.unwrap();
    site.relay.cut();
    until(|| consumer.try_next().is_none() && consumer.counters().recoveries == 1).await;
    broker.advance(Duration::from_secs(2));
    fill(&outsider, &stream, 1..4).await;
    assert_eq!(take(&mut consumer, 3).await, [1, 2, 3]);
    assert_eq!((consumer.counters().delivered, consumer.counters().recoveries), (3, 2));
}

/// From the second loss on the session pauses, and the consumer must not take the dead connection.
#[tokio::test]
async fn a_consumer_outlasts_a_connection_that_was_closed_with_a_lasting_error() {
    let broker = mock(Version::V4_2);
    let (lend, mut connections) = tokio::sync::mpsc::unbounded_channel();
    let builder = Session::builder().seed(broker.amqp_uri().parse().unwrap());
    let builder = builder.declare_with(move |connection| {
        lend.send(connection).ok();
        async { Ok(()) }
    });
    let session = builder.connect().await.unwrap();
    let queue = new_queue(&session, "classic").await;
    fill(&session, &queue, [1]).await;
    for _ in 0..3 {
        let mut consumer = consume(&session, &queue).await;
        let _held = next(&mut consumer).await;
        let channel = connections.recv().await.unwrap().open_channel().await.unwrap();
        let unsupported = basic::Qos { prefetch_size: 1, ..Default::default() };
        let cause = channel.call(unsupported).await.unwrap_err();
        assert_eq!(cause.reply_code(), Some(ReplyCode::NOT_IMPLEMENTED));
        assert_eq!(number(&next(&mut consumer).await), 1);
    }
}

/// The caller never lets its only thread go, as a synchronous database client would not.
#[tokio::test]
async fn a_caller_that_blocks_its_thread_still_publishes_and_acknowledges() {
    let broker = mock(Version::V4_2);
    let session = Session::connect(&broker.amqp_uri()).await.unwrap();
    let (queue, publisher) =
        (new_queue(&session, "classic").await, session.publisher().open().await.unwrap());
    let mut consumer = consume(&session, &queue).await;
    let unacknowledged = || broker.queue(&queue).unwrap().unacknowledged;
    publisher.send(Message::new("", &queue, "1")).await.unwrap();
    wait_until("the publish arrives", || unacknowledged() == 1);
    next(&mut consumer).await.ack().await.unwrap();
    wait_until("the acknowledgement arrives", || unacknowledged() == 0);
}

/// 4.2 closes the channel, and 4.3 cancels the consumer.
#[tokio::test]
async fn a_consumer_timeout_makes_the_delivery_stale_and_the_consumer_goes_on() {
    for version in [Version::V4_2, Version::V4_3] {
        let broker = mock(version);
        let session = Session::connect(&broker.amqp_uri()).await.unwrap();
        let queue = new_queue(&session, "quorum").await;
        fill(&session, &queue, [1]).await;
        let mut consumer = consume(&session, &queue).await;
        let slow = next(&mut consumer).await;
        broker.advance(Duration::from_secs(31 * 60));
        let again = next(&mut consumer).await;
        assert_eq!(slow.ack().await.unwrap_err().kind(), ErrorKind::Stale);
        again.ack().await.unwrap();
        consumer.close().await.unwrap();
        let left = broker.queue(&queue).unwrap();
        assert_eq!((left.ready.len(), left.unacknowledged, left.consumers), (0, 0, 0));
    }
}
