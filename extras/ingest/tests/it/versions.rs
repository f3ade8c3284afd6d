//! Each version of RabbitMQ that the mock can act as.

use std::sync::Arc;
use std::time::Duration;

use harewire_ingest::{ErrorKind, Reader, Settings, Writer};
use harewire_mock::{Broker, Version};
use tokio::sync::Semaphore;

use crate::support::{Client, Running, all, name, read_all, rows, until, with};

fn mocked(version: Version, given: &[(&str, &str)]) -> (Broker, Settings) {
    let broker = Broker::builder().version(version).start().unwrap();
    let base = [("uri", &*broker.amqp_uri()), ("flush_interval", "20ms")];
    let settings = with(&with(&Settings::new("t", "x"), &base), given);
    (broker, settings)
}

fn queued(broker: &Broker, queue: &str) -> usize {
    broker.queue(queue).map(|queue| queue.ready.len() + queue.unacknowledged).unwrap()
}

#[tokio::test]
async fn every_kind_of_table_works() {
    let kinds = [("", ""), ("fanout", ""), ("topic", "#"), ("consistent_hash", "2")];
    for (version, (kind, list)) in Version::ALL.into_iter().flat_map(|it| kinds.map(|k| (it, k))) {
        for (queue_type, is_transactional) in [("classic", "1"), ("quorum", "0")] {
            let given = [
                ("exchange_type", kind),
                ("routing_key_list", list),
                ("queue_type", queue_type),
                ("transactional_channel", is_transactional),
                ("num_consumers", "2"),
                ("on_unparsable", "dead_letter"),
            ];
            let (broker, settings) = mocked(version, &given);
            Writer::open(&settings).await.unwrap().insert_serialized(rows(0..9)).await.unwrap();
            Client::new(&settings).await.send(&settings, &["oops", r#"{"n":9}"#]).await;
            assert_eq!(read_all(&settings).await, all(0..10));
            assert_eq!(
                ["1", "2", "dead"].map(|it| queued(&broker, &name(&settings, it))),
                [0, 0, 1]
            );
        }
    }
}

/// 4.2 closes the channel, and 4.3 cancels the consumer and ignores the late acknowledgement.
#[tokio::test]
async fn until_empty_outlasts_a_consumer_timeout_during_the_last_batch() {
    // The batch is written because the queue is empty, because it is due, or because it is full.
    let triggers = [("flush_interval", "15m"), ("flush_interval", "1ms"), ("batch_size", "1")];
    for (version, trigger) in Version::ALL.into_iter().flat_map(|it| triggers.map(|t| (it, t))) {
        let (broker, settings) = mocked(version, &[("queue_type", "quorum"), trigger]);
        Writer::open(&settings).await.unwrap().insert_serialized(rows(0..1)).await.unwrap();
        let (entered, permits) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
        let (tell, gate) = (entered.clone(), permits.clone());
        let reader = Reader::open(&settings).await.unwrap().until_empty();
        let mut running = Running::behind(reader, move |_| {
            tell.add_permits(1);
            let gate = gate.clone();
            async move { gate.acquire().await.map(drop).map_err(|_| "closed") }
        });
        drop(entered.acquire().await);
        broker.advance(Duration::from_secs(31 * 60));
        permits.add_permits(1);
        running.ended().await.unwrap();
        assert_eq!((running.rows(), queued(&broker, &name(&settings, 1))), (vec![0, 0], 0));
        assert_eq!(running.notices("timed out"), 1, "{version:?}");
    }
}

#[tokio::test]
async fn a_limit_is_made_up_after_its_rows_were_lost_with_the_connection() {
    let (broker, settings) = mocked(Version::V4_3, &[("flush_interval", "15m")]);
    let mut writer = Writer::open(&settings).await.unwrap();
    writer.insert_serialized(rows(0..2)).await.unwrap();
    let reader = Reader::open(&settings).await.unwrap().max_rows(3);
    let mut running = Running::behind(reader, |_| async { Ok(()) });
    let shard = name(&settings, 1);
    until("it is delivered", async || broker.queue(&shard).unwrap().unacknowledged == 1).await;
    broker.drop_connections();
    until("the reader has resumed", async || running.notices("connected again") == 1).await;
    writer.insert_serialized(rows(2..3)).await.unwrap();
    assert_eq!((running.ended().await.unwrap().rows, running.rows()), (3, all(0..3)));
}

#[tokio::test]
async fn an_insert_that_the_broker_blocks_fails_with_the_reason() {
    let (broker, mut settings) = mocked(Version::V4_2, &[]);
    settings.connection.timeout = Duration::from_secs(3);
    let mut writer = Writer::open(&settings).await.unwrap();
    broker.block_publishers();
    let error = writer.insert_serialized(rows(0..1)).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Connection && error.to_string().contains("blocked"),
        "{error}"
    );
}
