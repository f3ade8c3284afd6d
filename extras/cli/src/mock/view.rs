//! What the mock holds, as JSON.

use std::time::SystemTime;

use anyhow::Result;
use harewire_mock::{
    Binding, ConnectionSnapshot, Destination, ExchangeSnapshot, Message, Protocol, Publish,
    PublishLog, QueueSnapshot, Record, StreamSnapshot,
};
use serde_json::{Value, json};

use crate::escape::Text;

pub(super) fn queue(queue: QueueSnapshot) -> Result<Value> {
    let message = |message: &Message| {
        Ok(json!({
            "exchange": Text::of(&message.exchange),
            "routing_key": Text::of(&message.routing_key),
            "properties": serde_json::to_value(message.properties.view())?,
            "body": Text::of(&message.body),
            "redelivered": message.redelivered,
        }))
    };
    Ok(json!({
        "ready": queue.ready.iter().map(message).collect::<Result<Value>>()?,
        "unacknowledged": queue.unacknowledged,
        "consumers": queue.consumers,
    }))
}

pub(super) fn stream(stream: StreamSnapshot) -> Value {
    let record = |record: &Record| {
        json!({
            "offset": record.offset,
            "timestamp": millis(record.timestamp),
            "body": Text::of(&record.payload()),
        })
    };
    json!({
        "records": stream.records.iter().map(record).collect::<Value>(),
        "unreadable_batches": stream.unreadable_batches,
        "stored_offsets": stream.stored_offsets,
        "consumers": stream.consumers,
    })
}

pub(super) fn exchange(exchange: ExchangeSnapshot) -> Result<Value> {
    let binding = |binding: &Binding| {
        let (kind, name) = match &binding.destination {
            Destination::Queue(name) => ("queue", name),
            Destination::Exchange(name) => ("exchange", name),
        };
        Ok(json!({
            "destination": name,
            "destination_type": kind,
            "routing_key": Text::of(&binding.routing_key),
            "arguments": serde_json::to_value(binding.arguments.view())?,
        }))
    };
    Ok(json!({
        "type": exchange.kind,
        "durable": exchange.durable,
        "auto_delete": exchange.auto_delete,
        "internal": exchange.internal,
        "arguments": serde_json::to_value(exchange.arguments.view())?,
        "bindings": exchange.bindings.iter().map(binding).collect::<Result<Value>>()?,
    }))
}

pub(super) fn publishes(log: &PublishLog) -> Result<Value> {
    let publish = |publish: &Publish| {
        Ok(json!({
            "exchange": Text::of(&publish.exchange),
            "routing_key": Text::of(&publish.routing_key),
            "properties": serde_json::to_value(publish.properties.view())?,
            "body": Text::of(&publish.body),
            "queues": publish.queues,
            "refused_by": publish.refused_by,
        }))
    };
    Ok(json!({
        "publishes": log.publishes.iter().map(publish).collect::<Result<Value>>()?,
        "dropped": log.dropped,
    }))
}

pub(super) fn connections(connections: &[ConnectionSnapshot]) -> Value {
    let connection = |open: &ConnectionSnapshot| {
        json!({
            "id": u64::from(open.id),
            "protocol": if open.protocol == Protocol::Amqp { "amqp" } else { "stream" },
            "name": open.name,
            "blocked": open.blocked,
        })
    };
    json!({ "connections": connections.iter().map(connection).collect::<Value>() })
}

pub(super) fn millis(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since.as_millis().try_into().unwrap_or(u64::MAX)
}
