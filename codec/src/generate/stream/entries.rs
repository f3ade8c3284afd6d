//! Generating what is published and delivered.

use alloc::vec::Vec;
use core::iter;

use bytes::BytesMut;

use crate::Limits;
use crate::generate::choices::{Choices, Generate, VALID};
use crate::message::MessageBuf;
use crate::stream::{BatchBuilder, ChunkBuf, ChunkHeader, Compression, Entry, FilterValue};
use crate::stream::{OwnedFrame, PublishBuilder, PublishEntry, Side};

/// The compressions that this build can write.
const COMPRESSIONS: &[Compression] = &[
    Compression::NONE,
    #[cfg(feature = "gzip")]
    Compression::GZIP,
    #[cfg(feature = "snappy")]
    Compression::SNAPPY,
    #[cfg(feature = "lz4")]
    Compression::LZ4,
    #[cfg(feature = "zstd")]
    Compression::ZSTD,
];

impl Generate for ChunkBuf {
    fn generate(choices: &mut Choices<'_>) -> Self {
        // Half of the range leaves room for the records' offsets.
        let first_offset = choices.number(8) >> 1;
        chunk(choices, first_offset)
    }
}

/// A chunk of messages, which has at least one.
pub(super) fn chunk(choices: &mut Choices<'_>, first_offset: u64) -> ChunkBuf {
    let timestamp = match choices.is_strict() {
        true => 1_700_000_000_000 + (first_offset % 1_000_000) as i64,
        false => choices.number(8) as i64,
    };
    let mut chunk = ChunkBuf::new(ChunkHeader::new(first_offset, timestamp));
    one_or_more(choices, |choices| {
        entry(choices, true, |entry| chunk.push_entry(entry).expect(VALID))
    });
    chunk
}

/// The Publish frames for some entries, each with the id that `next_id` returns.
pub(super) fn publishes(
    choices: &mut Choices<'_>,
    publisher_id: u8,
    is_filtered: bool,
    frame_max: u32,
    mut next_id: impl FnMut(&mut Choices<'_>) -> u64,
) -> Vec<OwnedFrame> {
    let mut wire = BytesMut::new();
    let mut builder = PublishBuilder::new(&mut wire, publisher_id, frame_max);
    one_or_more(choices, |choices| {
        let publishing_id = next_id(choices);
        let filter = is_filtered.then(|| choices.maybe(|c| c.text(255)));
        let filter_value = match &filter {
            None => FilterValue::Absent,
            Some(None) if choices.is_strict() => FilterValue::Value("".into()),
            Some(None) => FilterValue::Null,
            Some(Some(text)) => FilterValue::Value(text[..].into()),
        };
        // Brokers take no batch with a filter value. An entry above the maximum is left out.
        entry(choices, !is_filtered, |entry| {
            builder.push_entry(PublishEntry { publishing_id, filter_value, entry }).ok();
        });
    });
    drop(builder);
    frames(&mut wire)
}

/// Takes the frames that a client has written to `wire`.
pub(super) fn frames(wire: &mut BytesMut) -> Vec<OwnedFrame> {
    iter::from_fn(|| OwnedFrame::decode(wire, Side::Client, &Limits::DEFAULT).expect(VALID))
        .collect()
}

fn one_or_more(choices: &mut Choices<'_>, mut item: impl FnMut(&mut Choices<'_>)) {
    item(choices);
    choices.repeat(2, 6, item);
}

fn entry(choices: &mut Choices<'_>, may_batch: bool, take: impl FnOnce(Entry<'_>)) {
    if !(may_batch && choices.one_in(3)) {
        return take(Entry::Simple(MessageBuf::generate(choices).view().as_bytes()));
    }
    let mut batch = BatchBuilder::new(choices.pick(COMPRESSIONS));
    one_or_more(choices, |choices| batch.push(MessageBuf::generate(choices)).expect(VALID));
    take(batch.finish().expect(VALID).into());
}
