//! Tables, arrays and properties.

use harewire_codec::amqp::{Array, ArrayBuf, Decimal, Table, TableBuf, Value};
use harewire_codec::amqp::{Properties, PropertiesBuf, PropertyFields};
use harewire_codec::{BStr, DecodeErrorKind, Limits};
use serde_json::{json, to_value};

use crate::support::{hex, rebuild};

#[test]
fn every_tag_has_rabbitmqs_meaning_at_both_ends_of_its_range() {
    let cases: [(char, &str, Value<'_>); 37] = [
        ('t', "00", false.into()),
        ('t', "01", true.into()),
        ('b', "80", i8::MIN.into()),
        ('b', "7f", i8::MAX.into()),
        ('B', "00", u8::MIN.into()),
        ('B', "ff", u8::MAX.into()),
        ('s', "8000", i16::MIN.into()),
        ('s', "7fff", i16::MAX.into()),
        ('U', "8000", Value::SpecI16(i16::MIN)),
        ('u', "0000", u16::MIN.into()),
        ('u', "ffff", u16::MAX.into()),
        ('I', "80000000", i32::MIN.into()),
        ('I', "7fffffff", i32::MAX.into()),
        ('i', "00000000", u32::MIN.into()),
        ('i', "ffffffff", u32::MAX.into()),
        ('l', "8000000000000000", i64::MIN.into()),
        ('l', "7fffffffffffffff", i64::MAX.into()),
        ('L', "8000000000000000", Value::SpecI64(i64::MIN)),
        ('L', "7fffffffffffffff", Value::SpecI64(i64::MAX)),
        ('f', "ff7fffff", f32::MIN.into()),
        ('f', "7f7fffff", f32::MAX.into()),
        ('d', "ffefffffffffffff", f64::MIN.into()),
        ('d', "7fefffffffffffff", f64::MAX.into()),
        ('D', "00 80000000", Decimal { scale: 0, value: i32::MIN }.into()),
        ('D', "ff 7fffffff", Decimal { scale: 255, value: i32::MAX }.into()),
        ('S', "00000000", "".into()),
        ('S', "00000002 ff00", BStr::new(b"\xff\0").into()),
        ('x', "00000001 ff", b"\xff"[..].into()),
        // Qpid's own.
        ('c', "00000001 61", Value::AsciiString("a".into())),
        ('C', "00000002 c3a9", Value::WideString("é".into())),
        ('k', "61", Value::Char(b'a')),
        // Milliseconds, and a date before 1970.
        ('T', "0000018bcfe56800", Value::Timestamp(1_700_000_000_000)),
        ('T', "ffffffffffffffff", Value::Timestamp(u64::MAX)),
        ('T', "0000000000000000", Value::Timestamp(0)),
        ('A', "00000000", Array::EMPTY.into()),
        ('F', "00000000", Table::EMPTY.into()),
        ('V', "", Value::Null),
    ];
    for (tag, data, value) in cases {
        let bytes = [vec![1, b'k', tag as u8], hex(data), hex("01 7a 56")].concat();
        assert_eq!(Table::from_bytes(&bytes).get("k"), Ok(Some(value)));
        assert_eq!(Table::from_bytes(&bytes).get("z"), Ok(Some(Value::Null)), "after {tag}");
        let built = TableBuf::new().with("k", value).unwrap().with("z", Value::Null).unwrap();
        assert_eq!(built.view().as_bytes(), bytes);
    }
}

#[test]
fn qpids_tags_read_as_text() {
    let bytes = hex("0161 63 00000001 78  0162 43 00000002 c3a9  0163 6b 7a");
    let table = Table::from_bytes(&bytes);
    assert_eq!(table.get("a").unwrap().unwrap().as_str(), Some("x"));
    assert_eq!(table.get("b").unwrap().unwrap().as_str(), Some("é"));
    let expected = json!([
        {"key": "a", "type": "c", "value": "x"},
        {"key": "b", "type": "C", "value": "é"},
        {"key": "c", "type": "k", "value": "z"},
    ]);
    assert_eq!(to_value(table).unwrap(), expected);
}

#[test]
fn any_octet_but_zero_is_true() {
    assert_eq!(Table::from_bytes(b"\x01kt\x80").get("k"), Ok(Some(true.into())));
}

#[test]
fn nan_and_the_infinities_keep_their_bits() {
    let bytes = hex("00 66 7fc00001  00 66 ff800000  00 64 7ff0000000000000");
    let table = Table::from_bytes(&bytes);
    assert_eq!(rebuild::table(table).view(), table);
    let expected = json!([
        {"key": "", "type": "f", "value": {"hex": "7fc00001"}},
        {"key": "", "type": "f", "value": {"hex": "ff800000"}},
        {"key": "", "type": "d", "value": {"hex": "7ff0000000000000"}},
    ]);
    assert_eq!(to_value(table).unwrap(), expected);
}

#[test]
fn tags_order_and_repeated_keys_survive_forwarding() {
    let bytes = hex("017a 4c 0000000000000001  01ff 42 02  017a 62 03");
    let table = Table::from_bytes(&bytes);
    assert_eq!(TableBuf::from(table).view().as_bytes(), bytes);
    assert_eq!(rebuild::table(table).view().as_bytes(), bytes);
    assert_eq!(table.get("z"), Ok(Some(Value::SpecI64(1))));
    assert_eq!(table.get(b"\xff"), Ok(Some(Value::U8(2))));
}

#[test]
fn an_unknown_tag_ends_its_own_table_only() {
    let bytes = hex("0161 46 00000003 016b3f  0162 74 01");
    let outer = Table::from_bytes(&bytes);
    assert_eq!(outer.get("b"), Ok(Some(true.into())));

    let inner = outer.get("a").unwrap().unwrap().as_table().unwrap();
    let unknown = DecodeErrorKind::Unexpected(b'?'.into());
    assert_eq!(inner.iter().map(|e| e.unwrap_err().kind()).collect::<Vec<_>>(), [unknown]);
    assert_eq!(inner.get("other").unwrap_err().kind(), unknown);
    assert_eq!(outer.validate(&Limits::default()).unwrap_err().offset(), 9);
    assert!(to_value(outer).is_err());
}

#[test]
fn removing_a_key_leaves_the_other_entries_as_they_were() {
    let mut table = TableBuf::from(Table::from_bytes(b"\x01aV\x01bt\x07\x01aB\x01\x01cV"));
    table.remove("a").unwrap();
    table.remove("absent").unwrap();
    assert_eq!(table.view().as_bytes(), b"\x01bt\x07\x01cV");
    table.clear();
    assert!(Table::from(&table).is_empty());

    let mut broken = TableBuf::from(Table::from_bytes(b"\x01aV\x01b?"));
    assert!(broken.remove("a").is_err());
    assert_eq!(broken.view().as_bytes(), b"\x01aV\x01b?");
}

#[test]
fn values_convert_only_to_their_own_kind() {
    let array = ArrayBuf::new().with(1u8).unwrap().with(&String::from("two")).unwrap();
    assert_eq!(
        to_value(array.view()).unwrap(),
        json!([{"type": "B", "value": 1}, {"type": "S", "value": "two"}])
    );
    let (array, text, bytes) = (Value::from(&array), Value::from("é"), Value::Binary(b"\xff"));
    assert_eq!(array.as_array().unwrap().iter().count(), 2);
    assert_eq!((text.as_str(), bytes.as_str()), (Some("é"), None));
    assert_eq!((bytes.as_bytes(), array.as_bytes()), (Some(&b"\xff"[..]), None));
    assert_eq!((Value::Bool(true).as_bool(), Value::U8(1).as_bool()), (Some(true), None));
    assert_eq!(
        (Value::Timestamp(1).as_i64(), array.as_table(), text.as_array()),
        (None, None, None)
    );
}

#[test]
fn an_absent_property_differs_from_an_empty_one() {
    let fields = PropertyFields {
        reply_to: Some("".into()),
        headers: Some(Table::EMPTY),
        ..Default::default()
    };
    let properties = PropertiesBuf::new(&fields).unwrap();
    assert_eq!(Properties::from(&properties).as_bytes(), hex("2200 00000000 00"));
    assert_eq!(PropertiesBuf::default().view().fields(), Ok(PropertyFields::default()));
    assert_eq!(Properties::default().reply_to(), Ok(None));
}

#[test]
fn the_two_lowest_property_flags_are_ignored() {
    let expected = PropertyFields { timestamp: Some(u64::MAX), ..Default::default() };
    assert_eq!(Properties::from_bytes(&hex("0043 ffffffffffffffff")).fields(), Ok(expected));
}

#[test]
fn setting_a_key_keeps_its_place_and_drops_its_repeats() {
    let table = |entries: &[(&str, Value<'_>)]| {
        entries.iter().fold(TableBuf::new(), |table, &(key, value)| table.with(key, value).unwrap())
    };
    let (one, long) = (Value::from(1), Value::from("a longer value"));
    let mut headers = table(&[("a", one), ("b", one), ("c", one), ("b", one)]);
    headers.set("b", long).unwrap();
    headers.set("d", b"new").unwrap();
    let expected = table(&[("a", one), ("b", long), ("c", one), ("d", Value::Binary(b"new"))]);
    assert_eq!(headers, expected);

    assert!(headers.set("k".repeat(256), one).is_err());
    assert_eq!(headers, expected);
    let mut unreadable = TableBuf::from(Table::from_bytes(b"\x01a?"));
    let error = unreadable.set("a", one).unwrap_err();
    assert_eq!(error.to_string(), "cannot write a table: what it holds cannot be read");
    assert_eq!(unreadable.view().as_bytes(), b"\x01a?");
}

#[test]
fn a_value_alone_serializes_with_its_type() {
    assert_eq!(to_value(Value::from("x")).unwrap(), json!({"type": "S", "value": "x"}));
}

#[test]
fn properties_pass_the_brokers_check_exactly_when_their_headers_do() {
    for tag in 0..=u8::MAX {
        for (fill, len) in
            [0, 0xff].into_iter().flat_map(|fill| (0..10).map(move |len| (fill, len)))
        {
            let entries = [b"\x01aI\0\0\0\x01\x01b", &[tag][..], &vec![fill; len]].concat();
            let headers = Table::from_bytes(&entries);
            let fields = PropertyFields { headers: Some(headers), ..Default::default() };
            let properties = PropertiesBuf::new(&fields).unwrap();
            let properties = Properties::from_bytes(properties.view().as_bytes());
            assert_eq!(properties.check_for_broker(), headers.check_for_broker(), "{entries:?}");
        }
    }
}
