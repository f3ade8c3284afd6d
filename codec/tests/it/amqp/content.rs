//! Writing a whole message.

use bytes::BytesMut;
use harewire_codec::amqp::{
    Content, ContentHeader, Frame, FrameBatchCodec, FrameCodec, Properties,
};
use harewire_codec::amqp::{Item, Method, Reader};
use harewire_codec::amqp::{PropertiesBuf, PropertyFields, TableBuf, basic};
use harewire_codec::{CodecError, EncodeErrorKind};
use tokio_util::codec::Encoder;

use crate::support::amqp_frames;

fn publish<'a>(properties: Properties<'a>, body: &'a [u8]) -> Content<'a, basic::Publish<'a>> {
    let method = basic::Publish { routing_key: b"\xff\0".into(), ..Default::default() };
    Content { channel: 7, method, properties, body }
}

#[test]
fn bodies_split_at_the_frame_maximum_less_eight() {
    let cases: [(u32, usize, &[usize]); 9] = [
        (4096, 0, &[]),
        (4096, 1, &[1]),
        (4096, 4087, &[4087]),
        (4096, 4088, &[4088]),
        (4096, 4089, &[4088, 1]),
        (4096, 8176, &[4088, 4088]),
        (4096, 8177, &[4088, 4088, 1]),
        (22, 15, &[14, 1]),
        (0, 200_000, &[200_000]),
    ];
    for (frame_max, len, pieces) in cases {
        let body: Vec<u8> = (0..=250).cycle().take(len).collect();
        let content = publish(Properties::EMPTY, &body);
        let header = ContentHeader::new(len as u64, Properties::EMPTY);
        let mut expected =
            vec![Frame::method(7, content.method), Frame::Header { channel: 7, header }];
        let mut rest = &body[..];
        for &len in pieces {
            expected.push(Frame::Body { channel: 7, payload: rest.split_off(..len).unwrap() });
        }

        let mut out = b"before".to_vec();
        content.encode(&mut out, frame_max).unwrap();
        assert_eq!(amqp_frames(&out[6..]), expected);
        assert_eq!(content.encoded_len(frame_max), Ok(out.len() - 6));

        let mut scratch = BytesMut::from("before");
        let slices: Vec<_> = content.encode_vectored(&mut scratch, frame_max).unwrap().collect();
        assert_eq!(slices.concat(), out[6..]);
        let borrowed = slices.iter().filter(|slice| body.as_ptr_range().contains(&slice.as_ptr()));
        assert!(borrowed.map(|slice| slice.len()).eq(pieces.iter().copied()));
    }
}

#[test]
fn headers_above_the_frame_maximum_fail_that_publish_alone() {
    let with_header = |len| {
        let headers = TableBuf::new().with("k", &vec![0u8; len][..]).unwrap();
        PropertiesBuf::new(&PropertyFields { headers: Some(headers.view()), ..Default::default() })
    };
    // The frame has 22 bytes without properties, and the table 11 around the value.
    let (fitting, large) = (with_header(4096 - 33).unwrap(), with_header(4097 - 33).unwrap());

    let (mut codec, mut out) = (FrameCodec::new(), BytesMut::new());
    codec.set_frame_max(4096);
    codec.encode(publish(fitting.view(), b"1"), &mut out).unwrap();
    let Err(CodecError::Encode(error)) = codec.encode(publish(large.view(), b"2"), &mut out) else {
        panic!("it was written")
    };
    assert_eq!(
        error.to_string(),
        "cannot write content-header: its frame of 4097 bytes is above the frame maximum of 4096"
    );
    codec.encode(publish(Properties::EMPTY, b"3"), &mut out).unwrap();
    let frames = amqp_frames(&out);
    assert_eq!(frames.len(), 6);
    assert_eq!(frames[5], Frame::Body { channel: 7, payload: b"3" });
}

#[test]
fn a_frame_maximum_too_small_for_the_method_is_an_error() {
    for frame_max in 1..19 {
        let error = publish(Properties::EMPTY, b"x").encoded_len(frame_max).unwrap_err();
        let kind = EncodeErrorKind::FrameTooLarge { frame_max, actual: 19 };
        assert_eq!((error.kind(), error.what()), (kind, "basic.publish"));
    }
}

#[test]
fn the_frame_maximum_counts_the_whole_frame() {
    let (mut codec, mut out) = (FrameBatchCodec::new(), BytesMut::new());
    codec.set_frame_max(4096);
    assert!(codec.encode(Frame::Body { channel: 1, payload: &[0; 4089] }, &mut out).is_err());
    codec.encode(Frame::Body { channel: 1, payload: &[0; 4088] }, &mut out).unwrap();
    assert_eq!(out.len(), 4096);
}

#[test]
fn an_assembled_message_is_sent_on_as_it_came() {
    let mut wire = BytesMut::new();
    publish(Properties::EMPTY, &[7; 10_000]).encode(&mut wire, 4096).unwrap();
    let sent = wire.split();
    let Ok(Some(Item::Message(message))) = Reader::default().read(&mut &sent[..]) else { panic!() };
    let (channel, properties, body) = (message.channel(), message.properties(), &*message.body());
    let content = Content { channel, method: message.method(), properties, body };

    content.encode(&mut wire, 4096).unwrap();
    assert_eq!(wire, sent);

    let no_content = Content { method: Method::from(basic::Ack::default()), ..content };
    assert_eq!(no_content.encode(&mut wire, 0).unwrap_err().kind(), EncodeErrorKind::WrongType);
    assert_eq!(wire, sent);
}

#[test]
fn a_relayed_header_may_pass_the_frame_maximum_but_the_body_is_still_split() {
    let headers = TableBuf::new().with("k", &[0; 5000]).unwrap();
    let fields = PropertyFields { headers: Some(headers.view()), ..Default::default() };
    let (properties, mut out) = (PropertiesBuf::new(&fields).unwrap(), Vec::new());
    let content = publish(properties.view(), &[1; 4089]);
    content.encode_relayed(&mut out, 4096).unwrap();
    let expected = [
        Frame::method(7, content.method),
        Frame::Header { channel: 7, header: ContentHeader::new(4089, properties.view()) },
        Frame::Body { channel: 7, payload: &[1; 4088] },
        Frame::Body { channel: 7, payload: &[1] },
    ];
    assert_eq!(amqp_frames(&out), expected);
    // No maximum is so low that the body has no room.
    assert!((1..=8).all(|frame_max| content.encode_relayed(&mut Vec::new(), frame_max).is_err()));
}
