//! The fields of AMQP 0-9-1 frames, which have been validated.

use harewire_codec::amqp::{ContentHeader, Decimal, Frame, Method, ProtocolHeader, ReplyCode};
use harewire_codec::amqp::{Table, Value, basic::CLASS_ID};
use jiff::Timestamp;

use super::fields::{self, Field};
use super::line::{Line, Style};
use crate::decode::frame::REDACTED;

pub(super) fn fields(line: &mut Line, frame: &Frame<'_>) {
    match frame {
        Frame::ProtocolHeader(header) => {
            let ProtocolHeader { protocol_id, major, minor, revision } = header;
            line.space();
            line.display(Style::Number, format_args!("AMQP {major}-{minor}-{revision}"));
            if *protocol_id != 0 {
                line.field("protocol_id", Field::Unsigned((*protocol_id).into()));
            }
        }
        Frame::Method { method, .. } => arguments(line, method),
        Frame::Header { header, .. } => content_header(line, header),
        Frame::Body { payload, .. } => {
            line.space();
            match *payload {
                REDACTED => line.scalar(Field::Bytes(REDACTED)),
                _ => line.body(payload),
            }
        }
        Frame::Heartbeat { .. } => {}
    }
}

fn arguments(line: &mut Line, method: &Method<'_>) {
    fields::of_struct(method, |key, field| match (key, field) {
        // Reserved arguments are shown only when they are not empty.
        ("ticket" | "class_id" | "method_id", Field::Unsigned(0))
        | (
            "out_of_band" | "channel_id" | "known_hosts" | "capabilities" | "cluster_id",
            Field::Bytes([]),
        ) => {}
        ("reply_code", Field::Unsigned(code)) => {
            line.key(key);
            line.code(ReplyCode(code as u16), matches!(code, 0 | 200));
        }
        (_, Field::Nested) => match table_of(method) {
            Some(arguments) if arguments.is_empty() => {}
            Some(arguments) => {
                line.key(key);
                table(line, arguments);
            }
            None => line.field(key, field),
        },
        _ => line.field(key, field),
    });
}

/// No method has more than one table.
fn table_of<'a>(method: &Method<'a>) -> Option<Table<'a>> {
    Some(match method {
        Method::ConnectionStart(method) => method.server_properties,
        Method::ConnectionStartOk(method) => method.client_properties,
        Method::ExchangeDeclare(method) => method.arguments,
        Method::ExchangeBind(method) => method.arguments,
        Method::ExchangeUnbind(method) => method.arguments,
        Method::QueueDeclare(method) => method.arguments,
        Method::QueueBind(method) => method.arguments,
        Method::QueueUnbind(method) => method.arguments,
        Method::BasicConsume(method) => method.arguments,
        _ => return None,
    })
}

fn content_header(line: &mut Line, header: &ContentHeader<'_>) {
    for (key, value, usual) in
        [("class_id", header.class_id, CLASS_ID), ("weight", header.weight, 0)]
    {
        if value != usual {
            line.field(key, Field::Unsigned(value.into()));
        }
    }
    line.field("body_size", Field::Unsigned(header.body_size));
    fields::of_struct(&header.properties, |key, field| match (key, field) {
        ("timestamp", Field::Unsigned(seconds)) => {
            line.key(key);
            value(line, Value::Timestamp(seconds));
        }
        ("headers", _) => {
            line.key(key);
            table(line, header.properties.headers().ok().flatten().unwrap_or_default());
        }
        _ => line.field(key, field),
    });
}

fn table(line: &mut Line, table: Table<'_>) {
    line.pairs(table.iter().flatten(), value);
}

fn value(line: &mut Line, item: Value<'_>) {
    match item {
        Value::Bool(flag) => line.scalar(Field::Bool(flag)),
        Value::F32(number) => line.display(Style::Number, format_args!("{number:?}")),
        Value::F64(number) => line.display(Style::Number, format_args!("{number:?}")),
        Value::Decimal(number) => line.styled(Style::Number, &decimal(number)),
        Value::String(text) | Value::AsciiString(text) | Value::WideString(text) => {
            line.string(text)
        }
        Value::Char(byte) => line.string(&[byte]),
        Value::Binary(bytes) => line.body(bytes),
        Value::Timestamp(raw) => {
            let time = i64::try_from(raw).ok().and_then(|raw| Timestamp::from_second(raw).ok());
            line.time(time, raw);
        }
        Value::Array(array) => line.list(array.iter().flatten(), value),
        Value::Table(inner) => table(line, inner),
        _ => line.scalar(item.as_i64().map_or(Field::Null, Field::Signed)),
    }
}

fn decimal(Decimal { scale, value }: Decimal) -> String {
    let scale = usize::from(scale);
    let digits = format!("{:01$}", value.unsigned_abs(), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let (sign, point) = (if value < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" });
    format!("{sign}{whole}{point}{fraction}")
}
