//! Values and their containers.

use harewire_codec::message::{ArrayBuf, DescribedBuf, ListBuf, MapBuf, Type, Value};
use harewire_codec::{DecodeErrorKind as Kind, EncodeErrorKind, Limits};
use serde_json::{json, to_value};

use crate::support::hex;

fn bytes<'a>(value: impl Into<Value<'a>>) -> Vec<u8> {
    let mut out = Vec::new();
    value.into().encode(&mut out).unwrap();
    out
}

#[test]
fn values_are_written_in_their_most_compact_form() {
    let (list, map) = (ListBuf::new(), MapBuf::new());
    let (one_item, one_entry) =
        (list.clone().with("m1").unwrap(), map.clone().with("k", 1).unwrap());
    let cases: [(Value<'_>, &str); 21] = [
        (true.into(), "41"),
        (false.into(), "42"),
        (0u32.into(), "43"),
        (255u32.into(), "52 ff"),
        (256u32.into(), "70 00000100"),
        (0u64.into(), "44"),
        (255u64.into(), "53 ff"),
        (256u64.into(), "80 0000000000000100"),
        ((-128).into(), "54 80"),
        (128.into(), "71 00000080"),
        (127i64.into(), "55 7f"),
        ((-129i64).into(), "81 ffffffffffffff7f"),
        ('é'.into(), "73 000000e9"),
        (1.0f32.into(), "72 3f800000"),
        (1.0f64.into(), "82 3ff0000000000000"),
        (b"\xff"[..].into(), "a0 01 ff"),
        (Value::symbol("a"), "a3 01 61"),
        ((&list).into(), "45"),
        ((&map).into(), "c1 01 00"),
        ((&one_item).into(), "c0 05 01 a1 02 6d31"),
        ((&one_entry).into(), "c1 06 02 a1 01 6b 54 01"),
    ];
    for (value, expected) in cases {
        assert_eq!(bytes(value), hex(expected));
        assert_eq!(Value::decode(&hex(expected)), Ok(value));
    }
}

#[test]
fn the_short_forms_end_where_the_size_passes_255() {
    assert_eq!(bytes(&"x".repeat(255))[..2], hex("a1 ff"));
    assert_eq!(bytes(&"x".repeat(256))[..5], hex("b1 00000100"));
    let nulls = |count| (0..count).fold(ListBuf::new(), |list, _| list.with(Value::Null).unwrap());
    assert_eq!(bytes(&nulls(254))[..3], hex("c0 ff fe"));
    assert_eq!(bytes(&nulls(255))[..9], hex("d0 00000103 000000ff"));
}

#[test]
fn array_elements_are_written_at_full_width_and_of_one_type() {
    let list = ListBuf::new();
    for (value, expected) in [
        (Value::I32(1), "e0 06 01 71 00000001"),
        (Value::Bool(true), "e0 03 01 56 01"),
        (Value::symbol("a"), "e0 07 01 b3 00000001 61"),
        ((&list).into(), "e0 0a 01 d0 00000004 00000000"),
    ] {
        let mut array = ArrayBuf::new(value.kind()).unwrap().with(value).unwrap();
        assert_eq!(array.push(1u8).unwrap_err().kind(), EncodeErrorKind::WrongType);
        assert_eq!(bytes(&array), hex(expected));
    }
    assert!(ArrayBuf::new(Type::Described).is_err());
}

#[test]
fn a_copied_array_of_compact_elements_is_kept_but_not_added_to() {
    let compact = hex("e0 04 02 54 01 02");
    let mut array = ArrayBuf::from(Value::decode(&compact).unwrap().as_array().unwrap());
    assert!(array.push(3).is_err());
    assert_eq!(bytes(&array), compact);
}

#[test]
fn array_elements_may_have_no_width() {
    for (code, element) in [(0x40, Value::Null), (0x41, true.into()), (0x43, 0u32.into())] {
        let encoded = [hex("f0 00000005 00000002"), vec![code]].concat();
        let value = Value::decode(&encoded).unwrap();
        assert!(value.as_array().unwrap().iter().eq([Ok(element); 2]));
        assert_eq!(value.validate(&Limits::default()), Ok(()));
    }
    let mut nulls = ArrayBuf::new(Type::Null).unwrap();
    (0..256).for_each(|_| nulls.push(Value::Null).unwrap());
    assert_eq!(bytes(&nulls), hex("f0 00000005 00000100 40"));
}

#[test]
fn an_array_may_have_several_descriptors() {
    let array = ArrayBuf::new(Type::U8).unwrap().with(7u8).unwrap();
    let mut array = array.described(2u64).unwrap().described(1u64).unwrap();
    assert_eq!(bytes(&array), hex("e0 09 01 005301 005302 50 07"));
    let json = to_value(Value::from(&array)).unwrap();
    assert_eq!(json["descriptor"], json!({"type": "ulong", "value": 1}));
    assert_eq!(json["inner_descriptors"], json!([{"type": "ulong", "value": 2}]));
    array.clear();
    assert!(array.view().is_empty());
    assert_eq!(bytes(&array), hex("e0 08 00 005301 005302 50"));
}

#[test]
fn malformed_values_are_errors() {
    for (encoded, kind, offset) in [
        ("57", Kind::Unexpected(0x57), 0),
        ("00 01 40", Kind::Unexpected(1), 1),
        ("40 40", Kind::TrailingBytes, 1),
        ("c1 02 01 40", Kind::Unexpected(1), 1),
        ("c0 02 02 40", Kind::Truncated, 4),
        ("c0 03 01 40 40", Kind::TrailingBytes, 4),
        ("c0 00", Kind::Truncated, 2),
        ("e0 01 00", Kind::Truncated, 3),
        ("e0 02 00 57", Kind::Unexpected(0x57), 3),
        ("e0 03 02 50 01", Kind::Truncated, 5),
        ("e0 03 02 40 01", Kind::TrailingBytes, 4),
        ("e0 06 00 00 5700 50 00", Kind::Unexpected(0x57), 4),
    ] {
        let bytes = hex(encoded);
        let checked = Value::decode(&bytes).and_then(|value| value.validate(&Limits::default()));
        let error = checked.unwrap_err().relative_to(&bytes);
        assert_eq!((error.kind(), error.offset()), (kind, offset), "{encoded}");
    }
}

#[test]
fn a_lookup_matches_strings_and_symbols_of_either_width() {
    let encoded =
        hex("c1 1a 0a  5301 40  a00161 41  b1 00000001 61 42  a30162 43  b3 00000001 63 44");
    let map = Value::decode(&encoded).unwrap().as_map().unwrap();
    let found = ["a", "b", "c", "d"].map(|key| map.get(key).unwrap());
    assert_eq!(found, [Some(false.into()), Some(0u32.into()), Some(0u64.into()), None]);
    assert_eq!((map.len(), map.is_empty()), (5, false));
}

#[test]
fn owned_containers_are_copied_from_views_and_cleared() {
    let described = DescribedBuf::new(Value::symbol("unit"), -1i8).unwrap();
    assert_eq!(DescribedBuf::from(described.view()), described);
    let mut list = ListBuf::from(ListBuf::new().with(&described).unwrap().view());
    let mut map = MapBuf::from(MapBuf::new().with(1u16, -1i16).unwrap().view());
    assert_eq!(bytes(&list), hex("c0 0a 01 00 a304756e6974 51ff"));
    assert_eq!(bytes(&map), hex("c1 07 02 600001 61ffff"));
    list.clear();
    map.clear();
    assert_eq!((list, map), Default::default());
}

#[test]
fn values_convert_only_to_their_own_kind() {
    assert_eq!((Value::U64(5).as_i64(), Value::U64(u64::MAX).as_i64()), (Some(5), None));
    let invalid = Value::decode(b"\xa1\x01\xff").unwrap();
    assert_eq!((invalid.as_bytes(), invalid.as_str()), (Some(&b"\xff"[..]), None));
    assert_eq!((invalid.as_bool(), invalid.as_list(), invalid.as_array()), (None, None, None));
}
