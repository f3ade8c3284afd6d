//! Publish frames, chunks, and the commands that have lists.

use arbitrary::{Result, Unstructured};
use harewire_codec::stream::command::{self, Broker, StreamMetadata};
use harewire_codec::stream::{BatchBuilder, ChunkBuf, ChunkHeader, Compression, Entry};
use harewire_codec::stream::{FilterValue, Frame, Frames, ListBuf, MapBuf, OffsetSpec};
use harewire_codec::stream::{PublishBuilder, PublishEntry, Record, ResponseCode, Scratch, Side};

use super::choices::{bytes, several};
use crate::stream::encode;

/// Publishes some entries and then delivers them, as a broker would.
pub(super) fn entries(u: &mut Unstructured<'_>) -> Result<()> {
    let (publisher_id, frame_max) = (u.arbitrary()?, u.int_in_range(0..=1023)?);
    let first_offset = u.int_in_range(0..=u64::MAX >> 1)?;
    let mut chunk = ChunkBuf::new(ChunkHeader::new(first_offset, u.arbitrary()?));
    let (mut wire, mut published, mut messages) = (Vec::new(), Vec::new(), Vec::new());

    let mut builder = PublishBuilder::new(&mut wire, publisher_id, frame_max);
    several(u, |u| {
        let (publishing_id, records) = (u.arbitrary()?, several(u, bytes)?);
        let mut batch = BatchBuilder::new(Compression(u.int_in_range(0..=4)?));
        records.iter().for_each(|record| batch.push(record).unwrap());
        let (entry, len) = match records[..] {
            [only] => (Entry::Simple(only), 4 + only.len()),
            _ => batch.finish().map(|batch| (batch.into(), 11 + batch.stored.len())).unwrap(),
        };
        let (filter_value, filter_len) = match u.int_in_range(0..=2)? {
            0 => (FilterValue::Absent, 0),
            1 => (FilterValue::Null, 2),
            _ => bytes(u).map(|value| (FilterValue::Value(value.into()), 2 + value.len()))?,
        };
        let pushed = match (entry, filter_value) {
            (Entry::Simple(message), FilterValue::Absent) => builder.push(publishing_id, message),
            (Entry::Simple(message), FilterValue::Value(value)) => {
                builder.push_filtered(publishing_id, value, message)
            }
            (Entry::Batch(batch), FilterValue::Absent) => builder.push_batch(publishing_id, batch),
            _ => builder.push_entry(
                PublishEntry::new(publishing_id, entry).with_filter_value(filter_value),
            ),
        };
        assert_eq!(pushed.is_ok(), frame_max == 0 || 17 + filter_len + len <= frame_max as usize);
        if pushed.is_ok() {
            published.push((publishing_id, filter_value));
            messages.extend(records);
        }
        Ok(())
    })?;
    drop(builder);

    let (mut frames, mut published) = (Frames::new(&wire, Side::Client), published.into_iter());
    for frame in frames.by_ref().map(|frame| frame.unwrap()) {
        let Frame::Publish(publish) = frame else { panic!("the builder wrote {frame:?}") };
        assert!(frame_max == 0 || encode(frame, Side::Client).len() <= 4 + frame_max as usize);
        assert_eq!(publish.publisher_id(), publisher_id);
        for entry in publish.entries().map(|entry| entry.unwrap()) {
            assert_eq!(published.next(), Some((entry.publishing_id, entry.filter_value)));
            chunk.push_entry(entry.entry).unwrap();
        }
    }
    assert!(frames.remaining().is_empty() && published.next().is_none());

    chunk.set_trailer(bytes(u)?).unwrap();
    let deliver = command::Deliver::new(u.arbitrary()?, chunk.view());
    encode(deliver.into(), Side::Server);
    encode(deliver.with_committed_chunk_id(u.arbitrary()?).into(), Side::Server);

    let mut scratch = Scratch::new();
    let mut records = chunk.view().records(&mut scratch).unwrap();
    for (data, offset) in messages.into_iter().zip(first_offset..) {
        assert_eq!(records.next_record(), Ok(Some(Record { offset, data })));
    }
    assert_eq!(records.next_record(), Ok(None));
    Ok(())
}

pub(super) fn commands(u: &mut Unstructured<'_>) -> Result<()> {
    let pairs = several(u, |u| Ok((bytes(u)?, bytes(u)?)))?;
    let map = MapBuf::from_items(pairs.iter().copied()).unwrap();
    assert!(map.view().iter().eq(pairs.into_iter().map(Into::into)));
    let offset = match u.int_in_range(0..=5)? {
        0 => OffsetSpec::None,
        1 => OffsetSpec::First,
        2 => OffsetSpec::Last,
        3 => OffsetSpec::Next,
        4 => OffsetSpec::Offset(u.arbitrary()?),
        _ => OffsetSpec::TimestampMillis(u.arbitrary()?),
    };
    let subscribe = command::Subscribe::new(u.arbitrary()?, bytes(u)?, offset, u.arbitrary()?);
    encode(subscribe.into(), Side::Client);
    encode(subscribe.with_properties(map.view()).into(), Side::Client);

    let ids = several(u, Unstructured::arbitrary::<u64>)?;
    let list = ListBuf::<u64>::from_items(ids.iter().copied()).unwrap();
    assert!(list.view().iter().eq(ids));
    let confirm =
        command::PublishConfirm { publisher_id: u.arbitrary()?, publishing_ids: list.view() };
    encode(confirm.into(), Side::Server);

    let nodes = several(u, |u| {
        Ok(Broker { reference: u.arbitrary()?, host: bytes(u)?.into(), port: u.arbitrary()? })
    })?;
    let replicas = ListBuf::<u16>::from_items(nodes.iter().map(|node| node.reference)).unwrap();
    let places = several(u, |u| {
        Ok(StreamMetadata {
            stream: bytes(u)?.into(),
            response_code: ResponseCode(u.arbitrary()?),
            leader_reference: u.arbitrary()?,
            replica_references: replicas.view(),
        })
    })?;
    let brokers = ListBuf::<Broker<'_>>::from_items(nodes.iter().copied()).unwrap();
    let streams = ListBuf::<StreamMetadata<'_>>::from_items(places.iter().copied()).unwrap();
    assert!(brokers.view().iter().eq(nodes) && streams.view().iter().eq(places));
    let (correlation_id, brokers, streams) = (u.arbitrary()?, brokers.view(), streams.view());
    encode(command::MetadataResponse { correlation_id, brokers, streams }.into(), Side::Server);
    Ok(())
}
