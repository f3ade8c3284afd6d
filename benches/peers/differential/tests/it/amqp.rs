//! AMQP 0-9-1, against `amq-protocol`.

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, ProtocolVersion, gen_frame, parse_frame};
use amq_protocol::protocol::{self as peer, AMQPClass, BasicProperties};
use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable, LongString, ShortString};
use fastrand::Rng;
use harewire_codec::amqp::{self, ArrayBuf, ContentHeader, Decimal, Frame, PropertiesBuf};
use harewire_codec::amqp::{PropertyFields, ProtocolHeader, ReplyCode, Table, TableBuf, Value};
use harewire_codec::{BStr, Limits, Secret};

use crate::{bits, bytes, maybe, seeded, several, text};

#[test]
fn every_method() {
    macro_rules! methods {
        ($($class:ident $variant:ident: $($name:ident { $($field:ident)* })*;)*) => {
            seeded(100, |rng| {$($({
                $(let $field = Sample::sample(rng);)*
                let theirs = peer::$class::$name { $($field: $field.0),* };
                let theirs = AMQPClass::$variant(peer::$class::AMQPMethod::$name(theirs));
                // The peer has no fields for the reserved arguments.
                #[allow(clippy::needless_update)]
                let ours = amqp::$class::$name { $($field: Lend::lend(&$field.1),)* ..Default::default() };
                let channel = if stringify!($class) == "connection" { 0 } else { rng.u16(1..) };
                assert_agree(Frame::method(channel, ours), &AMQPFrame::Method(channel, theirs));
            })*)*})
        };
    }
    methods! {
        connection Connection:
            Start { version_major version_minor server_properties mechanisms locales }
            StartOk { client_properties mechanism response locale }
            Secure { challenge } SecureOk { response }
            Tune { channel_max frame_max heartbeat } TuneOk { channel_max frame_max heartbeat }
            Open { virtual_host } OpenOk {}
            Close { reply_code reply_text class_id method_id } CloseOk {}
            Blocked { reason } Unblocked {}
            UpdateSecret { new_secret reason } UpdateSecretOk {};
        channel Channel:
            Open {} OpenOk {} Flow { active } FlowOk { active }
            Close { reply_code reply_text class_id method_id } CloseOk {};
        access Access:
            Request { realm exclusive passive active write read };
        exchange Exchange:
            Declare { exchange kind passive durable auto_delete internal nowait arguments }
            DeclareOk {} Delete { exchange if_unused nowait } DeleteOk {}
            Bind { destination source routing_key nowait arguments } BindOk {}
            Unbind { destination source routing_key nowait arguments } UnbindOk {};
        queue Queue:
            Declare { queue passive durable exclusive auto_delete nowait arguments }
            DeclareOk { queue message_count consumer_count }
            Bind { queue exchange routing_key nowait arguments } BindOk {}
            Purge { queue nowait } PurgeOk { message_count }
            Delete { queue if_unused if_empty nowait } DeleteOk { message_count }
            Unbind { queue exchange routing_key arguments } UnbindOk {};
        basic Basic:
            Qos { prefetch_count global } QosOk {}
            Consume { queue consumer_tag no_local no_ack exclusive nowait arguments }
            ConsumeOk { consumer_tag } Cancel { consumer_tag nowait } CancelOk { consumer_tag }
            Publish { exchange routing_key mandatory immediate }
            Return { reply_code reply_text exchange routing_key }
            Deliver { consumer_tag delivery_tag redelivered exchange routing_key }
            Get { queue no_ack } GetEmpty {}
            GetOk { delivery_tag redelivered exchange routing_key message_count }
            Ack { delivery_tag multiple } Reject { delivery_tag requeue }
            Nack { delivery_tag multiple requeue }
            RecoverAsync { requeue } Recover { requeue } RecoverOk {};
        confirm Confirm:
            Select { nowait } SelectOk {};
        tx Tx:
            Select {} SelectOk {} Commit {} CommitOk {} Rollback {} RollbackOk {};
    }
}

#[test]
fn properties_and_headers() {
    macro_rules! properties {
        ($($field:ident $with:ident)*) => {
            seeded(2000, |rng| {
                let (mut theirs, mut ours) = (BasicProperties::default(), PropertyFields::default());
                $(
                    let $field = maybe(rng, Sample::sample);
                    if let Some((value, held)) = &$field {
                        theirs = theirs.$with(Clone::clone(value));
                        ours.$field = Some(Lend::lend(held));
                    }
                )*
                let (channel, body_size) = (rng.u16(1..), bits(rng));
                let built = PropertiesBuf::new(&ours).unwrap();
                let header = ContentHeader::new(body_size, built.view());
                assert_eq!(header.properties.fields(), Ok(ours));
                assert_eq!(ours.headers.map(read_table), *theirs.headers());
                let theirs = AMQPContentHeader { class_id: 60, body_size, properties: theirs };
                assert_agree(Frame::Header { channel, header }, &AMQPFrame::Header(channel, theirs));
            })
        };
    }
    properties! {
        content_type with_content_type content_encoding with_content_encoding
        headers with_headers delivery_mode with_delivery_mode priority with_priority
        correlation_id with_correlation_id reply_to with_reply_to expiration with_expiration
        message_id with_message_id timestamp with_timestamp kind with_type user_id with_user_id
        app_id with_app_id cluster_id with_cluster_id
    }
}

#[test]
fn other_frames() {
    // The peer has no field for the ticket, and writes the one that the broker grants.
    let granted = peer::access::AMQPMethod::RequestOk(Default::default());
    assert_agree(
        Frame::method(1, amqp::access::RequestOk { ticket: 1 }),
        &AMQPFrame::Method(1, AMQPClass::Access(granted)),
    );
    assert_agree(Frame::HEARTBEAT, &AMQPFrame::Heartbeat);
    assert_agree(
        Frame::ProtocolHeader(ProtocolHeader::AMQP_0_9_1),
        &AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1()),
    );
    seeded(200, |rng| {
        let (channel, body) = (rng.u16(1..), bytes(rng));
        assert_agree(
            Frame::Body { channel, payload: &body },
            &AMQPFrame::Body(channel, body.clone()),
        );
    });
}

/// The broker delivers a routing key as it was published, so a consumer has to take any bytes.
#[test]
fn only_we_read_a_routing_key_that_is_not_utf8() {
    let deliver = amqp::basic::Deliver { routing_key: BStr::new(b"\xff"), ..Default::default() };
    let wire = encode(Frame::method(1, deliver));
    assert_eq!(decode(&wire), Frame::method(1, deliver));
    assert!(parse_frame(&wire[..]).is_err());
}

/// The broker keeps the first value under a repeated key.
#[test]
fn the_peer_keeps_the_last_of_a_repeated_key() {
    let ours = TableBuf::new().with("key", 1).unwrap().with("key", 2).unwrap();
    assert_eq!(ours.view().get("key"), Ok(Some(Value::I32(1))));
    assert_eq!(through_peer(&ours).inner().get("key"), Some(&AMQPValue::LongInt(2)));
}

/// The broker relays `L` and refuses `U`. Both codecs read them, and only ours keeps the tag.
#[test]
fn the_printed_grammars_tags_have_the_same_values() {
    let ours = TableBuf::new().with("L", Value::SpecI64(-2)).unwrap();
    let theirs = through_peer(&ours.with("U", Value::SpecI16(-3)).unwrap());
    assert_eq!(theirs.inner().get("L"), Some(&AMQPValue::LongLongInt(-2)));
    assert_eq!(theirs.inner().get("U"), Some(&AMQPValue::ShortInt(-3)));
}

/// 3.x brokers answer `basic.credit`.
#[test]
fn only_we_know_the_credit_methods() {
    let frame = Frame::method(1, amqp::basic::CreditOk { available: 7 });
    assert_eq!(decode(&encode(frame)), frame);
    assert!(parse_frame(&encode(frame)[..]).is_err());
}

#[track_caller]
fn assert_agree(ours: Frame<'_>, theirs: &AMQPFrame) {
    assert_eq!(parse_frame(&encode(ours)[..]).unwrap(), (&[][..], theirs.clone()));
    let wire = gen_frame(theirs)(Vec::new().into()).unwrap().into_inner().0;
    assert_eq!(decode(&wire), ours);
}

fn encode(frame: Frame<'_>) -> Vec<u8> {
    let mut wire = Vec::new();
    frame.encode(&mut wire).unwrap();
    wire
}

fn decode(wire: &[u8]) -> Frame<'_> {
    let (frame, len) = Frame::decode(wire, &Limits::default()).unwrap().unwrap();
    assert_eq!((len, frame.validate(&Limits::default())), (wire.len(), Ok(())));
    frame
}

fn through_peer(table: &TableBuf) -> FieldTable {
    let declare = amqp::queue::Declare { arguments: table.view(), ..Default::default() };
    match parse_frame(&encode(Frame::method(1, declare))[..]).unwrap().1 {
        AMQPFrame::Method(_, AMQPClass::Queue(peer::queue::AMQPMethod::Declare(d))) => d.arguments,
        other => panic!("the peer read {other:?}"),
    }
}

/// A field of the peer's, generated along with what ours borrows from.
trait Sample: Sized {
    type Held;

    fn sample(rng: &mut Rng) -> (Self, Self::Held);
}

/// Gives our form of a field.
trait Lend<'a, T> {
    fn lend(&'a self) -> T;
}

macro_rules! samples {
    ($($ty:ty, $held:ty: |$rng:ident| $make:expr, $hold:expr;)*) => {$(
        impl Sample for $ty {
            type Held = $held;

            fn sample($rng: &mut Rng) -> (Self, $held) {
                let value: Self = $make;
                let held = $hold(&value);
                (value, held)
            }
        }
    )*};
}

samples! {
    bool, bool: |rng| rng.bool(), Clone::clone;
    u8, u8: |rng| bits(rng) as u8, Clone::clone;
    u16, u16: |rng| bits(rng) as u16, Clone::clone;
    u32, u32: |rng| bits(rng) as u32, Clone::clone;
    u64, u64: |rng| bits(rng), Clone::clone;
    ShortString, Vec<u8>: |rng| text(rng, 255).into(), |text: &Self| text.as_str().into();
    LongString, Vec<u8>: |rng| bytes(rng).into(), |text: &Self| text.as_bytes().into();
    FieldTable, TableBuf: |rng| table(rng, 3), build_table;
}

impl<T: Copy> Lend<'_, T> for T {
    fn lend(&self) -> T {
        *self
    }
}

impl Lend<'_, ReplyCode> for u16 {
    fn lend(&self) -> ReplyCode {
        ReplyCode(*self)
    }
}

impl<'a> Lend<'a, &'a BStr> for Vec<u8> {
    fn lend(&'a self) -> &'a BStr {
        BStr::new(self)
    }
}

impl<'a> Lend<'a, Secret<'a>> for Vec<u8> {
    fn lend(&'a self) -> Secret<'a> {
        Secret::new(self)
    }
}

impl<'a> Lend<'a, Table<'a>> for TableBuf {
    fn lend(&'a self) -> Table<'a> {
        self.view()
    }
}

fn table(rng: &mut Rng, depth: u8) -> FieldTable {
    let mut table = FieldTable::default();
    for (key, value) in several(rng, |rng| (text(rng, 255), value(rng, depth))) {
        table.insert(key.into(), value);
    }
    table
}

fn value(rng: &mut Rng, depth: u8) -> AMQPValue {
    let bits = bits(rng);
    match rng.u8(..if depth == 0 { 15 } else { 19 }) {
        0 => AMQPValue::Void,
        1 => AMQPValue::Boolean(rng.bool()),
        2 => AMQPValue::ShortShortInt(bits as i8),
        3 => AMQPValue::ShortShortUInt(bits as u8),
        4 => AMQPValue::ShortInt(bits as i16),
        5 => AMQPValue::ShortUInt(bits as u16),
        6 => AMQPValue::LongInt(bits as i32),
        7 => AMQPValue::LongUInt(bits as u32),
        8 => AMQPValue::LongLongInt(bits as i64),
        9 => AMQPValue::Float(bits as i64 as f32 / 7.0),
        10 => AMQPValue::Double(bits as i64 as f64 / 7.0),
        11 => AMQPValue::DecimalValue(DecimalValue { scale: rng.u8(..), value: bits as u32 }),
        12 => AMQPValue::LongString(bytes(rng).into()),
        13 => AMQPValue::ByteArray(bytes(rng).into()),
        14 => AMQPValue::Timestamp(bits),
        15 | 16 => AMQPValue::FieldArray(several(rng, |rng| value(rng, depth - 1)).into()),
        _ => AMQPValue::FieldTable(table(rng, depth - 1)),
    }
}

/// In the order of the keys, which is how the peer writes a table.
fn build_table(table: &FieldTable) -> TableBuf {
    let mut ours = TableBuf::new();
    for (key, value) in table.inner() {
        with_ours(value, &mut |value| ours.push(key.as_str(), value).unwrap());
    }
    ours
}

fn with_ours(value: &AMQPValue, take: &mut dyn FnMut(Value<'_>)) {
    let ours = match value {
        AMQPValue::Void => Value::Null,
        AMQPValue::Boolean(value) => Value::Bool(*value),
        AMQPValue::ShortShortInt(value) => Value::I8(*value),
        AMQPValue::ShortShortUInt(value) => Value::U8(*value),
        AMQPValue::ShortInt(value) => Value::I16(*value),
        AMQPValue::ShortUInt(value) => Value::U16(*value),
        AMQPValue::LongInt(value) => Value::I32(*value),
        AMQPValue::LongUInt(value) => Value::U32(*value),
        AMQPValue::LongLongInt(value) => Value::I64(*value),
        AMQPValue::Float(value) => Value::F32(*value),
        AMQPValue::Double(value) => Value::F64(*value),
        // The peer takes the digits as unsigned. The broker only carries the bits.
        AMQPValue::DecimalValue(DecimalValue { scale, value }) => {
            Value::Decimal(Decimal { scale: *scale, value: *value as i32 })
        }
        AMQPValue::LongString(text) => Value::String(text.as_bytes().into()),
        AMQPValue::ByteArray(bytes) => Value::Binary(bytes.as_slice()),
        AMQPValue::Timestamp(value) => Value::Timestamp(*value),
        AMQPValue::FieldTable(table) => return take((&build_table(table)).into()),
        AMQPValue::FieldArray(values) => {
            let mut array = ArrayBuf::new();
            for value in values.as_slice() {
                with_ours(value, &mut |value| array.push(value).unwrap());
            }
            return take((&array).into());
        }
        AMQPValue::ShortString(_) => unreachable!("the broker has no short string in tables"),
    };
    take(ours);
}

fn read_table(table: Table<'_>) -> FieldTable {
    let mut theirs = FieldTable::default();
    for (key, value) in table.iter().map(Result::unwrap) {
        theirs.insert(str::from_utf8(key).unwrap().into(), read(value));
    }
    theirs
}

fn read(value: Value<'_>) -> AMQPValue {
    match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(value) => AMQPValue::Boolean(value),
        Value::I8(value) => AMQPValue::ShortShortInt(value),
        Value::U8(value) => AMQPValue::ShortShortUInt(value),
        Value::I16(value) => AMQPValue::ShortInt(value),
        Value::U16(value) => AMQPValue::ShortUInt(value),
        Value::I32(value) => AMQPValue::LongInt(value),
        Value::U32(value) => AMQPValue::LongUInt(value),
        Value::I64(value) => AMQPValue::LongLongInt(value),
        Value::F32(value) => AMQPValue::Float(value),
        Value::F64(value) => AMQPValue::Double(value),
        Value::Decimal(Decimal { scale, value }) => {
            AMQPValue::DecimalValue(DecimalValue { scale, value: value as u32 })
        }
        Value::String(text) => AMQPValue::LongString(text.to_vec().into()),
        Value::Binary(bytes) => AMQPValue::ByteArray(bytes.to_vec().into()),
        Value::Timestamp(value) => AMQPValue::Timestamp(value),
        Value::Table(table) => AMQPValue::FieldTable(read_table(table)),
        Value::Array(array) => AMQPValue::FieldArray(
            array.iter().map(|value| read(value.unwrap())).collect::<Vec<_>>().into(),
        ),
        other => panic!("the peer never writes {other:?}"),
    }
}
