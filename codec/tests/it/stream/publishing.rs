//! Filling Publish frames, numbering their entries, routing them and tracking their confirms.

use std::collections::BTreeSet;

use harewire_codec::PublishingIdError;
use harewire_codec::stream::{Batch, ConfirmTracker, Entry, FilterValue, Frame, PublishBuilder};
use harewire_codec::stream::{PublishEntry, PublishingIds, Side};
use harewire_codec::stream::{partition_for, routing_hash};
use harewire_codec::{EncodeErrorKind, Limits};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{check, hex, stream_frames, wire};

#[test]
fn frames_are_filled_by_encoded_size_and_what_cannot_fit_fails_alone() {
    let messages = vec((prop::option::weighted(0.3, 0..20usize), 0..90usize), 0..40);
    check(256, (1..200u32, messages), |(frame_max, messages)| {
        let (mut out, mut frames) = (b"before".to_vec(), Vec::<(u16, u32, Vec<u8>)>::new());
        let mut builder = PublishBuilder::new(&mut out, 3, frame_max);
        for (id, (filter, len)) in (1u64..).zip(messages) {
            let (filter, message) = (filter.map(|len| vec![b'f'; len]), vec![id as u8; len]);
            let (version, outcome, filter) = match filter {
                Some(f) => (2, builder.push_filtered(id, &f, &message), wire::sized(2, &f)),
                None => (1, builder.push(id, &message), vec![]),
            };
            let entry = [id.to_be_bytes().into(), filter, wire::sized(4, &message)].concat();
            let fits = |before: usize| 9 + before + entry.len() <= frame_max as usize;
            assert_eq!(outcome.is_ok(), fits(0));
            match frames.last_mut() {
                Some((last, count, entries)) if *last == version && fits(entries.len()) => {
                    *count += 1;
                    entries.extend(entry);
                }
                _ if fits(0) => frames.push((version, 1, entry)),
                _ => {}
            }
        }
        drop(builder);
        let expected = frames.iter().flat_map(|(version, count, entries)| {
            wire::stream(2, *version, &[&[3][..], &count.to_be_bytes(), entries].concat())
        });
        assert_eq!(out, b"before".iter().copied().chain(expected).collect::<Vec<_>>());
    });
}

#[test]
fn the_largest_message_is_the_frame_maximum_less_21() {
    let mut out = bytes::BytesMut::new();
    let mut builder = PublishBuilder::new(&mut out, 0, 4096);
    let error = builder.push(1, [0; 4076]).unwrap_err();
    assert_eq!(error.kind(), EncodeErrorKind::FrameTooLarge { frame_max: 4096, actual: 4097 });
    builder.push(2, [0; 4075]).unwrap();
    drop(builder);
    assert_eq!(out.len(), 4 + 4096);

    let frame = stream_frames(&out, Side::Client)[0];
    assert!(frame.encode_within(&mut Vec::new(), 4096).is_ok());
    assert!(frame.encode_within(&mut Vec::new(), 4095).is_err());
}

#[test]
fn a_filter_value_is_never_long_enough_to_read_as_null() {
    let mut out = Vec::new();
    let mut builder = PublishBuilder::new(&mut out, 0, 0);
    assert_eq!(builder.push_filtered(1, [0; 65_535], "").unwrap_err().what(), "a filter value");
    builder.push_filtered(1, [0; 65_534], "").unwrap();
    drop(builder);
    assert_eq!(stream_frames(&out, Side::Client)[0].validate(&Limits::default()), Ok(()));
}

#[test]
fn a_batch_in_version_2_is_read_although_brokers_refuse_it() {
    let entries = hex("0000000000000009 000166 80 0001 00000005 00000005 0000000161");
    let bytes = wire::stream(2, 2, &[hex("01 00000001"), entries.clone()].concat());
    let Frame::Publish(publish) = stream_frames(&bytes, Side::Client)[0] else { unreachable!() };
    let stored = b"\0\0\0\x01a";
    let entry =
        Entry::Batch(Batch { num_records: 1, uncompressed_length: 5, stored, ..Batch::default() });
    let mut expected = PublishEntry::new(9, entry);
    expected.filter_value = FilterValue::Value("f".into());
    assert!(publish.entries().eq([Ok(expected)]));
    assert_eq!((publish.version(), publish.data()), (2, &entries[..]));
}

#[test]
fn ids_rise_and_continue_above_the_brokers_sequence() {
    let id = || prop_oneof![8 => 0..40u64, 1 => u64::MAX - 2..];
    check(256, (id(), vec(prop::option::of(id()), 0..20)), |(sequence, steps)| {
        let (mut ids, mut taken) = (PublishingIds::resume(sequence), Vec::new());
        for step in steps {
            let last = taken.last().copied();
            let (actual, expected) = match (step, last) {
                (Some(id), Some(last)) if id <= last => {
                    (ids.claim(id).map(|()| id), Err(PublishingIdError::NotRising { id, last }))
                }
                (Some(id), _) => (ids.claim(id).map(|()| id), Ok(id)),
                (None, _) => {
                    let highest = taken.iter().chain([&sequence]).max().unwrap();
                    (ids.next_id(), highest.checked_add(1).ok_or(PublishingIdError::Exhausted))
                }
            };
            assert_eq!(actual, expected);
            taken.extend(actual);
            assert_eq!(ids.last(), taken.last().copied());
        }
    });
}

#[test]
fn ids_start_at_one_but_zero_may_be_claimed() {
    assert_eq!(PublishingIds::new().next_id(), Ok(1));
    assert_eq!(PublishingIds::new().claim(0), Ok(()));
}

#[test]
fn the_tracker_behaves_like_a_set() {
    // A publish that far above the last id, or a confirm of any id.
    let step = (any::<bool>(), 0..4u64, 0..60u64);
    check(256, vec(step, 0..120), |steps| {
        let (mut tracker, mut model, mut last) = (ConfirmTracker::default(), BTreeSet::new(), None);
        for (is_publish, gap, id) in steps {
            if is_publish {
                let id = last.unwrap_or(0) + gap;
                assert_eq!(tracker.handle_publish(id, !id).is_ok(), Some(id) > last);
                model.extend((Some(id) > last).then_some(id));
                last = Some(id);
            } else {
                assert_eq!(tracker.handle_confirm(id), model.remove(&id).then_some(!id));
            }
            assert_eq!(tracker.len(), model.len());
            assert!(tracker.iter().map(|(id, _)| id).eq(model.iter().copied()));
        }
        assert!(tracker.drain().eq(model.into_iter().map(|id| (id, !id))));
        assert!(tracker.is_empty());
    });
}

/// The hashes come from the Python package `mmh3`.
#[test]
fn keys_pick_the_same_partitions_as_in_the_official_clients() {
    for (key, hash, partitions) in [
        ("", 0xc675_7d56, [1, 1, 3]),
        ("a", 0x40c5_855a, [1, 4, 2]),
        ("ab", 0x17c2_38a8, [0, 1, 5]),
        ("abc", 0xcb3b_e711, [0, 0, 2]),
        ("hello", 0x4ec8_3379, [0, 0, 5]),
        ("hello2", 0xc071_bd04, [0, 3, 2]),
        ("order-12345", 0x56cc_4fc2, [2, 3, 3]),
        ("héllo", 0x46f1_8d1e, [2, 2, 5]),
        ("日本語", 0x9a6a_8c62, [0, 3, 2]),
    ] {
        assert_eq!(routing_hash(key), hash, "{key}");
        assert_eq!([3, 5, 7].map(|count| partition_for(key, count).unwrap()), partitions);
        assert_eq!(partition_for(key, 0), None);
    }
}
