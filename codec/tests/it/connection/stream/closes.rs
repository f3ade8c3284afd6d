//! Closes that are answered or cross.

use harewire_codec::SendError;
use harewire_codec::stream::{CloseReason, ConnectionError, ResponseCode, command};

use super::{client, frame, join, opened, rabbitmq, reason, server};
use crate::connection::NOTHING;

#[test]
fn an_orderly_close_settles_every_request_and_is_reported_once() {
    let (mut client, mut server) = opened();
    client.call(command::Delete::default()).unwrap();
    client.close(&Default::default()).unwrap();
    assert_eq!(client.call(command::Delete::default()), Err(SendError::Closed));
    assert_eq!(client.publish(0, |_| ()), Err(SendError::Closed));
    assert_eq!(server.hear(&mut client), ["request delete", "closed"]);
    assert_eq!(client.hear(&mut server), ["close-response 1", "unanswered 1", "closed"]);
    assert_eq!(client.hang_up(), NOTHING);
    assert_eq!(server.hang_up(), NOTHING);
}

#[test]
fn a_servers_close_is_answered_and_what_crosses_it_is_discarded() {
    let (mut client, mut server) = opened();
    client.call(command::Delete::default()).unwrap();
    server.close(&reason(15)).unwrap();
    assert_eq!(server.close(&reason(15)), Err(SendError::Closed));
    assert_eq!(client.hear(&mut server), ["unanswered 1", "error: closed 15"]);
    assert_eq!(server.hear(&mut client), ["closed"]);
}

#[test]
fn closes_that_cross_end_both_sides_at_once() {
    let (mut client, mut server) = opened();
    client.close(&Default::default()).unwrap();
    server.close(&reason(15)).unwrap();
    let (up, down) = (client.written(), server.written());
    assert_eq!(client.feed(&down), ["unanswered 1", "error: closed 15"]);
    assert_eq!(server.feed(&up), ["closed"]);
    assert_eq!([client.sent(), server.sent()], [["close-response 1"]; 2]);
}

#[test]
#[ignore = "needs a broker"]
fn a_close_that_crosses_rabbitmqs_ends_with_its_reason() {
    let mut live = rabbitmq();
    live.end
        .send(harewire_codec::stream::UnknownCommand { key: 99, version: 1, body: b"" })
        .unwrap();
    live.end.close(&Default::default()).unwrap();
    assert_eq!(live.until("error"), ["unanswered 1", "error: closed 13"]);
}

#[test]
fn a_long_reason_is_cut_between_characters_and_keeps_its_code() {
    let (text, response_code) = ("é".repeat(128), ResponseCode::INTERNAL_ERROR);
    let close = command::Close { correlation_id: 1, response_code, reason: text.as_str().into() };
    let cut = command::Close { reason: text[..254].into(), ..close };

    let (mut client, mut server) = opened();
    client.send(close).unwrap();
    assert_eq!(client.written(), frame(cut));
    server.close(&CloseReason::new(response_code, &text)).unwrap();
    let expected = ConnectionError::Closed(CloseReason::new(response_code, &text[..254]));
    assert_eq!(client.handle(&server.written(), |_, _| ()), Err(expected));
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_takes_a_reason_that_was_cut() {
    let mut live = rabbitmq();
    live.end.close(&CloseReason::new(ResponseCode::INTERNAL_ERROR, "é".repeat(128))).unwrap();
    assert_eq!(live.until("closed"), ["close-response 1", "closed"]);
}

#[test]
fn a_server_learns_the_clients_reason() {
    let (mut client, mut server) = opened();
    assert_eq!(server.close_reason(), None);
    client.close(&reason(15)).unwrap();
    assert_eq!(server.hear(&mut client), ["closed"]);
    assert_eq!(server.close_reason(), Some(&reason(15)));
}

#[test]
fn a_deferred_close_lets_the_last_answers_and_an_error_through() {
    for fails in [false, true] {
        let (mut client, mut server) = join(client(|_| ()), server(|o| o.defer_replies = true));
        server.accept_close().unwrap_err();
        let correlation_id = client.call(command::Delete::default()).unwrap();
        client.close(&Default::default()).unwrap();
        assert_eq!(server.hear(&mut client), ["request delete", "close requested 1"]);
        assert_eq!(server.feed(&frame(command::Delete::default())), NOTHING);
        assert!(!server.is_open() && server.sent().is_empty());

        server.send(command::DeleteResponse { correlation_id, ..Default::default() }).unwrap();
        let expected = if fails {
            server.close(&reason(15)).unwrap();
            ["delete-response 1", "unanswered 2", "error: closed 15"]
        } else {
            server.accept_close().unwrap();
            ["delete-response 1", "close-response 1", "closed"]
        };
        assert_eq!(client.hear(&mut server), expected);
        assert_eq!(server.hear(&mut client), ["closed"]);
    }
}
