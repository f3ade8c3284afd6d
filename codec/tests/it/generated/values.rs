//! AMQP 1.0 values in every format, and messages made of them.

use harewire_codec::Limits;
use harewire_codec::message::{MapBuf, Message, MessageBuf, Value};
use proptest::arbitrary::any;
use serde_json::{Value as Json, json, to_value};

use super::reached;
use super::reader::{Reader, hex_of};
use crate::support::{check, rebuild};

/// Each type with its format codes.
#[rustfmt::skip]
const TYPES: &[(&str, &[u8])] = &[
    ("described", &[0x00]), ("null", &[0x40]), ("boolean", &[0x41, 0x42, 0x56]),
    ("ubyte", &[0x50]), ("ushort", &[0x60]), ("uint", &[0x43, 0x52, 0x70]), ("ulong", &[0x44, 0x53, 0x80]),
    ("byte", &[0x51]), ("short", &[0x61]), ("int", &[0x54, 0x71]), ("long", &[0x55, 0x81]),
    ("float", &[0x72]), ("double", &[0x82]), ("char", &[0x73]), ("timestamp", &[0x83]), ("uuid", &[0x98]),
    ("decimal32", &[0x74]), ("decimal64", &[0x84]), ("decimal128", &[0x94]),
    ("binary", &[0xa0, 0xb0]), ("string", &[0xa1, 0xb1]), ("symbol", &[0xa3, 0xb3]),
    ("list", &[0x45, 0xc0, 0xd0]), ("map", &[0xc1, 0xd1]), ("array", &[0xe0, 0xf0]),
];

/// The sections from code 0x70 on, with the names of the fields of those that have them.
#[rustfmt::skip]
const SECTIONS: &[(&str, &str)] = &[
    ("header", "durable priority ttl first_acquirer delivery_count"),
    ("delivery-annotations", ""),
    ("message-annotations", ""),
    ("properties", "message_id user_id to subject reply_to correlation_id content_type content_encoding \
        absolute_expiry_time creation_time group_id group_sequence reply_to_group_id"),
    ("application-properties", ""),
    ("data", ""),
    ("amqp-sequence", ""),
    ("amqp-value", ""),
    ("footer", ""),
];

fn name_of(code: u8) -> &'static str {
    TYPES.iter().find(|(_, codes)| codes.contains(&code)).unwrap().0
}

fn value(reader: &mut Reader<'_>) -> Json {
    let code = reader.take(1)[0];
    reader.types.insert(code);
    data(reader, code)
}

fn data(reader: &mut Reader<'_>, code: u8) -> Json {
    let (name, width) =
        (name_of(code), [0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 1, 4, 1, 4, 1, 4][usize::from(code >> 4)]);
    let mut typed = json!({"type": name});
    let value = match name {
        "described" => {
            typed["descriptor"] = value(reader);
            value(reader)
        }
        "null" => Json::Null,
        "boolean" => json!(code == 0x41 || reader.unsigned(width) != 0),
        "ubyte" | "ushort" | "uint" | "ulong" | "char" => json!(reader.unsigned(width)),
        "byte" | "short" | "int" | "long" | "timestamp" => json!(reader.signed(width)),
        "float" | "double" => reader.float(width),
        "uuid" => json!([4, 2, 2, 2, 6].map(|len| hex_of(reader.take(len))).join("-")),
        "binary" | "string" | "symbol" => reader.text(width),
        "list" => reader
            .inside(width, |reader| (0..reader.unsigned(width)).map(|_| value(reader)).collect()),
        "map" => reader.inside(width, |reader| {
            let entries = 0..reader.unsigned(width) / 2;
            entries.map(|_| json!({"key": value(reader), "value": value(reader)})).collect()
        }),
        "array" => reader.inside(width, |reader| {
            let (count, mut code) = (reader.unsigned(width), reader.take(1)[0]);
            if code == 0 {
                (typed["descriptor"], code) = (value(reader), reader.take(1)[0]);
            }
            typed["element_type"] = json!(name_of(code));
            (0..count).map(|_| data(reader, code)).collect()
        }),
        _decimal => json!({"hex": hex_of(reader.take(width))}),
    };
    typed["value"] = value;
    typed
}

fn section(reader: &mut Reader<'_>) -> Json {
    let described = value(reader);
    let (descriptor, content) = (&described["descriptor"], &described["value"]);
    let (name, fields) = SECTIONS[descriptor["value"].as_u64().unwrap() as usize - 0x70];
    if fields.is_empty() {
        return json!({"name": name, "descriptor": descriptor, "value": content});
    }
    let fields: Json =
        fields.split_whitespace().zip(content["value"].as_array().unwrap().clone()).collect();
    json!({"name": name, "descriptor": descriptor, "fields": fields})
}

#[test]
fn messages_round_trip_with_every_section_and_format() {
    let reached = reached(600, |message: MessageBuf| {
        let (message, mut sections) = (message.view(), Vec::new());
        let mut reader = Reader::new(message.as_bytes());
        while !reader.rest.is_empty() {
            sections.push(section(&mut reader));
        }
        let expected = json!({"sections": sections});
        assert_eq!(message.validate(&Limits::default()), Ok(()));
        assert!(message.header().is_ok() && message.properties().is_ok());
        assert_eq!(to_value(message).unwrap(), expected);
        assert_eq!(to_value(Message::from_bytes(&rebuild::message(message))).unwrap(), expected);

        let kinds: Vec<_> = message.sections().map(|section| section.unwrap().kind()).collect();
        assert!(kinds.is_sorted());
        let codes = reader.types.into_iter().map(|code| ("format", code));
        codes.chain(kinds.into_iter().map(|kind| ("section", kind as u8)))
    });
    let codes = TYPES.iter().flat_map(|(_, codes)| codes.iter().map(|&code| ("format", code)));
    assert_eq!(reached, codes.chain((0x70..=0x78).map(|code| ("section", code))).collect());
}

#[test]
fn a_value_that_is_cut_short_is_an_error() {
    check(128, any::<MapBuf>(), |map| {
        for (_, value) in map.view().iter().map(Result::unwrap) {
            let mut bytes = Vec::new();
            value.encode(&mut bytes).unwrap();
            assert!((0..bytes.len()).all(|len| Value::decode(&bytes[..len]).is_err()));
        }
    });
}
