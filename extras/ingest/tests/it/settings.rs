//! Wrong settings, which need no broker to be refused.

use std::time::Duration;

use harewire_ingest::{ErrorKind, ExchangeType, Reader, Settings, Writer};
use harewire_testbed::Relay;

#[tokio::test]
async fn a_wrong_setting_is_refused_by_name_before_connecting() {
    let nobody = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let relay = Relay::to(nobody.local_addr().unwrap());
    relay.refuse();
    let long = "é".repeat(130);
    let cases: &[&[(&str, &str)]] = &[
        &[("table", " ")],
        &[("table", "a\nb")],
        &[("table", &long)],
        &[("uri", "http://app:hunter2@host")],
        &[("host_port", "amqp://app:hunter2@host")],
        &[("host_port", "host:0")],
        &[("exchange_name", "")],
        &[("exchange_name", "harewire:x:t:shards")],
        &[("exchange_type", "round_robin")],
        &[("routing_key_list", "orders")],
        &[("exchange_type", "fanout"), ("routing_key_list", "orders")],
        &[("skip_empty_rows", "true"), ("keep_empty_rows", "true")],
        &[
            ("exchange_type", "headers"),
            ("routing_key_list", "a=1,b=1,c=1,d=1,e=1,f=1,g=1,h=1,i=1,j=1,k=1"),
        ],
        &[("exchange_type", "direct"), ("routing_key_list", " , ")],
        &[("exchange_type", "topic"), ("routing_key_list", &long)],
        &[("exchange_type", "headers"), ("routing_key_list", "format")],
        &[("exchange_type", "headers"), ("routing_key_list", "x-match=some,a=1")],
        &[("exchange_type", "headers"), ("routing_key_list", "x-match=all")],
        &[("exchange_type", "headers"), ("routing_key_list", "a=1,a=2")],
        &[("exchange_type", "headers"), ("routing_key_list", "x-kind=1")],
        &[("exchange_type", "consistent_hash"), ("routing_key_list", "0")],
        &[("exchange_type", "consistent_hash"), ("routing_key_list", "1,2")],
        &[("format", "XML")],
        &[("row_delimiter", "ab")],
        &[("row_delimiter", r"\xff")],
        &[("row_delimiter", "none")],
        &[("format", "CSV"), ("row_delimiter", ",")],
        &[("field_separator", ";")],
        &[("format", "CSV"), ("field_separator", "\"")],
        &[("format", "CSV"), ("field_separator", ";"), ("row_delimiter", ";")],
        &[("format", "TSV"), ("num_columns", "0")],
        &[("format", "TSV"), ("field_separator", "n")],
        &[("format", "TSV"), ("row_delimiter", "\\")],
        &[("column_names", "a,b")],
        &[("format", "TSV"), ("column_names", "a\tb")],
        &[("format", "CSV"), ("num_columns", "3"), ("column_names", "a,b")],
        &[("num_consumers", "0")],
        &[("num_consumers", "1000")],
        &[("num_queues", "-1")],
        &[("num_consumers", "2"), ("num_queues", "18446744073709551615")],
        &[("queue_type", "stream")],
        &[("batch_size", "0")],
        &[("prefetch", "0")],
        &[("prefetch", "65536")],
        &[("flush_interval", "0.5")],
        &[("flush_interval", "-1s")],
        &[("flush_interval", "16m")],
        &[("on_unparsable", "retry")],
        &[("transactional_channel", "maybe")],
        &[("rows_per_message", "0")],
    ];
    for case in cases {
        let mut settings = Settings::new("t", "x");
        settings.set("uri", &relay.amqp_uri()).unwrap();
        let errors = match case.iter().try_for_each(|(name, value)| settings.set(name, value)) {
            Err(error) => vec![error],
            Ok(()) => vec![
                Reader::open(&settings).await.unwrap_err(),
                Writer::open(&settings).await.unwrap_err(),
            ],
        };
        let name = case.last().unwrap().0;
        for error in errors {
            assert_eq!((error.kind(), error.setting()), (ErrorKind::InvalidSetting, Some(name)));
            assert!(error.to_string().contains(name), "{error}");
            assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
        }
    }
    assert_eq!(relay.refused(), 0);
}

#[test]
fn settings_are_read_as_people_type_them() {
    let mut settings = Settings::new("t", "x");
    for spelling in ["consistent_hash", "x-consistent-hash", " Consistent-Hash "] {
        settings.exchange_type = None;
        settings.set("exchange_type", spelling).unwrap();
        assert_eq!(settings.exchange_type, Some(ExchangeType::ConsistentHash));
    }
    for (text, byte) in
        [("\n", 10), (r"\n", 10), (r"\r\n", 10), (r"\0", 0), (r"\x1e", 30), (" ", 32)]
    {
        settings.set("row_delimiter", text).unwrap();
        assert_eq!(settings.row_delimiter, Some(byte));
    }
    for (text, millis) in [("250", 250), ("250 ms", 250), ("1.5s", 1500), ("2m", 120_000)] {
        settings.set("flush_interval", text).unwrap();
        assert_eq!(settings.flush_interval, Duration::from_millis(millis));
    }
    for (text, seconds) in
        [("1h", 3600), ("1m30s", 90), ("2 MIN", 120), (".5m", 30), ("0", 0), ("1000.0", 1)]
    {
        settings.set("shutdown_timeout", text).unwrap();
        assert_eq!(settings.shutdown_timeout, Duration::from_secs(seconds));
    }
    settings.set("uri", "amqp://app:hunter2@old/orders").unwrap();
    settings.set("host_port", "[::1]:5673").unwrap();
    assert_eq!((settings.connection.host.as_str(), settings.connection.port), ("::1", 5673));
    assert_eq!(settings.connection.handshake.virtual_host, "orders");
    assert!(!format!("{settings:?}").contains("hunter2"));
    assert!(
        settings.set("format", "CSVWithNames").unwrap_err().to_string().contains("column_names")
    );
    assert!(settings.set("shards", "2").unwrap_err().to_string().contains("num_queues"));
}
