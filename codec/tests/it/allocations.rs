//! Decoding, and encoding into a reused buffer, allocate nothing; nor does a declared size.

use std::hint::black_box;

use bytes::BytesMut;
use harewire_codec::Limits;
use harewire_codec::amqp::{self, Content, PropertiesBuf, PropertyFields, Reader, TableBuf};
use harewire_codec::message::{self, Data, Message, MessageBuilder};
use harewire_codec::stream::{self, Compression, Entry, Scratch, Side};
use tokio_util::codec::Decoder;

use crate::support::allocator::allocated;
use crate::support::corpus::{AMQP, MESSAGES, STREAM};
use crate::support::hex;
use crate::support::wire::{self, COMPRESSIONS};

/// What `work` allocates once a first run has grown its buffers.
fn allocated_when_warm(mut work: impl FnMut()) -> usize {
    work();
    allocated(|| (0..20).for_each(|_| work()))
}

#[test]
fn the_tally_sees_allocation_and_growth() {
    assert_eq!(allocated(|| black_box(vec![0u8; 8]).reserve_exact(92)), 108);
}

#[test]
fn amqp_frames_are_decoded_checked_and_encoded_without_allocating() {
    let limits = Limits::default();
    for recording in AMQP.iter() {
        let mut out = Vec::with_capacity(recording.bytes.len());
        let bytes = allocated(|| {
            for frame in amqp::Frames::new(&recording.bytes).map(Result::unwrap) {
                frame.validate(&limits).unwrap();
                frame.encode(&mut out).unwrap();
            }
        });
        assert_eq!((bytes, out.len()), (0, recording.bytes.len()), "{}", recording.name);
    }
}

#[test]
fn stream_frames_are_decoded_checked_and_encoded_without_allocating() {
    let is_compressed =
        |entry| matches!(entry, Entry::Batch(b) if b.compression != Compression::NONE);
    let limits = Limits::default();
    for recording in STREAM.iter() {
        let mut out = BytesMut::with_capacity(recording.bytes.len());
        let bytes = allocated(|| {
            for frame in stream::Frames::new(&recording.bytes, recording.from).map(Result::unwrap) {
                let decompresses = match frame {
                    stream::Frame::Publish(p) => {
                        p.entries().any(|e| is_compressed(e.unwrap().entry))
                    }
                    stream::Frame::Deliver(d) => {
                        d.chunk().entries().unwrap().any(|e| is_compressed(e.unwrap()))
                    }
                    _ => false,
                };
                if !decompresses {
                    frame.validate(&limits).unwrap();
                }
                frame.encode(&mut out).unwrap();
            }
        });
        assert_eq!((bytes, out.len()), (0, recording.bytes.len()), "{}", recording.name);
    }
}

#[test]
fn messages_are_read_without_allocating_even_when_that_fails() {
    for (bytes, line) in MESSAGES.iter() {
        let message = Message::from_bytes(bytes);
        let bytes = allocated(|| {
            let _ =
                black_box((message.validate(&Limits::default()), message.data(), message.value()));
            let _ = black_box((message.header(), message.properties()));
            black_box(message.application_properties().ok().flatten().map(|map| map.get("k")));
        });
        assert_eq!(bytes, 0, "{}", line["source"]);
    }
}

#[test]
fn a_publish_is_built_in_reused_buffers() {
    let (mut headers, mut properties, mut out) =
        (TableBuf::new(), PropertiesBuf::default(), Vec::new());
    let bytes = allocated_when_warm(|| {
        headers.clear();
        headers.push("tenant", "acme").unwrap();
        properties
            .set(&PropertyFields { headers: Some(headers.view()), ..Default::default() })
            .unwrap();
        let method = amqp::basic::Publish::default();
        let content =
            Content { channel: 1, method, properties: properties.view(), body: &[7; 10_000] };
        out.clear();
        content.encode(&mut out, 4096).unwrap();
        assert_eq!(content.encode_vectored(&mut out, 4096).unwrap().count(), 7);
    });
    assert_eq!(bytes, 0);
}

#[test]
fn stream_publishes_and_chunks_are_built_in_reused_buffers() {
    let (mut map, mut out) = (message::MapBuf::new(), Vec::new());
    let mut batch = stream::BatchBuilder::new(Compression::NONE);
    let mut chunk = stream::ChunkBuf::new(stream::ChunkHeader::new(0, 0));
    let bytes = allocated_when_warm(|| {
        map.clear();
        map.push("tenant", "acme").unwrap();
        let properties = message::Properties { message_id: Some("m".into()), ..Default::default() };
        let message =
            MessageBuilder::new().properties(properties).application_properties(map.view());
        batch.clear();
        batch.push(message).unwrap();
        chunk.reset(stream::ChunkHeader::new(0, 0));
        chunk.push(message).unwrap();

        out.clear();
        let mut builder = stream::PublishBuilder::new(&mut out, 0, 100);
        builder.push(1, Data(b"body")).unwrap();
        builder.push_filtered(2, "f", message).unwrap();
        builder.push_batch(3, batch.finish().unwrap()).unwrap();
    });
    assert_eq!(bytes, 0);
}

#[test]
fn deliveries_are_owned_assembled_and_confirmed_without_allocating() {
    let message = [wire::deliver(1), wire::header(1, 5), wire::amqp(3, 1, b"hello")].concat();
    let (mut reader, mut buffer) = (Reader::default(), harewire_codec::ReceiveBuffer::new());
    let (mut tracker, mut number) = (amqp::ConfirmTracker::new(), 0);
    let mut round = || {
        buffer.extend_from_slice(&message);
        buffer.share(|block, input| match reader.read(input) {
            Ok(Some(amqp::Item::Message(message))) => drop(black_box(message.keep(block))),
            other => panic!("{other:?}"),
        });
        number += 1;
        tracker.handle_publish(number, ()).unwrap();
        assert_eq!(tracker.handle_confirm(number, false).count(), 1);
    };
    // Each run takes the read buffer round several times.
    assert_eq!(allocated_when_warm(|| (0..200).for_each(|_| round())), 0);
}

#[test]
fn a_declared_frame_size_reserves_nothing() {
    let (mut amqp, mut stream) = (amqp::FrameCodec::new(), stream::FrameBatchCodec::client());
    let [mut frame, mut command] =
        ["03 0001 00f00000 00", "0f000000 00"].map(|h| BytesMut::from(&hex(h)[..]));
    let bytes = allocated(|| {
        assert!(amqp.decode(&mut frame).unwrap().is_none());
        assert!(stream.decode(&mut command).unwrap().is_none());
    });
    // Each codec makes a constant 32 KiB of room for the next read.
    assert!(bytes < 70_000, "{bytes}");
}

#[test]
fn a_body_takes_memory_only_as_it_arrives() {
    let mut reader = Reader::default();
    let mut feed = |mut wire: &[u8]| while reader.read(&mut wire).unwrap().is_some() {};
    // The heartbeat makes the reader copy the message.
    let start = [wire::deliver(1), wire::header(1, 128 << 20), wire::amqp(8, 0, &[])].concat();
    assert!(allocated(|| feed(&start)) < 1000);
    let piece = wire::amqp(3, 1, &[7; 10]);
    let bytes = allocated(|| (0..1000).for_each(|_| feed(&piece)));
    assert!(bytes <= 4 * 1000 * piece.len(), "{bytes}");
}

#[test]
fn a_declared_count_or_length_allocates_nothing() {
    let commands = [
        wire::stream(0x0002, 1, &hex("00 ffffffff")),
        wire::stream(0x0003, 1, &hex("00 ffffffff")),
        wire::stream(0x800f, 1, &hex("00000001 ffffffff")),
        wire::stream(0x000d, 1, &hex("00000001 0000 ffffffff")),
        wire::stream(0x0013, 1, &hex("00000001 0000 7fffffff")),
        wire::delivery(u16::MAX, u32::MAX, &hex("7fffffff")),
        wire::delivery(1, 65_535, &wire::batch(Compression::NONE, u16::MAX, u32::MAX, b"")),
    ];
    let values =
        ["b0 ffffffff", "d0 00000004 ffffffff", "d1 00000004 fffffffe", "f0 00000005 ffffffff 40"];
    let messages = values.map(|value| hex(&format!("005377 {value}")));
    let limits = Limits::default();
    let bytes = allocated(|| {
        for bytes in &commands {
            let frame = stream::Frame::decode(bytes, Side::Server, &limits);
            assert!(frame.and_then(|frame| frame.unwrap().0.validate(&limits)).is_err());
        }
        assert!(messages.iter().all(|bytes| Message::from_bytes(bytes).validate(&limits).is_err()));
        assert!(amqp::Table::from_bytes(b"\0A\xff\xff\xff\xff").validate(&limits).is_err());
    });
    assert_eq!(bytes, 0);
}

#[test]
fn decompression_takes_the_lesser_of_what_is_declared_and_what_is_there() {
    for compression in COMPRESSIONS {
        // A tiny batch that declares 64 MiB, and one of 1 MiB that declares ten bytes.
        for (len, uncompressed_length) in [(1, 64 << 20), (1 << 20, 10)] {
            let mut builder = stream::BatchBuilder::new(compression);
            builder.push(vec![0; len]).unwrap();
            let batch = stream::Batch { uncompressed_length, ..builder.finish().unwrap() };
            let bytes = allocated(|| assert!(batch.records(&mut Scratch::new()).is_err()));
            // The libraries' own state, of which Snappy's two block buffers are the most.
            assert!(bytes < 160_000, "{compression}: {bytes}");
        }
    }
}
