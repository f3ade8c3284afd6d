//! What RabbitMQ cannot take, and what it makes of values on their way through a stream.

use harewire_codec::amqp::{ArrayBuf, Decimal, Frame, Method, PropertiesBuf, PropertyFields};
use harewire_codec::amqp::{OffsetSpec, ReplyCode, Table, TableBuf, Value, basic, confirm, queue};
use harewire_codec::message::{self, ListBuf, MapBuf, Message, MessageBuilder};
use harewire_codec::stream::{self, PublishBuilder, Scratch, command};
use harewire_testbed::unique_name;

use crate::support::broker::{AmqpPeer, StreamPeer, method_of};
use crate::support::hex;

const DECIMAL: Decimal = Decimal { scale: 2, value: 995 };
const FILTER: &str = "x-stream-filter-value";

fn one<'v>(key: &str, value: impl Into<Value<'v>>) -> TableBuf {
    TableBuf::new().with(key, value).unwrap()
}

/// Headers, and the path of the fault for any queue and for a stream queue.
fn suspects() -> Vec<(TableBuf, Option<&'static str>, Option<&'static str>)> {
    let second = |value: Value<'_>| ArrayBuf::new().with(1).unwrap().with(value).unwrap();
    vec![
        (one("n", f64::MAX), None, None),
        (one("n", Value::Timestamp(u64::MAX / 2000)), None, None),
        (one("n", f64::NAN), Some("n"), Some("n")),
        (one("n", f32::NEG_INFINITY), Some("n"), Some("n")),
        (one("n", Value::SpecI16(1)), Some("n"), Some("n")),
        (one("n", Value::AsciiString("a".into())), Some("n"), Some("n")),
        (one("n", Value::WideString("a".into())), Some("n"), Some("n")),
        (one("n", Value::Char(b'a')), Some("n"), Some("n")),
        (one("t", &one("a", &second(f32::NAN.into()))), Some("t.a[1]"), Some("t.a[1]")),
        (Table::from_bytes(b"\x01k?").into(), Some(""), Some("")),
        (one("d", DECIMAL), None, Some("d")),
        (one("x-d", DECIMAL), None, Some("x-d")),
        (one("x-t", &one("d", DECIMAL)), None, Some("x-t.d")),
        (one("x-a", &second(DECIMAL.into())), None, Some("x-a[1]")),
        (one("CC", &second(DECIMAL.into())), None, Some("CC[1]")),
        (one("t", &one("d", DECIMAL)), None, None),
        (one("a", &second(DECIMAL.into())), None, None),
        (one(FILTER, ""), None, None),
        (one(FILTER, &"é".repeat(2048)), None, None),
        (one(FILTER, &"a".repeat(4097)), None, Some(FILTER)),
        (one(FILTER, "a\0"), None, Some(FILTER)),
        (one(FILTER, Value::String(b"\xff".into())), None, Some(FILTER)),
        (one(FILTER, b"a"), None, Some(FILTER)),
        (one(FILTER, 7), None, Some(FILTER)),
        (one(FILTER, Value::Null), None, Some(FILTER)),
        (one("x-amqp-1.0-properties", "text"), None, Some("x-amqp-1.0-properties")),
        (one("x-amqp-1.0-app-properties", "text"), None, Some("x-amqp-1.0-app-properties")),
        (one("x-amqp-1.0-properties", Value::String(b"\0\x53\x73\x45".into())), None, None),
        (one("x-amqp-1.0-properties", 1), None, None),
        (
            one("x-amqp-1.0-message-annotations", "text"),
            None,
            Some("x-amqp-1.0-message-annotations"),
        ),
        (one("x-basic-type", "order"), None, None),
        (one("x-basic-type", 1), None, Some("x-basic-type")),
        (one("x-basic-type", &"t".repeat(256)), None, Some("x-basic-type")),
        (one("x-basic-expiration", 1), None, Some("x-basic-expiration")),
        (one("x-basic-priority", 1), None, None),
        (one("x-basic-priority", "high"), None, Some("x-basic-priority")),
        (one("x-basic-delivery-mode", "2"), None, None),
        (one("x-cc", 1), None, None),
        (one("x-exchange", 1), None, None),
        (one("x-routing-key", 1), None, None),
    ]
}

#[test]
fn the_checks_give_the_path_of_what_the_broker_cannot_take() {
    for (headers, anywhere, in_stream) in suspects() {
        let (broker, stream) =
            (headers.view().check_for_broker(), headers.view().check_for_stream());
        assert_eq!(broker.as_ref().err().map(|error| error.path()), anywhere, "{headers:?}");
        assert_eq!(stream.as_ref().err().map(|error| error.path()), in_stream, "{headers:?}");
    }
    let error = one("a\nb", f64::NAN).view().check_for_broker().unwrap_err();
    assert_eq!(error.to_string(), "at `a\\nb`: RabbitMQ cannot take NaN in a header");
}

#[test]
fn properties_are_checked_for_a_stream_together_with_their_body() {
    let check = |fields, body: &[u8]| {
        PropertiesBuf::new(&fields).unwrap().view().check_for_stream(body).is_ok()
    };
    let amqp10 = PropertyFields { kind: Some("amqp-1.0".into()), ..Default::default() };
    assert!(check(PropertyFields::default(), b"text"));
    assert!(check(amqp10, &MessageBuilder::new().data("text").to_vec().unwrap()));
    assert!(!check(amqp10, b"text"));

    let headers = one("price", DECIMAL);
    assert!(!check(PropertyFields { headers: Some(headers.view()), ..Default::default() }, b""));
}

#[test]
fn checks_and_conversions_stop_at_the_depth_limit() {
    let nest = |levels| (1..levels).fold(TableBuf::new(), |inner, _| one("x-", &inner));
    for (levels, is_taken) in [(64, true), (65, false), (3000, false)] {
        let (table, mut wide, mut narrow) = (nest(levels), Vec::new(), Vec::new());
        assert_eq!(table.view().check_for_broker().is_ok(), is_taken);
        assert_eq!(table.view().check_for_stream().is_ok(), is_taken);
        let widened = Value::from(&table).to_message_value(&mut wide);
        assert_eq!(widened.is_ok(), is_taken);
        if let Ok(map) = widened {
            assert_eq!(Value::from_message_value(map, &mut narrow), Ok(Some((&table).into())));
        }
    }
}

#[test]
fn a_value_with_no_counterpart_is_an_error_with_its_path() {
    let mut scratch = Vec::new();
    let table = one("t", &one("d", DECIMAL));
    assert_eq!(Value::from(&table).to_message_value(&mut scratch).unwrap_err().path(), "t.d");

    let ids = ListBuf::new().with(1).unwrap().with(message::Value::Uuid([0; 16])).unwrap();
    let map = MapBuf::from_pairs([("ids", &ids)]).unwrap();
    let error = Value::from_message_value((&map).into(), &mut scratch).unwrap_err();
    assert_eq!(error.to_string(), "at `ids[1]`: no header can hold the type uuid");

    for map in [MapBuf::from_pairs([(1, 1)]), MapBuf::from_pairs([(&"k".repeat(256), 1)])] {
        assert!(Value::from_message_value((&map.unwrap()).into(), &mut scratch).is_err());
    }
    // Ten bytes that declare four billion nulls.
    let nulls = hex("f0 00000005 ffffffff 40");
    assert!(
        Value::from_message_value(message::Value::decode(&nulls).unwrap(), &mut scratch).is_err()
    );
}

/// A queue that is deleted with this value.
struct Queue(String);

impl Queue {
    fn declare(kind: &str) -> Self {
        let (name, arguments) = (unique_name("conversions"), one("x-queue-type", kind));
        let declare = queue::Declare {
            queue: name.as_str().into(),
            durable: true,
            arguments: arguments.view(),
            ..Default::default()
        };
        AmqpPeer::shared().expect(1, declare);
        Self(name)
    }

    /// Publishes on a new connection, and returns the code if that closes the connection.
    fn publish(&self, headers: &TableBuf) -> Result<(), ReplyCode> {
        let mut peer = AmqpPeer::shared();
        peer.expect(1, confirm::Select::default());
        let fields = PropertyFields { headers: Some(headers.view()), ..Default::default() };
        peer.publish(&self.0, PropertiesBuf::new(&fields).unwrap().view());
        match method_of(&peer.receive()) {
            Method::BasicAck(_) => Ok(()),
            Method::ConnectionClose(close) => Err(close.reply_code),
            other => panic!("{other:?} for {headers:?}"),
        }
    }

    /// Consumes a stream queue on a new connection, and returns the code if that closes it.
    fn read_first(&self) -> Result<(), ReplyCode> {
        let (mut peer, arguments) = (AmqpPeer::shared(), one(OffsetSpec::KEY, "first"));
        peer.expect(1, basic::Qos { prefetch_count: 1, ..Default::default() });
        let (queue, arguments) = (self.0.as_str().into(), arguments.view());
        peer.send(1, basic::Consume { queue, arguments, nowait: true, ..Default::default() });
        match method_of(&peer.receive()) {
            Method::BasicDeliver(_) => Ok(()),
            Method::ConnectionClose(close) => Err(close.reply_code),
            other => panic!("{other:?}"),
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let delete = queue::Delete { queue: self.0.as_str().into(), ..Default::default() };
        AmqpPeer::shared().expect(1, delete);
    }
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_follows_the_checks() {
    let classic = Queue::declare("classic");
    for (headers, anywhere, in_stream) in suspects() {
        let expected = |fault: Option<_>| fault.map_or(Ok(()), |_| Err(ReplyCode::INTERNAL_ERROR));
        assert_eq!(classic.publish(&headers), expected(anywhere), "{headers:?}");
        let stream = Queue::declare("stream");
        let outcome = stream.publish(&headers).and_then(|()| stream.read_first());
        assert_eq!(outcome, expected(in_stream), "{headers:?}");
    }
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_follows_the_conversion_into_a_stream() {
    let (longest, too_long) = ("t".repeat(4096), "t".repeat(4097));
    let mut values = ArrayBuf::new();
    #[rustfmt::skip]
    let scalars = [
        Value::Null, true.into(), (-1i8).into(), 200u8.into(), (-2i16).into(), 60_000u16.into(),
        (-3).into(), u32::MAX.into(), i64::MIN.into(), Value::SpecI64(4), 0.5f32.into(), 0.1.into(),
        Value::Timestamp(1_700_000_000), "é".into(), "".into(), "a\0b".into(), b"bytes".into(),
        Value::String(b"\xff".into()), (&longest).into(), (&too_long).into(),
    ];
    let mut headers = TableBuf::new();
    for (index, value) in scalars.into_iter().enumerate() {
        headers.push(format!("k{index}"), value).unwrap();
        values.push(value).unwrap();
    }
    headers.push("x-array", &values).unwrap();
    headers.push("x-table", &one("inner", &values)).unwrap();

    let queue = Queue::declare("stream");
    queue.publish(&headers).unwrap();
    let mut peer = StreamPeer::shared();
    peer.expect(command::Subscribe::new(0, &queue.0, stream::OffsetSpec::First, 1));
    let frame = peer.receive();
    let stream::Frame::Deliver(deliver) = frame.view() else { panic!("{frame:?}") };
    let mut unpacked = Scratch::new();
    let mut records = deliver.chunk().records(&mut unpacked).unwrap();
    let record = Message::from_bytes(records.next_record().unwrap().unwrap().data);

    let maps = [record.application_properties(), record.message_annotations()];
    for (key, value) in headers.view().iter().map(Result::unwrap) {
        let stored = maps.iter().find_map(|map| map.unwrap().unwrap().get(key).unwrap());
        // Compared as text, because containers compare by bytes and the widths may differ.
        let ours = format!("{:?}", value.to_message_value(&mut Vec::new()).unwrap());
        assert_eq!(ours, format!("{:?}", stored.unwrap()), "{key}");
    }
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_follows_the_conversion_out_of_a_stream() {
    use message::Value as Wide;
    #[rustfmt::skip]
    let scalars = [
        Wide::Null, true.into(), (-1i8).into(), 200u8.into(), (-2i16).into(), 60_000u16.into(),
        (-3).into(), u32::MAX.into(), i64::MIN.into(), 5u64.into(), u64::MAX.into(), 0.5f32.into(),
        0.1.into(), Wide::Timestamp(1_700_000_000_999), Wide::Timestamp(-1500), "é".into(),
        Wide::symbol("s"), b"\xff".into(),
    ];
    // The broker has no rule for a `ulong` in a list, and fails.
    let listed = scalars.into_iter().filter(|value| !matches!(value, Wide::U64(_)));
    let list = listed.chain([f32::NAN.into()]).try_fold(ListBuf::new(), ListBuf::with).unwrap();
    let array = message::ArrayBuf::new(message::Type::I16).unwrap().with(7i16).unwrap();
    let map =
        MapBuf::from_pairs([(Wide::symbol("a"), Wide::from(&list)), ("b".into(), 1u64.into())]);
    let map = map.unwrap();
    let others = [(&list).into(), (&array).into(), (&map).into(), f64::NAN.into()];
    let values: Vec<_> = scalars.into_iter().chain(others).collect();
    let keys: Vec<_> = (0..values.len()).map(|index| format!("x-{index}")).collect();
    let annotations =
        MapBuf::from_pairs(keys.iter().map(Wide::symbol).zip(values.clone())).unwrap();

    let queue = Queue::declare("stream");
    let (mut publisher, mut wire) = (StreamPeer::shared(), Vec::new());
    let stream = queue.0.as_str().into();
    publisher.expect(command::DeclarePublisher { stream, ..Default::default() });
    let record = MessageBuilder::new().message_annotations(annotations.view());
    PublishBuilder::new(&mut wire, 0, 0).push(1, record).unwrap();
    publisher.send_bytes(wire);

    let (mut peer, arguments) = (AmqpPeer::shared(), one(OffsetSpec::KEY, "first"));
    peer.expect(1, basic::Qos { prefetch_count: 1, ..Default::default() });
    peer.expect(
        1,
        basic::Consume { queue: stream, arguments: arguments.view(), ..Default::default() },
    );
    let (deliver, frame) = (peer.receive(), peer.receive());
    let Frame::Header { header, .. } = frame.view() else { panic!("{deliver:?} {frame:?}") };
    let headers = header.properties.headers().unwrap().unwrap();
    for (key, value) in keys.iter().zip(values) {
        let mut scratch = Vec::new();
        let ours = Value::from_message_value(value, &mut scratch).unwrap();
        assert_eq!(ours, headers.get(key).unwrap(), "{value:?}");
    }
}
