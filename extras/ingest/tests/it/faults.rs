//! Sinks, connections and brokers that fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use harewire_client::codec::amqp::queue;
use harewire_ingest::{ErrorKind, Reader, Writer};
use harewire_testbed::{Cluster, shared, unique_name};
use tokio::sync::Semaphore;

use crate::reading::{acks, filled, relayed};
use crate::support::{Client, Running, all, drain, name, rows, table, until, with};

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_batch_that_the_sink_fails_comes_again() {
    let settings =
        filled(&[("num_consumers", "2"), ("num_queues", "2"), ("batch_size", "20")], 400).await;
    let calls = Arc::new(AtomicU32::new(0));
    let mut running = Running::behind(Reader::open(&settings).await.unwrap(), move |_| {
        let fails = [1, 2, 9].contains(&calls.fetch_add(1, Relaxed));
        async move { if fails { Err("disk full") } else { Ok(()) } }
    });
    running.has(400).await;
    running.stop().await.unwrap();
    assert_eq!((running.rows(), running.notices("the sink failed: disk full")), (all(0..400), 3));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_sink_that_keeps_failing_ends_the_run_with_nothing_acknowledged() {
    let direct = filled(&[("sink_retries", "2")], 10).await;
    let (relay, settings) = relayed(&direct);
    let mut running =
        Running::behind(Reader::open(&settings).await.unwrap(), |_| async { Err("no") });
    let error = running.ended().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.get_ref().unwrap().to_string()),
        (ErrorKind::Sink, "no".into())
    );
    assert_eq!((running.notices("the sink failed"), acks(&relay).concat()), (2, vec![]));
    assert_eq!(drain(&direct, 10, 1).await, all(0..10));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_quorum_queue_keeps_a_message_however_often_it_goes_back() {
    let settings =
        filled(&[("queue_type", "quorum"), ("sink_retries", "0"), ("batch_size", "1")], 1).await;
    // From 4.0 on, the broker's default limit is 20.
    for _ in 0..23 {
        let reader = Reader::open(&settings).await.unwrap();
        Running::behind(reader, |_| async { Err("no") }).ended().await.unwrap_err();
    }
    let mut running = Running::start(&settings).await;
    running.has(1).await;
    assert_eq!(running.stop().await.unwrap().messages, 1);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_tag_from_before_a_reconnect_is_never_sent() {
    let direct = filled(&[("batch_size", "5"), ("flush_interval", "15m")], 5).await;
    let (relay, settings) = relayed(&direct);
    let (entered, permits) = (Arc::new(AtomicU32::new(0)), Arc::new(Semaphore::new(0)));
    let (count, gate) = (entered.clone(), permits.clone());
    let mut running = Running::behind(Reader::open(&settings).await.unwrap(), move |_| {
        count.fetch_add(1, Relaxed);
        let gate = gate.clone();
        async move { gate.acquire().await.map(|permit| permit.forget()).map_err(|_| "closed") }
    });
    until("the sink has the batch", async || entered.load(Relaxed) == 1).await;
    relay.cut();
    permits.add_permits(1);
    until("the batch has come again", async || entered.load(Relaxed) == 2).await;
    assert_eq!(acks(&relay).concat(), [0; 0]);

    permits.add_permits(1);
    running.stop().await.unwrap();
    assert_eq!((running.batches(), acks(&relay).concat()), (vec![all(0..5); 2], vec![5]));
    assert_eq!(Client::new(&direct).await.depths(&direct, 1).await, [0]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_deleted_queue_is_declared_again() {
    let settings = filled(&[("num_queues", "2")], 10).await;
    let mut running = Running::start(&settings).await;
    running.has(10).await;
    let (client, shard) = (Client::new(&settings).await, name(&settings, 2));
    let delete = queue::Delete { queue: shard.as_str().into(), ..Default::default() };
    client.channel.call(delete).await.unwrap();
    until("the reader has resumed", async || running.notices("connected again") == 1).await;
    assert_eq!(running.notices(&format!("{shard:?}: the queue was deleted")), 1);

    Writer::open(&settings).await.unwrap().insert_serialized(rows(10..20)).await.unwrap();
    running.has(20).await;
    assert_eq!((running.stop().await.unwrap().rows, running.rows()), (20, all(0..20)));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_deleted_shard_from_an_earlier_run_does_not_hold_up_the_others() {
    let earlier = filled(&[("num_queues", "2")], 2).await;
    let settings = with(&earlier, &[("num_queues", "1")]);
    let mut running = Running::start(&settings).await;
    running.has(2).await;
    let (client, shard) = (Client::new(&settings).await, name(&settings, 2));
    let delete = queue::Delete { queue: shard.as_str().into(), ..Default::default() };
    client.channel.call(delete).await.unwrap();
    until("the reader has resumed", async || running.notices("connected again") == 1).await;
    Writer::open(&settings).await.unwrap().insert_serialized(rows(2..3)).await.unwrap();
    running.has(3).await;
    running.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn rows_keep_their_order_after_the_sink_fails_or_the_run_stops() {
    for kind in ["classic", "quorum"] {
        let given = [("queue_type", kind), ("batch_size", "4"), ("rows_per_message", "2")];
        let settings = filled(&given, 40).await;
        let reader = Reader::open(&settings).await.unwrap().max_rows(1);
        Running::behind(reader, |_| async { Ok(()) }).ended().await.unwrap();
        let calls = Arc::new(AtomicU32::new(0));
        let reader = Reader::open(&settings).await.unwrap().until_empty();
        let mut running = Running::behind(reader, move |_| {
            std::future::ready(if calls.fetch_add(1, Relaxed) == 1 { Err("no") } else { Ok(()) })
        });
        running.ended().await.unwrap();
        assert_eq!(running.batches().concat(), all(0..40), "{kind}");
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_reader_that_cannot_connect_still_stops() {
    let (relay, settings) = relayed(&filled(&[], 1).await);
    let mut running = Running::start(&settings).await;
    running.has(1).await;
    relay.refuse();
    relay.cut();
    until("it has tried twice", async || relay.refused() >= 2).await;
    running.stop().await.unwrap();
    let error = Reader::open(&settings).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Connection && error.client_error().is_some(), "{error}");
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_message_over_the_receive_limit_is_not_fetched_for_ever() {
    let mut settings = filled(&[], 1).await;
    settings.connection.limits.body_size = 3;
    assert_eq!(
        Running::start(&settings).await.ended().await.unwrap_err().kind(),
        ErrorKind::Connection
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a broker"]
async fn a_limit_on_connections_is_waited_out_and_a_lost_permission_is_not() {
    let (node, host) = (shared(), unique_name("limited"));
    let limit = |most| {
        node.ctl(&["set_vhost_limits", "-p", &host, &format!(r#"{{"max-connections":{most}}}"#)])
    };
    node.ctl(&["add_vhost", &host]);
    node.ctl(&["set_permissions", "-p", &host, "guest", ".*", ".*", ".*"]);
    let mut direct = table(&[]);
    direct.connection.handshake.virtual_host = host.as_str().into();
    let (relay, settings) = relayed(&direct);
    let reader = Reader::open(&settings).await.unwrap();
    limit(0);
    let mut running = Running::behind(reader, |_| async { Ok(()) });
    until("the limit has been met", async || running.notices("limit") > 0).await;
    limit(-1);
    Writer::open(&direct).await.unwrap().insert_serialized(rows(0..1)).await.unwrap();
    running.has(1).await;

    node.ctl(&["clear_permissions", "-p", &host, "guest"]);
    relay.cut();
    assert_eq!(running.ended().await.unwrap_err().kind(), ErrorKind::Connection);
}

/// One test, since a node takes long to boot.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a broker"]
async fn a_broker_without_plugins_serves_the_default_and_loses_nothing_in_a_restart() {
    let cluster = Cluster::one_node().plugins(&[]).start();
    let address = cluster.node(0).amqp_addr().to_string();
    let on_own_node = |given| with(&table(given), &[("host_port", &address)]);
    for kind in [&[("exchange_type", "fanout")], &[("exchange_type", "consistent_hash")]] {
        let error = Reader::open(&on_own_node(kind)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::MissingPlugin);
        assert!(
            error.to_string().contains("rabbitmq-plugins enable rabbitmq_consistent_hash_exchange")
        );
    }

    let settings = on_own_node(&[("num_consumers", "2")]);
    let settings =
        with(&settings, &[("num_queues", "2"), ("batch_size", "100"), ("prefetch", "2")]);
    let mut writer = Writer::open(&settings).await.unwrap();
    writer.insert_serialized(rows(0..5000)).await.unwrap();
    // The restart finds some rows written, some in the sink's hands, and most still queued.
    let permits = Arc::new(Semaphore::new(5));
    let gate = permits.clone();
    let mut running = Running::behind(Reader::open(&settings).await.unwrap(), move |_| {
        let gate = gate.clone();
        async move { gate.acquire().await.map(|permit| permit.forget()).map_err(|_| "closed") }
    });
    until("five batches are written", async || running.batches().len() == 5).await;
    cluster.shutdown(0);
    permits.add_permits(1 << 20);
    let insert = tokio::spawn(async move { writer.insert_serialized(rows(5000..6000)).await });
    cluster.restart(0);

    assert_eq!(insert.await.unwrap().unwrap(), 1000);
    running.has(6000).await;
    running.stop().await.unwrap();
    assert_eq!(running.distinct(), all(0..6000));
    assert!(running.notices("connected again") >= 2);
}
