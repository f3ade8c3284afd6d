//! Which table and which shard gets a message.

use harewire_client::codec::amqp::{Table, TableBuf, Value};
use harewire_ingest::{ErrorKind, Reader, Settings, Writer};

use crate::support::{Client, Running, all, drain, name, read_all, rows, table, with};

const SHARDED: [(&str, &str); 2] = [("num_consumers", "2"), ("num_queues", "2")];
const MESSAGES: u32 = 600;

/// Publishes row `n` as `route` says, to two tables of 2 x 2 shards on one exchange, and inserts
/// more into each. Gives the published rows that each table got.
async fn two_tables(
    kind: &str,
    keys: [&str; 2],
    route: impl Fn(u32) -> (String, TableBuf),
) -> [Vec<u32>; 2] {
    let first = with(&table(&SHARDED), &[("exchange_type", kind), ("routing_key_list", keys[0])]);
    let second = with(&first, &[("table", "u"), ("routing_key_list", keys[1])]);
    let mut client = Client::new(&first).await;
    for settings in [&first, &second, &first] {
        Reader::open(settings).await.unwrap();
    }
    for n in 0..MESSAGES {
        let (key, headers) = route(n);
        client.publish_row(&first.exchange_name, &key, headers.view(), n).await;
    }
    client.confirmed().await;

    let mut got = [Vec::new(), Vec::new()];
    for (settings, got) in [&first, &second].into_iter().zip(&mut got) {
        let depths = client.depths(settings, 4).await;
        let total = depths.iter().sum::<u32>();
        assert!(depths.iter().all(|&depth| depth > total / 8), "published: {depths:?}");
        *got = drain(settings, total as usize, 4).await;
    }
    for (into, other) in [(&first, &second), (&second, &first)] {
        let mut writer = Writer::open(&with(into, &[("rows_per_message", "5")])).await.unwrap();
        assert_eq!(writer.insert_serialized(rows(0..1000)).await.unwrap(), 1000);
        let depths = client.depths(into, 4).await;
        assert!(depths.iter().all(|&depth| depth > 0), "inserted: {depths:?}");
        assert_eq!(client.depths(other, 4).await, [0; 4]);
        assert_eq!(drain(into, 1000, 4).await, all(0..1000));
    }
    got
}

fn by_key(keys: &'static [&str]) -> impl Fn(u32) -> (String, TableBuf) {
    |n| (keys[n as usize % keys.len()].into(), TableBuf::new())
}

/// The rows that were published with one of the `wanted` among `of` keys.
fn those(wanted: &[u32], of: u32) -> Vec<u32> {
    (0..MESSAGES).filter(|n| wanted.contains(&(n % of))).collect()
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn the_default_gives_each_table_everything() {
    let got = two_tables("", ["", ""], by_key(&["1", "2", "3", "4"])).await;
    assert_eq!(got, [all(0..MESSAGES), all(0..MESSAGES)]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn the_default_takes_any_routing_key() {
    let settings = table(&[]);
    Reader::open(&settings).await.unwrap();
    let mut client = Client::new(&settings).await;
    for (key, n) in ["", "orders", "0", "2", "1"].into_iter().zip(0..) {
        client.publish_row(&settings.exchange_name, key, Table::EMPTY, n).await;
    }
    client.confirmed().await;
    assert_eq!(read_all(&settings).await, all(0..5));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_header_matches_as_text_and_as_the_value_that_it_spells() {
    let sent: [[Value<'_>; 4]; 8] = [
        ["2020".into(), "true".into(), "1.5".into(), "007".into()],
        [2020i32.into(), true.into(), 1.5f64.into(), "007".into()],
        [2020i64.into(), "true".into(), 1.5f32.into(), "007".into()],
        [2020i16.into(), true.into(), "1.5".into(), "007".into()],
        [2020u16.into(), true.into(), "1.5".into(), 7.into()],
        [2021.into(), true.into(), 0.into(), 0.into()],
        [2020u32.into(), false.into(), 0.into(), 0.into()],
        [2021.into(), false.into(), 0.into(), 7.into()],
    ];
    for (mode, expected) in [("all", all(0..4)), ("any", all(0..7))] {
        let list = format!("x-match={mode},year=2020,new=true,rate=1.5,code=007");
        let settings = table(&[("exchange_type", "headers"), ("routing_key_list", &list)]);
        Reader::open(&settings).await.unwrap();
        let mut client = Client::new(&settings).await;
        for (values, n) in sent.iter().zip(0..) {
            let mut headers = TableBuf::new();
            for (name, value) in ["year", "new", "rate", "code"].into_iter().zip(values) {
                headers.push(name, *value).unwrap();
            }
            client.publish_row(&settings.exchange_name, "", headers.view(), n).await;
        }
        client.confirmed().await;
        assert_eq!(read_all(&settings).await, expected, "{mode}");
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn fanout_gives_each_table_everything() {
    let got = two_tables("fanout", ["", ""], by_key(&["any"])).await;
    assert_eq!(got, [all(0..MESSAGES), all(0..MESSAGES)]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn direct_matches_keys() {
    let got = two_tables("direct", ["a, b", "b,c,"], by_key(&["a", "b", "c", "d"])).await;
    assert_eq!(got, [those(&[0, 1], 4), those(&[1, 2], 4)]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn topic_matches_patterns_once() {
    let keys = by_key(&["z.logs", "a.b.logs", "z", "a.logs", "other"]);
    let got = two_tables("topic", ["*.logs,z.#", "#.logs"], keys).await;
    assert_eq!(got, [those(&[0, 2, 3], 5), those(&[0, 1, 3], 5)]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn headers_match_all_or_any() {
    let keys = ["x-match=all,format=logs,year=2020", "format = logs, year=2020, x-match=any"];
    let got = two_tables("headers", keys, |n| {
        let (format, year) =
            (["logs", "csv"][n as usize % 2], ["2020", "2021"][n as usize / 2 % 2]);
        (String::new(), TableBuf::new().with("format", format).unwrap().with("year", year).unwrap())
    });
    assert_eq!(got.await, [those(&[0], 4), those(&[0, 1, 2], 4)]);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn consistent_hash_divides_keys_between_tables() {
    // The key equals the id, which would starve shards if both levels hashed alike.
    let route = |n| (format!("id-{n}"), TableBuf::new());
    let [first, second] = two_tables("x-consistent-hash", ["", "2"], route).await;
    assert!(first.len() < second.len());
    let mut both = [first, second].concat();
    both.sort_unstable();
    assert_eq!(both, all(0..MESSAGES));
}

async fn publish(client: &mut Client, settings: &Settings, numbers: std::ops::Range<u32>) {
    for n in numbers {
        let key = (n % 4 + 1).to_string();
        client.publish_row(&settings.exchange_name, &key, Table::EMPTY, n).await;
    }
    client.confirmed().await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn fewer_shards_strand_nothing() {
    for (kind, later) in [("fanout", [100, 0, 0, 0]), ("", [25; 4])] {
        let many = with(&table(&SHARDED), &[("exchange_type", kind)]);
        let few = with(&many, &[("num_consumers", "1"), ("num_queues", "1")]);
        let mut client = Client::new(&many).await;
        Reader::open(&many).await.unwrap();
        publish(&mut client, &many, 0..100).await;
        assert_eq!(drain(&few, 100, 4).await, all(0..100));

        publish(&mut client, &many, 100..200).await;
        assert_eq!(client.depths(&many, 4).await, later);
        assert_eq!(drain(&few, 100, 4).await, all(100..200));

        Reader::open(&many).await.unwrap();
        publish(&mut client, &many, 200..300).await;
        assert!(!client.depths(&many, 4).await.contains(&0));
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_writer_with_more_shards_adds_none_behind_a_reader() {
    for kind in ["fanout", ""] {
        let settings = table(&[("exchange_type", kind)]);
        let mut running = Running::start(&settings).await;
        let mut writer = Writer::open(&with(&settings, &SHARDED)).await.unwrap();
        writer.insert_serialized(rows(0..200)).await.unwrap();
        running.has(200).await;
        assert_eq!(running.stop().await.unwrap().rows, 200);
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn messages_without_an_id_are_read_with_one_warning() {
    for (kind, warnings) in [("fanout", 1), ("", 0)] {
        let settings = with(&table(&SHARDED), &[("exchange_type", kind)]);
        let mut running = Running::start(&settings).await;
        Client::new(&settings).await.send(&settings, &[r#"{"n":0}"#, r#"{"n":1}"#]).await;
        running.has(2).await;
        running.stop().await.unwrap();
        assert_eq!(running.notices("message_id"), warnings);
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn an_exchange_that_exists_is_used_as_it_is_if_its_type_fits() {
    use harewire_client::codec::amqp::exchange;

    let alternate = TableBuf::new().with("alternate-exchange", "amq.fanout").unwrap();
    for (durable, auto_delete, arguments) in
        [(false, false, Table::EMPTY), (true, true, Table::EMPTY), (true, false, alternate.view())]
    {
        let settings = table(&[("exchange_type", "topic"), ("routing_key_list", "#")]);
        let (mut client, name) = (Client::new(&settings).await, settings.exchange_name.as_str());
        let (exchange, kind) = (name.into(), "topic".into());
        let declare = exchange::Declare {
            exchange,
            kind,
            durable,
            auto_delete,
            arguments,
            ..Default::default()
        };
        client.channel.call(declare).await.unwrap();
        let error =
            Reader::open(&with(&settings, &[("exchange_type", "direct")])).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict);

        Writer::open(&settings).await.unwrap().insert_serialized(rows(0..1)).await.unwrap();
        client.publish_row(name, "key", Table::EMPTY, 1).await;
        client.confirmed().await;
        assert_eq!(drain(&settings, 2, 1).await, [0, 1]);
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_conflict_names_its_setting_and_leaves_the_table_as_it_was() {
    let settings = table(&[]);
    Writer::open(&settings).await.unwrap().insert_serialized(rows(0..1)).await.unwrap();
    let changes = [
        ("exchange_type", "fanout"),
        ("exchange_type", "consistent_hash"),
        ("queue_type", "quorum"),
    ];
    for change in changes {
        let error = Reader::open(&with(&settings, &[change])).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict);
        assert!(error.to_string().contains(change.0), "{error}");
    }
    assert_eq!(Client::new(&settings).await.left_in(&name(&settings, 1)).await, 1);
}
