//! The login and its renewal, from both sides.

use std::time::Duration;

use harewire_codec::stream::{CloseReason, MapBuf, ResponseCode, command};
use harewire_codec::{Credentials, Secret, SendError};

use super::{Client, Server, ask, client, deliver, frame, join, opened, reason, server};
use crate::connection::NOTHING;
use crate::connection::live::Live;

const NOW: Duration = Duration::ZERO;

fn authenticate(mechanism: &str, data: &[u8]) -> Vec<u8> {
    let (mechanism, data) = (mechanism.into(), Secret::new(data).into());
    frame(command::SaslAuthenticate { correlation_id: 9, mechanism, data })
}

/// A server that has listed its mechanisms.
fn greeted() -> Server {
    let mut server = server(|_| ());
    server.feed(&frame(command::PeerProperties::default()));
    server.feed(&frame(command::SaslHandshake::default()));
    assert_eq!(server.sent(), ["peer-properties-response 1", "sasl-handshake-response 1"]);
    server
}

#[test]
fn the_application_gets_the_credentials_of_each_mechanism() {
    let named = Some(("app".into(), b"word".to_vec()));
    for (credentials, mechanism, expected) in [
        (Credentials::plain("app", "word"), "PLAIN", named.clone()),
        (Credentials::amqplain("app", "word"), "AMQPLAIN", named),
        (Credentials::external(), "EXTERNAL", None),
        (Credentials::custom("X", "").or(Credentials::anonymous()), "ANONYMOUS", None),
    ] {
        let mut client = client(|o| o.handshake.credentials = credentials);
        let mut server = server(|o| o.mechanisms.extend(["EXTERNAL".into(), "ANONYMOUS".into()]));
        assert_eq!(ask(&mut client, &mut server), [format!("login {mechanism}")]);
        let login = &server.requested().credentials;
        let found = login.user().zip(login.password());
        assert_eq!(found.map(|(user, word)| (user.to_string(), word.expose().to_vec())), expected);
    }
}

#[test]
fn the_application_answers_when_it_is_ready_and_a_client_cannot_raise_the_frame_maximum() {
    let all_at_once = [
        authenticate("PLAIN", b"\0a\0b"),
        frame(command::Tune { frame_max: u32::MAX, heartbeat: 5 }),
        frame(command::Open { correlation_id: 10, virtual_host: "shop".into() }),
        frame(command::Delete::default()),
    ];
    let mut server = greeted();
    assert!(matches!(server.accept(NOW), Err(SendError::Misuse { .. })));
    assert_eq!(server.feed(&all_at_once.concat()), ["login PLAIN"]);
    for (sent, next) in [
        (&["sasl-authenticate-response 1", "tune"][..], "open shop"),
        (&["open-response 1"], "request delete"),
    ] {
        assert_eq!(server.wait(4), NOTHING);
        assert_eq!(server.sent(), NOTHING);
        assert_eq!(server.send(command::MetadataUpdate::default()), Err(SendError::NotOpen));
        server.accept(NOW).unwrap();
        assert_eq!(server.sent(), sent);
        assert_eq!(server.feed(&[]), [next]);
    }
    assert_eq!((server.requested().frame_max, server.requested().heartbeat), (1 << 20, Some(5)));
}

#[test]
fn a_refusal_has_its_error_and_never_lets_the_client_in() {
    for (accepted, code, expected) in [
        (0, 8, "login with 8"),
        (1, 12, "virtual host with 12"),
        (0, 1, "login with 16"),
        (0, 10, "login with 16"),
        (1, 1, "virtual host with 16"),
    ] {
        let (mut client, mut server) = (client(|_| ()), server(|_| ()));
        ask(&mut client, &mut server);
        for _ in 0..accepted {
            server.accept(NOW).unwrap();
            ask(&mut client, &mut server);
        }
        server.close(&reason(code)).unwrap();
        let seen = client.hear(&mut server).concat();
        assert!(seen.starts_with(&format!("error: the broker refused the {expected}")), "{seen}");
        assert_eq!(server.feed(&[]), ["closed"]);
    }
}

#[test]
fn an_internal_error_at_open_reaches_the_client_with_its_text() {
    let (mut client, mut server) = (client(|_| ()), server(|_| ()));
    ask(&mut client, &mut server);
    server.accept(NOW).unwrap();
    ask(&mut client, &mut server);
    server.close(&CloseReason::new(ResponseCode::INTERNAL_ERROR, "no upstream")).unwrap();
    let seen = client.hear(&mut server).concat();
    assert!(seen.contains("15") && seen.contains("no upstream"), "{seen}");
    assert_eq!(server.feed(&[]), ["closed"]);
}

#[test]
fn a_surprise_during_the_login_ends_it() {
    for (wire, code, answer) in [
        (authenticate("EXTERNAL", b""), 7, "sasl-authenticate-response 7"),
        (authenticate("PLAIN", b"guest"), 9, "sasl-authenticate-response 9"),
        (frame(command::Open::default()), 13, ""),
        (frame(command::Delete::default()), 13, ""),
        // A frame above 8 KiB is refused by its size field.
        (8193u32.to_be_bytes().to_vec(), 14, ""),
    ] {
        let mut server = greeted();
        assert_eq!(server.feed(&wire), [format!("error: violation {code}")]);
        assert_eq!(server.sent().concat(), answer);
    }
    assert_eq!(greeted().feed(&8192u32.to_be_bytes()), NOTHING);
}

#[test]
fn another_protocol_is_given_up_at_once() {
    assert_eq!(server(|_| ()).feed(b"AMQP\0\0\x09\x01"), ["error: violation 14"]);
    // This declares 2 MiB, which would be taken from a broker after the login.
    let mut client = client(|_| ());
    assert_eq!(client.feed(b"\0\x20\0\0"), ["error: violation 14"]);
    assert_eq!(client.sent(), ["peer-properties"]);
}

#[test]
fn command_versions_decide_what_either_side_sends() {
    let (mut modern, mut server) = opened();
    deliver(&mut server, 0, b"x");
    assert_eq!(server.sent(), ["deliver v2"]);
    modern.publish(0, |entries| entries.push_filtered(1, "f", b"x")).unwrap().unwrap();
    assert_eq!(modern.sent(), ["publish v2"]);

    let old = MapBuf::from_items([("version", "3.10.8")]).unwrap();
    let (mut client, mut server) =
        join(client(|_| ()), super::server(|o| o.server_properties = old));
    deliver(&mut server, 0, b"x");
    assert_eq!(server.sent(), ["deliver v1"]);
    client.publish(0, |entries| entries.push(1, b"x")).unwrap().unwrap();
    let mixed =
        client.publish(0, |entries| entries.push(2, b"x").and(entries.push_filtered(3, "f", b"x")));
    assert_eq!(mixed, Err(SendError::Unsupported("filter values")));
    let stats = client.call(command::StreamStats::default());
    assert_eq!(stats, Err(SendError::Unsupported("stream-stats")));
    assert!(matches!(client.update_secret("new"), Err(SendError::Unsupported(_))));
    assert_eq!(server.hear(&mut client), ["publish 1"]);
}

#[test]
fn a_secret_is_renewed_with_the_mechanism_that_was_chosen() {
    let credentials = Credentials::external().or(Credentials::amqplain("app", "old"));
    let (mut client, mut server) =
        join(client(|o| o.handshake.credentials = credentials), server(|_| ()));
    client.update_secret("new").unwrap();
    assert_eq!(server.hear(&mut client), ["login AMQPLAIN"]);
    assert_eq!(server.requested().credentials.password().unwrap().expose(), b"new");
    server.accept(NOW).unwrap();
    assert_eq!(client.hear(&mut server), ["sasl-authenticate-response 1"]);

    client.update_secret("wrong").unwrap();
    server.hear(&mut client);
    server.close(&reason(8)).unwrap();
    assert_eq!(client.hear(&mut server), ["sasl-authenticate-response 8"]);
    assert_eq!(server.feed(&[]), ["closed"]);
}

#[test]
fn a_renewal_cannot_change_the_mechanism_or_the_user() {
    for (wire, code) in
        [(authenticate("AMQPLAIN", b""), 20), (authenticate("PLAIN", b"\0a\0b"), 21)]
    {
        let (_, mut server) = opened();
        assert_eq!(server.feed(&wire), [format!("error: violation {code}")]);
        assert_eq!(server.sent(), [format!("sasl-authenticate-response {code}")]);
    }
}

#[test]
fn challenges_are_answered_at_the_login_and_at_a_renewal() {
    let credentials = Credentials::custom("ECHO", "hi").with_responder(|c| Some(c.repeat(2)));
    let mut client = client(|o| o.handshake.credentials = credentials);
    let mut server = server(|o| o.mechanisms = vec!["ECHO".into()]);
    ask(&mut client, &mut server);
    server.challenge(b"ab").unwrap();
    let (mut client, mut server) = join(client, server);
    assert_eq!(server.requested().credentials.response().expose(), b"abab");

    client.update_secret("new").unwrap();
    assert_eq!(server.hear(&mut client), ["login ECHO"]);
    server.challenge(b"c").unwrap();
    assert_eq!(ask(&mut client, &mut server), ["login ECHO"]);
    assert_eq!(server.requested().credentials.response().expose(), b"cc");
    server.accept(NOW).unwrap();
    assert_eq!(client.hear(&mut server), ["sasl-authenticate-response 1"]);
}

fn with_a_long_token() -> Client {
    client(|o| o.handshake.credentials = Credentials::plain("guest", "t".repeat(9000)))
}

fn with_long_properties() -> Client {
    client(|o| o.handshake.connection_name = Some("n".repeat(9000)))
}

#[test]
fn a_hang_up_after_a_greeting_above_8_kib_names_the_size() {
    for greeting in [with_a_long_token, with_long_properties] {
        let (mut client, mut strict) = (greeting(), server(|_| ()));
        assert_eq!(ask(&mut client, &mut strict), ["error: violation 14"]);
        assert!(client.hang_up()[0].contains("at most 8 KiB before the connection is open"));

        // Once a broker has read it, its size is no longer to blame.
        let (mut client, mut lenient) = (greeting(), server(|o| o.login_frame_size = 10_000));
        ask(&mut client, &mut lenient);
        lenient.accept(NOW).unwrap();
        assert_eq!(ask(&mut client, &mut lenient), ["open /"]);
        assert!(client.hang_up()[0].contains("check the virtual host"));
    }
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_reads_a_greeting_above_8_kib_only_before_4_3() {
    let node = harewire_testbed::shared();
    let seen = Live::connect(with_long_properties(), node.stream_addr()).next().concat();
    let expected = if node.version().at_least(4, 3) { "at most 8 KiB" } else { "opened" };
    assert!(seen.contains(expected), "{seen}");
}
