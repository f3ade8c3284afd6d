//! Stream frames, from each side.

use harewire_codec::stream::command::Publish;
use harewire_codec::stream::{Entry, Frame, Frames, Item, List, Map, PublishBuilder, Side};

use crate::records::{self, Batches};
use crate::{limits, serializes, show};

crate::framing::framing_checks!(from: Side);

/// Reads `data` as frames from each side, and again as one frame with its size repaired.
pub fn check(data: &[u8]) {
    let repaired = data.get(4..).map(|rest| [&(rest.len() as u32).to_be_bytes(), rest].concat());
    for from in [Side::Client, Side::Server] {
        for input in [Some(data), repaired.as_deref().filter(|&bytes| bytes != data)] {
            decode_all(input.unwrap_or_default(), from, |frame, wire| {
                check_frame(frame, wire, from)
            });
        }
    }
}

pub(crate) fn check_frame(frame: Frame<'_>, wire: &[u8], from: Side) {
    let encoded = encode(frame, from);
    assert_eq!(encoded.len(), wire.len());
    // Any octet but zero is true, and the only boolean ends its frame.
    let exact = wire.len() - usize::from(matches!(frame, Frame::ConsumerUpdate(_)));
    assert_eq!(encoded[..exact], wire[..exact]);

    assert_eq!(frame.answers(frame.key() & 0x7fff), frame.is_response());
    assert!(frame.correlation_id().is_none_or(|id| wire[8..12] == id.to_be_bytes()));
    assert!(frame.response_code().is_none_or(|code| wire[12..14] == code.0.to_be_bytes()));

    let (mut out, size) = (Vec::new(), wire.len() as u32 - 4);
    if !matches!(frame, Frame::Deliver(_)) {
        assert!(frame.encode_within(&mut out, size - 1).is_err() && out.is_empty());
    }
    assert!(frame.encode_within(&mut out, size).is_ok() && out == encoded);

    let sound = walk(frame);
    assert_eq!(frame.validate(&limits()).is_ok(), sound);
    // JSON decompresses within the default limits, which are above a target's allowance.
    assert!(!sound || serializes(&frame));
}

/// Walks to the bottom, and returns whether everything could be read.
fn walk(frame: Frame<'_>) -> bool {
    match frame {
        Frame::Publish(publish) => return walk_publish(publish),
        Frame::Deliver(deliver) => return records::walk(deliver.chunk(), 0),
        Frame::PeerProperties(c) => map(c.properties),
        Frame::PeerPropertiesResponse(c) => map(c.properties),
        Frame::SaslHandshakeResponse(c) => list(c.mechanisms),
        Frame::OpenResponse(c) => map(c.properties.unwrap_or_default()),
        Frame::ExchangeCommandVersions(c) => list(c.commands),
        Frame::ExchangeCommandVersionsResponse(c) => list(c.commands),
        Frame::PublishConfirm(c) => list(c.publishing_ids),
        Frame::PublishError(c) => list(c.errors),
        Frame::Subscribe(c) => map(c.properties().unwrap_or_default()),
        Frame::ResolveOffsetSpec(c) => map(c.properties.unwrap_or_default()),
        Frame::Create(c) => map(c.arguments),
        Frame::Metadata(c) => list(c.streams),
        Frame::MetadataResponse(c) => {
            list(c.brokers);
            list(c.streams);
            for stream in c.streams {
                list(stream.replica_references);
                let leader = c.broker(stream.leader_reference);
                assert!(leader.is_none_or(|broker| broker.reference == stream.leader_reference));
            }
        }
        Frame::StreamStatsResponse(c) => list(c.stats),
        Frame::RouteResponse(c) => list(c.streams),
        Frame::PartitionsResponse(c) => list(c.streams),
        Frame::CreateSuperStream(c) => {
            list(c.partitions);
            list(c.binding_keys);
            map(c.arguments);
        }
        _ => {}
    }
    true
}

/// A list was checked with its frame, so it must hold what it declares.
fn list<'a, T: Item<'a>>(list: List<'a, T>) {
    assert_eq!((list.iter().count(), list.iter().len()), (list.len(), list.len()));
    assert_eq!(list.iter().next().is_none(), list.is_empty());
}

fn map(map: Map<'_>) {
    list(map);
    if let Some(last) = map.iter().last() {
        assert_eq!(map.get(last.key), Some(last.value));
    }
}

fn walk_publish(publish: Publish<'_>) -> bool {
    let Ok(entries) = publish.entries().collect::<Result<Vec<_>, _>>() else { return false };
    assert_eq!(entries.len(), publish.num_entries() as usize);
    show(&entries);

    let mut wire = Vec::new();
    let mut builder = PublishBuilder::new(&mut wire, publish.publisher_id(), 0);
    entries.iter().for_each(|&entry| builder.push_entry(entry).unwrap());
    drop(builder);
    let rebuilt = Frames::new(&wire, Side::Client).flat_map(|frame| match frame {
        Ok(Frame::Publish(publish)) => publish.entries().map(Result::unwrap),
        other => panic!("the builder wrote {other:?}"),
    });
    assert!(rebuilt.eq(entries.iter().copied()));

    let mut batches = Batches::new();
    entries.iter().all(|published| match published.entry {
        Entry::Simple(_) => true,
        Entry::Batch(batch) => batches.open(batch).is_some(),
    })
}
