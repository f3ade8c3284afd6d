//! Outcomes, bounds and resending.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use harewire_mock::Version;
use harewire_queues::codec::amqp::{Decimal, ReplyCode, Table, TableBuf, exchange};
use harewire_queues::{ErrorKind, Message, Outcome, Session, State};
use harewire_testbed::{Direction, unique_name};
use tokio::time::timeout;

use crate::support::*;

on_every_broker!(
    a_message_is_persistent_and_has_an_id,
    a_return_has_its_message_and_fails_one_flush_and_the_close,
    a_full_queue_refuses,
    what_is_unconfirmed_is_resent_in_order_with_the_same_id,
    a_missing_exchange_fails_only_its_messages,
    a_message_that_closes_the_connection_fails_alone,
    a_message_that_cannot_be_sent_fails_alone,
    a_deleted_exchange_is_declared_again,
    sending_waits_at_the_bound_and_the_deadline_makes_room,
    many_tasks_and_large_bodies_keep_their_order,
    a_dropped_publisher_drains,
);

fn refusal_code(outcome: Outcome) -> Option<ReplyCode> {
    let Outcome::Refused(refusal) = outcome else { panic!("not refused: {outcome:?}") };
    refusal.code
}

async fn a_message_is_persistent_and_has_an_id(site: Site) {
    let session = site.session().await;
    let (queue, publisher) =
        (new_queue(&session, "classic").await, session.publisher().open().await.unwrap());
    let message = Message::new("", &queue, "body");
    for message in [message, message, message.id("mine")] {
        assert_eq!(publisher.send(message).await.unwrap().outcome().await, Outcome::Confirmed);
    }
    publisher.close().await.unwrap();
    assert_eq!(publisher.send(message).await.unwrap_err().kind(), ErrorKind::ClosedLocally);

    let (mut consumer, mut ids) = (consume(&session, &queue).await, Vec::new());
    for _ in 0..3 {
        let delivery = next(&mut consumer).await;
        let fields = delivery.properties().fields().unwrap();
        assert_eq!(fields.delivery_mode, Some(2));
        ids.push(fields.message_id.unwrap().to_string());
        delivery.ack().await.unwrap();
    }
    assert!(ids[0].len() == 32 && ids[0] != ids[1] && ids[2] == "mine", "{ids:?}");
}

async fn a_return_has_its_message_and_fails_one_flush_and_the_close(site: Site) {
    let session = site.session().await;
    let (queue, publisher) =
        (new_queue(&session, "quorum").await, session.publisher().open().await.unwrap());
    let (routed, lost) = (Message::new("", &queue, "same"), Message::new("", "nowhere", "same"));
    let mut receipts = Vec::new();
    for message in [routed, lost, routed, lost.mandatory(false)] {
        receipts.push(publisher.send(message).await.unwrap());
    }
    let error = publisher.flush().await.unwrap_err();
    let outcomes: Vec<_> = receipts.iter().map(|receipt| receipt.try_outcome().unwrap()).collect();
    let [Outcome::Confirmed, Outcome::Returned(message), Outcome::Confirmed, Outcome::Confirmed] =
        &outcomes[..]
    else {
        panic!("{outcomes:?}");
    };
    assert!(message.method().routing_key == "nowhere" && *message.body() == *b"same");
    assert_eq!(error.outcome(), Some(&outcomes[1]));
    publisher.flush().await.unwrap();
    assert_eq!(publisher.close().await.unwrap_err().kind(), ErrorKind::Unconfirmed);
    let counters = publisher.counters();
    assert_eq!(
        (counters.sent, counters.confirmed, counters.returned, counters.in_flight),
        (4, 3, 1, 0)
    );
}

async fn a_full_queue_refuses(site: Site) {
    let (session, queue) = (site.session().await, unique_name("queues"));
    let full = TableBuf::new()
        .with("x-max-length", 1)
        .unwrap()
        .with("x-overflow", "reject-publish")
        .unwrap();
    session.declare_queue(&queue, full.view()).await.unwrap();
    fill(&session, &queue, [1]).await;
    let publisher = session.publisher().open().await.unwrap();
    let receipt = publisher.send(Message::new("", &queue, "2")).await.unwrap();
    assert_eq!(refusal_code(receipt.outcome().await), None);
}

async fn what_is_unconfirmed_is_resent_in_order_with_the_same_id(site: Site) {
    let (session, outsider) = (site.session().await, site.outsider().await);
    let (queue, publisher) =
        (new_queue(&session, "quorum").await, session.publisher().open().await.unwrap());
    site.relay.stall(Direction::ToClient);
    for number in 0..100 {
        if number == 50 {
            await_ready(&outsider, &queue, 50).await;
            site.relay.refuse();
            site.relay.cut();
            site.relay.resume(Direction::ToClient);
            until(|| site.relay.refused() > 0).await;
        }
        publisher.send(Message::new("", &queue, &number.to_string())).await.unwrap();
    }
    site.relay.accept();
    publisher.close().await.unwrap();
    assert!(publisher.counters().resent >= 50 && publisher.counters().recoveries == 1);

    let (mut consumer, mut ids) = (consume(&outsider, &queue).await, BTreeMap::new());
    for expected in (0..50).chain(0..100) {
        let delivery = next(&mut consumer).await;
        let id = delivery.properties().message_id().unwrap().unwrap().to_string();
        assert_eq!((number(&delivery), *ids.entry(id).or_insert(expected)), (expected, expected));
        delivery.ack().await.unwrap();
    }
    assert_eq!(ids.len(), 100);
}

async fn a_missing_exchange_fails_only_its_messages(site: Site) {
    let session = site.session().await;
    let (queue, publisher) =
        (new_queue(&session, "classic").await, session.publisher().open().await.unwrap());
    let (is_bad, mut receipts) = (|number: u32| [0, 7, 8, 9, 60, 99].contains(&number), Vec::new());
    for number in 0..100 {
        let exchange = if is_bad(number) { "no-such-exchange" } else { "" };
        receipts.push(
            publisher.send(Message::new(exchange, &queue, &number.to_string())).await.unwrap(),
        );
    }
    for (number, receipt) in (0..).zip(receipts) {
        match receipt.outcome().await {
            outcome if is_bad(number) => {
                assert_eq!(refusal_code(outcome), Some(ReplyCode::NOT_FOUND))
            }
            outcome => assert_eq!(outcome, Outcome::Confirmed),
        }
    }
    let (mut consumer, mut firsts) = (consume(&session, &queue).await, Vec::new());
    while firsts.last() != Some(&98) {
        let number = take(&mut consumer, 1).await[0];
        firsts.extend((!firsts.contains(&number)).then_some(number));
    }
    assert_eq!(firsts, Vec::from_iter((0..100).filter(|&number| !is_bad(number))));
}

async fn a_message_that_closes_the_connection_fails_alone(site: Site) {
    let session = site.session().await;
    let (stream, publisher) =
        (new_queue(&session, "stream").await, session.publisher().open().await.unwrap());
    let price = TableBuf::new().with("price", Decimal { scale: 2, value: 995 }).unwrap();
    let (good, mut receipts) = (Message::new("", &stream, "good"), Vec::new());
    for message in [good, good, good.headers(price.view()), good, good] {
        receipts.push(publisher.send(message).await.unwrap());
    }
    assert_eq!(refusal_code(receipts.remove(2).outcome().await), Some(ReplyCode::INTERNAL_ERROR));
    for receipt in receipts {
        assert_eq!(receipt.outcome().await, Outcome::Confirmed);
    }
}

async fn a_message_that_cannot_be_sent_fails_alone(site: Site) {
    let session = site.session().await;
    let (queue, publisher) =
        (new_queue(&session, "classic").await, session.publisher().open().await.unwrap());
    let (long, good) =
        ("x".repeat(publisher.frame_max() as usize), Message::new("", &queue, "good"));
    assert_eq!(publisher.send(good.id(&long)).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    let headers = TableBuf::new().with("long", long.as_str()).unwrap();
    for message in [Message::new("", &long, ""), good.headers(headers.view())] {
        assert_eq!(refusal_code(publisher.send(message).await.unwrap().outcome().await), None);
    }
    assert_eq!(publisher.send(good).await.unwrap().outcome().await, Outcome::Confirmed);
    assert_eq!(publisher.counters().recoveries, 0);
}

async fn a_deleted_exchange_is_declared_again(site: Site) {
    let (session, name) = (site.session().await, unique_name("queues"));
    let (queue, publisher) =
        (new_queue(&session, "classic").await, session.publisher().open().await.unwrap());
    session.declare_exchange(&name, "topic").await.unwrap();
    session.bind(&queue, &name, "a.*").await.unwrap();
    let delete = exchange::Delete { exchange: name.as_str().into(), ..Default::default() };
    site.outsider().await.call(delete).await.unwrap();
    publisher.send(Message::new(&name, "a.b", "1")).await.unwrap();
    publisher.close().await.unwrap();
    assert_eq!(take(&mut consume(&session, &queue).await, 1).await, [1]);
}

async fn sending_waits_at_the_bound_and_the_deadline_makes_room(site: Site) {
    let session = site.session().await;
    let (queue, timeout) = (new_queue(&session, "classic").await, Duration::from_millis(200));
    let by_count =
        session.publisher().max_unconfirmed(2).confirm_timeout(timeout).open().await.unwrap();
    let by_size = session
        .publisher()
        .max_unconfirmed_bytes(1500)
        .confirm_timeout(timeout)
        .open()
        .await
        .unwrap();
    site.relay.stall(Direction::ToClient);
    for publisher in [by_count, by_size] {
        let message = Message::new("", &queue, &[0; 1000]);
        let first = publisher.send(message).await.unwrap();
        publisher.send(message).await.unwrap();
        assert_eq!(publisher.counters().in_flight + publisher.counters().unknown, 2);
        let third = publisher.send(message).await.unwrap();
        assert_eq!(first.try_outcome(), Some(Outcome::Unknown));
        publisher.abort();
        assert_eq!(third.try_outcome(), Some(Outcome::Unknown));
        assert_eq!(publisher.counters().unknown, 3);
    }
}

async fn many_tasks_and_large_bodies_keep_their_order(site: Site) {
    let session = site.session().await;
    let queue = new_queue(&session, "classic").await;
    let publisher = Arc::new(session.publisher().max_unconfirmed(64).open().await.unwrap());
    let tasks = (0..4).map(|task| {
        let (publisher, queue) = (publisher.clone(), queue.clone());
        tokio::spawn(async move {
            for index in 0..200 {
                let mut body = vec![task, index];
                body.resize(if index % 20 == 0 { 400_000 } else { 10 }, index);
                publisher.send(Message::new("", &queue, &body)).await.unwrap();
            }
            publisher.flush().await.unwrap();
        })
    });
    for task in Vec::from_iter(tasks) {
        task.await.unwrap();
    }
    let (mut consumer, mut expected) = (consume(&session, &queue).await, [0; 4]);
    for _ in 0..800 {
        let delivery = next(&mut consumer).await;
        let expected = &mut expected[usize::from(delivery.body()[0])];
        assert!(delivery.body()[1..].iter().all(|byte| byte == expected));
        *expected += 1;
        delivery.ack().await.unwrap();
    }
}

async fn a_dropped_publisher_drains(site: Site) {
    let session = site.session().await;
    let (queue, publisher) =
        (new_queue(&session, "classic").await, session.publisher().open().await.unwrap());
    let receipt = publisher.send(Message::new("", &queue, "1")).await.unwrap();
    drop((publisher, session));
    assert_eq!(receipt.outcome().await, Outcome::Confirmed);
    until(|| site.relay.open_connections() == 0).await;
}

#[tokio::test]
async fn an_alarm_blocks_the_publisher_and_not_the_acknowledgements() {
    let broker = mock(Version::V4_2);
    let session = Session::connect(&broker.amqp_uri()).await.unwrap();
    session.declare_queue("q", Table::EMPTY).await.unwrap();
    fill(&session, "q", 0..300).await;
    let state = Arc::new(Mutex::new(None));
    let seen = state.clone();
    let publisher =
        session.publisher().on_state(move |state| *seen.lock().unwrap() = Some(state.clone()));
    let publisher = publisher.open().await.unwrap();
    broker.block_publishers();
    let receipt = publisher.send(Message::new("", "q", "300")).await.unwrap();
    until(|| matches!(*state.lock().unwrap(), Some(State::Blocked { .. }))).await;

    let mut consumer = consume(&session, "q").await;
    assert_eq!(take(&mut consumer, 300).await, Vec::from_iter(0..300));
    assert!(receipt.try_outcome().is_none() && publisher.flush().now_or_never().is_none());
    broker.unblock_publishers();
    in_time(publisher.close()).await.unwrap();
    assert_eq!(take(&mut consumer, 1).await, [300]);
}

/// Otherwise a steady flow of new senders could keep one waiting for ever.
#[tokio::test]
async fn a_new_sender_does_not_overtake_one_that_waits_for_room() {
    let broker = mock(Version::V4_2);
    let site = Site::new(broker.amqp_addr());
    let session = site.session().await;
    let queue = new_queue(&session, "classic").await;
    let publisher = session.publisher().max_unconfirmed(2).open().await.unwrap();
    let send = || Box::pin(publisher.send(Message::new("", &queue, "")));
    site.relay.stall(Direction::ToClient);
    let first = send().await.unwrap();
    until(|| broker.queue(&queue).unwrap().ready.len() == 1).await;
    broker.block_publishers();
    send().await.unwrap();
    let (mut waiting, moment) = (send(), Duration::from_millis(20));
    assert!(timeout(moment, &mut waiting).await.is_err());
    site.relay.resume(Direction::ToClient);
    assert_eq!(in_time(first.outcome()).await, Outcome::Confirmed);
    assert!(timeout(moment, send()).await.is_err());
    broker.unblock_publishers();
    in_time(waiting).await.unwrap();
}

#[test]
fn the_end_of_the_runtime_leaves_no_receipt_waiting() {
    let (broker, runtime) = (mock(Version::V4_2), tokio::runtime::Runtime::new().unwrap());
    broker.block_publishers();
    let (_publisher, receipt) = runtime.block_on(async {
        let session = Session::connect(&broker.amqp_uri()).await.unwrap();
        let publisher = session.publisher().open().await.unwrap();
        let receipt = publisher.send(Message::new("", "q", "")).await.unwrap();
        (publisher, receipt)
    });
    drop(runtime);
    assert_eq!(receipt.try_outcome(), Some(Outcome::Unknown));
}
