//! The login, from both sides.

use std::time::Duration;

use harewire_codec::amqp::{Frame, Method, ServerEvent, Table, TableBuf, channel, connection};
use harewire_codec::{Credentials, Secret, SendError};

use super::{Server, ask, client, join, method, reason, server};
use crate::connection::NOTHING;
use crate::connection::live::Live;
use crate::support::amqp_frames;

const HEADER: &[u8] = b"AMQP\0\0\x09\x01";
const NOW: Duration = Duration::ZERO;

fn start_ok(mechanism: &str, response: &[u8]) -> Vec<u8> {
    let (mechanism, response) = (mechanism.into(), Secret::new(response));
    method(0, connection::StartOk { mechanism, response, ..Default::default() })
}

/// A server that has sent its greeting.
fn greeted() -> Server {
    let mut server = server(|_| ());
    server.feed(HEADER);
    assert_eq!(server.sent(), ["0 connection.start"]);
    server
}

#[test]
fn the_application_gets_the_credentials_of_each_mechanism() {
    let named = Some(("app".into(), b"p\0w".to_vec()));
    for (credentials, mechanism, expected) in [
        (Credentials::plain("app", "p\0w"), "PLAIN", named.clone()),
        (Credentials::amqplain("app", "p\0w"), "AMQPLAIN", named),
        (Credentials::external(), "EXTERNAL", None),
        (Credentials::anonymous(), "ANONYMOUS", None),
        (Credentials::custom("X", "").or(Credentials::anonymous()), "ANONYMOUS", None),
    ] {
        let mut client = client(|o| o.handshake.credentials = credentials);
        let mut server = server(|o| o.mechanisms.extend(["EXTERNAL".into(), "ANONYMOUS".into()]));
        server.hear(&mut client);
        client.hear(&mut server);
        let mut logins = Vec::new();
        let note = |_: &mut _, event: ServerEvent<'_>| match event {
            ServerEvent::Login(login) => logins.push(login),
            other => panic!("{other:?}"),
        };
        server.handle(&client.written(), note).unwrap();
        let [login] = &logins[..] else { panic!("{logins:?}") };
        let found = login.user().zip(login.password());
        assert_eq!(login.mechanism(), mechanism);
        assert_eq!(found.map(|(user, word)| (user.to_string(), word.expose().to_vec())), expected);
    }
}

#[test]
fn the_application_answers_when_it_is_ready() {
    let tune_ok = connection::TuneOk { channel_max: 9, frame_max: 4096, heartbeat: 5 };
    let all_at_once = [
        start_ok("PLAIN", b"\0a\0b"),
        method(0, tune_ok),
        method(0, connection::Open { virtual_host: "shop".into(), ..Default::default() }),
        method(1, channel::Open::default()),
    ];
    let mut server = greeted();
    assert!(matches!(server.accept(NOW), Err(SendError::Misuse { .. })));
    assert_eq!(server.feed(&all_at_once.concat()), ["login PLAIN"]);
    for (sent, next) in [("0 connection.tune", "open shop"), ("0 connection.open-ok", "1 opened")] {
        assert_eq!(server.wait(4), NOTHING);
        assert_eq!(server.sent(), NOTHING);
        assert_eq!(server.send(0, connection::Unblocked {}), Err(SendError::NotOpen));
        server.accept(NOW).unwrap();
        assert_eq!(server.sent(), [sent]);
        assert_eq!(server.feed(&[]), [next]);
    }
    let asked = server.requested();
    assert_eq!((asked.channel_max, asked.frame_max, asked.heartbeat), (9, 4096, Some(5)));
}

#[test]
fn the_deadline_covers_the_application_and_a_refusal_does_not_put_it_off() {
    let (mut waiting, mut refusing) = (server(|_| ()), server(|_| ()));
    ask(&mut client(|_| ()), &mut waiting);
    assert_eq!(waiting.wait(10), ["error: LoginTimedOut"]);
    assert_eq!(waiting.accept(NOW), Err(SendError::Closed));

    ask(&mut client(|_| ()), &mut refusing);
    refusing.wait(9);
    refusing.close(&reason(403)).unwrap();
    assert_eq!(refusing.wait(0), NOTHING);
    refusing.written();
    assert_eq!(refusing.wait(1), ["error: CloseTimedOut"]);
}

#[test]
fn a_refused_login_and_a_refused_virtual_host_each_have_their_error() {
    for (accepted, code, what) in [(0, 403, "login"), (1, 530, "virtual host")] {
        let (mut client, mut server) = (client(|_| ()), server(|_| ()));
        ask(&mut client, &mut server);
        for _ in 0..accepted {
            server.accept(NOW).unwrap();
            ask(&mut client, &mut server);
        }
        server.close(&reason(code)).unwrap();
        let expected = format!("error: the broker refused the {what} with {}", reason(code));
        assert_eq!(client.hear(&mut server), [expected]);
        assert_eq!(server.hear(&mut client), ["closed"]);
    }
}

#[test]
fn a_client_without_the_capability_is_not_told_why_its_login_failed() {
    let (mut client, mut server) = (client(|o| o.handshake.exact = true), server(|_| ()));
    ask(&mut client, &mut server);
    assert!(!server.client_can("authentication_failure_close"));
    server.close(&reason(403)).unwrap();
    assert_eq!(server.sent(), NOTHING);
    assert_eq!(server.feed(&[]), ["closed"]);
    assert!(client.hang_up()[0].ends_with("check the credentials"));
}

#[test]
fn a_challenge_is_answered_by_the_responder() {
    let credentials = Credentials::custom("ECHO", "hi").with_responder(|c| Some(c.repeat(2)));
    let mut client = client(|o| o.handshake.credentials = credentials);
    let mut server = server(|o| o.mechanisms = vec!["ECHO".into()]);
    assert_eq!(ask(&mut client, &mut server), ["login ECHO"]);
    server.challenge(b"ab").unwrap();
    assert_eq!(ask(&mut client, &mut server), ["login ECHO"]);
    assert_eq!(server.requested().credentials.response().expose(), b"abab");
    server.accept(NOW).unwrap();
    assert_eq!(ask(&mut client, &mut server), ["open /"]);
    assert!(matches!(server.challenge(b""), Err(SendError::Misuse { .. })));
}

#[test]
fn another_protocol_is_answered_with_our_header() {
    for opening in
        [&b"AMQP\0\x01\0\0"[..], b"GET / HTTP/1.1", b"\x16\x03\x01", &super::heartbeat(0)]
    {
        let mut server = server(|_| ());
        assert_eq!(server.feed(opening), ["error: violation 501"]);
        assert_eq!(server.written(), HEADER);
    }
    let mut old = server(|_| ());
    assert_eq!(old.feed(b"AMQP\x01\x01\0\x09"), NOTHING);
    assert_eq!(old.sent(), ["0 connection.start"]);
}

#[test]
fn a_client_gives_up_on_another_protocol_at_once() {
    let refused = client(|_| ()).feed(b"AMQP\x03\x01\0\0");
    assert_eq!(refused, ["error: the server does not speak AMQP 0-9-1; it offers AMQP 3 1 0 0"]);
    // The second declares a frame of 2 MiB, which would be taken from a broker after the login.
    for answer in [&b"HTTP/1.1 400"[..], b"\x01\0\0\0\x20\0\0"] {
        let mut client = client(|_| ());
        assert_eq!(client.feed(answer), ["error: violation 501"]);
        assert_eq!(client.written(), HEADER);
    }
}

#[test]
fn a_surprise_during_the_login_is_answered_by_hanging_up() {
    let client_properties = Table::from_bytes(b"\x01a?");
    let unreadable = connection::StartOk { client_properties, ..Default::default() };
    for (wire, code) in [
        (start_ok("EXTERNAL", b""), 503),
        (start_ok("PLAIN", b"\0guest"), 502),
        (start_ok("PLAIN", b"admin\0guest\0guest"), 502),
        (start_ok("AMQPLAIN", b"\x05LOGINS\0\0\0\x01a"), 502),
        (method(0, unreadable), 501),
        (method(0, connection::Open::default()), 505),
        (method(1, channel::Open::default()), 505),
        (HEADER.to_vec(), 505),
        // A frame above 8 KiB is refused by its first seven bytes.
        (b"\x01\0\0\0\0\x20\x01".to_vec(), 501),
    ] {
        let mut server = greeted();
        assert_eq!(server.feed(&wire), [format!("error: violation {code}")]);
        assert_eq!(server.sent(), NOTHING);
    }
    assert_eq!(greeted().feed(b"\x01\0\0\0\0\x20\x00"), NOTHING);
}

#[test]
fn tuning_can_only_be_lowered() {
    for (channel_max, frame_max, is_taken) in [
        (2047, 131_072, true),
        (1, 4096, true),
        (2048, 4096, false),
        (0, 4096, false),
        (1, 4095, false),
        (1, 131_073, false),
        (1, 0, false),
    ] {
        let mut server = greeted();
        server.feed(&start_ok("PLAIN", b"\0a\0b"));
        server.accept(NOW).unwrap();
        let seen =
            server.feed(&method(0, connection::TuneOk { channel_max, frame_max, heartbeat: 0 }));
        assert_eq!(seen.concat(), if is_taken { "" } else { "error: violation 530" });
        assert_eq!(server.sent(), ["0 connection.tune"]);
    }
    let (client, _) = join(client(|_| ()), server(|o| (o.channel_max, o.frame_max) = (0, 0)));
    assert_eq!((client.negotiated().channel_max, client.negotiated().frame_max), (0, 16 << 20));
}

#[test]
fn the_greeting_has_the_servers_properties_as_they_are() {
    let properties = TableBuf::new().with("product", "burrow").unwrap();
    let mut server = server(|o| o.server_properties = properties.clone());
    server.feed(HEADER);
    let wire = server.written();
    let [Frame::Method { method: Method::ConnectionStart(start), .. }] = amqp_frames(&wire)[..]
    else {
        panic!("no greeting");
    };
    assert_eq!(
        (start.server_properties, start.mechanisms),
        (properties.view(), "PLAIN AMQPLAIN".into())
    );
}

fn with_a_long_token() -> super::Client {
    client(|o| o.handshake.credentials = Credentials::plain("guest", "t".repeat(9000)))
}

#[test]
fn a_hang_up_after_a_login_above_8_kib_names_the_size() {
    let (mut client, mut strict) = (with_a_long_token(), server(|_| ()));
    assert_eq!(ask(&mut client, &mut strict), ["error: violation 501"]);
    assert!(client.hang_up()[0].contains("it reads at most 8192, so shorten the token"));

    // Once a broker has read the token, its size is no longer to blame.
    let (mut client, mut lenient) = (with_a_long_token(), server(|o| o.login_frame_size = 10_000));
    ask(&mut client, &mut lenient);
    lenient.accept(NOW).unwrap();
    assert_eq!(ask(&mut client, &mut lenient), ["open /"]);
    assert!(client.hang_up()[0].contains("check the virtual host"));
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_hangs_up_on_a_login_above_8_kib() {
    let mut live = Live::connect(with_a_long_token(), harewire_testbed::shared().amqp_addr());
    let seen = live.next();
    assert!(seen[0].contains("it reads at most 8192, so shorten the token"), "{seen:?}");
}
