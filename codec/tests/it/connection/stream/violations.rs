//! Each violation closes with its own code (spec/stream.md, "Framing").

use harewire_codec::stream::command;

use super::{client, frame, heartbeat, join, opened, rabbitmq, response, server};
use crate::connection::NOTHING;
use crate::support::hex;
use crate::support::wire::stream;

/// What a client can get wrong, and what it then sees of RabbitMQ.
fn of_a_client() -> Vec<(&'static str, Vec<u8>, &'static str)> {
    let unknown_key = hex("00000001 00000001 0063 0001 0001");
    vec![
        ("an unknown key", stream(99, 1, b""), "error: closed 13"),
        ("an unknown version", stream(command::Credit::KEY, 9, &[0, 0, 1]), "error: closed 13"),
        (
            "bytes after a fixed layout",
            stream(command::Credit::KEY, 1, &[0; 4]),
            "error: closed 13",
        ),
        (
            "a command of the broker's",
            frame(command::PublishConfirm::default()),
            "error: closed 13",
        ),
        ("a command of the login", frame(command::Open::default()), "error: closed 13"),
        (
            "a command of a later version",
            frame(command::ResolveOffsetSpec::default()),
            "error: closed 13",
        ),
        ("versions of an unknown key", stream(27, 1, &unknown_key), "error: Dropped"),
    ]
}

#[test]
fn a_server_answers_each_violation_with_its_code() {
    let mut cases = of_a_client();
    // RabbitMQ does this from 4.2.6 on.
    cases.push(("a frame above the maximum", hex("00100001"), "error: closed 14"));
    for (name, wire, expected) in cases {
        let (mut client, mut server) = opened();
        let [first] = &server.feed(&wire)[..] else { panic!("{name} gave not one event") };
        assert!(!server.is_open(), "{name}");
        let mut seen = client.hear(&mut server);
        if first == "closing 13" {
            assert_eq!(server.hear(&mut client), ["closed"], "{name}");
        } else {
            assert!(first.starts_with("error: violation"), "{name} gave {first}");
            seen = client.hang_up();
        }
        assert_eq!(seen, [expected], "{name}");
    }
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_follows_the_same_table() {
    let differences = of_a_client().into_iter().filter_map(|(name, wire, expected)| {
        let mut live = rabbitmq();
        live.write(&wire);
        let seen = live.next();
        (seen != [expected]).then(|| format!("{name}: {seen:?}"))
    });
    assert_eq!(differences.collect::<Vec<_>>(), NOTHING);
}

#[test]
fn a_server_waits_for_a_frame_at_the_maximum_and_can_be_told_to_take_more() {
    assert_eq!(opened().1.feed(&hex("00100000")), NOTHING);
    let lenient = || join(client(|_| ()), server(|o| o.enforce_frame_max = false)).1;
    assert_eq!(lenient().feed(&hex("0ffffffc")), NOTHING);
    assert_eq!(lenient().feed(&hex("0ffffffd")), ["error: violation 14"]);
}

#[test]
fn a_client_answers_each_violation_with_its_code() {
    for (name, wire, code) in [
        ("a frame with no key", hex("00000002"), 13),
        ("a frame that is cut short", stream(command::PublishConfirm::KEY, 1, &[0]), 13),
        ("bytes after a fixed layout", stream(command::Heartbeat::KEY, 1, &[0]), 13),
        ("a frame above the limit", hex("0ffffffd"), 14),
        ("the response to another command", response(command::Create::KEY, 1, 1), 17),
    ] {
        let (mut client, _) = opened();
        client.call(command::Delete::default()).unwrap();
        let error = format!("error: violation {code}");
        assert_eq!(client.feed(&wire), ["unanswered 1", &error], "{name}");
        assert_eq!(client.sent()[1..], [format!("close {code}")], "{name}");
        assert_eq!(client.feed(&heartbeat()), [error], "{name}");
        assert_eq!(client.sent(), NOTHING, "{name}");
    }
}

#[test]
fn a_client_takes_a_chunk_above_the_frame_maximum() {
    let (mut client, mut server) = opened();
    super::deliver(&mut server, 0, &vec![0; 2 << 20]);
    assert_eq!(client.hear(&mut server), ["delivery 0"]);
}

#[test]
fn a_violation_behind_a_close_draws_no_second_one() {
    let (mut client, mut server) = opened();
    client.close(&Default::default()).unwrap();
    server.close(&Default::default()).unwrap();
    assert_eq!(client.feed(&[0; 4]), ["unanswered 1", "error: violation 13"]);
    assert_eq!(server.feed(&[0; 4]), ["error: violation 13"]);
    assert_eq!([client.sent(), server.sent()], [["close 1"]; 2]);
}
