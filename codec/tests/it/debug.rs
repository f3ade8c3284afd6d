//! `Debug` shows structure, and leaves out secrets and payloads.

use std::fmt::Debug;

use bytes::BytesMut;
use harewire_codec::amqp::{self, connection};
use harewire_codec::message::{self, Data, Message, MessageBuilder};
use harewire_codec::stream::{self, Side, command};
use harewire_codec::{Credentials, Limits, Secret};

use crate::support::{hex, owned_frames, wire};

const SECRET: &str = "hunter2";

#[track_caller]
fn assert_hidden(shown: &[&dyn Debug]) {
    for value in shown {
        let text = format!("{value:?}");
        // As text, or as a list of numbers.
        assert!(!text.contains(SECRET) && !text.contains("104, 117, 110"), "{text}");
    }
}

#[test]
fn amqp_secrets_are_hidden_and_can_be_redacted() {
    let secret = Secret::from(SECRET.as_bytes());
    for frame in [
        amqp::Frame::method(0, connection::StartOk { response: secret, ..Default::default() }),
        amqp::Frame::method(0, connection::SecureOk { response: secret }),
        amqp::Frame::Body { channel: 0, payload: secret.expose() },
        amqp::Frame::method(0, connection::UpdateSecret { new_secret: secret, reason: "r".into() }),
    ] {
        let mut bytes = BytesMut::new();
        frame.encode(&mut bytes).unwrap();
        let batch = amqp::FrameBatch::decode(&mut bytes.clone(), &Limits::default());
        assert_hidden(&[&frame, &amqp::Frames::new(&bytes), &owned_frames(&bytes), &batch]);
        assert!(serde_json::to_string(&frame).unwrap().contains(SECRET));
        assert_hidden(&[&serde_json::to_string(&frame.redacted()).unwrap()]);
    }
    for frame in [amqp::Frame::HEARTBEAT, amqp::Frame::method(0, connection::CloseOk {})] {
        assert_eq!(frame.redacted(), frame);
    }
}

#[test]
fn stream_secrets_are_hidden_and_can_be_redacted() {
    let data = Secret::from(SECRET).into();
    let frame = stream::Frame::from(command::SaslAuthenticate { data, ..Default::default() });
    let mut bytes = BytesMut::new();
    frame.encode(&mut bytes).unwrap();
    let owned = stream::OwnedFrame::decode(&mut bytes, Side::Client, &Limits::default());
    assert_hidden(&[&frame, &owned, &serde_json::to_string(&frame.redacted()).unwrap()]);
    assert!(serde_json::to_string(&frame).unwrap().contains(SECRET));

    let null = stream::Frame::from(command::SaslAuthenticate::default());
    assert_eq!(null.redacted(), null);
}

#[test]
fn what_is_unknown_is_redacted_because_it_may_be_a_login() {
    for (bytes, redacted) in [(SECRET.as_bytes(), &b"<redacted>"[..]), (b"", b"")] {
        let method = |arguments| {
            amqp::Frame::method(0, amqp::UnknownMethod { class_id: 10, method_id: 12, arguments })
        };
        assert_eq!(method(bytes).redacted(), method(redacted));
        let command =
            |body| stream::Frame::from(stream::UnknownCommand { key: 0x13, version: 2, body });
        assert_eq!(command(bytes).redacted(), command(redacted));
    }
}

#[test]
fn credentials_are_hidden_wherever_they_are_held() {
    for credentials in [
        Credentials::plain("me", SECRET),
        Credentials::amqplain("me", SECRET),
        Credentials::custom("TOKEN", SECRET),
    ] {
        let (mut amqp, mut stream) =
            <(amqp::HandshakeOptions, stream::HandshakeOptions)>::default();
        (amqp.credentials, stream.credentials) = (credentials.clone(), credentials.clone());
        let amqp = amqp::ClientConnection::new(amqp.into(), Default::default());
        let stream = stream::ClientConnection::new(stream.into(), Default::default());
        assert_hidden(&[&credentials, &credentials.response(), &amqp, &stream]);
    }
}

#[test]
fn amqp_payloads_are_hidden() {
    let body = SECRET.as_bytes();
    let method = amqp::basic::Publish::default();
    let content = amqp::Content { channel: 1, method, properties: Default::default(), body };
    let unknown = amqp::UnknownMethod { arguments: body, ..Default::default() };
    assert_hidden(&[&content, &content.encode_vectored(&mut Vec::new(), 0), &unknown]);

    let piece = wire::amqp(3, 1, body);
    let mut reader = amqp::Reader::default();
    let start = [wire::deliver(1), wire::header(1, 14), wire::amqp(8, 0, &[])].concat();
    for read in [start, piece.clone(), piece] {
        let outcome = reader.read(&mut &read[..]);
        assert_hidden(&[&owned_frames(&read), &outcome, &reader]);
    }
}

#[test]
fn stream_payloads_are_hidden() {
    let (mut out, mut scratch) = (Vec::new(), stream::Scratch::new());
    let mut batches = stream::BatchBuilder::new(stream::Compression::NONE);
    batches.push(SECRET).unwrap();
    assert_hidden(&[&batches]);
    let batch = batches.finish().unwrap();
    assert_hidden(&[&batch, &batch.records(&mut scratch)]);

    let mut builder = stream::PublishBuilder::new(&mut out, 0, 0);
    builder.push(1, SECRET).unwrap();
    builder.push_batch(2, batch).unwrap();
    assert_hidden(&[&builder]);
    drop(builder);
    let Some(Ok(stream::Frame::Publish(publish))) = stream::Frames::new(&out, Side::Client).next()
    else {
        unreachable!()
    };
    assert_hidden(&[&publish, &publish.entries(), &publish.entries().collect::<Vec<_>>()]);

    let mut chunk = stream::ChunkBuf::new(stream::ChunkHeader::new(0, 0));
    chunk.push(SECRET).unwrap();
    let mut records = chunk.view().records(&mut scratch).unwrap();
    assert_hidden(&[&chunk, &chunk.view().entries(), &records]);
    assert_hidden(&[&records.next_record()]);
    let unknown = stream::UnknownCommand { body: SECRET.as_bytes(), ..Default::default() };
    assert_hidden(&[&scratch, &unknown]);
}

#[test]
fn a_message_shows_its_sections_and_the_size_of_its_body() {
    let properties = message::MapBuf::new().with("k", 1).unwrap();
    let builder = MessageBuilder::new().application_properties(properties.view()).data(SECRET);
    assert_hidden(&[&builder, &Data(SECRET.as_bytes())]);
    assert_eq!(
        format!("{:?}", Message::from_bytes(&builder.to_vec().unwrap())),
        r#"Message([Ok(application-properties(Map({String("k"): I32(1)}))), Ok(data(<7 bytes>))])"#
    );
}

#[test]
fn containers_show_their_contents() {
    let array = amqp::ArrayBuf::new().with(1).unwrap();
    let table = amqp::TableBuf::new().with("k", &array).unwrap();
    let fields = amqp::PropertyFields { headers: Some(table.view()), ..Default::default() };
    let strings = stream::StringsBuf::from_items(["a"]).unwrap();
    let described = message::DescribedBuf::new(1u64, "a").unwrap();
    let list = message::ListBuf::new().with(&described).unwrap();
    let numbers = message::ArrayBuf::new(message::Type::U8).unwrap().with(1u8).unwrap();
    let cases: [(&dyn Debug, &str); 10] = [
        (&amqp::PropertiesBuf::new(&fields).unwrap(), r#"Properties { headers: {"k": [I32(1)]} }"#),
        (&array, "[I32(1)]"),
        (
            &amqp::Frame::ProtocolHeader(amqp::ProtocolHeader::AMQP_0_9_1),
            "ProtocolHeader { protocol_id: 0, major: 0, minor: 9, revision: 1 }",
        ),
        (&table.view().iter(), r#"{"k": [I32(1)]}"#),
        (&amqp::Frame::HEARTBEAT, "Heartbeat { channel: 0 }"),
        (&strings, r#"["a"]"#),
        (&strings.view().iter(), r#"["a"]"#),
        (&list, r#"[Described(U64(1), String("a"))]"#),
        (&list.view().iter(), "ListIter { left: 1, .. }"),
        (&numbers, "[U8(1)]"),
    ];
    for (value, text) in cases {
        assert_eq!(format!("{value:?}"), text);
    }
}

#[test]
fn what_cannot_be_read_shows_its_error() {
    let list = hex("c0 02 01 50");
    let shown: [&dyn Debug; 4] = [
        &amqp::Table::from_bytes(b"\x01kI"),
        &amqp::Array::from_bytes(b"I"),
        &amqp::Properties::from_bytes(&[0x80, 0]),
        &message::Value::decode(&list).unwrap(),
    ];
    for value in shown {
        assert!(format!("{value:?}").contains("DecodeError { kind: Truncated"), "{value:?}");
    }
}
