//! The sections of AMQP 1.0 messages, which have been validated.

use harewire_codec::DecodeError;
use harewire_codec::message::{Section, SectionKind, Value};
use uuid::Uuid;

use super::fields::Field;
use super::line::{Line, Style};

const HEADER: &[&str] = &["durable", "priority", "ttl", "first_acquirer", "delivery_count"];
const PROPERTIES: &[&str] = &[
    "message_id",
    "user_id",
    "to",
    "subject",
    "reply_to",
    "correlation_id",
    "content_type",
    "content_encoding",
    "absolute_expiry_time",
    "creation_time",
    "group_id",
    "group_sequence",
    "reply_to_group_id",
];

pub(super) fn section(line: &mut Line, section: &Section<'_>) -> Result<(), DecodeError> {
    let (names, list) = match (section.kind(), section.value()) {
        (SectionKind::Header, Value::List(list)) => (HEADER, list),
        (SectionKind::Properties, Value::List(list)) => (PROPERTIES, list),
        (_, item) => {
            line.space();
            value(line, item);
            return Ok(());
        }
    };
    for (name, item) in names.iter().zip(list) {
        let item = item?;
        if !matches!(item, Value::Null) {
            line.key(name);
            value(line, item);
        }
    }
    Ok(())
}

fn value(line: &mut Line, item: Value<'_>) {
    match item {
        Value::Bool(flag) => line.scalar(Field::Bool(flag)),
        Value::U64(number) => line.number(number),
        Value::F32(number) => line.display(Style::Number, format_args!("{number:?}")),
        Value::F64(number) => line.display(Style::Number, format_args!("{number:?}")),
        Value::Decimal32(bits) => decimal(line, item, &bits),
        Value::Decimal64(bits) => decimal(line, item, &bits),
        Value::Decimal128(bits) => decimal(line, item, &bits),
        Value::Char(code) => line.display(Style::Number, format_args!("U+{code:04X}")),
        Value::Timestamp(time) => line.milliseconds(time),
        Value::Uuid(bytes) => line.display(Style::Number, Uuid::from_bytes(bytes)),
        Value::Binary(bytes) => line.body(bytes),
        Value::String(text) | Value::Symbol(text) => line.string(text),
        Value::List(list) => line.list(list.iter().flatten(), value),
        Value::Array(array) => {
            array.descriptors().flatten().for_each(|item| descriptor(line, item));
            line.list(array.iter().flatten(), value);
        }
        Value::Map(map) => line.entries(map.iter().flatten(), |line, (key, item)| {
            match key {
                Value::String(name) | Value::Symbol(name) => line.name(name),
                _ => value(line, key),
            }
            line.plain(": ");
            value(line, item);
        }),
        Value::Described(described) => {
            descriptor(line, described.descriptor().unwrap_or(Value::Null));
            value(line, described.value().unwrap_or(Value::Null));
        }
        _ => line.scalar(item.as_i64().map_or(Field::Null, Field::Signed)),
    }
}

fn descriptor(line: &mut Line, item: Value<'_>) {
    line.plain("@");
    value(line, item);
    line.plain(" ");
}

fn decimal(line: &mut Line, item: Value<'_>, bits: &[u8]) {
    line.styled(Style::Faint, item.kind().name());
    line.plain(" ");
    line.hex(bits);
}
