//! AMQP 1.0 messages and values.

use harewire_codec::message::{Array, ArrayBuf, List, ListBuf, Map, MapBuf, Message};
use harewire_codec::message::{MessageBuilder, Section, SectionKind, Value, from_map, to_map};
use harewire_codec::{DecodeError, DecodeErrorKind, Limits};

use crate::{limits, report, serializes, show};

/// Reads `data` as a message and as one value.
pub fn check(data: &[u8]) {
    let message = Message::from_bytes(data);
    let mut walk = Walk::default();
    let sound = message.sections().all(|section| walk.item(section.map(|s| s.value()), 0));
    let validated = message.validate(&limits());
    assert_eq!(validated.is_ok(), sound);
    if let Err(error) = validated {
        assert!(error.offset() <= data.len());
        report(&error);
    }
    assert!(is_long_run(validated) || serializes(&message));
    show(&message);
    check_accessors(message);

    if let Ok(value) = Value::decode(data) {
        let validated = value.validate(&limits());
        assert_eq!(validated.is_ok(), Walk::default().item(Ok(value), 0));
        if !is_long_run(validated) {
            assert_eq!(serializes(&value), value.validate(&Limits::default()).is_ok());
        }
        show(&value);
        if let (Value::Map(map), false) = (value, is_long_run(validated)) {
            check_serde(map);
        }
    }
}

/// What serde reads, and can write, reads back the same.
fn check_serde(map: Map<'_>) {
    match from_map::<serde_json::Value>(map).and_then(|json| Ok((to_map(&json)?, json))) {
        Ok((written, json)) => assert_eq!(from_map(written.view()), Ok(json)),
        Err(error) => report(&error),
    }
}

/// Writing out as many elements of no width as the default limit allows would take most of the
/// fuzzer's time.
fn is_long_run(validated: Result<(), DecodeError>) -> bool {
    matches!(
        validated.map_err(|error| error.kind()),
        Err(DecodeErrorKind::LimitExceeded { limit, .. })
            if limit == limits().zero_width_elements as u64
    )
}

/// The accessors, which step over sections, must agree with the iterator, which reads them.
fn check_accessors(message: Message<'_>) {
    let (header, properties) = (message.header(), message.properties());
    let (data, value, payload) = (message.data(), message.value(), message.payload());
    let maps = [
        (SectionKind::DeliveryAnnotations, message.delivery_annotations()),
        (SectionKind::MessageAnnotations, message.message_annotations()),
        (SectionKind::ApplicationProperties, message.application_properties()),
        (SectionKind::Footer, message.footer()),
    ];
    assert!(payload.len() <= message.as_bytes().len());

    let Ok(sections) = message.sections().collect::<Result<Vec<_>, _>>() else { return };
    let all = |kind| sections.iter().filter(move |s| s.kind() == kind).map(Section::value);
    for (kind, map) in maps {
        assert_eq!(map, Ok(all(kind).next().and_then(|value| value.as_map())));
    }
    assert_eq!(value.unwrap().map(encode), all(SectionKind::Value).next().map(encode));
    match all(SectionKind::Data).collect::<Vec<_>>()[..] {
        [Value::Binary(body)] => assert_eq!((data, &*payload), (Ok(Some(body)), body)),
        _ => assert_eq!(data, Ok(None)),
    }

    let mut rewritten = Vec::new();
    sections.iter().for_each(|section| section.encode(&mut rewritten).unwrap());
    let parts = |s: Section<'_>| (s.kind(), encode(s.descriptor()), encode(s.value()));
    let again = Message::from_bytes(&rewritten).sections().map(|section| parts(section.unwrap()));
    assert!(again.eq(sections.iter().copied().map(parts)));

    if let (Ok(header), Ok(properties)) = (header, properties) {
        let (header, properties) = (header.unwrap_or_default(), properties.unwrap_or_default());
        let bytes = MessageBuilder::new().header(header).properties(properties).to_vec().unwrap();
        assert_eq!(Message::from_bytes(&bytes).header(), Ok(Some(header)));
        // Compared as text, by which a NaN is itself.
        let again = Message::from_bytes(&bytes).properties().unwrap().unwrap();
        assert_eq!(format!("{again:?}"), format!("{properties:?}"));
    }
}

/// A walk to the bottom that keeps its own account of the limits.
#[derive(Default)]
struct Walk {
    zero_width: usize,
}

impl Walk {
    /// Whether all of an item that lies inside `depth` containers can be read.
    fn item(&mut self, item: Result<Value<'_>, DecodeError>, depth: usize) -> bool {
        let Ok(value) = item else { return false };
        encode(value);
        let inner = depth + 1;
        let sound = match value {
            Value::List(_) | Value::Map(_) | Value::Array(_) | Value::Described(_)
                if inner > limits().depth =>
            {
                false
            }
            Value::List(list) => list.iter().all(|item| self.item(item, inner)),
            Value::Map(map) => {
                let mut halves = map.iter().flat_map(|e| [e.map(|e| e.0), e.map(|e| e.1)]);
                // A search must end, whatever the map holds.
                show(&map.get("").is_ok());
                halves.all(|item| self.item(item, inner))
            }
            Value::Described(described) => {
                self.item(described.descriptor(), inner) && self.item(described.value(), inner)
            }
            Value::Array(array) => {
                if has_no_width(array) {
                    self.zero_width += array.len();
                }
                self.zero_width <= limits().zero_width_elements
                    && array.descriptors().all(|item| self.item(item, inner))
                    && array.iter_with_limits(&limits()).all(|item| self.item(item, inner))
            }
            _ => true,
        };
        match value {
            Value::List(list) if sound => check_list(list),
            Value::Map(map) if sound => check_map(map),
            Value::Array(array) if sound => check_array(array),
            _ => {}
        }
        sound
    }
}

fn has_no_width(array: Array<'_>) -> bool {
    let mut empty = ArrayBuf::from(array);
    empty.clear();
    encode(empty.view().into()).last().is_some_and(|code| code >> 4 == 4)
}

/// The bytes of `value`, which must be as many as it announces and decode to it again.
pub(crate) fn encode(value: Value<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes).expect("the value encodes");
    assert_eq!(value.encoded_len(), Ok(bytes.len()));
    assert_same(Value::decode(&bytes), value);
    bytes
}

/// Equality by which a NaN is itself.
fn assert_same(read: Result<Value<'_>, DecodeError>, expected: Value<'_>) {
    match (read.unwrap(), expected) {
        (Value::F32(a), Value::F32(b)) => assert_eq!(a.to_bits(), b.to_bits()),
        (Value::F64(a), Value::F64(b)) => assert_eq!(a.to_bits(), b.to_bits()),
        (a, b) => assert_eq!(a, b),
    }
}

fn assert_all<'a>(
    mut read: impl Iterator<Item = Result<Value<'a>, DecodeError>>,
    expected: &[Value<'_>],
) {
    for &value in expected {
        assert_same(read.next().expect("a value is missing"), value);
    }
    assert_eq!(read.next(), None);
}

fn check_list(list: List<'_>) {
    let values: Vec<_> = list.iter().map(Result::unwrap).collect();
    assert_eq!(build_list(&values).view().len(), list.len());
}

fn check_map(map: Map<'_>) {
    let entries: Vec<_> = map.iter().map(Result::unwrap).collect();
    let halves: Vec<_> = entries.iter().flat_map(|&(key, value)| [key, value]).collect();
    assert_eq!(build_map(&halves).view().len(), map.len());

    let mut named = entries.iter().filter_map(|&(key, value)| match key {
        Value::String(name) | Value::Symbol(name) => Some((name, value)),
        _ => None,
    });
    if let Some((name, _)) = named.clone().next_back() {
        let (_, first) = named.find(|entry| entry.0 == name).unwrap();
        assert_same(map.get(name).map(Option::unwrap), first);
    }
}

fn check_array(array: Array<'_>) {
    let descriptors: Vec<_> = array.descriptors().map(Result::unwrap).collect();
    let values: Vec<_> = array.iter().map(Result::unwrap).collect();
    let empty = ArrayBuf::new(array.element_type()).unwrap();
    assert_eq!(build_array(empty, &descriptors, &values).view().len(), array.len());
}

/// A list of `values`, which must read back the same.
fn build_list(values: &[Value<'_>]) -> ListBuf {
    let list = values.iter().try_fold(ListBuf::new(), |list, &value| list.with(value)).unwrap();
    assert_all(list.view().iter(), values);
    list
}

/// A map of keys and values in turn, which must read back the same.
fn build_map(halves: &[Value<'_>]) -> MapBuf {
    let (entries, _) = halves.as_chunks::<2>();
    let map = entries.iter().try_fold(MapBuf::new(), |map, &[k, v]| map.with(k, v)).unwrap();
    let read = map.view().iter().flat_map(|e| [e.map(|e| e.0), e.map(|e| e.1)]);
    assert_all(read, entries.as_flattened());
    map
}

/// Fills an empty array, which must read back the same.
fn build_array(empty: ArrayBuf, descriptors: &[Value<'_>], values: &[Value<'_>]) -> ArrayBuf {
    let array = descriptors.iter().try_rfold(empty, |array, &d| array.described(d)).unwrap();
    let array = values.iter().try_fold(array, |array, &value| array.with(value)).unwrap();
    assert_all(array.view().descriptors(), descriptors);
    assert_all(array.view().iter(), values);
    array
}
