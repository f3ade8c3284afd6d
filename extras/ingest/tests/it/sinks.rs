//! What a sink is told, finding the message that it refuses, and stopping when all is read.

use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use harewire_client::codec::amqp::PropertyFields;
use harewire_ingest::{ErrorKind, Origins, Reader, Settings};
use harewire_testbed::{Direction, Relay, shared};
use tokio::sync::{Notify, Semaphore};

use crate::reading::filled;
use crate::support::{Client, Row, Running, all, drain, name, table, until, with};

const BAD: &str = "a bad value";

async fn narrowing(settings: &Settings) -> Reader {
    Reader::open(settings)
        .await
        .unwrap()
        .until_empty()
        .narrow_when(|error| error.to_string() == BAD)
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_sink_can_see_where_each_row_came_from() {
    let settings = table(&[]);
    let reader = Reader::open(&settings).await.unwrap().until_empty();
    let mut client = Client::new(&settings).await;
    let named = PropertyFields { message_id: Some("m".into()), ..Default::default() };
    client.publish(&settings.exchange_name, "1", named, "{\"n\":5}\n\n{\"n\":6}").await;
    client.send(&settings, &["", r#"{"n":7}"#]).await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let store = seen.clone();
    let sink = move |rows: Vec<Row>, origins: Origins| {
        assert_eq!(origins.iter().count(), rows.len());
        store.lock().unwrap().extend(rows.iter().zip(origins.iter()).map(|(row, from)| {
            assert_eq!((from.routing_key, from.redelivered), (&b"1"[..], false));
            (row.n, from.message_id.map(<[u8]>::to_vec), from.row_number)
        }));
        async { std::io::Result::Ok(()) }
    };
    reader.run_with_origins(sink, pending()).await.unwrap();
    assert_eq!(
        *seen.lock().unwrap(),
        [(5, Some(b"m".into()), 1), (6, Some(b"m".into()), 2), (7, None, 1)]
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a broker"]
async fn until_empty_reads_every_queue_to_its_end() {
    for kind in ["classic", "quorum"] {
        let shape = [("queue_type", kind), ("num_consumers", "2"), ("num_queues", "2")];
        let mut settings = filled(
            &[&shape[..], &[("flush_interval", "15m"), ("batch_size", "70")]].concat(),
            2000,
        )
        .await;
        settings.connection.event_buffer = 1000;
        for expected in [2000, 0] {
            let reader = Reader::open(&settings).await.unwrap().until_empty();
            let mut running = Running::behind(reader, |_| async { Ok(()) });
            running.ended().await.unwrap();
            assert_eq!(running.rows(), all(0..expected));
        }
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn until_empty_waits_for_what_its_own_lost_connection_holds() {
    let direct = filled(&[], 10).await;
    // Like a load balancer, the near relay can drop the client while the broker hears nothing.
    let far = Relay::to(shared().amqp_addr());
    let near = Relay::to(far.addr());
    near.record();
    let settings = with(&direct, &[("host_port", &near.addr().to_string())]);
    let reader = Reader::open(&settings).await.unwrap().until_empty();
    let (entered, permits) = (Arc::new(Notify::new()), Arc::new(Semaphore::new(0)));
    let (tell, gate) = (entered.clone(), permits.clone());
    let mut running = Running::behind(reader, move |_| {
        tell.notify_one();
        let gate = gate.clone();
        async move { gate.acquire().await.map(drop).map_err(|_| "closed") }
    });
    entered.notified().await;
    far.stall(Direction::ToServer);
    near.redirect(shared().amqp_addr());
    near.cut();
    permits.add_permits(1);

    // Declaring takes two of these, and finding a queue empty would take two more.
    let declares = || {
        let sent = near.recorded(Direction::ToServer).into_iter().nth(2).unwrap_or_default();
        sent.windows(4).filter(|ids| ids == &[0, 50, 0, 10]).count()
    };
    until("it asks on, or ends", async || declares() > 6 || running.has_ended()).await;
    assert!(!running.has_ended());
    drop(far);
    running.ended().await.unwrap();
    assert_eq!(running.distinct(), all(0..10));
    assert_eq!(Client::new(&direct).await.depths(&direct, 1).await, [0]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_refused_batch_is_narrowed_to_its_guilty_messages() {
    let settings = filled(&[("rows_per_message", "2"), ("on_unparsable", "dead_letter")], 40).await;
    let mut client = Client::new(&settings).await;
    client.send(&settings, &["oops", r#"{"n":40}"#]).await;
    let gate = |batch: &[u32]| {
        std::future::ready(if batch.contains(&1) || batch.contains(&30) {
            Err(BAD)
        } else {
            Ok(())
        })
    };
    let mut running = Running::behind(narrowing(&settings).await, gate);
    let summary = running.ended().await.unwrap();
    assert_eq!(running.batches().concat(), [all(2..30), all(32..41)].concat());
    assert_eq!((summary.rows, summary.messages, summary.unparsable), (37, 22, 3));
    assert_eq!(client.depths(&settings, 1).await, [0]);

    let mut refused = Vec::new();
    while let Some(letter) = client.get(&name(&settings, "dead")).await {
        let headers = letter.properties().fields().unwrap().headers.unwrap();
        let error = headers.get("x-harewire-error").unwrap().and_then(|it| it.as_str());
        if error == Some("the sink refused it: a bad value") {
            refused.push(letter.into_body());
        }
    }
    assert_eq!(refused, ["{\"n\":0}\n{\"n\":1}\n", "{\"n\":30}\n{\"n\":31}\n"]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn neither_one_refusal_nor_an_outage_while_narrowing_rejects_a_message() {
    let given = [("on_unparsable", "skip"), ("sink_retries", "0"), ("flush_interval", "15m")];
    let settings = filled(&given, 1).await;
    let is_first = Arc::new(AtomicBool::new(true));
    let gate = move |_: &[u32]| {
        std::future::ready(if is_first.swap(false, Relaxed) { Err(BAD) } else { Ok(()) })
    };
    assert_eq!(Running::behind(narrowing(&settings).await, gate).ended().await.unwrap().rows, 1);

    let settings = filled(&given, 8).await;
    let gate = |batch: &[u32]| {
        std::future::ready(match batch {
            [0, 1, 2, 3] => Ok(()),
            [_] => Err("down"),
            _ => Err(BAD),
        })
    };
    let error = Running::behind(narrowing(&settings).await, gate).ended().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Sink);
    assert_eq!(drain(&with(&settings, &[("flush_interval", "20ms")]), 4, 1).await, all(4..8));
}
