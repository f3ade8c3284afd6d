//! Errors say what was being read or written and where, and leave buffers as they were.

use bytes::BytesMut;
use harewire_codec::amqp::{self, Content, Properties, PropertiesBuf, PropertyFields, TableBuf};
use harewire_codec::stream::{self, Compression, Side, command};
use harewire_codec::{EncodeError, EncodeErrorKind, Limits};
use tokio_util::codec::Decoder;

use crate::support::{hex, owned_frames, wire};

#[test]
fn a_broken_amqp_frame_is_named_and_placed() {
    for (bytes, what, offset, cause) in [
        ("48545450", "the frame type", 0, "unexpected value 0x48"),
        ("04 0000 00000000 ce", "the frame type", 0, "unexpected value 0x04"),
        ("414d5158", "the protocol header", 3, "unexpected value 0x58"),
        ("08 0000 00000000 cd", "the frame end", 7, "unexpected value 0xcd"),
        ("03 0001 ffffffff", "the frame size", 3, "4294967303 is above the limit of 16777216"),
        ("08 0000 00000001 00 ce", "a heartbeat", 7, "there are bytes after its end"),
        ("01 0001 00000002 0032 ce", "a method id", 7, "it is cut short"),
        ("01 0001 00000008 0032000a 0000 05 71 ce", "queue.declare queue", 14, "it is cut short"),
        ("02 0001 00000005 003c0000 00 ce", "content-header body_size", 11, "it is cut short"),
    ] {
        let text = |offset| format!("cannot read {what} at byte {offset}: {cause}");
        let bytes = [wire::deliver(1), hex(bytes)].concat();
        let error = amqp::Frames::new(&bytes).find_map(Result::err).unwrap();
        assert_eq!(error.to_string(), text(24 + offset));

        let (mut codec, mut buffer) = (amqp::FrameCodec::new(), BytesMut::from(&bytes[..]));
        codec.decode(&mut buffer).unwrap();
        assert_eq!(codec.decode(&mut buffer).unwrap_err().to_string(), text(offset));
        assert_eq!(buffer, bytes[24..]);
    }
}

#[test]
fn a_broken_stream_frame_is_named_and_placed() {
    for (bytes, what, offset, cause) in [
        ("414d5150", "the frame size", 0, "1095586132 is above the limit of 268435456"),
        ("00000003", "the frame size", 0, "unexpected value 0x03"),
        ("00000005 0017 0001 00", "heartbeat", 8, "there are bytes after its end"),
        ("0000000b 000e 0001 00000001 0002 73", "delete stream", 14, "it is cut short"),
        (
            "0000000d 0007 0001 00000001 00 0000 0006",
            "subscribe offset",
            15,
            "unexpected value 0x06",
        ),
        ("00000009 0003 0001 00 ffffffff", "publish-confirm publishing_ids", 13, "it is cut short"),
        ("00000006 0008 0001 00 50", "the chunk header", 9, "it is cut short"),
    ] {
        let bytes = [wire::stream(0x17, 1, &[]), hex(bytes)].concat();
        let error = stream::Frames::new(&bytes, Side::Client).find_map(Result::err).unwrap();
        assert_eq!(
            error.to_string(),
            format!("cannot read {what} at byte {}: {cause}", 8 + offset)
        );
    }
}

#[test]
fn a_fault_inside_a_view_can_be_placed_in_its_frame() {
    let limits = Limits::default();
    let bytes = wire::amqp(2, 1, &hex("003c 0000 0000000000000000 2000 00000003 016b3f"));
    let error = amqp::Frames::new(&bytes).next().unwrap().unwrap().validate(&limits).unwrap_err();
    assert_eq!(
        error.to_string(),
        "cannot read a table value's type at byte 8: unexpected value 0x3f"
    );
    assert_eq!(error.relative_to(&bytes).offset(), 27);
    assert_eq!(error.relative_to(&bytes.clone()[..4]), error);
    assert_eq!(owned_frames(&bytes)[0].validate(&limits), Err(error.relative_to(&bytes)));

    let declare = wire::amqp(1, 1, &hex("0032 000a 0000 00 00 00000002 0561"));
    let error = owned_frames(&declare)[0].validate(&limits).unwrap_err();
    assert_eq!(error.to_string(), "cannot read a table key at byte 20: it is cut short");
}

#[test]
fn a_fault_in_decompressed_bytes_is_placed_at_their_batch() {
    let mut batch = wire::batch_of(Compression::GZIP, &["a"]);
    batch[2] = 2;
    let publish =
        wire::stream(2, 1, &[hex("00 00000001 0000000000000001"), batch.clone()].concat());
    for (bytes, offset) in [(wire::delivery(1, 2, &batch), 57 + 11), (publish, 21 + 11)] {
        let limits = Limits::default();
        let frame = stream::OwnedFrame::decode(&mut bytes[..].into(), Side::Client, &limits);
        assert_eq!(
            frame.unwrap().unwrap().validate(&limits).unwrap_err().to_string(),
            format!("cannot read a batch's record count at byte {offset}: 2 declared but 1 found")
        );
    }
}

/// Asserts that `write` takes a name of `limit` bytes, and that a longer one changes nothing.
#[track_caller]
fn assert_limit<B: Clone + PartialEq>(
    before: B,
    what: &str,
    limit: usize,
    write: impl Fn(&mut B, &str) -> Result<(), EncodeError>,
) {
    let mut buffer = before.clone();
    for name in ["x".repeat(limit + 1), "é".repeat(limit / 2 + 3)] {
        let error = write(&mut buffer, &name).unwrap_err();
        let kind = EncodeErrorKind::TooLong { limit: limit as u64, actual: name.len() as u64 };
        assert_eq!((error.what(), error.kind()), (what, kind));
        let cause = format!("its size of {} is above the limit of {limit}", name.len());
        assert_eq!(error.to_string(), format!("cannot write {what}: {cause}"));
        assert!(buffer == before);
    }
    write(&mut buffer, &"x".repeat(limit)).unwrap();
    assert!(buffer != before);
}

#[test]
fn a_name_too_long_for_its_prefix_is_refused_whole() {
    fn content(key: &str) -> Content<'_, amqp::basic::Publish<'_>> {
        let method = amqp::basic::Publish { routing_key: key.into(), ..Default::default() };
        Content { channel: 1, method, properties: Properties::EMPTY, body: b"x" }
    }
    let (vec, bytes) = (b"before".to_vec(), BytesMut::from("before"));

    assert_limit(vec.clone(), "queue.bind routing_key", 255, |out, name| {
        let bind =
            amqp::queue::Bind { queue: "q".into(), routing_key: name.into(), ..Default::default() };
        amqp::Frame::method(1, bind).encode(out)
    });
    assert_limit(bytes.clone(), "basic.publish routing_key", 255, |out, name| {
        content(name).encode(out, 0)
    });
    assert_limit(vec, "basic.publish routing_key", 255, |out, name| {
        content(name).encode_vectored(out, 0).map(drop)
    });
    assert_limit(TableBuf::new().with("k", 1).unwrap(), "a table key", 255, |t, name| {
        t.push(name, 1)
    });
    assert_limit(PropertiesBuf::default(), "the property app_id", 255, |properties, name| {
        properties.set(&PropertyFields {
            priority: Some(1),
            app_id: Some(name.into()),
            ..Default::default()
        })
    });
    assert_limit(bytes, "delete stream", 65_535, |out, name| {
        stream::Frame::from(command::Delete { correlation_id: 1, stream: name.into() }).encode(out)
    });
    assert_limit(stream::MapBuf::new(), "a map's value", 65_535, |map, name| map.push(("k", name)));
    assert_limit(stream::StringsBuf::new(), "a list item", 65_535, |list, name| list.push(name));
}
