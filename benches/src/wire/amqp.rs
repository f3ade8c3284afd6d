//! AMQP 0-9-1 frames.

use super::{Writer, new};
use crate::values::{self, Field, Message};

const BASIC: u16 = 60;

pub(crate) fn delivery(message: &Message, properties: &[u8]) -> Vec<u8> {
    let method = new().u16(BASIC).u16(60).short(values::CONSUMER_TAG).u64(message.id).u8(0);
    content(method.short(message.exchange).short(message.routing_key), properties, &message.body)
}

pub(crate) fn publish(message: &Message, properties: &[u8]) -> Vec<u8> {
    publish_with(message, properties, false)
}

pub(crate) fn publish_with(message: &Message, properties: &[u8], mandatory: bool) -> Vec<u8> {
    let method = new().u16(BASIC).u16(40).u16(0).short(message.exchange);
    content(method.short(message.routing_key).u8(mandatory.into()), properties, &message.body)
}

pub(crate) fn returned(message: &Message) -> Vec<u8> {
    let method = new().u16(BASIC).u16(50).u16(312).short("NO_ROUTE").short(message.exchange);
    content(method.short(message.routing_key), &small_properties(), &message.body)
}

pub(crate) fn get(_: &Message) -> Vec<u8> {
    method(70, new().u16(0).short(values::QUEUE).u8(0))
}

pub(crate) fn get_ok(message: &Message) -> Vec<u8> {
    let method = new().u16(BASIC).u16(71).u64(message.id).u8(0).short(message.exchange);
    content(method.short(message.routing_key).u32(0), &small_properties(), &message.body)
}

pub(crate) fn ack(message: &Message) -> Vec<u8> {
    method(80, new().u64(message.id).u8(0))
}

pub(crate) fn nack(message: &Message) -> Vec<u8> {
    method(120, new().u64(message.id).u8(0))
}

/// A `basic.qos` whose prefetch count is the message's id.
pub(crate) fn qos(message: &Message) -> Vec<u8> {
    method(10, new().u32(0).u16(message.id as u16).u8(0))
}

pub(crate) fn qos_ok(_: &Message) -> Vec<u8> {
    method(11, new())
}

/// Adds `step` to the tag of each of a run of acks.
pub(crate) fn renumber_acks(wire: &mut [u8], step: u64) {
    for ack in wire.as_chunks_mut::<21>().0 {
        let tag = ack[11..].first_chunk_mut().expect("an ack has a tag");
        *tag = (u64::from_be_bytes(*tag) + step).to_be_bytes();
    }
}

/// The same frames on the other channel.
pub(crate) fn on_other_channel(wire: &[u8]) -> Vec<u8> {
    let moved =
        |out: Writer, frame: &[u8]| out.u8(frame[0]).u16(values::OTHER_CHANNEL).raw(&frame[3..]);
    frames(wire).fold(new(), moved).0
}

/// The frames of two messages in turn, with the second moved to the next channel.
pub(crate) fn interleave(first: &[u8], second: &[u8]) -> Vec<u8> {
    let turn =
        |out: Writer, (ours, theirs): (&[u8], &[u8])| out.raw(ours).raw(on_other_channel(theirs));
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

pub(crate) fn properties_with(headers: &[(&str, Field)]) -> Vec<u8> {
    new().u16(0x2000 | 0x1000).long(table(headers)).u8(values::DELIVERY_MODE).0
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

fn method(id: u16, arguments: Writer) -> Vec<u8> {
    frame(new(), 1, new().u16(BASIC).u16(id).raw(arguments)).0
}

fn content(method: Writer, properties: &[u8], body: &[u8]) -> Vec<u8> {
    let header = new().u16(BASIC).u16(0).u64(body.len() as u64).raw(properties);
    let out = frame(frame(new(), 1, method), 2, header);
    body.chunks(values::BODY_MAX).fold(out, |out, fragment| frame(out, 3, fragment)).0
}

fn frame(out: Writer, kind: u8, payload: impl AsRef<[u8]>) -> Writer {
    out.u8(kind).u16(values::CHANNEL).long(payload).u8(0xce)
}
