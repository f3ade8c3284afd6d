//! Which messages a producer takes, held against what a consumer over AMQP 0-9-1 can read
//! (spec/message.md, "Messages that a 0-9-1 consumer cannot read").

use harewire_streams::ErrorKind;
use harewire_streams::client::amqp::{Connection, Event};
use harewire_streams::codec::amqp::{OffsetSpec, TableBuf, basic};
use harewire_streams::codec::message::SectionKind::{self, *};
use harewire_streams::codec::message::{
    self, ArrayBuf, DescribedBuf, ListBuf, MapBuf, Message, MessageBuilder, Publishable, Raw,
    Section, Type, Value,
};
use harewire_testbed::shared;

use crate::support::*;

const BODY: (SectionKind, Value<'static>) = (Data, Value::Binary(b"body"));

fn record(sections: &[(SectionKind, Value<'_>)]) -> Vec<u8> {
    let mut record = Vec::new();
    for &(kind, value) in sections {
        Section::new(kind, value).encode(&mut record).unwrap();
    }
    record
}

fn with_pair(kind: SectionKind, key: Value<'_>, value: Value<'_>) -> Vec<u8> {
    record(&[(kind, MapBuf::new().with(key, value).unwrap().view().into()), BODY])
}

/// Every kind of value in every place that the broker converts, and sections in odd arrangements.
fn samples() -> Vec<(String, Vec<u8>)> {
    let (long, list, map) = ("x-".repeat(128), ListBuf::new(), MapBuf::new());
    let described = DescribedBuf::new(7_u64, "seven").unwrap();
    let values = [
        Value::Null,
        Value::Bool(true),
        Value::U8(1),
        Value::U16(300),
        Value::U32(1),
        Value::U64(1),
        Value::U64(u64::MAX),
        Value::I8(-1),
        Value::I16(1),
        Value::I32(1),
        Value::I64(1),
        Value::F32(0.5),
        Value::F64(0.5),
        Value::F64(f64::NAN),
        Value::Decimal32([0; 4]),
        Value::Decimal128([0; 16]),
        Value::Char(65),
        Value::Timestamp(1),
        Value::Timestamp(-5000),
        Value::Uuid([1; 16]),
        Value::Binary(b"b"),
        "1".into(),
        long.as_str().into(),
        Value::symbol("x-s"),
        Value::symbol("s"),
        Value::symbol(&long),
        list.view().into(),
        map.view().into(),
        described.view().into(),
    ];
    let mut samples = Vec::new();
    for value in values {
        let mut add = |place: &str, record| samples.push((format!("{place}: {value:?}"), record));
        let property = |value: Value<'_>| with_pair(ApplicationProperties, "k".into(), value);
        let annotation =
            |key, value: Value<'_>| with_pair(MessageAnnotations, Value::symbol(key), value);
        add("property", property(value));
        add("property key", with_pair(ApplicationProperties, value, "v".into()));
        add("annotation key", with_pair(MessageAnnotations, value, "v".into()));
        add("delivery annotation key", with_pair(DeliveryAnnotations, value, "v".into()));
        add("delivery annotation", with_pair(DeliveryAnnotations, Value::symbol("x-k"), value));
        for (key, value) in [(value, "v".into()), (Value::symbol("x-k"), value)] {
            let footer = MapBuf::new().with(key, value).unwrap();
            add("footer", record(&[BODY, (Footer, footer.view().into())]));
        }
        add("x-cc list", annotation("x-cc", ListBuf::new().with(value).unwrap().view().into()));
        for key in [
            "x-any",
            "x-cc",
            "x-basic-type",
            "x-basic-expiration",
            "x-basic-priority",
            "x-basic-delivery-mode",
            "x-exchange",
            "x-routing-key",
        ] {
            add(key, annotation(key, value));
        }
        add("list", property(ListBuf::new().with(value).unwrap().view().into()));
        add("nested key", property(MapBuf::new().with(value, 1).unwrap().view().into()));
        add("nested value", property(MapBuf::new().with("k", value).unwrap().view().into()));
        if value.kind() != Type::Described {
            let array = ArrayBuf::new(value.kind()).unwrap().with(value).unwrap();
            add("array", property(array.view().into()));
            add("array body", record(&[(SectionKind::Value, array.view().into())]));
        }
        let id = message::Properties { message_id: Some(value), ..Default::default() };
        add("message id", MessageBuilder::new().properties(id).to_vec().unwrap());
        let id = message::Properties { correlation_id: Some(value), ..Default::default() };
        add("correlation id", MessageBuilder::new().properties(id).to_vec().unwrap());
        add("value", record(&[(SectionKind::Value, value)]));
    }
    for field in 0..13 {
        let mut list = ListBuf::new();
        (0..field).for_each(|_| list.push(Value::Null).unwrap());
        let value = match field {
            1 => Value::Binary(long.as_bytes()),
            6 | 7 => Value::symbol(&long),
            8 | 9 => Value::Timestamp(-5000),
            11 => Value::U32(u32::MAX),
            _ => long.as_str().into(),
        };
        list.push(value).unwrap();
        samples.push((format!("field {field}"), record(&[(Properties, list.view().into()), BODY])));
    }
    let (list, map) = (list.view().into(), map.view().into());
    let header = (Header, list);
    let arrangements: [&[_]; 14] = [
        &[],
        &[header],
        &[header, BODY, (Footer, map)],
        &[header, header, BODY],
        &[BODY, BODY],
        &[BODY, header],
        &[BODY, (Sequence, list)],
        &[(Sequence, list), (Sequence, list)],
        &[(SectionKind::Value, list), (SectionKind::Value, list)],
        &[(ApplicationProperties, map), (Properties, list), BODY],
        &[(Properties, list), (MessageAnnotations, map), BODY],
        &[(Properties, Value::Null), BODY],
        &[(ApplicationProperties, Value::Null), BODY],
        &[(Data, Value::Null)],
    ];
    samples.extend(arrangements.map(|all| (format!("order: {all:?}"), record(all))));
    samples.push(("text".into(), b"text".into()));
    samples
}

/// Whether a consumer over AMQP 0-9-1 gets the record at `offset`. It takes the connection to use,
/// and leaves none if the broker closes it.
async fn is_readable(connection: &mut Option<Connection>, stream: &str, offset: u64) -> bool {
    let open = match connection.take() {
        Some(open) => open,
        None => Connection::connect(&shared().amqp_uri().parse().unwrap()).await.unwrap().0,
    };
    let channel = open.open_channel().await.unwrap();
    let (mut events, mut arguments) = (channel.events().unwrap(), TableBuf::new());
    channel.call(basic::Qos { prefetch_count: 1, ..Default::default() }).await.unwrap();
    OffsetSpec::Offset(offset).push_to(&mut arguments).unwrap();
    let (queue, arguments) = (stream.into(), arguments.view());
    channel.call(basic::Consume { queue, arguments, ..Default::default() }).await.ok();
    let is_read = matches!(soon("it is read", events.next()).await, Some(Event::Delivery(_)));
    *connection = is_read.then_some(open);
    is_read
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn what_closes_an_amqp_consumers_connection_is_refused() {
    if !needs(4, 2) {
        return;
    }
    let (environment, mut connection, mut wrong) = (direct().await, None, Vec::new());
    let stream = new_stream(&environment).await;
    let producer = environment.producer().open(&stream).await.unwrap();
    for ((name, record), offset) in samples().into_iter().zip(0..) {
        let checked = Message::from_bytes(&record).check();
        if checked.is_err() {
            let error = producer.send(Message::from_bytes(&record)).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
        }
        producer.send(Raw(&record)).await.unwrap();
        producer.flush().await.unwrap();
        let is_readable = is_readable(&mut connection, &stream, offset).await;
        // In these places the broker puts up with some values that make no sense there.
        let is_strict = ["x-basic", "x-cc", "x-exchange", "x-routing-key", "nested key", "order"];
        let is_strict = is_strict.iter().any(|place| name.starts_with(place));
        if is_readable != checked.is_ok() && !(is_readable && is_strict) {
            wrong.push(format!("{name:.70}: {checked:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_batch_with_such_a_message_is_not_taken() {
    let environment = direct().await;
    let (stream, good) = (new_stream(&environment).await, MessageBuilder::new().data("0"));
    let annotations = MapBuf::new().with(Value::symbol("x-basic-priority"), "high").unwrap();
    let long = "x".repeat(256);
    let properties =
        message::Properties { content_type: Some(long.as_str().into()), ..Default::default() };
    let plain = environment.producer().open(&stream).await.unwrap();
    let named = environment.deduplicating_producer("p").open(&stream).await.unwrap();
    for bad in [good.message_annotations(annotations.view()), good.properties(properties)] {
        let with_ids = named.send_batch_with_ids(&[(1, good), (2, bad)]).await;
        for result in [plain.send_batch(&[good, bad]).await, with_ids] {
            assert!(result.unwrap_err().to_string().contains("AMQP 0-9-1 consumer"));
        }
    }
    assert_eq!((plain.counters().sent, named.counters().sent), (0, 0));
}
