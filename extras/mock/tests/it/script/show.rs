//! Messages and values as the text of a transcript.

use std::fmt::Write;
use std::time::SystemTime;

use harewire_codec::BStr;
use harewire_codec::amqp::{Properties, Table, Value};
use harewire_codec::stream::routing_hash;

/// Short text as it is, and anything long by its size and hash.
pub(super) fn bytes(bytes: &[u8]) -> String {
    match bytes.len() {
        0 => "''".into(),
        1..=200 => bytes.escape_ascii().to_string(),
        len => format!("({len} bytes, hash {:08x})", routing_hash(bytes)),
    }
}

pub(super) fn properties(properties: Properties<'_>) -> String {
    let fields = properties.fields().unwrap();
    let text = |text: Option<&BStr>| text.map(|text| bytes(text));
    let mut shown = String::new();
    for (name, value) in [
        ("content-type", text(fields.content_type)),
        ("content-encoding", text(fields.content_encoding)),
        ("delivery-mode", fields.delivery_mode.map(|mode| mode.to_string())),
        ("priority", fields.priority.map(|priority| priority.to_string())),
        ("correlation-id", text(fields.correlation_id)),
        ("reply-to", text(fields.reply_to)),
        ("expiration", text(fields.expiration)),
        ("message-id", text(fields.message_id)),
        ("timestamp", fields.timestamp.map(|time| time.to_string())),
        ("type", text(fields.kind)),
        ("user-id", text(fields.user_id)),
        ("app-id", text(fields.app_id)),
        ("cluster-id", text(fields.cluster_id)),
    ] {
        if let Some(value) = value {
            write!(shown, " .{name}={value}").unwrap();
        }
    }
    if let Some(headers) = fields.headers {
        write!(shown, " {}", table(headers)).unwrap();
    }
    shown
}

fn table(table: Table<'_>) -> String {
    let entries = table.iter().map(Result::unwrap).map(|(name, v)| format!("{name}={}", value(v)));
    format!("{{{}}}", entries.collect::<Vec<_>>().join(" "))
}

fn value(shown: Value<'_>) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    match shown {
        Value::String(text) if text.first().is_some_and(u8::is_ascii_digit) => format!("S:{text}"),
        Value::String(text) => bytes(text),
        Value::Binary(data) => format!("x:{}", bytes(data)),
        Value::I64(number) => number.to_string(),
        Value::Bool(flag) => flag.to_string(),
        Value::Null => "void".into(),
        Value::Timestamp(time) if time.abs_diff(now) < 3600 => "T:now".into(),
        Value::Timestamp(time) => format!("T:{time}"),
        Value::Table(inner) => table(inner),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| value(item.unwrap())).collect();
            format!("[{}]", items.join(","))
        }
        other => match other.as_i64() {
            Some(number) => format!("{}:{number}", char::from(other.tag())),
            None => format!("{other:?}"),
        },
    }
}
