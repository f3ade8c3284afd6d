//! Tables and maps as ordinary serde data.

use std::collections::BTreeMap;
use std::fmt::Debug;

use harewire_codec::ValueError;
use harewire_codec::amqp::{ArrayBuf, Decimal, Table, TableBuf, Value, basic, queue};
use harewire_codec::amqp::{from_table, to_table};
use harewire_codec::message::{self, DescribedBuf, MapBuf, from_map, to_annotations, to_map};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::support::allocator::allocated;
use crate::support::broker::AmqpPeer;
use crate::support::hex;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Kind {
    Unit,
    Wrapped(Option<u8>),
    Pair(u8, String),
    Named { size: u64 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Wrapper(Option<i16>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Everything {
    numbers: (i8, u8, i16, u16, i32, u32, i64, u64, i128, u128, f32, f64),
    flag: bool,
    letter: char,
    absent: Option<String>,
    holes: Vec<Option<u8>>,
    nothing: (),
    wrapper: Wrapper,
    kinds: Vec<Kind>,
    by_number: BTreeMap<i64, bool>,
    by_kind: BTreeMap<Kind, ()>,
    #[serde(flatten)]
    rest: BTreeMap<String, Json>,
}

fn everything() -> Everything {
    let (long, widest) = (i64::MAX as u64, i64::MAX as u128);
    Everything {
        numbers: (-1, 255, -2, 65_535, i32::MIN, u32::MAX, i64::MIN, long, -3, widest, 0.5, 0.1),
        flag: true,
        letter: 'é',
        absent: None,
        holes: vec![Some(1), None],
        nothing: (),
        wrapper: Wrapper(None),
        kinds: vec![
            Kind::Unit,
            Kind::Wrapped(None),
            Kind::Pair(1, "a".into()),
            Kind::Named { size: 2 },
        ],
        by_number: [(-7, true)].into(),
        by_kind: [(Kind::Unit, ())].into(),
        rest: [("more".into(), json!({"a": [1, null, "b"]}))].into(),
    }
}

fn one<'v>(value: impl Into<Value<'v>>) -> TableBuf {
    TableBuf::new().with("k", value).unwrap()
}

#[derive(Debug, Deserialize)]
struct Field<T> {
    k: T,
}

fn field<T: DeserializeOwned>(table: &TableBuf) -> Result<T, String> {
    from_table(table.view()).map(|field: Field<T>| field.k).map_err(|error| error.to_string())
}

/// Both encodings must refuse `value` with this path.
#[track_caller]
fn assert_refused(value: &impl Serialize, path: &str) {
    assert_eq!(to_table(value).unwrap_err().path(), path);
    assert_eq!(to_map(value).unwrap_err().path(), path);
}

#[test]
fn every_serde_type_survives() {
    let value = everything();
    assert_eq!(from_table(to_table(&value).unwrap().view()).as_ref(), Ok(&value));
    assert_eq!(from_map(to_map(&value).unwrap().view()).as_ref(), Ok(&value));
    assert_eq!(from_map(to_annotations(&value).unwrap().view()).as_ref(), Ok(&value));
    for kind in value.kinds.iter().skip(1) {
        assert_eq!(from_table(to_table(kind).unwrap().view()).as_ref(), Ok(kind));
    }
}

#[test]
fn the_tags_are_those_that_every_client_reads() {
    let table = to_table(&everything()).unwrap();
    let tags: Vec<_> = table.view().iter().map(|entry| entry.unwrap().1.tag()).collect();
    assert_eq!(tags, b"AtSAVVAFFF");
    let numbers = table.view().get("numbers").unwrap().unwrap().as_array().unwrap();
    assert!(numbers.iter().map(|value| value.unwrap().tag()).eq(*b"IIIIIlllllfd"));

    let nested = json!({"x-a": {"b": [1]}});
    assert_eq!(
        to_table(&nested).unwrap().view().as_bytes(),
        hex("03 782d61 46 00000010 01 62 41 00000009 6c 0000000000000001")
    );
    let mut wire = Vec::new();
    message::Value::from(&to_annotations(&nested).unwrap()).encode(&mut wire).unwrap();
    assert_eq!(wire, hex("c1 11 02 a303782d61 c1 09 02 a10162 c0 03 01 5501"));
}

#[test]
fn what_cannot_be_written_is_an_error_with_its_path() {
    assert_refused(&json!({"a": {"b": [0, u64::MAX]}}), "a.b[1]");
    assert_refused(&BTreeMap::from([("n", i128::MIN)]), "n");
    assert_refused(&BTreeMap::from([("n", [f32::NAN])]), "n[0]");
    assert_refused(&BTreeMap::from([("v", Kind::Named { size: u64::MAX })]), "v.Named.size");
    assert_refused(&BTreeMap::from([("m", BTreeMap::from([((1, 2), 3)]))]), "m");
    assert_refused(&[1], "");
    assert_refused(&"text", "");

    assert!(to_table(&json!({"k".repeat(255): 1})).is_ok());
    let error = to_table(&json!({"a": {"k".repeat(256): 1}})).unwrap_err();
    let reason = "cannot write a table key: its size of 256 is above the limit of 255";
    assert_eq!(error.to_string(), format!("at `a.{}…`: {reason}", "k".repeat(64)));
}

#[test]
fn nothing_at_all_is_an_empty_table() {
    assert_eq!(to_table(&Json::Null), Ok(TableBuf::new()));
    assert_eq!(to_map(&None::<Everything>), Ok(MapBuf::new()));
}

#[test]
fn nesting_stops_at_the_limit_in_both_directions() {
    let json = |levels| (1..levels).fold(json!({}), |inner, _| json!({"k": inner}));
    let (table, map) = (to_table(&json(64)).unwrap(), to_map(&json(64)).unwrap());
    assert_eq!((from_table(table.view()), from_map(map.view())), (Ok(json(64)), Ok(json(64))));

    let path = ["k"; 64].join(".");
    assert_refused(&json(65), &path);
    assert_eq!(from_table::<Json>(one(&table).view()).unwrap_err().path(), path);
    let deeper = MapBuf::from_pairs([("k", &map)]).unwrap();
    assert_eq!(from_map::<Json>(deeper.view()).unwrap_err().path(), path);

    let described = (0..64).fold(DescribedBuf::new(0, 0), |inner, _| DescribedBuf::new(0, &inner?));
    let map = MapBuf::from_pairs([("k", &described.unwrap())]).unwrap();
    assert_eq!(from_map::<Json>(map.view()).unwrap_err().path(), "k");
}

#[test]
fn what_other_clients_write_is_read() {
    for value in [7i8.into(), 7u16.into(), 7u32.into(), Value::SpecI64(7), Value::Timestamp(7)] {
        assert_eq!((field(&one(value)), field(&one(value))), (Ok(7u8), Ok(7.0)));
    }
    assert_eq!(field(&one(Decimal { scale: 1, value: 15 })), Ok(1.5));
    assert_eq!(field(&one(b"text")), Ok(String::from("text")));
    assert_eq!(field(&one(b"Unit")), Ok(Kind::Unit));
    assert_eq!(
        (field(&one(b"\xff\0")), field(&one(b"\xff\0"))),
        (Ok(vec![255u8, 0]), Ok([255u8, 0]))
    );
    assert_eq!(field(&one(Value::Null)), Ok(None::<u8>));
    let broken = one(Value::String(b"\xff".into()));
    assert_eq!(from_table::<Field<&[u8]>>(broken.view()).unwrap().k, b"\xff");
}

#[test]
fn what_cannot_be_read_is_an_error_with_its_path_and_without_its_text() {
    #[track_caller]
    fn assert_fails<T: DeserializeOwned + Debug>(table: &TableBuf, message: &str) {
        assert_eq!(field::<T>(table).unwrap_err(), message);
    }
    let pair = ArrayBuf::new().with(1).unwrap().with(300).unwrap();
    assert_fails::<Vec<u8>>(&one(&pair), "at `k[1]`: expected u8, found integer `300`");
    assert_fails::<(u16,)>(&one(&pair), "at `k`: expected 1 items");
    assert_fails::<u64>(&one(-1), "at `k`: expected u64, found integer `-1`");
    assert_fails::<u64>(&one("token"), "at `k`: expected u64, found a string");
    assert_fails::<Vec<u8>>(&one("token"), "at `k`: expected a sequence, found a string");
    assert_fails::<String>(&one(b"\xff"), "at `k`: the text is not UTF-8");
    assert_fails::<u8>(&TableBuf::new(), "missing field `k`");
    assert_fails::<u8>(&one(1).with("k", 2).unwrap(), "duplicate field `k`");
    assert_fails::<Kind>(&one("Pair"), "at `k`: the variant lacks its content");
    assert!(!field::<Kind>(&one("token")).unwrap_err().contains("token"));
    assert!(
        field::<Json>(&one(Table::from_bytes(b"\x01a?")))
            .unwrap_err()
            .starts_with("at `k`: cannot read")
    );
}

#[test]
fn entries_that_nobody_asks_for_cost_nothing() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Headers<'a> {
        tenant: &'a str,
        attempt: u8,
        trace: Option<&'a [u8]>,
    }
    let expected =
        Ok::<_, ValueError>(Headers { tenant: "acme", attempt: 3, trace: Some(b"\xff") });
    let table = TableBuf::from_pairs([
        (&b"tenant"[..], Value::from("acme")),
        (b"\xff", Table::from_bytes(b"unreadable").into()),
        (b"attempt", 3.into()),
        (b"trace", b"\xff".into()),
    ]);
    let map = MapBuf::from_pairs([
        (message::Value::symbol("tenant"), message::Value::from("acme")),
        ("price".into(), message::Value::Decimal32([0; 4])),
        ("attempt".into(), 3u64.into()),
        ("trace".into(), b"\xff".into()),
    ]);
    let (table, map) = (table.unwrap(), map.unwrap());
    assert_eq!(allocated(|| assert_eq!(from_table(table.view()), expected)), 0);
    assert_eq!(allocated(|| assert_eq!(from_map(map.view()), expected)), 0);
}

#[test]
fn the_further_types_of_a_message_are_read() {
    use message::{Type, Value};
    let array = message::ArrayBuf::new(Type::Symbol).unwrap().with(Value::symbol("s")).unwrap();
    let described = DescribedBuf::new(Value::symbol("url"), "here").unwrap();
    let map = MapBuf::from_pairs([
        (
            Value::from("id"),
            Value::Uuid(0x0011_2233_4455_6677_8899_aabb_ccdd_eeff_u128.to_be_bytes()),
        ),
        ("at".into(), Value::Timestamp(-5)),
        ("letter".into(), 'é'.into()),
        ("array".into(), (&array).into()),
        ("described".into(), (&described).into()),
        (0u64.into(), u64::MAX.into()),
    ]);
    let (map, id) = (map.unwrap(), "00112233-4455-6677-8899-aabbccddeeff");
    let expected = json!({"id": id, "at": -5, "letter": "é", "array": ["s"], "described": "here", "0": u64::MAX});
    assert_eq!(from_map(map.view()), Ok(expected));
    // The key 0 is not the first field of a struct.
    assert_eq!(from_map::<Field<Option<u64>>>(map.view()).unwrap().k, None);
}

#[test]
fn bytes_and_uuids_are_read_into_any_sequence_of_bytes() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Pair(u8, u8);

    let id = core::array::from_fn(|index| index as u8);
    let map = MapBuf::from_pairs([("k", message::Value::Uuid(id))]).unwrap();
    assert_eq!(from_map::<Field<[u8; 16]>>(map.view()).unwrap().k, id);
    assert_eq!(from_map::<Field<Vec<u8>>>(map.view()).unwrap().k, id);
    assert_eq!(from_map::<Field<[u8; 15]>>(map.view()).unwrap_err().path(), "k");
    assert_eq!(field(&one(&[1, 2])), Ok(Pair(1, 2)));
    assert_eq!(field(&one(b"x")), Ok('x'));
}

#[test]
fn a_float_that_does_not_fit_is_an_error() {
    assert_eq!(field::<f32>(&one(-1e300)), Err("at `k`: -1e300 does not fit an f32".into()));
    assert_eq!(field(&one(f64::from(f32::MAX))), Ok(f32::MAX));
    assert_eq!(field(&one(f64::INFINITY)), Ok(f32::INFINITY));
}

#[test]
fn a_key_is_text_so_any_integer_fits() {
    let by_hash = BTreeMap::from([(u64::MAX, true)]);
    let table = to_table(&by_hash).unwrap();
    assert_eq!(table.view().get("18446744073709551615"), Ok(Some(true.into())));
    assert_eq!(from_table(table.view()), Ok(by_hash));
}

#[test]
fn elements_of_no_width_are_counted_over_the_whole_map() {
    let nulls = hex("f0 00000005 00009000 40");
    let nulls = message::Value::decode(&nulls).unwrap();
    assert!(from_map::<Json>(MapBuf::from_pairs([("a", nulls)]).unwrap().view()).is_ok());
    let twice = MapBuf::from_pairs([("a", nulls), ("b", nulls)]).unwrap();
    assert_eq!(from_map::<Json>(twice.view()).unwrap_err().path(), "b");
}

#[test]
#[ignore = "needs a broker"]
fn the_broker_takes_arguments_from_json_and_from_a_struct() {
    #[derive(Serialize)]
    #[serde(rename_all = "kebab-case")]
    struct Arguments {
        x_message_ttl: u32,
        x_max_priority: u8,
        x_single_active_consumer: bool,
        x_dead_letter_exchange: Option<String>,
    }
    let typed = to_table(&Arguments {
        x_message_ttl: 60_000,
        x_max_priority: 5,
        x_single_active_consumer: true,
        x_dead_letter_exchange: None,
    });
    let json =
        json!({"x-message-ttl": 60_000, "x-max-priority": 5, "x-single-active-consumer": true});
    let (mut peer, name) = (AmqpPeer::shared(), harewire_testbed::unique_name("data"));
    let queue = name.as_str().into();
    // The second declaration is refused unless the broker finds the arguments equivalent.
    for arguments in [typed.unwrap(), to_table(&json).unwrap()] {
        let arguments = arguments.view();
        peer.expect(1, queue::Declare { queue, exclusive: true, arguments, ..Default::default() });
    }
    let arguments = to_table(&everything()).unwrap();
    peer.expect(1, basic::Consume { queue, arguments: arguments.view(), ..Default::default() });
}

#[test]
fn bytes_are_numbers_to_a_type_that_takes_any_value_but_bytes() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Headers<'a> {
        trace: &'a [u8],
        #[serde(flatten)]
        rest: BTreeMap<String, Json>,
    }
    let inner = ArrayBuf::new().with(b"").unwrap().with(&one(b"\x07")).unwrap();
    let table = TableBuf::from_pairs([
        (&b"trace"[..], Value::from(b"ab")),
        (b"text", "é".into()),
        (b"latin-1", Value::String(b"\xe9".into())),
        (b"inner", (&inner).into()),
    ]);
    let table = table.unwrap();
    let rest = json!({"text": "é", "latin-1": [233], "inner": [[], {"k": [7]}]});
    let headers: Headers<'_> = from_table(table.view()).unwrap();
    assert_eq!((headers.trace, json!(headers.rest)), (&b"ab"[..], rest));
    assert_eq!(from_table::<Json>(table.view()).unwrap()["trace"], json!([97, 98]));

    let odd_key = TableBuf::new().with(b"a\xff", 1).unwrap();
    assert_eq!(from_table(odd_key.view()), Ok(json!({"a\\xFF": 1})));
}

#[test]
fn a_type_that_has_a_place_for_bytes_gets_them_and_errors_name_the_real_fault() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(untagged)]
    enum Either<'a> {
        Numbers(Vec<u8>),
        Bytes(&'a [u8]),
    }
    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "only the error is looked at")]
    struct Both {
        k: Json,
        n: Field<u8>,
    }
    let table = one(b"\xff");
    assert_eq!(from_table::<Field<Either<'_>>>(table.view()).unwrap().k, Either::Bytes(b"\xff"));
    let error = from_table::<Both>(table.with("n", b"\x01").unwrap().view()).unwrap_err();
    assert_eq!(error.to_string(), "at `n`: expected struct Field, found bytes");
}

#[test]
fn odd_keys_and_values_of_a_map_are_json_too() {
    use message::Value;
    let map = MapBuf::from_pairs([
        (Value::from(true), Value::Decimal32([1, 2, 3, 4])),
        (Value::Null, b"\xff".into()),
        (1.5.into(), Value::Char(0xd800)),
        (b"\xff".into(), Value::symbol(b"\xfe")),
    ]);
    let expected = json!({"true": [1, 2, 3, 4], "null": [255], "1.5": 0xd800, "\\xFF": [254]});
    assert_eq!(from_map(map.unwrap().view()), Ok(expected));
}

#[test]
fn every_generated_table_is_json() {
    crate::support::check(500, proptest::arbitrary::any::<TableBuf>(), |table| {
        assert!(from_table::<Json>(table.view()).unwrap().is_object());
    });
}
