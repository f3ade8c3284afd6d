//! Servers answer these violations as RabbitMQ 4.2.5 does in the mock's recorded scenarios.

use std::time::Duration;

use harewire_codec::amqp::{self, CloseReason, Frame, ReplyCode, channel};
use harewire_codec::stream::{self, ResponseCode, Side};
use harewire_codec::{Limits, SendBuffer};

const NOW: Duration = Duration::ZERO;

fn drain(output: &mut SendBuffer) -> Vec<u8> {
    let mut wire = Vec::new();
    output.write_to(&mut wire).unwrap();
    wire
}

fn amqp_server() -> amqp::ServerConnection {
    let mut server = amqp::ServerConnection::new(Default::default(), NOW);
    let mut client = amqp::ClientConnection::new(Default::default(), NOW).unwrap();
    while !client.is_open() {
        let mut input = &drain(client.output())[..];
        while server.handle_input(&mut input, NOW).unwrap().is_some() {
            server.accept(NOW).unwrap();
        }
        client.handle_input(&mut &drain(server.output())[..], NOW).unwrap();
    }
    server
}

/// The code that the connection is closed with, if the frame has that effect.
fn violation(server: &mut amqp::ServerConnection, frame: Frame<'_>) -> Option<ReplyCode> {
    let mut wire = Vec::new();
    frame.encode(&mut wire).unwrap();
    match server.handle_input(&mut &wire[..], NOW).unwrap() {
        Some(amqp::ServerEvent::Closing(reason)) => Some(reason.code),
        _ => None,
    }
}

#[test]
fn content_on_a_channel_that_is_not_open_is_an_unexpected_frame() {
    let body = Frame::Body { channel: 9, payload: b"a" };
    assert_eq!(violation(&mut amqp_server(), body), Some(ReplyCode::UNEXPECTED_FRAME));
}

#[test]
fn a_close_ok_is_taken_only_once_for_each_close() {
    let close_ok = Frame::method(1, channel::CloseOk {});
    assert_eq!(violation(&mut amqp_server(), close_ok), Some(ReplyCode::CHANNEL_ERROR));
    for is_crossed in [false, true] {
        let mut server = amqp_server();
        assert_eq!(violation(&mut server, Frame::method(1, channel::Open::default())), None);
        server.close_channel(1, &CloseReason::new(ReplyCode::NOT_FOUND, "")).unwrap();
        if is_crossed {
            assert_eq!(violation(&mut server, Frame::method(1, channel::Close::default())), None);
        }
        assert_eq!(violation(&mut server, close_ok), None);
        assert_eq!(violation(&mut server, close_ok), Some(ReplyCode::CHANNEL_ERROR));
    }
}

/// The code of the Close with which an open Stream connection ends over `bytes`, if it sends one.
fn last_words(mut bytes: &[u8]) -> Option<ResponseCode> {
    let mut server = stream::ServerConnection::new(Default::default(), NOW);
    let mut client = stream::ClientConnection::new(Default::default(), NOW).unwrap();
    while !client.is_open() {
        let mut input = &drain(client.output())[..];
        while server.handle_input(&mut input, NOW).unwrap().is_some() {
            server.accept(NOW).unwrap();
        }
        let mut input = &drain(server.output())[..];
        while client.handle_input(&mut input, NOW).unwrap().is_some() {}
    }
    server.handle_input(&mut bytes, NOW).unwrap_err();
    let wire = drain(server.output());
    match stream::Frame::decode(&wire, Side::Server, &Limits::default()).unwrap()? {
        (stream::Frame::Close(close), _) => Some(close.response_code),
        other => panic!("unexpected {other:?}"),
    }
}

#[test]
fn a_short_command_is_explained_and_an_unknown_offset_type_is_not() {
    let unsubscribe = [0, 0, 0, 6, 0, 0x0c, 0, 1, 0, 0];
    assert_eq!(last_words(&unsubscribe), Some(ResponseCode::UNKNOWN_FRAME));
    let subscribe = [0, 0, 0, 16, 0, 7, 0, 1, 0, 0, 0, 1, 0, 0, 1, b'a', 0, 9, 0, 1];
    assert_eq!(last_words(&subscribe), None);
}
