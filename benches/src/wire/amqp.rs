//! AMQP 0-9-1 frames.

use super::{Writer, new};
use crate::values::{self, Field, Message};

const BASIC: u16 = 60;

pub(crate) fn delivery(message: &Message, properties: &[u8]) -> Vec<u8> {
    let method = new().u16(BASIC).u16(60).short(values::CONSUMER_TAG).u64(message.id).u8(0);
    content(method.short(message.exchange).short(message.routing_key), properties, &message.body)
}

pub(crate) fn publish(message: &Message, properties: &[u8]) -> Vec<u8> {
    let method = new().u16(BASIC).u16(40).u16(0).short(message.exchange);
    content(method.short(message.routing_key).u8(0), properties, &message.body)
}

pub(crate) fn ack(message: &Message) -> Vec<u8> {
    frame(new(), 1, new().u16(BASIC).u16(80).u64(message.id).u8(0)).0
}

/// The frames of two messages in turn, with the second moved to the next channel.
pub(crate) fn interleave(first: &[u8], second: &[u8]) -> Vec<u8> {
    let turn = |out: Writer, (ours, theirs): (&[u8], &[u8])| {
        out.raw(ours).u8(theirs[0]).u16(values::CHANNEL + 1).raw(&theirs[3..])
    };
    frames(first).zip(frames(second)).fold(new(), turn).0
}

fn frames(mut wire: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let &[_, _, _, length @ ..] = wire.first_chunk::<7>()?;
        wire.split_off(..8 + u32::from_be_bytes(length) as usize)
    })
}

pub(crate) fn small_properties() -> Vec<u8> {
    new().u16(0x1000).u8(values::DELIVERY_MODE).0
}

pub(crate) fn rich_properties(message_id: &str, headers: &[(&str, Field)]) -> Vec<u8> {
    new()
        .u16(0x8000 | 0x2000 | 0x1000 | 0x0400 | 0x0080 | 0x0040 | 0x0008)
        .short(values::CONTENT_TYPE)
        .long(table(headers))
        .u8(values::DELIVERY_MODE)
        .short(values::CORRELATION_ID)
        .short(message_id)
        .u64(values::TIMESTAMP)
        .short(values::APP_ID)
        .0
}

fn table(entries: &[(&str, Field)]) -> Writer {
    entries.iter().fold(new(), |out, &(key, value)| match value {
        Field::I32(number) => out.short(key).u8(b'I').raw(number.to_be_bytes()),
        Field::I64(number) => out.short(key).u8(b'l').raw(number.to_be_bytes()),
        Field::Text(text) => out.short(key).u8(b'S').long(text),
        Field::Table(nested) => out.short(key).u8(b'F').long(table(nested)),
    })
}

fn content(method: Writer, properties: &[u8], body: &[u8]) -> Vec<u8> {
    let header = new().u16(BASIC).u16(0).u64(body.len() as u64).raw(properties);
    let out = frame(frame(new(), 1, method), 2, header);
    body.chunks(values::BODY_MAX).fold(out, |out, fragment| frame(out, 3, fragment)).0
}

fn frame(out: Writer, kind: u8, payload: impl AsRef<[u8]>) -> Writer {
    out.u8(kind).u16(values::CHANNEL).long(payload).u8(0xce)
}
