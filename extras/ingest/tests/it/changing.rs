//! Changing a table's routes while messages flow: another key list, or the layout of version 0.1.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use harewire_client::codec::amqp::{Table, TableBuf, exchange, queue};
use harewire_ingest::{ErrorKind, Reader, Settings, Writer};
use harewire_testbed::Direction;

use crate::reading::relayed;
use crate::support::{Client, Running, all, name, read_all, rows, table, until, with};

/// Declares three shards as both releases of version 0.1 did. Never change this to make a test pass.
///
/// The shards are bound out of order, as after one was deleted, so that this hash and a new one
/// disagree about most messages.
async fn declare_as_released(client: &Client, settings: &Settings, kind: &str, keys: &[&str]) {
    let (public, shards) = (settings.exchange_name.as_str(), name(settings, "shards"));
    let by_id = TableBuf::new().with("hash-property", "message_id").unwrap();
    let exchanges = match kind {
        "" => [(public, "fanout", Table::EMPTY), (&shards, "direct", Table::EMPTY)],
        _ => [(public, kind, Table::EMPTY), (&shards, "x-consistent-hash", by_id.view())],
    };
    for (name, kind, arguments) in exchanges {
        let (exchange, kind) = (name.into(), kind.into());
        let declare =
            exchange::Declare { exchange, kind, durable: true, arguments, ..Default::default() };
        client.channel.call(declare).await.unwrap();
    }
    let classic = TableBuf::new().with("x-queue-type", "classic").unwrap();
    for number in ["3", "1", "2"] {
        let name = name(settings, number);
        let (queue, arguments) = (name.as_str().into(), classic.view());
        let declare = queue::Declare { queue, durable: true, arguments, ..Default::default() };
        client.channel.call(declare).await.unwrap();
        let key = match kind {
            "" => number,
            "x-consistent-hash" => "16",
            _ => "1",
        };
        let (exchange, routing_key) = (shards.as_str().into(), key.into());
        let bind = queue::Bind { queue, exchange, routing_key, ..Default::default() };
        client.channel.call(bind).await.unwrap();
    }
    for &key in keys {
        let (source, destination, routing_key) =
            (public.into(), shards.as_str().into(), key.into());
        let bind = exchange::Bind { source, destination, routing_key, ..Default::default() };
        client.channel.call(bind).await.unwrap();
    }
}

/// Publishes confirmed rows with `keys` in turn before, during and after `change`, and asserts that
/// the table has each exactly once.
async fn through(settings: &Settings, keys: &[&str], change: impl Future<Output = ()>) {
    let (mut client, mut sent) = (Client::new(settings).await, 0);
    let mut publish = async || {
        for key in keys.iter().cycle().take(6) {
            client.publish_row(&settings.exchange_name, key, Table::EMPTY, sent).await;
            sent += 1;
        }
        client.confirmed().await;
    };
    publish().await;
    let is_done = AtomicBool::new(false);
    let changing = async {
        change.await;
        is_done.store(true, Relaxed);
    };
    tokio::join!(changing, async {
        while !is_done.load(Relaxed) {
            publish().await;
        }
    });
    publish().await;
    assert_eq!(read_all(settings).await, all(0..sent));
}

async fn open(settings: &Settings) {
    Reader::open(settings).await.unwrap();
}

/// Returns those of `keys` that reach the table, with no reader opened before they are published.
async fn reaching<'k>(settings: &Settings, keys: &[&'k str]) -> Vec<&'k str> {
    let mut client = Client::new(settings).await;
    for (key, n) in keys.iter().zip(0..) {
        client.publish_row(&settings.exchange_name, key, Table::EMPTY, n).await;
    }
    client.confirmed().await;
    read_all(settings).await.into_iter().map(|n| keys[n as usize]).collect()
}

fn topic(list: &str) -> Settings {
    table(&[("exchange_type", "topic"), ("routing_key_list", list), ("num_queues", "3")])
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_released_table_moves_with_nothing_lost_or_doubled() {
    let cases: [(_, &[_], _, _, &[_], &[_]); 6] = [
        ("", &[""], "", "2", &["1", "2", "3"], &["hr.salary", "public.a"]),
        ("", &[""], "", "4", &["1", "2", "3"], &["hr.salary", "public.a"]),
        ("fanout", &[""], "", "3", &["any"], &["hr.salary", "public.a"]),
        ("x-consistent-hash", &["2"], "2", "3", &["a", "b"], &["hr.salary", "public.a"]),
        ("direct", &["public.a", "hr.salary"], "public.a", "2", &["public.a"], &["public.a"]),
        ("topic", &["#"], "public.*", "4", &["public.a", "public.b"], &["public.a"]),
    ];
    for (kind, bound, list, shards, keys, later) in cases {
        let settings =
            table(&[("exchange_type", kind), ("routing_key_list", list), ("num_queues", shards)]);
        declare_as_released(&Client::new(&settings).await, &settings, kind, bound).await;
        through(&settings, keys, open(&settings)).await;
        assert_eq!(reaching(&settings, &["hr.salary", "public.a"]).await, later, "{kind}");

        // The released writer publishes here.
        let mut client = Client::new(&settings).await;
        client.publish_row(&name(&settings, "shards"), "1", Table::EMPTY, 7).await;
        client.confirmed().await;
        assert_eq!(read_all(&settings).await, [7]);
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn released_writers_that_start_during_the_move_double_nothing() {
    let settings = with(&topic("public.*"), &[("num_queues", "2")]);
    declare_as_released(&Client::new(&settings).await, &settings, "topic", &["#"]).await;
    // A writer declares a table that exists in the same way as a released one.
    let writer = with(&settings, &[("num_queues", "3"), ("transactional_channel", "1")]);
    let starting = async {
        loop {
            Writer::open(&writer).await.ok();
        }
    };
    let change = async {
        tokio::select! {
            () = open(&settings) => {}
            () = starting => {}
        }
    };
    through(&settings, &["public.a"], change).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_change_of_list_that_is_cut_short_is_finished_by_the_next_reader() {
    for answer in [[0, 40, 0, 31], [0, 40, 0, 21]] {
        let wide = topic("#");
        let narrow = with(&wide, &[("routing_key_list", "public.*")]);
        open(&wide).await;
        let (relay, cut) = relayed(&narrow);
        relay.cut_on(Direction::ToClient, &[&[0, 0, 0, 4][..], &answer, &[0xce]].concat());
        let change = async {
            assert_eq!(Reader::open(&cut).await.unwrap_err().kind(), ErrorKind::Connection);
            open(&narrow).await;
        };
        through(&narrow, &["public.a"], change).await;
        assert_eq!(reaching(&narrow, &["hr.salary", "public.a"]).await, ["public.a"]);
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_move_that_is_cut_short_is_finished_by_the_next_reader() {
    // The answers to queue.unbind, exchange.bind and exchange.delete.
    let [unbound, bound, deleted] = [[0, 50, 0, 51], [0, 40, 0, 31], [0, 40, 0, 21]];
    let cuts = [(unbound, 2), (unbound, 5)].into_iter();
    let cuts = cuts.chain((1..=7).map(|nth| (bound, nth))).chain((1..=4).map(|nth| (deleted, nth)));
    let case = async |(answer, nth): ([u8; 4], usize)| {
        let settings = topic("public.*");
        declare_as_released(&Client::new(&settings).await, &settings, "topic", &["#"]).await;
        let (relay, cut) = relayed(&settings);
        let frame = [&[0, 0, 0, 4][..], &answer, &[0xce]].concat();
        let mut seen = Vec::new();
        relay.cut_when(Direction::ToClient, move |read| {
            seen.extend_from_slice(read);
            (seen.windows(frame.len()).filter(|it| *it == frame).count() >= nth).then_some(0)
        });
        let change = async {
            assert_eq!(Reader::open(&cut).await.unwrap_err().kind(), ErrorKind::Connection);
            open(&settings).await;
        };
        through(&settings, &["public.a"], change).await;
        assert_eq!(reaching(&settings, &["hr.salary", "public.a"]).await, ["public.a"]);
    };
    futures_util::future::join_all(cuts.map(case)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_table_gets_only_what_its_latest_list_says() {
    let (wide, keys) = (topic("#"), ["hr.salary", "public.a"]);
    let narrow = with(&wide, &[("routing_key_list", "public.*")]);
    open(&wide).await;
    for (settings, expected) in [(&narrow, &keys[1..]), (&wide, &keys), (&narrow, &keys[1..])] {
        let readers = async { _ = tokio::join!(open(settings), open(settings), open(settings)) };
        through(settings, &["public.a"], readers).await;
        assert_eq!(reaching(settings, &keys).await, expected);
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn neither_a_writer_nor_a_reader_that_reconnects_brings_an_old_list_back() {
    let wide = topic("#");
    let narrow = with(&wide, &[("routing_key_list", "public.*")]);
    let (relay, stale) = relayed(&wide);
    let mut running = Running::start(&stale).await;
    let mut writer = Writer::open(&wide).await.unwrap();
    open(&narrow).await;
    writer.insert_serialized(rows(0..1)).await.unwrap();
    running.has(1).await;
    relay.cut();
    until("the reader has resumed", async || running.notices("connected again") > 0).await;
    running.stop().await.unwrap();
    read_all(&narrow).await;
    Writer::open(&wide).await.unwrap();
    assert_eq!(reaching(&narrow, &["hr.salary", "public.a"]).await, ["public.a"]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_weight_that_the_broker_would_ignore_is_refused() {
    let settings = table(&[("exchange_type", "consistent_hash"), ("routing_key_list", "2")]);
    open(&settings).await;
    let error = Reader::open(&with(&settings, &[("routing_key_list", "3")])).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Conflict && error.to_string().contains("weight"), "{error}");
    open(&settings).await;
}
