//! AMQP 1.0 values in every width, and messages made of them.

use harewire_codec::Limits;
use harewire_codec::message::{Message, Value};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::Union;
use serde_json::{json, to_value};

use super::*;
use crate::support::{check, rebuild};

/// Every format code of a type that holds no other, with its name and the data that follows it.
fn scalars() -> Vec<(u8, &'static str, Samples)> {
    let opaque =
        |width| octets(width).prop_map(|b| (b.clone(), json!({"hex": hex_of(&b)}))).boxed();
    let uuid = octets(16).prop_map(|bytes| {
        let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex_of(&bytes[group]));
        (bytes, json!(groups.join("-")))
    });
    vec![
        (0x40, "null", fixed(&[], Json::Null)),
        (0x41, "boolean", fixed(&[], json!(true))),
        (0x42, "boolean", fixed(&[], json!(false))),
        (0x43, "uint", fixed(&[], json!(0))),
        (0x44, "ulong", fixed(&[], json!(0))),
        (0x45, "list", fixed(&[], json!([]))),
        (0x50, "ubyte", unsigned(1)),
        (0x51, "byte", signed(1)),
        (0x52, "uint", unsigned(1)),
        (0x53, "ulong", unsigned(1)),
        (0x54, "int", signed(1)),
        (0x55, "long", signed(1)),
        (0x56, "boolean", boolean()),
        (0x60, "ushort", unsigned(2)),
        (0x61, "short", signed(2)),
        (0x70, "uint", unsigned(4)),
        (0x71, "int", signed(4)),
        (0x72, "float", float(4)),
        (0x73, "char", unsigned(4)),
        (0x74, "decimal32", opaque(4)),
        (0x80, "ulong", unsigned(8)),
        (0x81, "long", signed(8)),
        (0x82, "double", float(8)),
        (0x83, "timestamp", signed(8)),
        (0x84, "decimal64", opaque(8)),
        (0x94, "decimal128", opaque(16)),
        (0x98, "uuid", uuid.boxed()),
        (0xa0, "binary", text(1)),
        (0xa1, "string", text(1)),
        (0xa3, "symbol", text(1)),
        (0xb0, "binary", text(4)),
        (0xb1, "string", text(4)),
        (0xb3, "symbol", text(4)),
    ]
}

/// A list, map or array: in the form of `short_code` if that is wanted and fits, else the long one.
fn compound(short_code: u8, short: bool, count: usize, contents: &[u8]) -> Vec<u8> {
    let (code, width) =
        if short && contents.len() < 255 { (short_code, 1) } else { (short_code + 0x10, 4) };
    let counted = [&(count as u32).to_be_bytes()[4 - width..], contents].concat();
    [vec![code], sized(width, &counted)].concat()
}

fn typed(name: &str, value: Json) -> Json {
    json!({"type": name, "value": value})
}

fn list(inner: Samples) -> Samples {
    let sample = |(short, items): (bool, Vec<Sample>)| {
        let (count, (bytes, json)) = (items.len(), join(items));
        (compound(0xc0, short, count, &bytes), typed("list", json))
    };
    (any::<bool>(), vec(inner, 0..4)).prop_map(sample).boxed()
}

fn map(inner: Samples) -> Samples {
    let entry = vec![named("key", inner.clone()), named("value", inner)].prop_map(merge);
    let sample = |(short, entries): (bool, Vec<Sample>)| {
        let (count, (bytes, json)) = (2 * entries.len(), join(entries));
        (compound(0xc1, short, count, &bytes), typed("map", json))
    };
    (any::<bool>(), vec(entry, 0..3)).prop_map(sample).boxed()
}

fn array(descriptor: Samples) -> Samples {
    let of = |(code, name, data): (u8, &'static str, Samples)| {
        let parts =
            (any::<bool>(), prop::option::weighted(0.2, descriptor.clone()), vec(data, 0..4));
        parts.prop_map(move |(short, descriptor, items)| {
            let count = items.len();
            let (data, values) =
                join(items.into_iter().map(|(b, v)| (b, typed(name, v))).collect());
            let mut json = json!({"type": "array", "element_type": name, "value": values});
            let mut contents = Vec::new();
            if let Some((bytes, value)) = descriptor {
                contents = [vec![0], bytes].concat();
                json["descriptor"] = value;
            }
            (compound(0xe0, short, count, &[contents, vec![code], data].concat()), json)
        })
    };
    Union::new(scalars().into_iter().map(of)).boxed()
}

fn value() -> Samples {
    let scalar = |(code, name, data): (u8, &'static str, Samples)| {
        data.prop_map(move |(bytes, json)| ([vec![code], bytes].concat(), typed(name, json)))
    };
    Union::new(scalars().into_iter().map(scalar))
        .prop_recursive(4, 24, 3, |inner| {
            let described = vec![
                fixed(&[0], json!({"type": "described"})),
                named("descriptor", inner.clone()),
                named("value", inner.clone()),
            ];
            let (list, map) = (list(inner.clone()), map(inner.clone()));
            prop_oneof![list, map, array(inner), described.prop_map(merge)]
        })
        .boxed()
}

fn section() -> Samples {
    let of = |code: u8, name: &str, value: Samples| {
        let head = json!({"name": name, "descriptor": typed("ulong", json!(code))});
        let wide = [0, 0x80, 0, 0, 0, 0, 0, 0, 0, code];
        let head = prop_oneof![fixed(&[0, 0x53, code], head.clone()), fixed(&wide, head)];
        vec![head.boxed(), named("value", value)].prop_map(merge)
    };
    let data =
        text(4).prop_map(|(bytes, json)| ([vec![0xb0], bytes].concat(), typed("binary", json)));
    let value = value();
    prop_oneof![
        of(0x71, "delivery-annotations", map(value.clone())),
        of(0x72, "message-annotations", map(value.clone())),
        of(0x74, "application-properties", map(value.clone())),
        of(0x75, "data", data.boxed()),
        of(0x76, "amqp-sequence", list(value.clone())),
        of(0x77, "amqp-value", value.clone()),
        of(0x78, "footer", map(value)),
    ]
    .boxed()
}

#[test]
fn every_value_round_trips() {
    check(512, value(), |(bytes, expected)| {
        assert_eq!(to_value(Value::decode(&bytes).unwrap()).unwrap(), expected);

        let rebuilt =
            rebuild::message(Message::from_bytes(&[&[0, 0x53, 0x77][..], &bytes].concat()));
        assert_eq!(to_value(Value::decode(&rebuilt[3..]).unwrap()).unwrap(), expected);
    });
}

#[test]
fn a_value_that_is_cut_short_is_an_error() {
    check(256, value(), |(bytes, _)| {
        for len in 0..bytes.len() {
            assert!(Value::decode(&bytes[..len]).is_err());
        }
    });
}

#[test]
fn messages_round_trip() {
    check(128, vec(section(), 0..4).prop_map(join), |(bytes, sections)| {
        let (message, expected) = (Message::from_bytes(&bytes), json!({"sections": sections}));
        assert_eq!(message.validate(&Limits::default()), Ok(()));
        assert_eq!(to_value(message).unwrap(), expected);
        assert_eq!(to_value(Message::from_bytes(&rebuild::message(message))).unwrap(), expected);
    });
}
