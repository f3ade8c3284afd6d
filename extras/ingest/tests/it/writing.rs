//! Inserts.

use std::collections::HashSet;
use std::future::pending;
use std::sync::{Arc, Mutex};

use harewire_client::codec::amqp::{TableBuf, queue};
use harewire_ingest::{ErrorKind, Reader, Rows, Writer};
use harewire_testbed::{Direction, unique_name};
use tokio::io::AsyncWriteExt;

use crate::reading::relayed;
use crate::support::{Client, Running, all, drain, name, rows, table, until};

const MODES: [(&str, &str); 2] = [("transactional_channel", "0"), ("transactional_channel", "1")];

#[tokio::test]
#[ignore = "needs a broker"]
async fn rows_are_packed_into_persistent_messages_with_ids_of_their_own() {
    for mode in MODES {
        let settings =
            table(&[mode, ("format", "raw"), ("row_delimiter", "|"), ("rows_per_message", "3")]);
        let large = "x".repeat(300_000);
        for rows in [&["a", "b", "c", "d"][..], &["e", &large, "f"], &[]] {
            let mut writer = Writer::open(&settings).await.unwrap();
            assert_eq!(writer.insert(rows).await.unwrap(), rows.len() as u64);
            writer.close().await;
        }
        let (client, mut ids) = (Client::new(&settings).await, HashSet::new());
        for body in ["a|b|c|", "d|", "e|", &format!("{large}|"), "f|"] {
            let message = client.get(&name(&settings, 1)).await.unwrap();
            assert!(message.body() == body);
            assert_eq!(message.properties().delivery_mode().unwrap(), Some(2));
            assert!(ids.insert(message.properties().message_id().unwrap().unwrap().to_vec()));
        }
        assert_eq!(client.depths(&settings, 1).await, [0]);
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn awkward_values_come_back_as_they_were_inserted() {
    type Value = (String, Option<i32>);
    let texts = ["", " ", "\n", "a,b\t|", "\"", "\r\n\"\"", "\u{feff}é", "007", "\\N"];
    let values: Vec<Value> =
        texts.iter().zip(0..).map(|(&t, n)| (t.into(), (n > 1).then_some(n))).collect();
    for (format, delimiter) in [("CSV", "\n"), ("CSV", "|"), ("TSV", "\n"), ("TSV", "|")] {
        let settings = table(&[("format", format), ("row_delimiter", delimiter)]);
        Writer::open(&settings).await.unwrap().insert_serialized(&values).await.unwrap();
        let got = Arc::new(Mutex::new(Vec::new()));
        let store = got.clone();
        let sink = move |rows: Vec<Value>| {
            store.lock().unwrap().extend(rows);
            async { std::io::Result::Ok(()) }
        };
        let reader = Reader::open(&settings).await.unwrap().max_rows(values.len() as u64);
        reader.run_deserialized(sink, pending()).await.unwrap();
        assert_eq!(*got.lock().unwrap(), values);
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn the_widest_integers_are_written_in_full() {
    let rows = serialized("CSV", &[(u128::MAX, i128::MIN)]).await;
    assert!(rows.iter().eq([format!("{},{}", u128::MAX, i128::MIN).as_bytes()]));
}

async fn serialized(format: &str, values: &[impl serde::Serialize]) -> Rows {
    let settings = table(&[("format", format)]);
    Writer::open(&settings).await.unwrap().insert_serialized(values).await.unwrap();
    let got = Arc::new(Mutex::new(Vec::new()));
    let store = got.clone();
    let sink = move |rows: Rows| {
        store.lock().unwrap().extend(rows.iter().map(<[u8]>::to_vec));
        async { std::io::Result::Ok(()) }
    };
    let reader = Reader::open(&settings).await.unwrap().max_rows(values.len() as u64);
    reader.run(sink, pending()).await.unwrap();
    Rows::from_iter(&*got.lock().unwrap())
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_field_that_serde_skips_keeps_its_column() {
    #[derive(serde::Serialize)]
    struct Visit {
        #[serde(skip_serializing_if = "Option::is_none")]
        from: Option<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        to: Option<u8>,
    }
    let visits = [Visit { from: None, to: Some(2) }, Visit { from: Some(1), to: None }];
    assert_eq!(serialized("CSV", &visits).await, Rows::from_iter([r#""",2"#, r#"1,"""#]));
    assert_eq!(serialized("TSV", &visits).await, Rows::from_iter(["\\N\t2", "1\t\\N"]));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn values_become_csv_as_in_the_csv_crate() {
    let texts = ["", "007", "a \"b\",\n", "\\N"];
    let value = (-1, [1.0, 0.25, 1e21, f64::NAN], 0.1_f32, true, 'é', None::<u8>, (), texts);
    let mut theirs =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    theirs.serialize(value).unwrap();
    let theirs = theirs.into_inner().unwrap();
    assert_eq!(serialized("CSV", &[value]).await, Rows::from_iter([theirs.trim_ascii_end()]));

    let mut writer = Writer::open(&table(&[("format", "CSV")])).await.unwrap();
    let error = writer.insert_serialized([vec![1, 2], vec![3]]).await.unwrap_err().to_string();
    assert!(error.starts_with("row 2: its width is 1, but the first row's is 2"), "{error}");
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn raw_without_a_delimiter_carries_any_bytes() {
    let settings = table(&[("format", "raw"), ("row_delimiter", "none")]);
    let sent: [&[u8]; 3] = [b"\xff\xfe\n\0\r\n", b"", b"\xef\xbb\xbf"];
    Writer::open(&settings).await.unwrap().insert(sent).await.unwrap();
    let sink = move |rows: Rows| async move {
        assert!(rows.iter().eq(sent));
        std::io::Result::Ok(())
    };
    let settings = crate::support::with(&settings, &[("flush_interval", "15m")]);
    let reader = Reader::open(&settings).await.unwrap().max_rows(3);
    assert_eq!(reader.run(sink, pending()).await.unwrap().rows, 3);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_row_that_would_not_be_read_back_stops_the_whole_insert() {
    let cases = [
        ("JSONEachRow", "{}", &["{", "{}{}", "1", ""][..]),
        ("CSV", "a", &["\"a", "a\nb", " "]),
        ("raw", "a", &["a\nb", "a\r", "\u{feff}a", ""]),
    ];
    for (format, good, bad_rows) in cases {
        let settings = table(&[("format", format)]);
        let mut writer = Writer::open(&settings).await.unwrap();
        for bad in bad_rows {
            let error = writer.insert([good, bad]).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidRow);
            assert!(error.to_string().starts_with("row 2: "), "{error}");
        }
        assert_eq!(Client::new(&settings).await.depths(&settings, 1).await, [0]);
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn bad_input_says_its_line_and_what_was_inserted() {
    // Padding takes the input over several reads.
    let good: String = (0..3000).map(|n| format!("{{\"n\":{n}{}}}\r\n", " ".repeat(800))).collect();
    let input = format!("{good}{{\"n\":oops}}\n{{\"n\":3000}}\n");
    for (mode, says, kept) in
        [(MODES[0], "before it: 3000", 3000), (MODES[1], "no row was inserted", 0)]
    {
        let settings = table(&[mode]);
        let mut writer = Writer::open(&settings).await.unwrap();
        let error = writer.insert_from(input.as_bytes()).await.unwrap_err().to_string();
        assert!(error.starts_with("line 3001: expected value") && error.ends_with(says), "{error}");
        assert_eq!(writer.insert_from(&b"{\"n\":9999}"[..]).await.unwrap(), 1);
        assert_eq!(
            drain(&settings, kept as usize + 1, 1).await,
            [all(0..kept), vec![9999]].concat()
        );
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn the_rows_of_a_pipe_are_published_as_they_come() {
    let settings = table(&[]);
    let mut running = Running::start(&settings).await;
    let mut writer = Writer::open(&settings).await.unwrap();
    let (mut pipe, input) = tokio::io::duplex(64);
    let insert = tokio::spawn(async move { writer.insert_from(input).await });
    pipe.write_all(b"{\"n\":0}\n{\"n\"").await.unwrap();
    running.has(1).await;
    pipe.write_all(b":1}").await.unwrap();
    drop(pipe);
    assert_eq!(insert.await.unwrap().unwrap(), 2);
    running.has(2).await;
    running.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn an_unroutable_message_is_an_error_and_the_next_insert_declares_again() {
    for (mode, kind) in MODES.into_iter().flat_map(|mode| [(mode, ""), (mode, "fanout")]) {
        let settings = table(&[mode, ("exchange_type", kind)]);
        let mut writer = Writer::open(&settings).await.unwrap();
        let (client, shard) = (Client::new(&settings).await, name(&settings, 1));
        let delete = queue::Delete { queue: shard.as_str().into(), ..Default::default() };
        client.channel.call(delete).await.unwrap();
        let error = writer.insert_serialized(rows(0..300)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unroutable, "{error}");
        writer.insert_serialized(rows(0..5)).await.unwrap();
        assert_eq!(drain(&settings, 5, 1).await, all(0..5));
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_refused_message_is_an_error() {
    for mode in MODES {
        let settings = table(&[mode]);
        let mut writer = Writer::open(&settings).await.unwrap();
        let client = Client::new(&settings).await;
        let (full, sharder) = (unique_name("full"), name(&settings, "shards"));
        let arguments = TableBuf::new().with("x-max-length", 0).unwrap();
        let arguments = arguments.with("x-overflow", "reject-publish").unwrap();
        let (queue, exchange) = (full.as_str().into(), sharder.as_str().into());
        let arguments = arguments.view();
        let declare = queue::Declare { queue, exclusive: true, arguments, ..Default::default() };
        client.channel.call(declare).await.unwrap();
        let bind = queue::Bind { queue, exchange, routing_key: "1".into(), ..Default::default() };
        client.channel.call(bind).await.unwrap();
        let error = writer.insert_serialized(rows(0..1)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
        client.connection.close().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_transaction_whose_answer_is_lost_fails() {
    let (relay, settings) = relayed(&table(&[MODES[1]]));
    let mut writer = Writer::open(&settings).await.unwrap();
    relay.cut_on(Direction::ToClient, &[0, 90, 0, 21]);
    let error = writer.insert_serialized(rows(0..1)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connection);
    assert_eq!(writer.insert_serialized(rows(0..1)).await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_message_whose_confirm_is_lost_is_sent_again_with_its_id() {
    let direct = table(&[]);
    let (relay, settings) = relayed(&direct);
    let (tell, notices) = std::sync::mpsc::channel();
    let writer = Writer::open(&settings).await.unwrap();
    let mut writer = writer.on_notice(move |notice| tell.send(notice.to_string()).unwrap());
    relay.cut_on(Direction::ToClient, &[0, 60, 0, 80]);
    assert_eq!(writer.insert_serialized(rows(0..1)).await.unwrap(), 1);
    assert!(notices.try_recv().unwrap().ends_with("may arrive twice: 1"));
    let (client, shard) = (Client::new(&direct).await, name(&direct, 1));
    let (first, second) = (client.get(&shard).await.unwrap(), client.get(&shard).await.unwrap());
    assert_eq!(first.properties().message_id(), second.properties().message_id());
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_cancelled_transaction_is_not_committed_by_the_next() {
    let direct = table(&[MODES[1]]);
    let (relay, settings) = relayed(&direct);
    let mut writer = Writer::open(&settings).await.unwrap();
    let (mut pipe, input) = tokio::io::duplex(64);
    pipe.write_all(b"{\"n\":777}\n").await.unwrap();
    let is_sent =
        async || relay.recorded(Direction::ToServer).concat().windows(4).any(|it| it == b"777}");
    tokio::select! {
        outcome = writer.insert_from(input) => panic!("{outcome:?}"),
        () = until("the row is published", is_sent) => {}
    }
    writer.insert_serialized(rows(0..1)).await.unwrap();
    assert_eq!(drain(&direct, 1, 1).await, [0]);
}
