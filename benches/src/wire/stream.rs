//! Stream frames, and the AMQP 1.0 messages inside them.

use super::{Writer, narrow, new};
use crate::Compression;
use crate::values::{self, Message};

/// Where a version 1 Deliver's entries start.
pub(crate) const DELIVER_HEAD: usize = 57;

/// Where the compressed bytes start in a Publish of one batch.
pub(crate) const PUBLISH_BATCH_HEAD: usize = 32;

const NULL: u8 = 0x40;

pub(crate) fn plain(message: &Message) -> Vec<u8> {
    section(0x75).u8(0xa0).short(&message.body).0
}

pub(crate) fn rich(message: &Message) -> Vec<u8> {
    let properties = new()
        .u8(10)
        .raw(string(&message.message_id))
        .raw([NULL; 5])
        .raw(new().u8(0xa3).short(values::CONTENT_TYPE))
        .raw([NULL; 2])
        .raw(new().u8(0x83).raw(values::CREATED_MS.to_be_bytes()));
    let application = new()
        .u8(8)
        .raw(string("attempt").u8(0x54).u8(values::ATTEMPT as u8))
        .raw(string("created-ms").u8(0x81).raw(values::CREATED_MS.to_be_bytes()))
        .raw(string("tenant").raw(string(values::TENANT)))
        .raw(string("source").raw(string(values::SOURCE)));
    let properties = section(0x73).u8(0xc0).short(properties);
    properties.raw(section(0x74).u8(0xc1).short(application)).raw(plain(message)).0
}

/// Messages behind their lengths: a chunk's simple entries, or a batch before compression.
pub(crate) fn records(messages: &[Message], encode: fn(&Message) -> Vec<u8>) -> Vec<u8> {
    messages.iter().fold(new(), |out, message| out.long(encode(message))).0
}

/// A sub-entry batch of `messages` in plain form, given their compressed records.
pub(crate) fn batch(messages: &[Message], compression: Compression, compressed: &[u8]) -> Vec<u8> {
    let head = new().u8(0x80 | (compression as u8) << 4).u16(narrow(messages.len()));
    head.u32(narrow(records(messages, plain).len())).long(compressed).0
}

/// A Deliver whose `entries` entries, written as `data`, hold `messages`.
pub(crate) fn deliver(messages: &[Message], entries: usize, data: &[u8]) -> Vec<u8> {
    let chunk = new()
        .u8(0x50) // magic and version
        .u8(0) // user data
        .u16(narrow(entries))
        .u32(narrow(messages.len()))
        .raw(values::CREATED_MS.to_be_bytes())
        .u64(1) // epoch
        .u64(messages[0].id - 1) // first offset
        .u32(crc32fast::hash(data))
        .u32(narrow(data.len()))
        .u64(0); // no trailer and no bloom filter
    frame(8, new().u8(values::SUBSCRIPTION_ID).raw(chunk).raw(data))
}

pub(crate) fn publish(messages: &[Message]) -> Vec<u8> {
    let head = new().u8(values::PUBLISHER_ID).u32(narrow(messages.len()));
    frame(2, messages.iter().fold(head, |out, message| out.u64(message.id).long(plain(message))))
}

/// A Publish of one batch, which has the id of its last message.
pub(crate) fn publish_batch(
    messages: &[Message],
    compression: Compression,
    compressed: &[u8],
) -> Vec<u8> {
    let head = new().u8(values::PUBLISHER_ID).u32(1).u64(messages[messages.len() - 1].id);
    frame(2, head.raw(batch(messages, compression, compressed)))
}

pub(crate) fn confirm(messages: &[Message]) -> Vec<u8> {
    let head = new().u8(values::PUBLISHER_ID).u32(narrow(messages.len()));
    frame(3, messages.iter().fold(head, |out, message| out.u64(message.id)))
}

/// The credit for one chunk.
pub(crate) fn credit() -> Vec<u8> {
    frame(9, new().u8(values::SUBSCRIPTION_ID).u16(1))
}

pub(crate) fn store_offset(message: &Message) -> Vec<u8> {
    let name = |text: &str| new().u16(narrow(text.len())).raw(text);
    frame(10, name(values::APP_ID).raw(name(values::QUEUE)).u64(message.id))
}

/// The response to a QueryOffset, with a correlation id of 0.
pub(crate) fn queried_offset(message: &Message) -> Vec<u8> {
    frame(0x800b, new().u32(0).u16(1).u64(message.id))
}

fn frame(key: u16, fields: Writer) -> Vec<u8> {
    new().long(new().u16(key).u16(1).raw(fields)).0
}

fn section(descriptor: u8) -> Writer {
    new().raw([0x00, 0x53, descriptor])
}

fn string(text: &str) -> Writer {
    new().u8(0xa1).short(text)
}
