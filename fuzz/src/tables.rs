//! AMQP 0-9-1 tables, arrays and properties.

use harewire_codec::amqp::{Array, ArrayBuf, Properties, PropertiesBuf, PropertyFields};
use harewire_codec::amqp::{OffsetSpec, Table, TableBuf, Value, from_table, to_table};
use harewire_codec::{DecodeError, DecodeErrorKind as Kind, Limits};

use crate::{limits, serializes, show};

/// Reads `data` as a table, as an array and as properties.
pub fn check(data: &[u8]) {
    macro_rules! view {
        ($view:expr, $walk:expr) => {
            let validated = $view.validate(&limits());
            assert_eq!(validated.map_err(|error| error.kind()), $walk);
            assert!(validated.err().is_none_or(|error| error.offset() <= data.len()));
            assert_eq!(serializes(&$view), $view.validate(&Limits::default()).is_ok());
            show(&$view);
        };
    }
    let (table, array) = (Table::from_bytes(data), Array::from_bytes(data));
    let properties = Properties::from_bytes(data);
    view!(table, walk(table.into(), 0));
    view!(array, walk(array.into(), 0));
    view!(properties, walk_properties(properties));
    check_conversions(table);
}

/// What serde reads can be written in a form that the broker takes, and reads back the same. What
/// a stream takes survives the way into AMQP 1.0 and back, as far as that way is lossless.
fn check_conversions(table: Table<'_>) {
    let is_sound = table.validate(&Limits::default()).is_ok();
    assert!(is_sound || table.check_for_broker().is_err());
    assert!(table.check_for_broker().is_ok() || table.check_for_stream().is_err());
    match from_table::<serde_json::Value>(table).and_then(|json| Ok((to_table(&json)?, json))) {
        Ok((written, json)) => {
            assert!(is_sound && written.view().check_for_broker().is_ok());
            assert_eq!(from_table(written.view()), Ok(json));
        }
        Err(error) => crate::report(&error),
    }
    let (mut wide, mut narrow) = (Vec::new(), Vec::new());
    if let Ok(map) = Value::from(table).to_message_value(&mut wide) {
        // Some `x-` headers have a meaning to the broker, and a type that goes with it.
        assert!(table.check_for_stream().err().is_none_or(|e| e.path().starts_with("x-")));
        let back =
            Value::from_message_value(map, &mut narrow).unwrap().unwrap().as_table().unwrap();
        assert_eq!(back.as_bytes().len(), table.as_bytes().len());
    }
}

/// Walks to the bottom of a value that lies inside `depth` containers, and returns its first fault.
pub(crate) fn walk(value: Value<'_>, depth: usize) -> Result<(), Kind> {
    let limit = limits().depth;
    match value {
        Value::Table(_) | Value::Array(_) if depth == limit => {
            Err(Kind::LimitExceeded { limit: limit as u64, actual: limit as u64 + 1 })
        }
        Value::Table(table) => {
            check_table(table);
            table.iter().try_for_each(|entry| walk(entry.map_err(kind)?.1, depth + 1))
        }
        Value::Array(array) => {
            check_array(array);
            array.iter().try_for_each(|value| walk(value.map_err(kind)?, depth + 1))
        }
        scalar => {
            check_offset(scalar);
            Ok(())
        }
    }
}

/// Like [`walk`]. Each accessor must also agree with the reading of all fields at once.
pub(crate) fn walk_properties(properties: Properties<'_>) -> Result<(), Kind> {
    macro_rules! one_by_one {
        ($($field:ident)*) => {{
            $(let $field = properties.$field();)*
            (|| Ok::<_, DecodeError>(PropertyFields { $($field: $field?),* }))()
        }};
    }
    let singly = one_by_one!(
        content_type content_encoding headers delivery_mode priority correlation_id reply_to
        expiration message_id timestamp kind user_id app_id cluster_id
    );
    let offset = OffsetSpec::of_delivery(properties);
    let fields = properties.fields().map_err(kind)?;
    assert_eq!(singly, Ok(fields));

    let rebuilt = PropertiesBuf::new(&fields).expect("what was read can be written");
    assert_eq!(rebuilt.view().fields(), Ok(fields));
    assert_eq!(rebuilt.view().as_bytes()[2..], properties.as_bytes()[2..]);

    walk(fields.headers.unwrap_or_default().into(), 0)?;
    assert!(offset.is_ok());
    Ok(())
}

/// Equality by which a NaN is itself.
fn same(a: Value<'_>, b: Value<'_>) -> bool {
    match (a, b) {
        (Value::F32(a), Value::F32(b)) => a.to_bits() == b.to_bits(),
        (Value::F64(a), Value::F64(b)) => a.to_bits() == b.to_bits(),
        _ => a == b,
    }
}

/// Looking up, removing and rebuilding must agree with iterating.
fn check_table(table: Table<'_>) {
    let entries: Vec<_> = table.iter().map_while(Result::ok).collect();
    let fault = table.iter().find_map(Result::err).map(kind);
    assert_eq!(table.iter().count(), entries.len() + usize::from(fault.is_some()));

    // No key is this long, so the search steps over every entry.
    assert_eq!(table.get([0; 256]).map_err(kind), fault.map_or(Ok(None), Err));

    let mut rebuilt = TableBuf::new();
    for &(key, value) in &entries {
        rebuilt.push(key, value).expect("what was read can be written");
    }
    assert!(fault.is_some() || rebuilt.view().as_bytes().len() == table.as_bytes().len());
    assert_entries(rebuilt.view(), entries.iter());

    let Some(&(key, _)) = entries.last() else { return };
    let first = entries.iter().find(|entry| entry.0 == key).unwrap().1;
    assert!(same(table.get(key).unwrap().unwrap(), first));

    let mut copy = TableBuf::from(table);
    assert_eq!(copy.remove(key).err().map(kind), fault);
    match fault {
        Some(_) => assert_eq!(copy.view(), table),
        None => assert_entries(copy.view(), entries.iter().filter(|entry| entry.0 != key)),
    }
}

fn assert_entries<'a, 'v: 'a>(
    table: Table<'_>,
    expected: impl Iterator<Item = &'a (&'v harewire_codec::BStr, Value<'v>)>,
) {
    let mut entries = table.iter();
    for &(key, value) in expected {
        let found = entries.next().expect("an entry is missing").unwrap();
        assert!(found.0 == key && same(found.1, value), "{found:?} is not {key:?}: {value:?}");
    }
    assert_eq!(entries.next(), None);
}

fn check_array(array: Array<'_>) {
    let Ok(values) = array.iter().collect::<Result<Vec<_>, _>>() else { return };
    assert_eq!(build_array(&values).view().as_bytes().len(), array.as_bytes().len());
}

/// An array of `values`, which must read back the same.
fn build_array(values: &[Value<'_>]) -> ArrayBuf {
    let array = values.iter().try_fold(ArrayBuf::new(), |array, &value| array.with(value)).unwrap();
    assert_eq!(array.view().iter().count(), values.len());
    assert!(array.view().iter().zip(values).all(|(read, &value)| same(read.unwrap(), value)));
    array
}

/// An offset that is read from a value or from text must survive being sent.
fn check_offset(value: Value<'_>) {
    let parsed = value.as_str().and_then(|text| text.parse().ok());
    for offset in [OffsetSpec::from_value(value).ok(), parsed].into_iter().flatten() {
        let mut arguments = TableBuf::new();
        if offset.push_to(&mut arguments).is_ok() {
            let sent = arguments.view().get(OffsetSpec::KEY).unwrap().unwrap();
            assert_eq!(OffsetSpec::from_value(sent), Ok(offset));
        }
    }
}

fn kind(error: DecodeError) -> Kind {
    error.kind()
}
