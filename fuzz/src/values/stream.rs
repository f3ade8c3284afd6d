//! Frames, the entries of Publish frames and chunks, and conversations.

use arbitrary::{Result, Unstructured};
use harewire_codec::Limits;
use harewire_codec::generate::Conversation;
use harewire_codec::stream::{ChunkBuf, Entry, FilterValue, Frame, Frames, ListBuf, MapBuf};
use harewire_codec::stream::{OwnedFrame, PublishBuilder, PublishEntry, Side, command};

use crate::stream::encode;

pub(super) fn frame(u: &mut Unstructured<'_>) -> Result<()> {
    let owned: OwnedFrame = u.arbitrary()?;
    let (frame, from) = (owned.view(), owned.view().sender().unwrap_or(Side::Client));
    assert_eq!(frame.validate(&Limits::default()), Ok(()));
    assert_eq!(&encode(frame, from), owned.as_bytes());
    match frame {
        Frame::Create(c) => {
            assert_eq!(MapBuf::from_items(c.arguments).unwrap().view(), c.arguments)
        }
        Frame::PublishConfirm(c) => {
            assert_eq!(
                ListBuf::<u64>::from_items(c.publishing_ids).unwrap().view(),
                c.publishing_ids
            );
        }
        Frame::MetadataResponse(c) => {
            let streams = ListBuf::<command::StreamMetadata<'_>>::from_items(c.streams).unwrap();
            assert_eq!(streams.view(), c.streams);
        }
        _ => {}
    }
    Ok(())
}

/// Publishes the entries of a chunk within a maximum that they may not fit, and then delivers them,
/// as a broker would.
pub(super) fn entries(u: &mut Unstructured<'_>) -> Result<()> {
    let (publisher_id, frame_max) = (u.arbitrary()?, u.int_in_range(0..=1023)?);
    let generated: ChunkBuf = u.arbitrary()?;
    let (mut wire, mut published) = (Vec::new(), Vec::new());

    let mut builder = PublishBuilder::new(&mut wire, publisher_id, frame_max);
    for entry in generated.view().entries().unwrap().map(|entry| entry.unwrap()) {
        let (id, len) = match entry {
            Entry::Simple(message) => (u.arbitrary()?, 4 + message.len()),
            Entry::Batch(batch) => (u.arbitrary()?, 11 + batch.stored.len()),
        };
        let (filter_value, filter_len) = match u.arbitrary::<Option<Option<&[u8]>>>()? {
            None => (FilterValue::Absent, 0),
            Some(None) => (FilterValue::Null, 2),
            Some(Some(value)) => (FilterValue::Value(value.into()), 2 + value.len()),
        };
        let mut whole = PublishEntry::new(id, entry);
        whole.filter_value = filter_value;
        let pushed = match (entry, filter_value) {
            (Entry::Simple(message), FilterValue::Absent) => builder.push(id, message),
            (Entry::Simple(message), FilterValue::Value(value)) => {
                builder.push_filtered(id, value, message)
            }
            (Entry::Batch(batch), FilterValue::Absent) => builder.push_batch(id, batch),
            _ => builder.push_entry(whole),
        };
        assert_eq!(pushed.is_ok(), frame_max == 0 || 17 + filter_len + len <= frame_max as usize);
        published.extend(pushed.map(|()| whole));
    }
    drop(builder);

    let (mut frames, mut read) = (Frames::new(&wire, Side::Client), Vec::new());
    for frame in frames.by_ref().map(|frame| frame.unwrap()) {
        let Frame::Publish(publish) = frame else { panic!("the builder wrote {frame:?}") };
        assert!(frame_max == 0 || encode(frame, Side::Client).len() <= 4 + frame_max as usize);
        assert_eq!(publish.publisher_id(), publisher_id);
        read.extend(publish.entries().map(|entry| entry.unwrap()));
    }
    assert_eq!((frames.remaining(), &read), (&[][..], &published));

    let mut chunk = ChunkBuf::new(generated.view().header());
    read.iter().for_each(|published| chunk.push_entry(published.entry).unwrap());
    chunk.set_trailer(u.arbitrary()?).unwrap();
    assert!(chunk.view().entries().unwrap().eq(read.iter().map(|published| Ok(published.entry))));
    let deliver = command::Deliver::new(u.arbitrary()?, chunk.view());
    assert_eq!(Frame::from(deliver).validate(&Limits::default()), Ok(()));
    encode(deliver.into(), Side::Server);
    encode(deliver.with_committed_chunk_id(u.arbitrary()?).into(), Side::Server);
    Ok(())
}

pub(super) fn conversation(u: &mut Unstructured<'_>) -> Result<()> {
    let frames = u.arbitrary::<Conversation<OwnedFrame>>()?.frames();
    assert!(frames.iter().any(|(_, frame)| frame.view().name() == "close-response"));
    assert!(frames.iter().all(|(_, frame)| frame.validate(&Limits::default()).is_ok()));
    Ok(())
}
