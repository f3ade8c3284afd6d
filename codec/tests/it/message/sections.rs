//! Reading and building whole messages.

use harewire_codec::message::{Data, Header, ListBuf, MapBuf, Message, MessageBuilder};
use harewire_codec::message::{Properties, Value};
use harewire_codec::stream::{ChunkBuf, ChunkHeader};
use harewire_codec::{DecodeErrorKind as Kind, Limits, Payload};

use crate::support::hex;
use crate::support::wire::sized;

/// The record that a payload becomes.
fn record(payload: impl Payload) -> Vec<u8> {
    let mut chunk = ChunkBuf::new(ChunkHeader::new(0, 0));
    chunk.push(payload).unwrap();
    let (len, record) = chunk.view().data().split_first_chunk().unwrap();
    assert_eq!(u32::from_be_bytes(*len) as usize, record.len());
    record.into()
}

#[test]
fn the_default_form_is_one_data_section() {
    let empty = hex("005375 a0 00");
    assert_eq!(record(MessageBuilder::new()), empty);
    assert_eq!(record(MessageBuilder::new().data_sections(&[])), empty);
    assert_eq!(record(MessageBuilder::new().sequences(&[])), empty);
    for (len, start) in [(2, "005375 a0 02"), (255, "005375 a0 ff"), (256, "005375 b0 00000100")] {
        let body = vec![7; len];
        let expected = [hex(start), body.clone()].concat();
        assert_eq!(record(Data(&body)), expected);
        assert_eq!(record(MessageBuilder::new().data(&body)), expected);
        assert_eq!(record(Message::from_bytes(&expected)), expected);
        assert_eq!(Message::from_bytes(&expected).data(), Ok(Some(&body[..])));
    }
}

#[test]
fn sections_are_written_in_the_standards_order_without_trailing_nulls() {
    let [a, b, c, d] = [1u8, 2, 3, 4].map(|n| MapBuf::new().with("k", n).unwrap());
    let builder = MessageBuilder::new()
        .footer(d.view())
        .data("hi")
        .application_properties(c.view())
        .properties(Properties { to: Some("t".into()), ..Default::default() })
        .message_annotations(b.view())
        .delivery_annotations(a.view())
        .header(Header::default());
    let expected = hex("005370 45  005371 c106 02 a1016b 5001  005372 c106 02 a1016b 5002
        005373 c006 03 40 40 a10174  005374 c106 02 a1016b 5003  005375 a0026869
        005378 c106 02 a1016b 5004");
    assert_eq!(builder.to_vec().unwrap(), expected);
    assert_eq!(record(builder), expected);
}

#[test]
fn every_field_has_its_place_and_type() {
    let header = Header {
        durable: Some(true),
        priority: Some(9),
        ttl: Some(1000),
        first_acquirer: Some(false),
        delivery_count: Some(0),
    };
    let properties = Properties {
        message_id: Some(1u64.into()),
        user_id: Some("a".into()),
        to: Some("b".into()),
        subject: Some("c".into()),
        reply_to: Some("d".into()),
        correlation_id: Some("e".into()),
        content_type: Some("f".into()),
        content_encoding: Some("g".into()),
        absolute_expiry_time: Some(2),
        creation_time: Some(-1),
        group_id: Some("h".into()),
        group_sequence: Some(3),
        reply_to_group_id: Some("i".into()),
    };
    let bytes = hex("005370 c00b 05 41 5009 70000003e8 42 43
        005373 c032 0d 5301 a00161 a10162 a10163 a10164 a10165 a30166 a30167
        830000000000000002 83ffffffffffffffff a10168 5203 a10169  005375 a000");
    assert_eq!(record(MessageBuilder::new().header(header).properties(properties)), bytes);
    assert_eq!(Message::from_bytes(&bytes).header(), Ok(Some(header)));
    assert_eq!(Message::from_bytes(&bytes).properties(), Ok(Some(properties)));
}

#[test]
fn fields_of_a_neighbouring_type_are_read_and_extra_ones_ignored() {
    let bytes = hex("005370 c009 06 40 5404 5505 40 40 41
        005373 c00e 0a 40 a10161 40 40 40 40 40 40 40 5507");
    let header = Header { priority: Some(4), ttl: Some(5), ..Default::default() };
    let properties =
        Properties { user_id: Some("a".into()), creation_time: Some(7), ..Default::default() };
    assert_eq!(Message::from_bytes(&bytes).header(), Ok(Some(header)));
    assert_eq!(Message::from_bytes(&bytes).properties(), Ok(Some(properties)));

    let error = Message::from_bytes(&hex("005370 c004 02 40 54ff")).header().unwrap_err();
    assert_eq!((error.kind(), error.what()), (Kind::WrongType, "priority"));
}

#[test]
fn any_kind_of_body_has_a_payload() {
    let list = ListBuf::new().with(1).unwrap();
    let (pieces, lists) = ([Data(b"he"), Data(b""), Data(b"llo")], [list.view(); 2]);
    let builder = MessageBuilder::new().header(Header::default());
    for (bytes, payload) in [
        (record(builder.data_sections(&pieces)), Some("hello")),
        (record(builder.value("hello")), Some("hello")),
        (record(builder.value(&b"hello"[..])), Some("hello")),
        (record(builder.value(5)), None),
        (record(builder.sequences(&lists)), None),
        (hex("005370 45"), Some("")),
        (hex("005375 40"), Some("")),
        (hex(""), Some("")),
    ] {
        let message = Message::from_bytes(&bytes);
        assert_eq!((message.validate(&Limits::default()), message.data()), (Ok(()), Ok(None)));
        assert_eq!(message.payload(), payload.map_or(message.as_bytes(), str::as_bytes));
    }
    assert_eq!(
        record(builder.sequences(&lists)),
        hex("005370 45 005376 c003015401 005376 c003015401")
    );
    assert_eq!(Message::from_bytes(&record(builder.value(5))).value(), Ok(Some(Value::I32(5))));
}

#[test]
fn a_record_that_is_not_a_message_gives_errors_and_its_bytes() {
    for (encoded, text) in [
        ("7b7d", "the start of an AMQP 1.0 section at byte 0: unexpected value 0x7b"),
        ("005379 40", "a section's descriptor at byte 1: it has the wrong type"),
        ("00a30178 40", "a section's descriptor at byte 1: it has the wrong type"),
        ("0040 40", "a section's descriptor at byte 1: it has the wrong type"),
        ("005375 a10178", "data at byte 3: it has the wrong type"),
        ("005375", "data at byte 3: it is cut short"),
        ("005375 a005 6869", "data at byte 5: it is cut short"),
        ("005375 a000 ff", "the start of an AMQP 1.0 section at byte 5: unexpected value 0xff"),
    ] {
        let bytes = hex(encoded);
        let message = Message::from_bytes(&bytes);
        assert_eq!(message.data().unwrap_err().to_string(), format!("cannot read {text}"));
        assert!(message.validate(&Limits::default()).is_err());
        assert!(message.sections().last().unwrap().is_err());
        assert_eq!(message.payload(), bytes);
    }
}

#[test]
fn a_bad_section_does_not_hide_the_body_behind_it() {
    let bytes = hex("005372 40  005374 45  005378 c103 02 57 57  005375 a0026869");
    let message = Message::from_bytes(&bytes);
    assert_eq!(message.message_annotations(), Ok(None));
    assert_eq!(message.application_properties().unwrap_err().kind(), Kind::WrongType);
    assert!(message.footer().unwrap().unwrap().iter().all(|entry| entry.is_err()));
    assert_eq!(message.data(), Ok(Some(&b"hi"[..])));
}

#[test]
fn every_section_may_have_a_symbolic_descriptor_of_either_width() {
    for (name, holds, value) in [
        ("header", "list", "45"),
        ("delivery-annotations", "map", "c10100"),
        ("message-annotations", "map", "c10100"),
        ("properties", "list", "45"),
        ("application-properties", "map", "c10100"),
        ("data", "binary", "a000"),
        ("amqp-sequence", "list", "45"),
        ("amqp-value", "*", "41"),
        ("footer", "map", "c10100"),
    ] {
        let symbol = format!("amqp:{name}:{holds}");
        for (code, width) in [(0xa3, 1), (0xb3, 4)] {
            let bytes = [vec![0, code], sized(width, symbol.as_bytes()), hex(value)].concat();
            let section = Message::from_bytes(&bytes).sections().next().unwrap().unwrap();
            assert_eq!(
                (section.kind().name(), section.descriptor()),
                (name, Value::symbol(&symbol))
            );
            assert_eq!(Message::from_bytes(&bytes).data(), Ok((name == "data").then_some(&[][..])));
        }
    }
}
