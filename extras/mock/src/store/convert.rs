//! Between the messages of AMQP 0-9-1 and the AMQP 1.0 records of a stream, with RabbitMQ's losses.

use std::collections::BTreeMap;

use harewire_codec::amqp::{self, PropertiesBuf, PropertyFields, TableBuf};
use harewire_codec::message::{
    self, Header, MapBuf, MessageBuilder, Properties, SectionKind, Value,
};
use harewire_codec::{BStr, BString, Limits};
use uuid::Uuid;

use super::message::Message;
use crate::error::{Error, Result};
use crate::percent::{escape, unescape};

const QUEUE_ADDRESS: &str = "/queues/";

/// The `type` of a message whose body is AMQP 1.0 sections.
const ENCODED_BODY: &str = "amqp-1.0";

/// The headers whose text RabbitMQ decodes as an AMQP 1.0 section.
const ENCODED_HEADERS: [&str; 3] =
    ["x-amqp-1.0-properties", "x-amqp-1.0-app-properties", "x-amqp-1.0-message-annotations"];

pub(crate) fn to_record(message: &Message) -> Result<Vec<u8>> {
    let fields = message.fields();
    if fields.kind.is_some_and(|kind| kind == ENCODED_BODY) {
        return Err(Error::unsupported("publishing a message of type amqp-1.0 to a stream"));
    }
    let (mut annotations, mut own, mut scratch) = (MapBuf::new(), MapBuf::new(), Vec::new());
    if let Some(kind) = fields.kind {
        annotations.push(Value::symbol("x-basic-type"), kind)?;
    }
    for (name, value) in message.headers_in_order() {
        if name == "x-exchange" || name == "x-routing-key" {
            continue;
        } else if let amqp::Value::String(text) = value
            && ENCODED_HEADERS.iter().any(|header| name == header)
        {
            return Err(match message::Message::from_bytes(text).sections().next() {
                Some(Ok(_)) => Error::unsupported(format_args!("the header {name} in a stream")),
                _ => Error::internal(format_args!("the header {name} is not an AMQP 1.0 section")),
            });
        } else if name == "CC" {
            annotations.push(Value::symbol("x-cc"), value.to_message_value(&mut scratch)?)?;
        } else if name.starts_with(b"x-") {
            annotations.push(Value::Symbol(name), value.to_message_value(&mut scratch)?)?;
        } else if !matches!(value, amqp::Value::Array(_) | amqp::Value::Table(_)) {
            own.push(name, value.to_message_value(&mut scratch)?)?;
        }
    }
    annotations.push(Value::symbol("x-exchange"), BStr::new(&message.exchange))?;
    annotations.push(Value::symbol("x-routing-key"), BStr::new(&message.routing_key))?;
    let reply_to = fields.reply_to.map(|queue| format!("{QUEUE_ADDRESS}{}", escape(queue)));
    let properties = Properties {
        message_id: fields.message_id.map(widen_id),
        user_id: fields.user_id,
        reply_to: reply_to.as_deref().map(BStr::new),
        correlation_id: fields.correlation_id.map(widen_id),
        content_type: fields.content_type,
        content_encoding: fields.content_encoding,
        creation_time: fields.timestamp.map(|seconds| seconds.wrapping_mul(1000) as i64),
        group_id: fields.app_id,
        ..Default::default()
    };
    let mut record = MessageBuilder::new()
        .header(Header {
            durable: Some(fields.delivery_mode == Some(2)),
            priority: fields.priority,
            ttl: message.ttl.and_then(|ttl| ttl.try_into().ok()),
            first_acquirer: Some(true),
            delivery_count: Some(0),
        })
        .message_annotations(annotations.view())
        .data(&message.body);
    if properties != Properties::default() {
        record = record.properties(properties);
    }
    if !own.view().is_empty() {
        record = record.application_properties(own.view());
    }
    Ok(record.to_vec()?)
}

/// What an AMQP 0-9-1 consumer of `stream` gets for a record.
pub(crate) fn from_record(stream: &BString, offset: u64, record: &[u8]) -> Result<Message> {
    let record = message::Message::from_bytes(record);
    record.validate(&Limits::default())?;
    let (body, is_encoded) = body_of(record)?;
    let header = record.header()?.unwrap_or_default();
    let properties = record.properties()?.unwrap_or_default();

    // Each header is a table of its own, so that they can be put in order.
    let mut headers = BTreeMap::new();
    let mut add = |name: &[u8], value| {
        if let Some(value) = amqp::Value::from_message_value(value, &mut Vec::new())? {
            headers.entry(name.to_vec()).or_insert(TableBuf::new().with(name, value)?);
        }
        Ok::<_, Error>(())
    };
    add(amqp::OffsetSpec::KEY.as_bytes(), Value::U64(offset))?;
    let (mut exchange, mut routing_key) = (&b""[..], &stream[..]);
    let ttl = header.ttl.map(|ttl| ttl.to_string());
    let mut basic = PropertyFields {
        delivery_mode: header.durable.map(|durable| if durable { 2 } else { 1 }),
        priority: header.priority,
        expiration: ttl.as_ref().map(BStr::new),
        kind: is_encoded.then(|| ENCODED_BODY.into()),
        ..Default::default()
    };
    for entry in record.message_annotations()?.unwrap_or_default() {
        let (name, value) = match entry? {
            (Value::Symbol(name), value) if name.starts_with(b"x-") => (&**name, value),
            _ => return Err(Error::internal("an annotation's key is not an x- symbol")),
        };
        match name {
            b"x-exchange" => exchange = value.as_bytes().unwrap_or(exchange),
            b"x-routing-key" => routing_key = value.as_bytes().unwrap_or(routing_key),
            b"x-cc" => add(b"CC", value)?,
            _ if name.starts_with(b"x-basic-") => fill_property(&mut basic, name, value)?,
            _ if name.len() > 255 => {}
            _ => add(name, value)?,
        }
    }
    for entry in record.application_properties()?.unwrap_or_default() {
        if let (Value::String(name), value) = entry?
            && name.len() <= 255
        {
            add(name, value)?;
        }
    }
    let ids = [properties.message_id, properties.correlation_id];
    let [message_id, correlation_id] = ids.map(narrow_id);
    for (name, id) in ["x-message-id", "x-correlation-id"].into_iter().zip(ids) {
        let value = match id {
            Some(Value::Binary(bytes)) => amqp::Value::Binary(bytes),
            Some(Value::String(text)) if text.len() > 255 => amqp::Value::String(text),
            _ => continue,
        };
        headers.insert(name.into(), TableBuf::new().with(name, value)?);
    }

    let headers: Vec<u8> =
        headers.values().flat_map(|one| one.view().as_bytes()).copied().collect();
    let queue =
        properties.reply_to.and_then(|to| unescape(to.strip_prefix(QUEUE_ADDRESS.as_bytes())?));
    let fields = PropertyFields {
        content_type: properties.content_type,
        content_encoding: properties.content_encoding,
        headers: Some(amqp::Table::from_bytes(&headers)),
        correlation_id: correlation_id.as_ref().map(BStr::new),
        reply_to: short(queue.as_ref().map(BStr::new).or(properties.reply_to)),
        message_id: message_id.as_ref().map(BStr::new),
        timestamp: properties.creation_time.map(|time| (time / 1000) as u64),
        user_id: short(properties.user_id),
        app_id: short(properties.group_id),
        ..basic
    };
    Ok(Message {
        exchange: exchange.into(),
        routing_key: routing_key.into(),
        properties: PropertiesBuf::new(&fields)?,
        body: body.into(),
        ttl: None,
        extras: None,
    })
}

/// Takes a property that the record does not set from its `x-basic-` annotation.
fn fill_property<'a>(fields: &mut PropertyFields<'a>, name: &[u8], value: Value<'a>) -> Result<()> {
    let wrong = || Error::internal(format_args!("{} has the wrong type", BStr::new(name)));
    let text = || value.as_bytes().map(BStr::new).ok_or_else(wrong);
    let octet = || value.as_u64().and_then(|number| number.try_into().ok()).ok_or_else(wrong);
    match name {
        _ if value == Value::Null => {}
        b"x-basic-type" if fields.kind.is_none() => fields.kind = Some(text()?),
        b"x-basic-expiration" if fields.expiration.is_none() => fields.expiration = Some(text()?),
        b"x-basic-priority" if fields.priority.is_none() => fields.priority = Some(octet()?),
        b"x-basic-delivery-mode" if fields.delivery_mode.is_none() => {
            fields.delivery_mode = Some(octet()?);
        }
        _ => {}
    }
    Ok(())
}

/// The data sections joined, or else the body's sections still encoded.
fn body_of(record: message::Message<'_>) -> Result<(Vec<u8>, bool)> {
    let (mut body, mut is_encoded, mut previous) = (Vec::new(), None, None);
    for section in record.sections() {
        let section = section?;
        if previous.replace(section.kind()) > Some(section.kind()) {
            return Err(Error::internal("its sections are out of order"));
        }
        match (section.kind(), section.value()) {
            (SectionKind::Data, Value::Binary(piece)) => body.extend_from_slice(piece),
            (SectionKind::Value | SectionKind::Sequence, _) => section.encode(&mut body)?,
            _ => continue,
        }
        is_encoded = Some(section.kind() != SectionKind::Data);
    }
    Ok((body, is_encoded.ok_or_else(|| Error::internal("it has no body"))?))
}

fn widen_id(id: &BStr) -> Value<'_> {
    match Uuid::try_parse_ascii(id) {
        Ok(uuid) if id.starts_with(b"urn:uuid:") => Value::Uuid(uuid.into_bytes()),
        _ => Value::String(id),
    }
}

/// An id as a short string, if it has such a form.
fn narrow_id(id: Option<Value<'_>>) -> Option<BString> {
    match id? {
        Value::String(text) => short(Some(text)).map(Into::into),
        Value::U64(number) => Some(number.to_string().into()),
        Value::Uuid(uuid) => Some(Uuid::from_bytes(uuid).urn().to_string().into()),
        _ => None,
    }
}

fn short(text: Option<&BStr>) -> Option<&BStr> {
    text.filter(|text| text.len() <= 255)
}
