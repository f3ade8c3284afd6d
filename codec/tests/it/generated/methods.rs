//! Every AMQP 0-9-1 method, and content headers.

use std::collections::BTreeSet;

use harewire_codec::amqp::{AnyMessage, Delivery, Frame, Frames, OwnedFrame};
use harewire_codec::amqp::{Properties, PropertiesBuf, TableBuf};
use harewire_codec::{DecodeErrorKind, Limits};
use proptest::arbitrary::any;
use serde_json::{Value as Json, json, to_value};

use super::reached;
use super::reader::{Reader, text};
use crate::support::{amqp_frames, check, rebuild, wire};

/// Class, id, name, the ids of the replies, and the arguments.
#[rustfmt::skip]
const METHODS: &[(u16, u16, &str, &[u16], &str)] = &[
    (10, 10, "connection.start", &[11], "version_major:u8 version_minor:u8 server_properties:table mechanisms:long locales:long"),
    (10, 11, "connection.start-ok", &[], "client_properties:table mechanism:str response:long locale:str"),
    (10, 20, "connection.secure", &[21], "challenge:long"),
    (10, 21, "connection.secure-ok", &[], "response:long"),
    (10, 30, "connection.tune", &[31], "channel_max:u16 frame_max:u32 heartbeat:u16"),
    (10, 31, "connection.tune-ok", &[], "channel_max:u16 frame_max:u32 heartbeat:u16"),
    (10, 40, "connection.open", &[41], "virtual_host:str capabilities:str insist:bits"),
    (10, 41, "connection.open-ok", &[], "known_hosts:str"),
    (10, 50, "connection.close", &[51], "reply_code:u16 reply_text:str class_id:u16 method_id:u16"),
    (10, 51, "connection.close-ok", &[], ""),
    (10, 60, "connection.blocked", &[], "reason:str"),
    (10, 61, "connection.unblocked", &[], ""),
    (10, 70, "connection.update-secret", &[71], "new_secret:long reason:str"),
    (10, 71, "connection.update-secret-ok", &[], ""),
    (20, 10, "channel.open", &[11], "out_of_band:str"),
    (20, 11, "channel.open-ok", &[], "channel_id:long"),
    (20, 20, "channel.flow", &[21], "active:bits"),
    (20, 21, "channel.flow-ok", &[], "active:bits"),
    (20, 40, "channel.close", &[41], "reply_code:u16 reply_text:str class_id:u16 method_id:u16"),
    (20, 41, "channel.close-ok", &[], ""),
    (30, 10, "access.request", &[11], "realm:str exclusive,passive,active,write,read:bits"),
    (30, 11, "access.request-ok", &[], "ticket:u16"),
    (40, 10, "exchange.declare", &[11], "ticket:u16 exchange:str type:str passive,durable,auto_delete,internal,nowait:bits arguments:table"),
    (40, 11, "exchange.declare-ok", &[], ""),
    (40, 20, "exchange.delete", &[21], "ticket:u16 exchange:str if_unused,nowait:bits"),
    (40, 21, "exchange.delete-ok", &[], ""),
    (40, 30, "exchange.bind", &[31], "ticket:u16 destination:str source:str routing_key:str nowait:bits arguments:table"),
    (40, 31, "exchange.bind-ok", &[], ""),
    (40, 40, "exchange.unbind", &[51], "ticket:u16 destination:str source:str routing_key:str nowait:bits arguments:table"),
    (40, 51, "exchange.unbind-ok", &[], ""),
    (50, 10, "queue.declare", &[11], "ticket:u16 queue:str passive,durable,exclusive,auto_delete,nowait:bits arguments:table"),
    (50, 11, "queue.declare-ok", &[], "queue:str message_count:u32 consumer_count:u32"),
    (50, 20, "queue.bind", &[21], "ticket:u16 queue:str exchange:str routing_key:str nowait:bits arguments:table"),
    (50, 21, "queue.bind-ok", &[], ""),
    (50, 30, "queue.purge", &[31], "ticket:u16 queue:str nowait:bits"),
    (50, 31, "queue.purge-ok", &[], "message_count:u32"),
    (50, 40, "queue.delete", &[41], "ticket:u16 queue:str if_unused,if_empty,nowait:bits"),
    (50, 41, "queue.delete-ok", &[], "message_count:u32"),
    (50, 50, "queue.unbind", &[51], "ticket:u16 queue:str exchange:str routing_key:str arguments:table"),
    (50, 51, "queue.unbind-ok", &[], ""),
    (60, 10, "basic.qos", &[11], "prefetch_size:u32 prefetch_count:u16 global:bits"),
    (60, 11, "basic.qos-ok", &[], ""),
    (60, 20, "basic.consume", &[21], "ticket:u16 queue:str consumer_tag:str no_local,no_ack,exclusive,nowait:bits arguments:table"),
    (60, 21, "basic.consume-ok", &[], "consumer_tag:str"),
    (60, 30, "basic.cancel", &[31], "consumer_tag:str nowait:bits"),
    (60, 31, "basic.cancel-ok", &[], "consumer_tag:str"),
    (60, 40, "basic.publish", &[], "ticket:u16 exchange:str routing_key:str mandatory,immediate:bits"),
    (60, 50, "basic.return", &[], "reply_code:u16 reply_text:str exchange:str routing_key:str"),
    (60, 60, "basic.deliver", &[], "consumer_tag:str delivery_tag:u64 redelivered:bits exchange:str routing_key:str"),
    (60, 70, "basic.get", &[71, 72], "ticket:u16 queue:str no_ack:bits"),
    (60, 71, "basic.get-ok", &[], "delivery_tag:u64 redelivered:bits exchange:str routing_key:str message_count:u32"),
    (60, 72, "basic.get-empty", &[], "cluster_id:str"),
    (60, 80, "basic.ack", &[], "delivery_tag:u64 multiple:bits"),
    (60, 90, "basic.reject", &[], "delivery_tag:u64 requeue:bits"),
    (60, 100, "basic.recover-async", &[], "requeue:bits"),
    (60, 110, "basic.recover", &[111], "requeue:bits"),
    (60, 111, "basic.recover-ok", &[], ""),
    (60, 120, "basic.nack", &[], "delivery_tag:u64 multiple,requeue:bits"),
    (60, 200, "basic.credit", &[201], "consumer_tag:str credit:u32 drain:bits"),
    (60, 201, "basic.credit-ok", &[], "available:u32"),
    (60, 202, "basic.credit-drained", &[], "consumer_tag:str credit_drained:u32"),
    (85, 10, "confirm.select", &[11], "nowait:bits"),
    (85, 11, "confirm.select-ok", &[], ""),
    (90, 10, "tx.select", &[11], ""),
    (90, 11, "tx.select-ok", &[], ""),
    (90, 20, "tx.commit", &[21], ""),
    (90, 21, "tx.commit-ok", &[], ""),
    (90, 30, "tx.rollback", &[31], ""),
    (90, 31, "tx.rollback-ok", &[], ""),
];

const PROPERTIES: &str = "content_type:str content_encoding:str headers:table delivery_mode:u8 \
    priority:u8 correlation_id:str reply_to:str expiration:str message_id:str timestamp:u64 \
    type:str user_id:str app_id:str cluster_id:str";

fn field(reader: &mut Reader<'_>, kind: &str) -> Json {
    match kind {
        "str" => reader.text(1),
        "long" => reader.text(4),
        "table" => container(reader, |reader| {
            let (key, mut entry) = (reader.text(1), tagged(reader));
            entry["key"] = key;
            entry
        }),
        "properties" => {
            let flags = reader.unsigned(2);
            let all = PROPERTIES.split_whitespace().zip((2..16).rev());
            let present: Vec<_> =
                all.filter(|(_, bit)| flags >> bit & 1 == 1).map(|p| p.0).collect();
            reader.record(&present.join(" "), field)
        }
        _ => unreachable!("{kind}"),
    }
}

fn container(reader: &mut Reader<'_>, item: fn(&mut Reader<'_>) -> Json) -> Json {
    reader.inside(4, |reader| {
        std::iter::from_fn(|| (!reader.rest.is_empty()).then(|| item(reader))).collect()
    })
}

fn tagged(reader: &mut Reader<'_>) -> Json {
    let tag = reader.take(1)[0];
    reader.types.insert(tag);
    let value = match tag {
        b't' => json!(reader.unsigned(1) != 0),
        b'b' => json!(reader.signed(1)),
        b'B' => json!(reader.unsigned(1)),
        b's' | b'U' => json!(reader.signed(2)),
        b'u' => json!(reader.unsigned(2)),
        b'I' => json!(reader.signed(4)),
        b'i' => json!(reader.unsigned(4)),
        b'l' | b'L' => json!(reader.signed(8)),
        b'T' => json!(reader.unsigned(8)),
        b'f' => reader.float(4),
        b'd' => reader.float(8),
        b'D' => json!({"scale": reader.unsigned(1), "value": reader.signed(4)}),
        b'S' | b'x' | b'c' | b'C' => reader.text(4),
        b'k' => text(reader.take(1)),
        b'A' => container(reader, tagged),
        b'F' => field(reader, "table"),
        b'V' => Json::Null,
        _ => panic!("the tag {tag}"),
    };
    json!({"type": char::from(tag), "value": value})
}

/// Runs `test` on generated method frames, each with its index in `METHODS`, which must all come up.
#[track_caller]
fn check_methods(cases: u32, test: impl Fn(&OwnedFrame, usize)) {
    let reached = reached(cases, |frame: OwnedFrame| {
        let mut reader = Reader::new(frame.as_bytes().strip_prefix(&[1])?.get(6..)?);
        let ids = (reader.unsigned(2) as u16, reader.unsigned(2) as u16);
        let index = METHODS.iter().position(|row| (row.0, row.1) == ids).unwrap();
        test(&frame, index);
        Some(index)
    });
    assert_eq!(reached, (0..METHODS.len()).collect());
}

fn payload(frame: &OwnedFrame) -> &[u8] {
    &frame.as_bytes()[7..frame.as_bytes().len() - 1]
}

#[test]
fn every_method_round_trips() {
    check_methods(4000, |frame, index| {
        let ((class, _, name, _, layout), mut reader) =
            (METHODS[index], Reader::new(&payload(frame)[4..]));
        let (fields, channel) =
            (reader.record(layout, field), Reader::new(&frame.as_bytes()[1..]).unsigned(2));
        assert_eq!((reader.rest, channel == 0), (&[][..], class == 10));
        assert_eq!(
            to_value(frame.view()).unwrap(),
            json!({"channel": channel, "name": name, "fields": fields})
        );
        assert_eq!(frame.validate(&Limits::default()), Ok(()));
        assert_eq!(&rebuild::amqp_frame(frame.view()), frame.as_bytes());
    });
}

#[test]
fn every_method_knows_its_role() {
    check_methods(1500, |frame, index| {
        let (class, id, name, replies, layout) = METHODS[index];
        let fields = Reader::new(&payload(frame)[4..]).record(layout, field);
        let Frame::Method { method, .. } = frame.view() else { unreachable!() };
        assert_eq!((method.class_id(), method.method_id()), (class, id));
        assert_eq!(method.expects_reply(), !replies.is_empty() && fields["nowait"] != true);
        assert_eq!(method.has_content(), class == 60 && [40, 50, 60, 71].contains(&id));
        for &(other_class, other_id, other, replies, _) in METHODS {
            let expected = class == other_class && replies.contains(&id);
            assert_eq!(method.answers(other_class, other_id), expected, "{name} to {other}");
        }
    });
}

#[test]
fn a_method_that_is_cut_short_or_runs_on_is_never_a_frame() {
    let limits = Limits::default();
    check_methods(1000, |frame, index| {
        let (name, payload, whole) = (METHODS[index].2, payload(frame), frame.as_bytes());
        for len in 0..whole.len() {
            assert_eq!(Frame::decode(&whole[..len], &limits), Ok(None));
        }
        for len in 0..payload.len() {
            let error = Frame::decode(&wire::amqp(1, 1, &payload[..len]), &limits).unwrap_err();
            assert_eq!(error.kind(), DecodeErrorKind::Truncated);
            assert!(len < 4 || error.what().starts_with(name), "{error}");
            assert!((7..=7 + len).contains(&error.offset()), "{error}");
        }
        let long = wire::amqp(1, 1, &[payload, &[0]].concat());
        let error = Frame::decode(&long, &limits).unwrap_err();
        let expected = (DecodeErrorKind::TrailingBytes, name, 7 + payload.len());
        assert_eq!((error.kind(), error.what(), error.offset()), expected);
    });
}

#[test]
fn every_kind_of_frame_is_generated() {
    let kinds = reached(300, |frame: OwnedFrame| [frame.as_bytes()[0]]);
    assert_eq!(kinds, BTreeSet::from([1, 2, 3, 8, b'A']));
    let methods = reached(100, |content: AnyMessage<'static>| {
        assert_eq!(content.properties().validate(&Limits::default()), Ok(()));
        [content.method().name()]
    });
    assert!(methods.into_iter().eq([
        "basic.deliver",
        "basic.get-ok",
        "basic.publish",
        "basic.return"
    ]));
}

#[test]
fn content_headers_round_trip_with_every_tag() {
    let tags = reached(512, |(start, properties): ([u8; 12], PropertiesBuf)| {
        let payload = [&start, properties.view().as_bytes()].concat();
        let (bytes, mut reader) = (wire::amqp(2, 1, &payload), Reader::new(&payload));
        let fields =
            reader.record("class_id:u16 weight:u16 body_size:u64 properties:properties", field);
        let frame = amqp_frames(&bytes)[0];
        assert_eq!(to_value(frame).unwrap()["fields"], fields);
        assert_eq!(rebuild::amqp_frame(frame), bytes);
        reader.types
    });
    assert_eq!(tags, BTreeSet::from(*b"tbBsUuIilLfdDSxcCkTAFV"));
}

#[test]
fn each_property_accessor_agrees_with_reading_them_all() {
    check(256, any::<PropertiesBuf>(), |properties| {
        let properties = properties.view();
        let all = properties.fields().unwrap();
        macro_rules! compare {
            ($($name:ident)*) => { $(assert_eq!(properties.$name(), Ok(all.$name));)* };
        }
        compare!(content_type content_encoding headers delivery_mode priority correlation_id);
        compare!(reply_to expiration message_id timestamp kind user_id app_id cluster_id);
    });
}

#[test]
fn properties_that_are_cut_short_are_an_error() {
    check(32, any::<PropertiesBuf>(), |properties| {
        let bytes = properties.view().as_bytes();
        for len in 0..bytes.len() {
            let error = Properties::from_bytes(&bytes[..len]).fields();
            assert_eq!(error.unwrap_err().kind(), DecodeErrorKind::Truncated);
        }
    });
}

#[test]
fn a_lookup_finds_the_first_entry_under_each_key() {
    check(256, any::<TableBuf>(), |table| {
        let table = table.view();
        let entries: Vec<_> = table.iter().map(Result::unwrap).collect();
        for (key, _) in &entries {
            let first = entries.iter().find(|entry| entry.0 == *key).unwrap().1;
            // Compared as text, because NaN is not equal to itself.
            assert_eq!(format!("{:?}", table.get(key).unwrap().unwrap()), format!("{first:?}"));
        }
        assert_eq!(table.get("NO SUCH KEY"), Ok(None));
    });
}

#[test]
fn deliveries_are_valid_with_a_body_of_no_frame_one_or_several() {
    let pieces = reached(500, |delivery: Delivery<'static>| {
        let frames: Vec<_> = Frames::new(delivery.as_bytes()).map(Result::unwrap).collect();
        frames.iter().for_each(|frame| frame.validate(&Default::default()).unwrap());
        assert_eq!(frames[0], Frame::method(delivery.channel(), delivery.method()));
        assert_eq!(frames.len(), 2 + delivery.pieces().count());
        [delivery.pieces().count().min(2)]
    });
    assert_eq!(pieces, [0, 1, 2].into());
}
