//! The `x-stream-offset` argument and header.

use std::time::Duration;

use harewire_codec::amqp::{
    OffsetSpec, Properties, PropertiesBuf, PropertyFields, TableBuf, Value,
};

#[track_caller]
fn assert_sent_as(offset: OffsetSpec, value: Value<'_>) {
    let mut arguments = TableBuf::new();
    offset.push_to(&mut arguments).unwrap();
    assert_eq!(arguments, TableBuf::new().with("x-stream-offset", value).unwrap());
}

#[test]
fn text_becomes_what_the_broker_accepts() {
    for (text, value) in [
        ("first", "first".into()),
        (" Last\r\n", "last".into()),
        ("NEXT", "next".into()),
        ("0", Value::I64(0)),
        ("9223372036854775807", Value::I64(i64::MAX)),
        ("@1700000000", Value::Timestamp(1_700_000_000)),
        ("1Y", "31536000s".into()),
        ("1M", "2592000s".into()),
        ("1m", "60s".into()),
        ("1h30m", "5400s".into()),
        ("1D 20h 15m 22s", "159322s".into()),
    ] {
        let offset: OffsetSpec = text.parse().unwrap();
        assert_sent_as(offset, value);
        assert_eq!(OffsetSpec::from_value(value), Ok(offset));
    }
}

#[test]
fn other_text_is_refused_with_the_cause() {
    for (cause, texts) in [
        ("expected first, last, next", &["", "h", "-1", "oldest", "1h and"][..]),
        ("case matters", &["1d", "1w", "500ms", "1.5h", "1h 30", "5 s", "1é"]),
        ("above zero", &["0s", "0h 0m"]),
        ("after `@`", &["@", "@-1", "@noon"]),
        ("too large", &["18446744073709551616", "999999999999999Y", "18446744073709551615s 1s"]),
    ] {
        for text in texts {
            let error = text.parse::<OffsetSpec>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}

#[test]
fn an_interval_is_rounded_up_to_whole_seconds() {
    for (millis, sent) in [(0, "1s"), (1, "1s"), (1000, "1s"), (1001, "2s")] {
        assert_sent_as(OffsetSpec::Interval(Duration::from_millis(millis)), sent.into());
    }
}

#[test]
fn an_offset_that_would_read_as_negative_is_not_sent() {
    let mut arguments = TableBuf::new();
    assert!(OffsetSpec::Offset(1 << 63).push_to(&mut arguments).is_err());
    assert!(arguments.view().is_empty());
}

#[test]
fn values_are_read_as_a_broker_reads_them() {
    assert_eq!(OffsetSpec::from_value(Value::U8(5)), Ok(OffsetSpec::Offset(5)));
    assert_eq!(OffsetSpec::from_value(Value::I64(-1)), Ok(OffsetSpec::First));
    let texts = ["1d", "1w", "500ms", "1h30m", "0s", "1", "FIRST", "h"].map(Value::from);
    for value in texts.into_iter().chain([Value::F64(1.0), Value::Null]) {
        assert!(OffsetSpec::from_value(value).is_err(), "{value:?}");
    }
}

#[test]
fn a_delivery_tells_its_offset() {
    for (value, expected) in
        [(Value::I64(45), Some(45)), (Value::I64(-1), None), ("45".into(), None)]
    {
        let headers = TableBuf::new().with(OffsetSpec::KEY, value).unwrap();
        let fields = PropertyFields { headers: Some(headers.view()), ..Default::default() };
        let properties = PropertiesBuf::new(&fields).unwrap();
        assert_eq!(OffsetSpec::of_delivery(properties.view()), Ok(expected));
    }
    assert_eq!(OffsetSpec::of_delivery(Properties::EMPTY), Ok(None));
    assert!(OffsetSpec::of_delivery(Properties::from_bytes(&[0x20, 0])).is_err());
}

#[test]
fn what_is_shown_parses_back() {
    for text in ["first", "last", "next", "0", "@1700000000", "90s"] {
        assert_eq!(text.parse::<OffsetSpec>().unwrap().to_string(), text);
    }
}

#[test]
fn only_an_offset_makes_a_stream_consumer_skip_records() {
    use harewire_codec::stream::OffsetSpec::{First, Offset, TimestampMillis};
    assert_eq!([Offset(9), First, TimestampMillis(9)].map(|spec| spec.first_offset()), [9, 0, 0]);
}
