//! The kinds of producer, on a healthy broker.

use std::time::Duration;

use futures_util::FutureExt;
use harewire_streams::client::amqp::Connection;
use harewire_streams::codec::amqp::queue;
use harewire_streams::codec::stream::{Compression, ResponseCode};
use harewire_streams::{ErrorKind, Outcome, Routing, Start, StreamOptions};
use harewire_testbed::{Direction, unique_name};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
#[ignore = "needs a broker"]
async fn send_gathers_until_a_count_a_size_or_a_deadline() {
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    let patient = || environment.producer().linger(HOUR).confirm_timeout(2 * HOUR);
    for builder in [patient().batch_size(2), patient().batch_bytes(50), environment.producer()] {
        let producer = builder.open(&stream).await.unwrap();
        let first = producer.send(data("1")).await.unwrap();
        producer.send(data("2")).await.unwrap();
        assert_eq!(soon("it is confirmed", first.outcome()).await, Outcome::Confirmed);
        producer.close().await.unwrap();
    }
    let producer = patient().open(&stream).await.unwrap();
    let mut receipts = producer.send_batch(&each_data(&["3"])).await.unwrap();
    assert_eq!(
        soon("it is confirmed", receipts.next().unwrap().outcome()).await,
        Outcome::Confirmed
    );
    let last = producer.send(data("4")).await.unwrap();
    drop(producer);
    assert_eq!(soon("dropping drains", last.outcome()).await, Outcome::Confirmed);
    assert_eq!(log(&environment, &stream).await, texts([1, 2, 1, 2, 1, 2, 3, 4]));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn batches_split_by_encoded_size_and_a_message_that_cannot_fit_fails_alone() {
    use harewire_streams::codec::stream::{Frames, Side};
    let relay = harewire_testbed::Relay::to(harewire_testbed::shared().stream_addr());
    relay.record();
    let (seed, addr) = (format!("{}?frame_max=8192", relay.stream_uri()), relay.addr());
    let builder = harewire_streams::Environment::builder().seed(seed.parse().unwrap());
    let builder = builder.timeout(HOUR).map_addresses(move |_| addr.into());
    let environment = builder.connect().await.unwrap();
    let stream = new_stream(&environment).await;
    let mut messages = texts(0..4000);
    messages.insert(2000, "x".repeat(8192));

    let plain = environment.producer().open(&stream).await.unwrap();
    let packed =
        environment.sub_batch_producer(5000, Compression::NONE).open(&stream).await.unwrap();
    for error in [plain.send(data(&messages[2000])).await, packed.send(data(&messages[2000])).await]
    {
        assert_eq!(error.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    let first = (plain.send_batch(&each_data(&messages)).await.unwrap(), plain.close().await);
    let second = (packed.send_batch(&each_data(&messages)).await.unwrap(), packed.close().await);
    for (receipts, closed) in [first, second] {
        let mut expected = vec![Some(Outcome::Confirmed); 4001];
        expected[2000] = Some(Outcome::Refused(ResponseCode::FRAME_TOO_LARGE));
        assert_eq!(Vec::from_iter(receipts.map(|receipt| receipt.try_outcome())), expected);
        assert_eq!(closed.unwrap_err().kind(), ErrorKind::Unconfirmed);
    }
    assert_eq!(plain.send(data("late")).await.unwrap_err().kind(), ErrorKind::ClosedLocally);
    for wire in relay.recorded(Direction::ToServer) {
        assert!(
            Frames::new(&wire, Side::Client).all(|f| f.unwrap().encoded_len().unwrap() <= 8196)
        );
    }
    assert_eq!(log(&environment, &stream).await, texts((0..4000).chain(0..4000)));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_name_deduplicates_across_producers() {
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    let open = async || environment.deduplicating_producer("p").open(&stream).await.unwrap();
    for end in [5, 8] {
        let producer = open().await;
        for id in 1..=end {
            producer.send_with_id(id, data(&id.to_string())).await.unwrap();
        }
        for id in [0, end - 1, end] {
            assert_eq!(
                producer.send_with_id(id, data("0")).await.unwrap_err().kind(),
                ErrorKind::InvalidInput
            );
        }
        producer.close().await.unwrap();
        assert_eq!(producer.last_confirmed_id(), Some(end));
    }
    let producer = open().await;
    assert_eq!(
        (producer.broker_sequence().await.unwrap(), producer.last_confirmed_id()),
        (8, None)
    );
    producer.send(data("9")).await.unwrap();
    producer.close().await.unwrap();
    assert_eq!(producer.last_confirmed_id(), Some(producer.broker_sequence().await.unwrap()));
    assert_eq!(log(&environment, &stream).await, texts(1..=9));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn each_record_of_each_compression_has_its_own_offset() {
    let environment = direct().await;
    for compression in (0..=4).map(Compression) {
        let stream = new_stream(&environment).await;
        let producer = environment.sub_batch_producer(32, compression).open(&stream).await.unwrap();
        producer.send_batch(&each_data(&texts(0..70))).await.unwrap();
        for text in texts(70..100) {
            producer.send(data(&text)).await.unwrap();
        }
        producer.close().await.unwrap();
        let mut consumer =
            environment.consumer().stream(&stream, Start::Offset(45)).open().await.unwrap();
        for expected in 45..100 {
            let record = next(&mut consumer).await.detach();
            assert_eq!((record.offset(), number(&record)), (expected, expected), "{compression}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_full_window_makes_the_sender_wait() {
    let (environment, relay) = relayed().await;
    let stream = new_stream(&environment).await;
    let producer = environment.producer().max_unconfirmed(10).open(&stream).await.unwrap();
    relay.stall(Direction::ToClient);
    for text in texts(0..10) {
        producer.send(data(&text)).await.unwrap();
    }
    assert!(producer.send(data("cancelled")).now_or_never().is_none());
    assert_eq!(producer.unconfirmed(), 10);
    relay.resume(Direction::ToClient);
    for text in texts(10..200) {
        producer.send(data(&text)).await.unwrap();
        assert!(producer.unconfirmed() <= 10);
    }
    producer.flush().await.unwrap();
    assert_eq!(log(&environment, &stream).await, texts(0..200));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_waiting_batch_is_not_overtaken() {
    let (environment, relay) = relayed().await;
    let stream = new_stream(&environment).await;
    let producer = environment.producer().max_unconfirmed(10).open(&stream).await.unwrap();
    let large = texts(1..21);
    let large = each_data(&large);
    relay.stall(Direction::ToClient);
    producer.send(data("0")).await.unwrap();
    let mut batch = std::pin::pin!(producer.send_batch(&large));
    assert!(batch.as_mut().now_or_never().is_none());
    assert!(producer.send(data("cancelled")).now_or_never().is_none());
    relay.resume(Direction::ToClient);
    let (batch, single) =
        soon("both are taken", async { tokio::join!(batch, producer.send(data("21"))) }).await;
    assert!(batch.is_ok() && single.is_ok());
    producer.flush().await.unwrap();
    assert_eq!(log(&environment, &stream).await, texts(0..22));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn keys_pick_partitions() {
    if !needs(3, 13) {
        return;
    }
    let (environment, name) = (direct().await, unique_name("streams"));
    environment
        .create_super_stream(&name, ["eu", "us", "asia"], &StreamOptions::default())
        .await
        .unwrap();
    let mut consumer =
        environment.consumer().super_stream(&name, Start::First).open().await.unwrap();
    let by_hash =
        [("a", "us"), ("ab", "eu"), ("abc", "eu"), ("order-12345", "asia"), ("héllo", "asia")];
    for (routing, cases, nowhere) in [
        (Routing::hash(), &by_hash[..], None),
        (Routing::binding_key(), &[("asia", "asia"), ("eu", "eu"), ("asia", "asia")], Some("mars")),
        (Routing::custom(|key, _| key.len()), &[("", "eu"), ("ab", "asia")], Some("abc")),
    ] {
        let producer = environment.producer().open_super_stream(&name, routing).await.unwrap();
        for (key, partition) in cases {
            producer.send(key, data(key)).await.unwrap();
            let record = next(&mut consumer).await;
            assert_eq!(
                (record.stream(), &*record.payload()),
                (&*format!("{name}-{partition}"), key.as_bytes())
            );
        }
        if let Some(key) = nowhere {
            assert_eq!(
                producer.send(key, data("")).await.unwrap_err().kind(),
                ErrorKind::Unroutable
            );
        }
        producer.close().await.unwrap();
    }
    assert!(environment.delete_super_stream(&name).await.unwrap());
    for _ in 0..3 {
        let error = soon("it ends", consumer.next()).await.unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StreamDeleted);
    }
    assert!(consumer.next().await.is_none());
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_batch_with_ids_is_taken_whole_or_not_at_all() {
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    let open = async || environment.deduplicating_producer("p").open(&stream).await.unwrap();
    let (producer, large) = (open().await, "x".repeat(1 << 20));
    for batch in [
        [(0, data("0")), (1, data("1"))],
        [(2, data("2")), (2, data("2"))],
        [(1, data("1")), (2, data(&large))],
    ] {
        let error = producer.send_batch_with_ids(&batch).await.unwrap_err();
        assert_eq!((error.kind(), producer.counters().sent), (ErrorKind::InvalidInput, 0));
    }
    let receipts = producer.send_batch_with_ids(&[(1, data("1")), (5, data("5"))]).await.unwrap();
    assert!(producer.send_batch_with_ids(&[(5, data("5"))]).await.is_err());
    producer.close().await.unwrap();
    assert_eq!(Vec::from_iter(receipts.map(|r| r.try_outcome())), [Some(Outcome::Confirmed); 2]);

    let producer = open().await;
    producer.send_batch_with_ids(&[(5, data("5")), (6, data("6"))]).await.unwrap();
    producer.close().await.unwrap();
    assert_eq!(log(&environment, &stream).await, texts([1, 5, 6]));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_partition_with_two_keys_counts_twice_for_a_hash_and_is_read_once() {
    if !needs(3, 13) {
        return;
    }
    let (environment, name) = (direct().await, unique_name("streams"));
    environment.create_super_stream(&name, 0..2, &StreamOptions::default()).await.unwrap();
    let (amqp, _events) =
        Connection::connect(&harewire_testbed::shared().amqp_uri().parse().unwrap()).await.unwrap();
    let partition = format!("{name}-1");
    let bind = queue::Bind {
        queue: partition.as_str().into(),
        exchange: name.as_str().into(),
        routing_key: "again".into(),
        ..Default::default()
    };
    amqp.open_channel().await.unwrap().call(bind).await.unwrap();
    let listed = environment.partitions(&name).await.unwrap();
    assert_eq!(listed.len(), 3);

    let consumer = environment.consumer().super_stream(&name, Start::First);
    let mut consumer = consumer.open().await.unwrap();
    assert_eq!(consumer.streams().len(), 2);
    let producer = environment.deduplicating_producer("p");
    let producer = producer.open_super_stream(&name, Routing::hash()).await.unwrap();
    for (key, index) in [("a", 1), ("ab", 0), ("order-12345", 2)] {
        producer.send(key, data(key)).await.unwrap();
        let record = next(&mut consumer).await;
        assert_eq!((record.stream(), &*record.payload()), (&*listed[index], key.as_bytes()));
    }
    producer.close().await.unwrap();
    assert_eq!(producer.counters().confirmed, 3);
    assert!(
        !environment.create_super_stream(&name, 0..2, &StreamOptions::default()).await.unwrap()
    );
}
