//! Batches, acknowledgements, messages that cannot be parsed, and stopping.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{future::pending, time::Duration};

use harewire_client::codec::amqp::{Frame, Frames, Method, PropertyFields, TableBuf};
use harewire_ingest::{ErrorKind, Reader, Rows, Settings, Writer};
use harewire_testbed::{Direction, Relay, shared};

use crate::support::{Client, Running, all, drain, name, rows, table, until, with};

const POISONED: [&str; 3] = [r#"{"n":0}"#, "{\"n\":8}\n{\"n\":\"nine\"}", r#"{"n":1}"#];

pub(crate) async fn filled(given: &[(&str, &str)], count: u32) -> Settings {
    let settings = with(&table(&[("rows_per_message", "1")]), given);
    Writer::open(&settings).await.unwrap().insert_serialized(rows(0..count)).await.unwrap();
    settings
}

pub(crate) fn relayed(settings: &Settings) -> (Relay, Settings) {
    let relay = Relay::to(shared().amqp_addr());
    relay.record();
    let settings = with(settings, &[("host_port", &relay.addr().to_string())]);
    (relay, settings)
}

/// The tags that each connection has acknowledged.
pub(crate) fn acks(relay: &Relay) -> Vec<Vec<u64>> {
    let tag = |frame| match frame {
        Ok(Frame::Method { method: Method::BasicAck(ack), .. }) => Some(ack.delivery_tag),
        _ => None,
    };
    let sent = relay.recorded(Direction::ToServer);
    sent.iter().map(|bytes| Frames::new(&bytes[8..]).filter_map(tag).collect()).collect()
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_full_batch_has_one_ack_and_stopping_writes_the_rest() {
    let given = [("rows_per_message", "4"), ("batch_size", "10"), ("flush_interval", "15m")];
    let direct = filled(&given, 28).await;
    let (relay, settings) = relayed(&with(&direct, &[("on_unparsable", "skip")]));
    // Its notice shows that the reader holds everything before it.
    Client::new(&direct).await.send(&direct, &["last"]).await;
    let mut running = Running::start(&settings).await;
    until("the last message is read", async || running.notices("skipping") == 1).await;
    assert_eq!(running.batches(), [all(0..12), all(12..24)]);

    let summary = running.stop().await.unwrap();
    assert_eq!((summary.rows, summary.batches, summary.messages), (28, 3, 8));
    assert_eq!(acks(&relay).concat(), [3, 6, 8]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_prefetch_below_the_batch_size_does_not_stall() {
    let settings =
        filled(&[("prefetch", "5"), ("num_queues", "2"), ("flush_interval", "15m")], 40).await;
    let mut running = Running::start(&settings).await;
    running.has(40).await;
    assert_eq!(running.stop().await.unwrap().batches, 8);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_backlog_above_the_event_buffer_is_read_from_every_queue() {
    let mut settings = filled(&[("num_queues", "4")], 2000).await;
    settings.connection.event_buffer = 1000;
    assert_eq!(drain(&settings, 2000, 4).await, all(0..2000));
}

#[test]
#[ignore = "needs a broker"]
fn a_part_batch_is_written_on_time_and_then_nothing_wakes() {
    let wakes = Arc::new(AtomicUsize::new(0));
    let counter = wakes.clone();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().on_thread_unpark(move || _ = counter.fetch_add(1, Relaxed));
    runtime.build().unwrap().block_on(async {
        let settings = filled(&[("flush_interval", "5ms"), ("num_consumers", "2")], 4).await;
        let mut running = Running::start(&settings).await;
        running.has(4).await;
        let before = wakes.load(Relaxed);
        // A hundred flush intervals. A slow machine can only lower the count.
        tokio::time::sleep(Duration::from_millis(500)).await;
        assert!(wakes.load(Relaxed) - before < 15, "{} wakes", wakes.load(Relaxed) - before);
        running.stop().await.unwrap();
    });
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn rows_come_as_bytes_and_empty_messages_are_acknowledged() {
    let settings = table(&[("format", "CSV")]);
    let reader = Reader::open(&settings).await.unwrap().max_rows(2);
    let mut client = Client::new(&settings).await;
    client.send(&settings, &["", "\r\n", "\u{feff}1,\"a\r\nb\"\r\n\r\n2,c"]).await;
    let got = Arc::new(Mutex::new(Vec::new()));
    let store = got.clone();
    let sink = move |rows: Rows| {
        assert!(!rows.is_empty());
        store.lock().unwrap().extend(rows.iter().map(<[u8]>::to_vec));
        async { std::io::Result::Ok(()) }
    };
    assert_eq!(reader.run(sink, pending()).await.unwrap().messages, 3);
    assert_eq!(*got.lock().unwrap(), [&b"1,\"a\r\nb\""[..], b"2,c"]);
    assert_eq!(client.depths(&settings, 1).await, [0]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_limit_gives_exactly_that_many_rows_and_loses_none() {
    let settings = filled(&[("rows_per_message", "10"), ("num_consumers", "2")], 100).await;
    let reader = Reader::open(&settings).await.unwrap().max_rows(25);
    let mut first = Running::behind(reader, |_| async { Ok(()) });
    assert_eq!(first.ended().await.unwrap().messages, 2);
    assert_eq!((first.rows().len(), first.notices("5 of its rows")), (25, 1));

    let mut both = [first.rows(), drain(&settings, 80, 2).await].concat();
    both.sort_unstable();
    both.dedup();
    assert_eq!(both, all(0..100));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn stop_keeps_the_message_and_those_behind_it() {
    let settings = table(&[]);
    let mut running = Running::start(&settings).await;
    let mut client = Client::new(&settings).await;
    client.send(&settings, &POISONED).await;
    let error = running.ended().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unparsable);
    assert!(error.to_string().contains(&format!("{}: line 2: invalid type", name(&settings, 1))));
    assert_eq!((running.rows(), client.depths(&settings, 1).await), (vec![0], vec![2]));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn skip_discards_the_whole_message_and_says_so() {
    let settings = table(&[("on_unparsable", "skip")]);
    let mut running = Running::start(&settings).await;
    let mut client = Client::new(&settings).await;
    client.send(&settings, &POISONED).await;
    running.has(2).await;
    assert_eq!(running.stop().await.unwrap().unparsable, 1);
    assert_eq!((running.rows(), running.notices("skipping")), (all(0..2), 1));
    assert_eq!(client.depths(&settings, 1).await, [0]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_dead_letter_keeps_its_content_and_goes_nowhere_else() {
    let mut settings = table(&[("on_unparsable", "dead-letter")]);
    let mut client = Client::new(&settings).await;
    settings.connection.handshake.frame_max = 8192;
    let mut running = Running::start(&settings).await;
    // Through the default exchange, this header would lead back to the shard for ever.
    let shard = name(&settings, 1);
    let copy_to = harewire_client::codec::amqp::ArrayBuf::new().with(shard.as_str()).unwrap();
    let small = TableBuf::new().with("CC", copy_to.view()).unwrap().with("from", "app").unwrap();
    let large = TableBuf::new().with("from", "x".repeat(20_000).as_str()).unwrap();
    for headers in [&small, &large] {
        let fields = PropertyFields {
            headers: Some(headers.view()),
            message_id: Some("m".into()),
            expiration: Some("600000".into()),
            ..Default::default()
        };
        client.publish(&settings.exchange_name, "1", fields, POISONED[1]).await;
    }
    client.send(&settings, &[POISONED[0]]).await;
    running.has(1).await;
    assert_eq!(running.stop().await.unwrap().unparsable, 2);
    assert_eq!((running.rows(), running.notices("dead-lettering the message \"m\"")), (vec![0], 2));
    assert_eq!(client.depths(&settings, 1).await, [0]);

    for from in [Some("app"), None] {
        let letter = client.get(&name(&settings, "dead")).await.unwrap();
        let fields = letter.properties().fields().unwrap();
        let header = |name| fields.headers.unwrap().get(name).unwrap().and_then(|it| it.as_str());
        assert_eq!(letter.body(), POISONED[1]);
        assert_eq!((fields.expiration, fields.delivery_mode), (None, Some(2)));
        assert_eq!((header("from"), header("x-harewire-queue")), (from, Some(shard.as_str())));
        assert!(header("x-harewire-error").unwrap().starts_with("line 2: invalid type"));
    }
    assert!(client.get(&name(&settings, "dead")).await.is_none());
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_stuck_sink_holds_up_neither_other_shards_nor_the_shutdown() {
    let settings = table(&[("num_consumers", "2"), ("shutdown_timeout", "50ms")]);
    let stuck = Arc::new(tokio::sync::Notify::new());
    let signal = stuck.clone();
    let gate = move |batch: &[u32]| {
        let (is_stuck, signal) = (batch == [0], signal.clone());
        async move {
            if is_stuck {
                signal.notify_one();
                pending::<()>().await;
            }
            Ok(())
        }
    };
    let (relay, relayed) = relayed(&settings);
    let mut running = Running::behind(Reader::open(&relayed).await.unwrap(), gate);
    let mut client = Client::new(&settings).await;
    client.send(&settings, &[r#"{"n":0}"#]).await;
    stuck.notified().await;
    client.publish(&settings.exchange_name, "2", PropertyFields::default(), r#"{"n":1}"#).await;
    until("the other shard is acknowledged", async || acks(&relay).concat() == [1]).await;

    assert_eq!(running.stop().await.unwrap_err().kind(), ErrorKind::Sink);
    assert_eq!(running.rows(), [1]);
    // The abandoned consumer requeues its message in the background.
    until("the message is back", async || client.depths(&settings, 2).await == [1, 0]).await;
}
