//! What real peers sent drives the handshakes and the reader.

use std::collections::HashMap;

use harewire_codec::amqp::{self, AssemblyError, ReplyCode};
use harewire_codec::stream::{self, ResponseCode, Side, command};
use harewire_codec::{Credentials, Limits};
use serde_json::to_value;

use crate::support::corpus::{AMQP, Recording, STREAM};
use crate::support::decoder::Decoder;
use crate::support::{amqp_frames, owned_frames, stream_frames};

fn servers(all: &[Recording]) -> impl Iterator<Item = &Recording> {
    all.iter().filter(|recording| recording.from == Side::Server)
}

fn credentials() -> Credentials {
    Credentials::default().with_responder(|challenge| {
        assert_eq!(challenge, b"Please tell me your password");
        Some(b"My password is guest".into())
    })
}

#[test]
fn brokers_drive_the_amqp_handshake() {
    use amqp::HandshakeError as E;

    for server in servers(&AMQP) {
        let mut options = amqp::HandshakeOptions::default();
        options.credentials = credentials();
        let mut out = Vec::new();
        let mut client = amqp::ClientConnection::new(options.into(), Default::default()).unwrap();
        let outcome = match client.handle_input(&mut &server.bytes[..], Default::default()) {
            Ok(Some(amqp::ClientEvent::Opened)) => Ok(client.negotiated().clone()),
            Err(amqp::ConnectionError::Handshake(error)) => Err(error),
            other => panic!("{}: {other:?}", server.name),
        };
        client.output().write_to(&mut out).unwrap();

        match (server.name.trim_end_matches(".server"), outcome) {
            ("pika-bad-login", Err(E::LoginRefused { code: ReplyCode::ACCESS_REFUSED, .. })) => {}
            ("pika-bad-vhost", Err(E::VirtualHostRefused { code: ReplyCode::NOT_ALLOWED, .. })) => {
            }
            ("raw-bad-header" | "raw-bad-header-old", Err(E::ProtocolRefused { offered, .. })) => {
                assert_eq!(&to_value(offered).unwrap(), server.fields_of("protocol-header")[0]);
            }
            (name, Ok(agreed)) if !name.contains("-bad-") => {
                let offer = server.fields_of("connection.tune")[0];
                assert_eq!(agreed.channel_max, offer["channel_max"]);
                assert_eq!(agreed.frame_max, offer["frame_max"]);
                assert_eq!(agreed.heartbeat, offer["heartbeat"]);
                assert_eq!(
                    to_value(agreed.server_properties.view()).unwrap(),
                    server.fields_of("connection.start")[0]["server_properties"]
                );
                let mut expected = vec!["protocol-header", "connection.start-ok"];
                expected.extend(
                    server.fields_of("connection.secure").iter().map(|_| "connection.secure-ok"),
                );
                expected.extend(["connection.tune-ok", "connection.open"]);
                assert_eq!(
                    amqp_frames(&out).iter().map(|f| f.name()).collect::<Vec<_>>(),
                    expected
                );
            }
            (name, outcome) => panic!("{name}: {outcome:?}"),
        }
    }
}

/// Plays the broker's side of a recorded handshake, with the correlation ids that we chose.
fn play_stream(server: &Recording) -> Result<stream::Negotiated, stream::HandshakeError> {
    let mut options = stream::HandshakeOptions::default();
    options.credentials = credentials();
    let mut out = Vec::new();
    let mut client = stream::ClientConnection::new(options.into(), Default::default()).unwrap();

    // Most recorded clients do not exchange versions, so that answer comes from one that does.
    let versions =
        servers(&STREAM).flat_map(|server| server.pieces()).find(|f| f[4..6] == [0x80, 0x1b]);
    let mut script = server.pieces().into_iter();
    loop {
        client.output().write_to(&mut out).unwrap();
        let request = *stream_frames(&out, Side::Client).last().unwrap();
        let mut bytes = match request {
            stream::Frame::ExchangeCommandVersions(_) => versions.unwrap().to_vec(),
            _ => script.next().unwrap().to_vec(),
        };
        if bytes[4] == 0x80 {
            bytes[8..12].copy_from_slice(&request.correlation_id().unwrap().to_be_bytes());
        }
        match client.handle_input(&mut &bytes[..], Default::default()) {
            Ok(None) => {}
            Ok(Some(_)) => return Ok(client.negotiated().clone()),
            Err(stream::ConnectionError::Handshake(error)) => return Err(error),
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
fn brokers_drive_the_stream_handshake() {
    use stream::HandshakeError as E;

    for server in servers(&STREAM) {
        let name = server.name.trim_end_matches(".server");
        let outcome = play_stream(server);
        let refusal = match name {
            "rstream-bad-login" => ("login", ResponseCode::AUTHENTICATION_FAILURE),
            "raw-bad-mechanism" => ("login", ResponseCode::SASL_MECHANISM_NOT_SUPPORTED),
            "rstream-bad-vhost" => ("host", ResponseCode::VIRTUAL_HOST_ACCESS_FAILURE),
            _ => {
                let agreed = outcome.unwrap_or_else(|error| panic!("{name}: {error}"));
                let offer = server.fields_of("tune")[0];
                assert_eq!(agreed.frame_max, offer["frame_max"]);
                assert_eq!(agreed.heartbeat, offer["heartbeat"]);
                assert_eq!(
                    to_value(agreed.connection_properties.view()).unwrap(),
                    server.fields_of("open-response")[0]["properties"]
                );
                let is_new = agreed.server_properties.view().get("version").unwrap() != "3.10.8";
                assert_eq!(is_new, !name.contains("-old"));
                assert_eq!(agreed.supports_filtering(), is_new);
                let stats = command::StreamStats::default();
                assert_eq!(agreed.supports(&stats.into()), is_new);
                continue;
            }
        };
        match outcome {
            Err(E::LoginRefused { code, .. }) => assert_eq!(("login", code), refusal),
            Err(E::VirtualHostRefused { code, .. }) => assert_eq!(("host", code), refusal),
            other => panic!("{name}: {other:?}"),
        }
    }
}

#[test]
fn the_reader_joins_every_recorded_message() {
    let mut messages = 0;
    for recording in AMQP.iter() {
        let mut decoder = Decoder::default();
        // The method, header and body so far on each channel.
        let mut open = HashMap::new();
        for (owned, frame) in
            owned_frames(&recording.bytes).into_iter().zip(amqp_frames(&recording.bytes))
        {
            assert_eq!(owned.validate(&Limits::default()), Ok(()));
            let (outcome, channel) = (decoder.feed(&[owned.as_bytes()]), frame.channel());
            match (frame, open.get_mut(&channel)) {
                (amqp::Frame::Method { method, .. }, None) if method.has_content() => {
                    open.insert(channel, (method, None, Vec::<u8>::new()));
                }
                (amqp::Frame::Header { header, .. }, Some((_, slot, _))) => *slot = Some(header),
                (amqp::Frame::Body { payload, .. }, Some((_, _, body))) => body.extend(payload),
                (amqp::Frame::Body { .. }, None) => {
                    assert_eq!(recording.name, "raw-unexpected-frame.client");
                    let Err(AssemblyError::UnexpectedFrame { channel: blamed, frame, .. }) =
                        outcome
                    else {
                        panic!("{outcome:?}")
                    };
                    assert_eq!((blamed, frame), (channel, "content-body"));
                    continue;
                }
                _ => {
                    assert_eq!(outcome, Ok(vec![]));
                    continue;
                }
            }
            match &open[&channel] {
                (method, Some(header), body) if header.body_size == body.len() as u64 => {
                    let Ok([content]) = outcome.as_deref() else {
                        panic!("{}: {outcome:?}", recording.name)
                    };
                    assert_eq!((content.channel(), content.method()), (channel, *method));
                    assert_eq!(content.properties(), header.properties);
                    assert_eq!(content.body(), &body[..]);
                    open.remove(&channel);
                    messages += 1;
                }
                _ => assert_eq!(outcome, Ok(vec![])),
            }
        }
        assert!(decoder.reader.is_idle(), "{}", recording.name);
    }
    assert!(messages > 100, "only {messages} messages");
}
