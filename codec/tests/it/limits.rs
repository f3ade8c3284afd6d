//! Each limit accepts a value at it and refuses the next, and the defaults lie above real use.

use bytes::BytesMut;
use harewire_codec::amqp::{self, AssemblyError, ReplyCode};
use harewire_codec::message::{Message, Value};
use harewire_codec::stream::{self, Compression, Scratch, Side};
use harewire_codec::{DecodeError, DecodeErrorKind, Limits};
use tokio_util::codec::Decoder;

use crate::support::decoder::Decoder as Messages;
use crate::support::wire::{self, COMPRESSIONS, chunk_of, deliver, delivery, header};
use crate::support::{amqp_frames, hex, limits};

const MIB: usize = 1 << 20;

#[track_caller]
fn assert_one_past<T>(outcome: Result<T, DecodeError>, limit: usize) {
    let expected = DecodeErrorKind::LimitExceeded { limit: limit as u64, actual: limit as u64 + 1 };
    assert_eq!(outcome.err().map(|error| error.kind()), Some(expected));
}

#[test]
fn amqp_frame_size() {
    let small = limits(|limits| limits.amqp_frame_size = 100);
    for (limits, limit) in [(small, 100), (Limits::default(), 16 * MIB)] {
        let [at, past] = [0, 1].map(|more| wire::amqp(3, 1, &vec![0; limit - 8 + more]));
        assert_eq!(amqp::Frame::decode(&at, &limits).unwrap().unwrap().1, limit);
        assert_one_past(amqp::Frame::decode(&past, &limits), limit);

        // It is refused as soon as it is declared, whichever way it is read.
        let declared = &past[..7];
        assert_one_past(amqp::Frames::new(declared).with_limits(&limits).next().unwrap(), limit);
        assert_one_past(amqp::OwnedFrame::decode(&mut declared.into(), &limits), limit);
        assert_one_past(amqp::FrameBatch::decode(&mut declared.into(), &limits), limit);
        let mut codec = amqp::FrameBatchCodec::new();
        codec.set_limits(&limits);
        assert!(codec.decode(&mut declared.into()).is_err());
    }
}

#[test]
fn stream_frame_size() {
    let small = limits(|limits| limits.stream_frame_size = 100);
    let whole = wire::stream(0x7f, 1, &[0; 92]);
    assert_eq!(stream::Frame::decode(&whole, Side::Server, &small).unwrap().unwrap().1, 100);

    for (limits, limit) in [(small, 100), (Limits::default(), 256 * MIB)] {
        let [at, past] = [0, 1].map(|more| (limit as u32 - 4 + more).to_be_bytes());
        assert_eq!(stream::Frame::decode(&at, Side::Server, &limits), Ok(None));
        assert_one_past(stream::Frame::decode(&past, Side::Server, &limits), limit);
        let mut frames = stream::Frames::new(&past, Side::Server).with_limits(&limits);
        assert_one_past(frames.next().unwrap(), limit);
        let mut codec = stream::FrameCodec::client();
        codec.set_limits(&limits);
        assert!(codec.decode(&mut past[..].into()).is_err());
    }
}

#[test]
fn body_size() {
    let small = limits(|limits| limits.body_size = 100);
    for (limits, limit) in [(small, 100), (Limits::default(), 128 * MIB)] {
        for size in [limit as u64, limit as u64 + 1, u64::MAX] {
            let mut messages = Messages::new(limits);
            assert_eq!(messages.feed(&[deliver(1), header(1, size)]), Ok(vec![]));
            let skipped = messages.oversized.first().map(|m| (m.channel(), m.body_size()));
            assert_eq!(skipped, (size > limit as u64).then_some((1, size)));
        }
    }
}

#[test]
fn assembly_size_counts_every_channel() {
    // Two methods, two headers and two frames with ten bytes of body.
    let limit = 2 * (24 + 22 + 8) + 10;
    let body = |channel, len| wire::amqp(3, channel, &vec![0; len]);
    let full = [deliver(1), header(1, 20), body(1, 4), deliver(2), header(2, 20), body(2, 6)];
    for (more, channel) in [(body(1, 1), 1), (body(2, 1), 2), (deliver(3), 3)] {
        let mut messages = Messages::new(limits(|limits| limits.assembly_size = limit));
        assert_eq!(messages.feed(&full), Ok(vec![]));
        let error = messages.feed(&[more]).unwrap_err();
        let AssemblyError::TooMuchHeld { channel: blamed, limit: kept, .. } = error else {
            panic!("{error}")
        };
        assert_eq!((blamed, kept), (channel, limit));
        assert_eq!(error.reply_code(), ReplyCode::RESOURCE_ERROR);
    }
    let mut messages = Messages::new(limits(|limits| limits.assembly_size = 24 + 21));
    assert!(messages.feed(&[deliver(1), header(1, 1)]).is_err());
    assert_eq!(Limits::default().assembly_size, 256 * MIB);
}

#[test]
fn table_depth() {
    for (limits, limit) in [(limits(|limits| limits.depth = 3), 3), (Limits::default(), 64)] {
        let validate =
            |depth| amqp::Table::from_bytes(&wire::nested_tables(depth)).validate(&limits);
        assert_eq!(validate(limit), Ok(()));
        assert_one_past(validate(limit + 1), limit);

        let arrays = |depth| {
            (1..depth).fold(amqp::ArrayBuf::new(), |a, _| amqp::ArrayBuf::new().with(&a).unwrap())
        };
        assert_eq!(arrays(limit).view().validate(&limits), Ok(()));
        assert_one_past(arrays(limit + 1).view().validate(&limits), limit);
    }
    let json = |depth| serde_json::to_vec(&amqp::Table::from_bytes(&wire::nested_tables(depth)));
    assert!(json(64).is_ok() && json(65).is_err());
}

/// A null inside `depth` described values, which nest in the value or in the descriptor.
fn nested_descriptions(depth: usize) -> [Vec<u8>; 2] {
    [
        [[0, 0x40].repeat(depth), vec![0x40]].concat(),
        [vec![0; depth], vec![0x40; depth + 1]].concat(),
    ]
}

#[test]
fn message_depth() {
    for (limits, limit) in [(limits(|limits| limits.depth = 3), 3), (Limits::default(), 64)] {
        let nests =
            |depth| nested_descriptions(depth).into_iter().chain([wire::nested_lists(depth)]);
        let validate = |bytes: Vec<u8>| Value::decode(&bytes).unwrap().validate(&limits);
        nests(limit).for_each(|bytes| assert_eq!(validate(bytes), Ok(())));
        nests(limit + 1).for_each(|bytes| assert_one_past(validate(bytes), limit));
    }
}

#[test]
fn nesting_thousands_deep_takes_little_stack_in_every_walk() {
    // A quarter of what a thread has by default, in a build without optimisation.
    let thread = std::thread::Builder::new().stack_size(512 * 1024);
    thread.spawn(walk_deep_nests).unwrap().join().unwrap();
}

fn walk_deep_nests() {
    let bytes = wire::nested_tables(4000);
    let table = amqp::Table::from_bytes(&bytes);
    assert_one_past(table.validate(&Limits::default()), 64);
    assert!(serde_json::to_vec(&table).is_err());
    assert!(format!("{table:?}").len() < 2000);

    for bytes in nested_descriptions(4000).into_iter().chain([wire::nested_lists(4000)]) {
        let value = Value::decode(&bytes).unwrap();
        assert_one_past(value.validate(&Limits::default()), 64);
        assert!(serde_json::to_vec(&value).is_err());
        assert!(format!("{value:?}").len() < 2000);
    }
}

fn nulls(count: usize) -> Vec<u8> {
    hex(&format!("f0 00000005 {count:08x} 40"))
}

#[test]
fn zero_width_elements() {
    let [small, large] = [10, 70_000].map(|n| (limits(|limits| limits.zero_width_elements = n), n));
    for (limits, limit) in [small, large, (Limits::default(), 65_536)] {
        let (at, past) = (nulls(limit), nulls(limit + 1));
        let [at, past] = [&at, &past].map(|bytes| Value::decode(bytes).unwrap());
        let walk = |value: Value<'_>| {
            value.as_array().unwrap().iter_with_limits(&limits).try_fold(0, |n, v| v.map(|_| n + 1))
        };
        assert_eq!((at.validate(&limits), walk(at)), (Ok(()), Ok(limit)));
        assert_one_past(past.validate(&limits), limit);
        assert_one_past(walk(past), limit);

        // A message counts them across its sections.
        let validate = |last| {
            let sections = [hex("005377"), nulls(limit - 1), hex("005377"), nulls(last)].concat();
            Message::from_bytes(&sections).validate(&limits)
        };
        assert_eq!(validate(1), Ok(()));
        assert_one_past(validate(2), limit);
    }
}

#[test]
fn four_billion_nulls_in_ten_bytes_are_not_walked() {
    let bytes = nulls(u32::MAX as usize);
    let value = Value::decode(&bytes).unwrap();
    assert_eq!(value.as_array().unwrap().iter().count(), 1);
    assert!(serde_json::to_vec(&value).is_err());
    assert_eq!(format!("{value:?}"), "Array([Null; 4294967295])");
}

#[test]
fn decompressed_batch_size() {
    let mut scratch =
        Scratch::new().with_limits(&limits(|limits| limits.decompressed_batch_size = 100));
    for compression in COMPRESSIONS {
        let [at, past] =
            [96, 97].map(|len| delivery(1, 1, &wire::batch_of(compression, &[vec![0; len]])));
        assert_eq!(chunk_of(&at).validate(&mut scratch), Ok(()));
        assert_one_past(chunk_of(&past).validate(&mut scratch), 100);

        let [at, past] = [0, 1].map(|more| {
            let bytes =
                delivery(1, 1, &wire::batch(compression, 1, 64 * MIB as u32 + more, b"????"));
            chunk_of(&bytes).validate(&mut Scratch::new())
        });
        assert_eq!(at.unwrap_err().kind(), DecodeErrorKind::Corrupt);
        assert_one_past(past, 64 * MIB);
    }
}

#[test]
fn decompressed_chunk_size_counts_each_frame_anew() {
    let limits = limits(|limits| limits.decompressed_chunk_size = 100);
    let mut scratch = Scratch::new().with_limits(&limits);
    let batches = |last| [46, last].map(|len| wire::batch_of(Compression::LZ4, &[vec![0; len]]));

    let [at, past] = [46, 47].map(|last| delivery(2, 2, &batches(last).concat()));
    assert_eq!(chunk_of(&at).validate(&mut scratch), Ok(()));
    assert_one_past(chunk_of(&past).validate(&mut scratch), 100);
    assert_eq!(chunk_of(&at).validate(&mut scratch), Ok(()));

    let [at, past] = [46, 47].map(|last| {
        let entries = batches(last).map(|batch| [vec![0; 8], batch].concat()).concat();
        let bytes = wire::stream(2, 1, &[hex("00 00000002"), entries].concat());
        stream::Frames::new(&bytes, Side::Client).next().unwrap().unwrap().validate(&limits)
    });
    assert_eq!(at, Ok(()));
    assert_one_past(past, 100);
    assert_eq!(Limits::default().decompressed_chunk_size, 1024 * MIB);
}

#[test]
fn the_defaults_take_a_body_of_128_mib() {
    let pieces = wire::amqp(3, 1, &vec![7; MIB / 8]).repeat(128 * 8);
    let wire = [deliver(1), header(1, 128 * MIB as u64), pieces].concat();
    let item = amqp::Reader::default().read(&mut &wire[..]);
    let Ok(Some(amqp::Item::Message(message))) = item else { panic!("{item:?}") };
    assert_eq!(message.pieces().map(<[u8]>::len).sum::<usize>(), 128 * MIB);
}

#[test]
fn the_defaults_take_a_header_frame_above_the_frame_maximum() {
    let headers = wire::sized(4, &[&b"\x01kS"[..], &wire::sized(4, &vec![7; MIB])].concat());
    let bytes = wire::amqp(2, 1, &[hex("003c 0000 0000000000000000 2000"), headers].concat());
    let mut codec = amqp::FrameCodec::new();
    codec.set_frame_max(8192);
    let frame = codec.decode(&mut BytesMut::from(&bytes[..])).unwrap().unwrap();
    assert_eq!(frame.view(), amqp_frames(&bytes)[0]);
    assert_eq!(frame.validate(&Limits::default()), Ok(()));
}

#[test]
fn the_defaults_take_a_chunk_of_many_megabytes() {
    let bytes = delivery(8192, 8192, &wire::sized(4, &[7; 2044]).repeat(8192));
    let mut codec = stream::FrameCodec::client();
    codec.set_frame_max(1 << 20);
    let frame = codec.decode(&mut BytesMut::from(&bytes[..])).unwrap().unwrap();
    assert!(frame.as_bytes().len() > 16 * MIB);
    assert_eq!(frame.validate(&Limits::default()), Ok(()));
}
