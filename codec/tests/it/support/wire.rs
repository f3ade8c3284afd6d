//! Bytes put together without the codec, or with as little of it as will do.

use harewire_codec::DecodeError;
use harewire_codec::stream::{Batch, BatchBuilder, Chunk, Compression, Frame, Scratch, Side};

pub(crate) const COMPRESSIONS: [Compression; 4] =
    [Compression::GZIP, Compression::SNAPPY, Compression::LZ4, Compression::ZSTD];

/// `bytes` behind a big-endian length of `width` bytes.
pub(crate) fn sized(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u64).to_be_bytes()[8 - width..], bytes].concat()
}

/// An AMQP 0-9-1 frame.
pub(crate) fn amqp(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &sized(4, payload), &[0xce]].concat()
}

/// A `basic.deliver` frame of 24 bytes.
pub(crate) fn deliver(channel: u16) -> Vec<u8> {
    amqp(1, channel, &super::hex("003c 003c 00 0000000000000001 00 00 00"))
}

/// A header frame of 22 bytes with no properties.
pub(crate) fn header(channel: u16, body_size: u64) -> Vec<u8> {
    amqp(2, channel, &[&[0, 60, 0, 0][..], &body_size.to_be_bytes(), &[0, 0]].concat())
}

/// The entries of a table that is `depth` tables deep, itself included.
pub(crate) fn nested_tables(depth: usize) -> Vec<u8> {
    let level = |below: usize| [&b"\0F"[..], &(6 * below as u32).to_be_bytes()].concat();
    (0..depth - 1).rev().flat_map(level).collect()
}

/// An AMQP 1.0 value of `depth` lists, one inside the other.
pub(crate) fn nested_lists(depth: usize) -> Vec<u8> {
    let level = |below: u32| [&[0xd0][..], &(9 * below + 5).to_be_bytes(), &[0, 0, 0, 1]].concat();
    (0..depth as u32 - 1).rev().flat_map(level).chain([0x45]).collect()
}

/// A Stream frame.
pub(crate) fn stream(key: u16, version: u16, body: &[u8]) -> Vec<u8> {
    sized(4, &[&key.to_be_bytes()[..], &version.to_be_bytes(), body].concat())
}

/// A Deliver frame of version 1 from offset 100, with these counts and a true CRC. Its chunk header
/// starts at byte 9, and `data` at byte 57.
pub(crate) fn delivery(entries: u16, records: u32, data: &[u8]) -> Vec<u8> {
    let body = [
        &[0, 0x50, 0][..],
        &entries.to_be_bytes(),
        &records.to_be_bytes(),
        &[0; 16],
        &100u64.to_be_bytes(),
        &crc32fast::hash(data).to_be_bytes(),
        &(data.len() as u32).to_be_bytes(),
        &[0; 8],
        data,
    ];
    stream(8, 1, &body.concat())
}

/// The chunk in a Deliver frame.
#[track_caller]
pub(crate) fn chunk_of(frame: &[u8]) -> Chunk<'_> {
    match super::stream_frames(frame, Side::Server)[..] {
        [Frame::Deliver(deliver)] => deliver.chunk(),
        ref other => panic!("{other:?}"),
    }
}

/// A sub-entry batch.
pub(crate) fn batch(compression: Compression, count: u16, len: u32, stored: &[u8]) -> Vec<u8> {
    let marker = [0x80 | compression.0 << 4];
    [&marker[..], &count.to_be_bytes(), &len.to_be_bytes(), &sized(4, stored)].concat()
}

/// A valid batch of `records`.
pub(crate) fn batch_of(compression: Compression, records: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut builder = BatchBuilder::new(compression);
    records.iter().for_each(|record| builder.push(record.as_ref()).unwrap());
    let Batch { num_records, uncompressed_length, stored, .. } = builder.finish().unwrap();
    batch(compression, num_records, uncompressed_length, stored)
}

/// Everything that a chunk's cursor gives from `start`, errors included.
pub(crate) fn records(chunk: Chunk<'_>, start: u64) -> Vec<Result<(u64, Vec<u8>), DecodeError>> {
    let mut scratch = Scratch::new();
    let mut records = chunk.records_from(start, &mut scratch).unwrap();
    let next = || records.next_record().map(|r| r.map(|r| (r.offset, r.data.to_vec()))).transpose();
    std::iter::from_fn(next).take(100_000).collect()
}
